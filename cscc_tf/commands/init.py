"""`cscc init`: from a researcher's folders and workbook to study.yaml and a cohort table."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohorts.clinical import load
from cohorts.cohort import PATHS, inspect_cohort
from cohorts.drafting import Entry, draft_columns, needed
from cohorts.errors import InputError
from cohorts.files import write_csv, write_text
from cohorts.headers import as_sources, find_sources, header_key
from cohorts.problems import Problem, refuse
from cscc_tf.core.folder import open_ledger
from cscc_tf.core.settings import Settings, load_settings
from cscc_tf.intake import gathering
from cscc_tf.intake.inputs import inspect_table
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


def init(
    out: Path | str,
    *,
    slides: Path | str | None = None,
    outlines: Path | str | None = None,
    table: Path | str | None = None,
    sheet: str | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Draft:
    """Write study.yaml and cohort.csv in `out`, and unmatched.csv if files or rows are left over.

    The user's columns are copied as typed, and the `columns:` map in study.yaml says how to read them.
    With no slides and no other table, a cohort.csv that is already there is kept.
    """
    out, settings = Path(out), settings or Settings()
    slides, outlines, table = (None if path is None else Path(path) for path in (slides, outlines, table))
    config, cohort, leftovers = out / "study.yaml", out / "cohort.csv", out / "unmatched.csv"
    if outlines and not (slides or table):
        raise InputError("Outlines are matched to slides. Add --slides, or a --table that names the slides.")
    own_table = cohort.is_file() and (
        not (table or slides) or bool(table and table.resolve() == cohort.resolve())
    )
    if own_table and (slides or outlines):
        raise InputError(f"{cohort} is the table to read and would be replaced. Name another folder.")
    _claim(out, [config] if own_table else [config, cohort, leftovers], overwrite)
    layout = settings.layout | ({"sheet": sheet} if sheet else {})
    typed = _read(cohort if own_table else table, layout, blank_ok=own_table)
    if typed is None:
        entries = [Entry(name, source) for name, source in as_sources(settings.layout["columns"]).items()]
    else:
        entries = draft_columns(typed, settings.layout["columns"])
        entries = [entry for entry in entries if not _is_own_outcome(entry, settings)]
    gathered = gathering.Gathered(gathering.blank_table() if typed is None else typed)
    if not own_table:
        if slides or table:
            gathered = gathering.gather(out, typed, entries, slides, outlines)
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
    return Draft(config, cohort, unmatched, tuple(gathered.notes), questions, tuple(problems))


def _is_own_outcome(entry: Entry, settings: Settings) -> bool:
    """Whether a drafted entry would give a known meaning to a column that the settings make an outcome."""
    own = {header_key(name) for name in (settings.outcome, settings.time) if name}
    own |= {"grade"} if not settings.outcome and (settings.levels or settings.classes) else set()
    return bool(entry.question and entry.source and header_key(entry.source.header) in own)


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
