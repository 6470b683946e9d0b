"""`cscc init`: from a researcher's folders and workbook to study.yaml and a cohort table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohorts.clinical import load
from cohorts.cohort import PATHS, inspect_cohort
from cohorts.drafting import needed
from cohorts.errors import InputError
from cohorts.files import write_csv, write_text
from cohorts.headers import find_sources
from cohorts.problems import Problem, refuse
from cscc_tf.core.folder import open_ledger
from cscc_tf.core.settings import Settings, flatten, load_settings
from cscc_tf.intake.finding import Listing, find_slides, for_a_table
from cscc_tf.intake.first_draft import Sources, column_map, gather
from cscc_tf.intake.gathering import Gathered, blank_table
from cscc_tf.intake.image_rows import table_beside
from cscc_tf.intake.inputs import inspect_table
from cscc_tf.intake.outcomes import implied_task
from cscc_tf.intake.path_names import PatientPattern
from cscc_tf.intake.scale import ScaleQuestion
from cscc_tf.intake.study_file import study_text


@dataclass(frozen=True)
class Draft:
    """What `init` wrote. `questions` are its guesses; `problems` are what the table still needs."""

    config: Path
    cohort: Path
    unmatched: pd.DataFrame
    notes: tuple[str, ...]
    questions: tuple[str, ...]
    problems: tuple[Problem, ...]
    task: str
    """`risk` or `grade`, as the settings imply."""


def init(
    out: Path | str,
    *,
    slides: Path | str | None = None,
    outlines: Path | str | None = None,
    table: Path | str | None = None,
    sheet: str | None = None,
    cores: Path | str | None = None,
    orientation: str | Sequence[str] = (),
    patient: str | None = None,
    each_image: bool = False,
    mpp: float | None = None,
    ask: Callable[[str], str] | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Draft:
    """Write study.yaml and cohort.csv in `out`, and unmatched.csv if files or rows are left over.

    The user's columns are copied as typed, and the `columns:` map in study.yaml says how to read them.
    With no slides and no other table, a cohort.csv that is already there is kept.
    `slides` may hold plain images or cut tiles or, with the map `cores`, tissue microarrays.
    `mpp` is for plain images, and scans that state no scale. Without it, `ask` is called once if need be.
    """
    out, settings = Path(out), settings or Settings()
    slides, outlines, table, cores = (
        None if p is None else Path(p) for p in (slides, outlines, table, cores)
    )
    config, cohort, leftovers = out / "study.yaml", out / "cohort.csv", out / "unmatched.csv"
    if outlines and not (slides or table):
        raise InputError("Outlines are matched to slides. Add --slides, or a --table that names the slides.")
    if (cores and not slides) or (orientation and not cores):
        raise InputError("A tissue microarray needs both --slides, its folder, and --cores, its map.")
    own_table = cohort.is_file() and (
        not (table or slides) or bool(table and table.resolve() == cohort.resolve())
    )
    if own_table and (slides or outlines):
        raise InputError(f"{cohort} is the table to read and would be replaced. Name another folder.")
    _claim(out, [config] if own_table else [config, cohort, leftovers], overwrite)
    layout = settings.layout | ({"sheet": sheet} if sheet else {})
    found = find_slides(slides) if slides else Listing([], {})
    notes: list[str] = []
    if slides and found.are_images and not (table or cores):
        table, notes = table_beside(slides, for_a_table(found)[0], [cohort, leftovers], layout)
    typed = _read(cohort if own_table else table, layout, blank_ok=own_table)
    if own_table or not (slides or table):
        gathered = Gathered(blank_table() if typed is None else typed, entries=column_map(typed, settings))
    else:
        turns = [orientation] if isinstance(orientation, str) else orientation
        pattern, scale = PatientPattern(patient) if patient else None, ScaleQuestion(mpp, ask)
        sources = Sources(typed, slides, found, outlines, cores, turns, pattern, each_image, scale)
        gathered = gather(out, sources, settings)
        settings = _suited(settings, gathered)
    entries = gathered.entries
    if not own_table:
        # The new table has its paths under their own names, and is UTF-8 with one sheet.
        present = set(gathered.rows.columns)
        entries = [e for e in entries if e.name not in PATHS and (not e.source or e.source.header in present)]
        settings = _without(settings, "sheet", "encoding")
        if typed is None:
            own = [name for name in (settings.outcome, settings.time) if name and name not in gathered.rows]
            gathered.rows = gathered.rows.assign(**dict.fromkeys(own, ""))
    unmatched = pd.DataFrame(gathered.unmatched, columns=["kind", "name", "reason"])
    # These files are made to be edited, so an earlier one that differs is moved aside.
    with open_ledger(out) as ledger:
        for file, text in gathered.descriptions.items():
            write_text(file, text)
        if not own_table:
            write_csv(gathered.rows, cohort)
        if len(unmatched):
            write_csv(unmatched, leftovers)
        elif not own_table:
            ledger.remove(ledger.present([leftovers.name]))
        write_text(config, study_text(settings, needed(entries)))
        ledger.erase()
    # Without a named outcome the table may be meant for either task, so every known column counts.
    saved, problems = load_settings(config), []
    named = settings.outcome or settings.time or settings.levels or settings.classes
    if len(gathered.rows):
        problems = (inspect_table(cohort, saved, None) if named else inspect_cohort(cohort, **saved.layout))[
            1
        ]
    questions = tuple(
        entry.question + ("" if entry.active else " Not used yet.") for entry in entries if entry.question
    )
    return Draft(
        config, cohort, unmatched, (*notes, *gathered.notes), questions, tuple(problems), implied_task(saved)
    )


def _suited(settings: Settings, gathered: Gathered) -> Settings:
    """With the settings that suit the files, wherever the user has not chosen."""
    chosen = flatten(settings.model_dump(exclude_unset=True))
    changes = {key: value for key, value in gathered.settings.items() if key not in chosen}
    if shown := [f"{key}: {value}" for key, value in changes.items() if "." in key]:
        gathered.notes.append(f"Set to suit these files: {', '.join(shown)}.")
    return settings.updated(changes)


def _claim(out: Path, files: list[Path], overwrite: bool) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder for the study.")
    if not overwrite and (there := [file for file in files if file.exists()]):
        raise InputError(f"{there[0]} already exists. Name another folder, or replace it with --overwrite.")


def _read(source: Path | None, layout: dict, blank_ok: bool) -> pd.DataFrame | None:
    if source is None or (blank_ok and len(source.read_bytes().splitlines()) < 2):
        return None
    typed = load(source, layout)
    refuse(source, find_sources(list(typed.columns), layout["columns"])[1])
    return typed


def _without(settings: Settings, *table_keys: str) -> Settings:
    values = settings.model_dump(exclude_unset=True, exclude={"table": set(table_keys)})
    return Settings.model_validate(values | ({"cache": settings.cache_folder} if settings.cache else {}))
