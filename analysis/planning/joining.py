"""Joining a table of scores to a clinical table, without losing, doubling or overwriting a row in silence."""

from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from cohorts.clinical import load, read_clinical
from cohorts.cohort import disagreements, merge_rows
from cohorts.errors import InputError
from cohorts.headers import as_sources, find_column, find_sources
from cohorts.problems import Problem, quoted, refuse
from cohorts.schema import TUMOUR_COLUMNS
from cohorts.values import as_text, value_key

Table: TypeAlias = Path | str | pd.DataFrame
Uses: TypeAlias = tuple[str | None, ...] | None
# A cohort table has a row per slide, and these may differ between a tumour's slides.
PER_SLIDE = ("slide", "annotation", "features", "mpp", "grade", "annotation_complete")


def read_joined(
    table: Table,
    clinical: Table | None,
    on: str | None,
    expect: tuple[str, ...],
    layout: Any,
    uses: Uses = None,
) -> pd.DataFrame:
    """The rows of `table` with the columns of `clinical`. `attrs["warnings"]` names unmatched rows."""
    if clinical is None:
        raise InputError("--on names the column that joins a second table. Name that table with --clinical.")
    scores, facts = _read_both(table, clinical, expect, layout, uses)
    key, theirs = _keys(scores, facts, on)
    ids, facts = as_text(scores[key]), _one_row_each(facts, theirs)
    matched = ids.isin(facts.index)
    if not matched.any():
        raise InputError(
            f"No {key} of {_name(scores)} ({quoted(ids.unique(), 3)}) is in {_name(facts)} "
            f"({quoted(facts.index, 3)}). Ids are compared as text; name the shared column with --on."
        )
    joined, aligned = scores.copy(), facts.reindex(ids).set_axis(scores.index)
    for name in aligned.columns.drop(key, errors="ignore"):
        joined[name] = _agreed(scores, aligned[name]) if name in scores else aligned[name]
    warnings = [*scores.attrs["warnings"], *facts.attrs["warnings"]]
    if not matched.all():
        warnings.append(
            f"Not in {_name(facts)}: {(~matched).sum():,} of the rows, with {key} {quoted(ids[~matched], 5)}."
        )
    if len(unused := facts.index.difference(ids)):
        warnings.append(
            f"In {_name(facts)} but not in {_name(scores)}, so not analysed: "
            f"{len(unused):,} ({quoted(unused, 5)})."
        )
    joined.attrs = scores.attrs | {
        "headers": facts.attrs["headers"] | scores.attrs["headers"],
        "warnings": warnings,
    }
    return joined


def _name(frame: pd.DataFrame) -> str:
    return Path(frame.attrs["source"]).name


def _is_workbook(table: Table) -> bool:
    return isinstance(table, str | Path) and Path(table).suffix.lower().startswith(".xls")


def _read_both(
    table: Table, clinical: Table, expect: tuple[str, ...], layout: Any, uses: Uses
) -> list[pd.DataFrame]:
    """Each entry of the column map applies to the tables that have its header."""
    # The one `sheet` setting is the clinical table's if that is a workbook, and otherwise the scores'.
    sheets = (None, layout["sheet"]) if _is_workbook(clinical) else (layout["sheet"], None)
    raw = [
        load(own, layout | {"sheet": sheet if _is_workbook(own) else None}, expect)
        for own, sheet in zip((table, clinical), sheets, strict=True)
    ]
    maps = [
        {name: entry for name, entry in layout["columns"].items() if _fits(own, name, entry)} for own in raw
    ]
    maps[1] |= {name: entry for name, entry in layout["columns"].items() if name not in maps[0]}
    frames = []
    for own, columns in zip(raw, maps, strict=True):
        # Scores that we wrote already have ids that are unique over centres, and may lack the centre.
        has_centre = "centre" in find_sources(list(own.columns), columns)[0]
        own_layout = layout | {"columns": columns, "ids_per_centre": layout["ids_per_centre"] and has_centre}
        frames.append(read_clinical(own, expect=expect, uses=uses, **own_layout))
    return frames


def _fits(table: pd.DataFrame, name: str, entry: Any) -> bool:
    problems = find_sources(list(table.columns), {name: entry})[1]
    return as_sources({name: entry})[name] is None or not any(f"columns.{name} " in p.cause for p in problems)


def _keys(scores: pd.DataFrame, facts: pd.DataFrame, on: str | None) -> tuple[str, str]:
    if on is not None:
        return find_column(scores, on), find_column(facts, on)
    for name in ("tumour_id", "slide", "patient_id"):
        if name in scores and name in facts:
            return name, name
    if "tumour_id" in scores and "patient_id" in facts:
        return "tumour_id", "patient_id"  # a cohort without tumour ids names each tumour after its patient
    raise InputError(f"{_name(scores)} and {_name(facts)} share no id column. Name one with --on.")


def _one_row_each(facts: pd.DataFrame, key: str) -> pd.DataFrame:
    ids = as_text(facts[key])
    if key == "tumour_id" and "patient_id" in facts:
        ids = ids.where(ids != "", as_text(facts["patient_id"]))
    rows = facts[ids != ""].assign(**{key: ids})
    if rows[key].duplicated().any():
        rows = rows.drop(columns=[name for name in PER_SLIDE if name in rows and name != key])
        strict = [
            name
            for name in rows
            if name != key and ("slide" not in facts or name in (*TUMOUR_COLUMNS, "patient_id", "centre"))
        ]
        remedy = f"Give each {key} one value, or join on another column with --on."
        problems = [
            Problem(
                f"The rows of {who!r} disagree: {quoted(cells.unique())}.", remedy, tuple(cells.index), name
            )
            for name in strict
            for who, cells in disagreements(rows, key, name)
        ]
        refuse(facts.attrs["source"], problems)
    merged = merge_rows(rows, rows[key].to_numpy())
    merged.attrs = facts.attrs
    return merged


def _agreed(scores: pd.DataFrame, theirs: pd.Series) -> pd.Series:
    """A column that both tables have: either fills the other's gaps, and they must not differ."""
    ours = scores[theirs.name]
    both = ours.notna() & theirs.notna()
    exact = theirs.name in ("patient_id", "tumour_id")
    one, two = (as_text(column[both]).map(str if exact else value_key) for column in (ours, theirs))
    if rows := tuple(one.index[one != two]):
        cause = f"It is {one[rows[0]]!r} here but {two[rows[0]]!r} in the clinical table."
        problem = Problem(cause, "Correct it, or remove the column from one table.", rows, str(theirs.name))
        refuse(scores.attrs["source"], [problem])
    return theirs if ours.isna().all() else ours.where(ours.notna(), theirs)
