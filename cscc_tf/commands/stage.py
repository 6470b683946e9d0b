"""`cscc stage`: AJCC8, UICC8, BWH, BAD, NCCN and the Erasmus MC risk from a table's pathology columns."""

import filecmp
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts import erasmus
from cohorts.clinical import inspect_clinical, load
from cohorts.errors import InputError
from cohorts.files import atomic, write_csv
from cohorts.headers import header_key
from cohorts.problems import quoted, refuse
from cohorts.schema import COLUMNS, OUTCOME_COLUMNS, SLIDE_COLUMNS
from cohorts.stages import OUT_OF_SCOPE, RANGE, SYSTEMS
from cohorts.staging import INPUTS, VARIANTS_COLUMN, Variants, stage_table, staging_notes, unused_headers
from cohorts.values import as_text
from cscc_tf.core.settings import Settings

ADDED = (*SYSTEMS, *(f"{name}_needs" for name in SYSTEMS), "scope_checked")
UNNEEDED = tuple(column.name for column in (*SLIDE_COLUMNS, *OUTCOME_COLUMNS))
RISK_DECIMALS = 6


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
    """Add `ajcc8`, `uicc8`, `bwh`, `bad` and `nccn` to each row, and write the result to the CSV file `out`.

    Where inputs are missing, a stage is a range and `<system>_needs` names what would settle it.
    A table with age and sex also gets the Erasmus MC risks of metastasis.
    """
    settings = settings or Settings()
    settings = settings.updated({"table.sheet": sheet}) if sheet else settings
    variants = settings.staging.variants
    typed = load(table, settings.layout)
    clinical, problems = inspect_clinical(
        typed, {"columns": settings.layout["columns"]}, UNNEEDED, uses=(*INPUTS, *SYSTEMS)
    )
    source = clinical.attrs["source"]
    refuse(source, problems)
    if not any(name in clinical for name in (*INPUTS, *SYSTEMS)):
        hints = unused_headers(clinical) or ["Name yours with --set columns.diameter_mm=HEADER, and so on."]
        lacks = f"{source} has none of the staging columns ({', '.join(INPUTS)})."
        raise InputError(" ".join([lacks, f"It has {quoted(typed.columns, 20)}.", *hints]))
    staged = stage_table(clinical, variants, explain=True)
    added = {name: staged[name].to_numpy() for name in ADDED}
    notes = [*clinical.attrs["warnings"], *staging_notes(clinical, variants)]
    if erasmus.has_erasmus_inputs(clinical):
        added |= _erasmus_columns(clinical, variants)
        notes += erasmus.erasmus_notes(clinical, variants)
    if variants.changes:
        added[VARIANTS_COLUMN] = _made_with(clinical, staged, variants.changes)
    replaced = [header for header in typed.columns if header_key(header) in map(header_key, added)]
    # A column under one of our headers that holds something else is kept.
    aside = {old: new for new, old in clinical.attrs["headers"].items() if new not in COLUMNS}
    result = typed.rename(columns={header: aside[header] for header in replaced if header in aside})
    result = result.drop(columns=replaced, errors="ignore").assign(**added)
    if out is not None:
        _write(result, Path(out), None if isinstance(table, pd.DataFrame) else Path(table), overwrite)
    return Staged(result, tuple(notes), None if out is None else Path(out))


def _erasmus_columns(clinical: pd.DataFrame, variants: Variants) -> dict[str, np.ndarray]:
    """A risk is a number where it is settled. Otherwise `erasmus_range` has the ends of that at 5 years."""
    risks = {years: erasmus.erasmus_risk(clinical, variants, years) for years in erasmus.BASELINE}
    low, high, needs = (risks[5][name] for name in ("low", "high", "needs"))
    ends = low.map("{:.4f}".format) + RANGE + high.map("{:.4f}".format)
    columns = {
        f"{years}y": risk["low"].where(needs == "").round(RISK_DECIMALS) for years, risk in risks.items()
    }
    columns |= {"range": ends.where(needs != "", "").mask(low.isna(), OUT_OF_SCOPE), "needs": needs}
    return {f"{erasmus.NAME}_{name}": column.to_numpy() for name, column in columns.items()}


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
