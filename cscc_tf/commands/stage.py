"""`cscc stage`: AJCC8, UICC8, BWH and BAD from a table's pathology columns."""

import filecmp
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cohorts.clinical import inspect_clinical, load
from cohorts.errors import InputError
from cohorts.files import atomic, write_csv
from cohorts.headers import header_key
from cohorts.problems import quoted, refuse
from cohorts.schema import COLUMNS
from cohorts.stages import SYSTEMS
from cohorts.staging import INPUTS, VARIANTS_COLUMN, stage_table, staging_notes, unused_headers
from cohorts.values import as_text
from cscc_tf.core.settings import Settings

ADDED = (*SYSTEMS, *(f"{name}_needs" for name in SYSTEMS), "scope_checked")


@dataclass(frozen=True)
class Staged:
    """The user's table as typed, with the stages; and what a report should say about them."""

    table: pd.DataFrame
    notes: tuple[str, ...]
    out: Path | None


def stage(
    table: Path | str | pd.DataFrame,
    *,
    out: Path | str | None = None,
    sheet: str | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Staged:
    """Add `ajcc8`, `uicc8`, `bwh` and `bad` to each row, and write the result to the CSV file `out`.

    Where inputs are missing, a stage is a range and `<system>_needs` names what would settle it.
    """
    settings = settings or Settings()
    settings = settings.updated({"table.sheet": sheet}) if sheet else settings
    variants = settings.staging.variants
    typed = load(table, settings.layout)
    unneeded = tuple(name for name in COLUMNS if name not in (*INPUTS, *SYSTEMS))
    clinical, problems = inspect_clinical(typed, {"columns": settings.layout["columns"]}, lenient=unneeded)
    source = clinical.attrs["source"]
    refuse(source, problems)
    if not any(name in clinical for name in (*INPUTS, *SYSTEMS)):
        hints = unused_headers(clinical) or ["Name yours with --set columns.diameter_mm=HEADER, and so on."]
        lacks = f"{source} has none of the staging columns ({', '.join(INPUTS)})."
        raise InputError(" ".join([lacks, f"It has {quoted(typed.columns, 20)}.", *hints]))
    staged = stage_table(clinical, variants, explain=True)
    added = {name: staged[name].to_numpy() for name in ADDED}
    if variants.changes:
        added[VARIANTS_COLUMN] = _made_with(clinical, staged, variants.changes)
    replaced = [header for header in typed.columns if header_key(header) in map(header_key, added)]
    result = typed.drop(columns=replaced).assign(**added)
    if out is not None:
        _write(result, Path(out), None if isinstance(table, pd.DataFrame) else Path(table), overwrite)
    return Staged(result, tuple(staging_notes(clinical, variants)), None if out is None else Path(out))


def _made_with(clinical: pd.DataFrame, staged: pd.DataFrame, changes: str) -> list[str]:
    """Each row's changed settings, for a later report. Stages that were given keep those that made them."""
    given = clinical.reindex(columns=[*SYSTEMS, VARIANTS_COLUMN])
    derived = (given[list(SYSTEMS)].isna() & staged[list(SYSTEMS)].notna()).any(axis=1)
    words = as_text(given[VARIANTS_COLUMN]) + derived.map({True: f" {changes}", False: ""})
    return [" ".join(dict.fromkeys(text.split())) for text in words]


def _write(result: pd.DataFrame, out: Path, source: Path | None, overwrite: bool) -> None:
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out {out} must name a .csv file.")
    if source and out.exists() and out.samefile(source):
        raise InputError(f"--out {out} is the table itself. Name a new file.")
    with atomic(out) as partial:
        write_csv(result, partial)
        if out.exists() and not overwrite and not filecmp.cmp(out, partial, shallow=False):
            raise InputError(
                f"{out} holds another table. Name another --out, or replace it with --overwrite."
            )
