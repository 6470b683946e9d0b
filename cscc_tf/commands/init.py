"""`cscc init`: from a researcher's folders and workbook to study.yaml and a cohort table."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohorts.clinical import load
from cohorts.cohort import PATHS, inspect_cohort
from cohorts.drafting import Entry, draft_columns, needed
from cohorts.errors import InputError
from cohorts.files import write_csv, write_text
from cohorts.headers import as_sources, find_sources
from cohorts.problems import Problem, refuse
from cscc_tf.commands.drafting import gathering
from cscc_tf.commands.drafting.study_file import study_text
from cscc_tf.core.settings import Settings, load_settings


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
    gathered = gathering.Gathered(gathering.blank_table() if typed is None else typed)
    if not own_table:
        if slides or table:
            gathered = _gather(out, typed, entries, slides, outlines)
        # The new table has its paths under their own names, and is UTF-8 with one sheet.
        present = set(gathered.rows.columns)
        entries = [e for e in entries if e.name not in PATHS and (not e.source or e.source.header in present)]
        settings = _without(settings, "sheet", "encoding")
        write_csv(gathered.rows, cohort)
    unmatched = pd.DataFrame(gathered.unmatched, columns=["kind", "name", "reason"])
    if len(unmatched):
        write_csv(unmatched, leftovers)
    elif not own_table:
        leftovers.unlink(missing_ok=True)
    write_text(config, study_text(settings, needed(entries)))
    problems = inspect_cohort(cohort, **load_settings(config).layout)[1] if len(gathered.rows) else []
    questions = tuple(
        entry.question + ("" if entry.active else " Not used yet.") for entry in entries if entry.question
    )
    return Draft(config, cohort, unmatched, tuple(gathered.notes), questions, tuple(problems))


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


def _gather(
    out: Path, typed: pd.DataFrame | None, entries: list[Entry], slides: Path | None, outlines: Path | None
) -> gathering.Gathered:
    """The new table: its path columns first, then the user's own columns."""
    used = [] if typed is None else entries
    headers = {entry.name: entry.source.header for entry in used if entry.source and entry.active}
    home = out if typed is None else Path(typed.attrs["source"]).parent
    found = gathering.find_slides(slides) if slides else []
    if typed is None:
        gathered = gathering.from_slides(slides or out, found)
    elif slides:
        gathered = gathering.join_slides(typed, headers, slides, found)
    else:
        gathered = gathering.from_table(typed, headers, home)
    rows, paths = gathered.rows, {"slide": gathered.files}
    cells = {name: rows[headers[name]] for name in ("annotation", "features") if headers.get(name) in rows}
    if outlines:
        every_slide = [slides / file for file in found] if slides else list(filter(None, gathered.files))
        paths["annotation"] = gathering.join_outlines(
            gathered, outlines, every_slide, cells.get("annotation")
        )
    if "annotation" in cells:
        paths.setdefault("annotation", gathering.typed_outlines(cells["annotation"], home))
        gathering.leave_lost_outlines(gathered, cells["annotation"], paths["annotation"])
    if found and found[0].suffix.lower() == gathering.BAG:
        paths["features"] = paths.pop("slide")
    elif "features" in cells:
        paths["features"] = gathering.typed_paths(cells["features"], home)
    rows = rows.drop(columns=[column.name for column in cells.values()]).reset_index(drop=True)
    rows = rows.rename(columns={name: f"{name} (as typed)" for name in paths})
    texts = {name: gathering.written(column, out) for name, column in paths.items()}
    gathered.rows = pd.concat([pd.DataFrame(texts), rows], axis=1)
    return gathered
