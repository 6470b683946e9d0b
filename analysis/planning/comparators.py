"""What a score is compared with: the staging systems, and any column that has an order."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from analysis import text
from analysis.sample import Comparator, Plan
from cohorts.errors import InputError
from cohorts.headers import find_column
from cohorts.problems import quoted
from cohorts.schema import COLUMNS, STAGING_INPUTS
from cohorts.stages import OUT_OF_SCOPE, SYSTEMS, stage_ranks
from cohorts.staging import Variants, stage_table, staging_notes
from cohorts.values import parse_covariate, read_numbers, value_key

PRIMARY = ("ajcc8", "uicc8", "bwh")
# Known columns whose values the schema lists from the lowest risk up.
ORDERED = ("differentiation", "grade", "invasion_level")
SCALES = (
    ("verylow", "low", "intermediate", "medium", "moderate", "high", "veryhigh"),
    tuple(f"t{number}{letter}" for number in "01234" for letter in ("", *"abcd")),
    ("i", "ii", "iii", "iv"),
)
# With only one of these, such as the thickness that grading uses, nobody meant the tumours to be staged.
FEWEST_INPUTS = 2


def _stages(ranks: pd.Series, system: str) -> pd.Series:
    codes = ranks.fillna(-1).astype(int)
    return pd.Series(pd.Categorical.from_codes(codes, SYSTEMS[system].levels, ordered=True), ranks.index)


def clinical_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """A column as numbers or as a factor. A stage is missing where it is known only as a range."""
    column = frame[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if name in SYSTEMS:
        ranks = stage_ranks(column, name)
        return _stages(ranks["low"].where(ranks["low"] == ranks["high"]), name)
    choices = list(COLUMNS[name].choices) if name in COLUMNS else []
    if len(choices) > 2 and column.dropna().isin(choices).all():
        # Without an order, the commonest value makes the steadiest reference.
        levels = choices if name in ORDERED else list(column.value_counts().index)
        return column.astype(pd.CategoricalDtype(levels, ordered=name in ORDERED))
    typed = parse_covariate(column)
    if typed.dtype != object:
        return typed
    return _in_known_order(typed)


def _in_known_order(labels: pd.Series) -> pd.Series:
    """Ordered, if all the labels are on one scale; `pT2b` and `T2b` are one level."""
    keys = {word: re.sub("^[pc](?=t)|^stage|risk$", "", value_key(word)) for word in labels.dropna().unique()}
    for scale in SCALES:
        if set(keys.values()) <= set(scale):
            spelling = {key: word for word, key in keys.items()}
            levels = pd.CategoricalDtype([spelling[key] for key in scale if key in spelling], ordered=True)
            return labels.map({word: spelling[key] for word, key in keys.items()}).astype(levels)
    return labels


def covariate(frame: pd.DataFrame, name: str) -> pd.Series:
    """As `clinical_column`, but yes and no keep their names, where a code of 0 and 1 keeps its numbers."""
    typed = clinical_column(frame, name)
    if typed.dtype == float and read_numbers(frame[name])[1]:
        return typed.map({0: "no", 1: "yes"}).astype("category")
    return typed


def _system(frame: pd.DataFrame, name: str) -> Comparator:
    ranks, ends = stage_ranks(frame[name], name), (f"{name}_low_end", f"{name}_high_end")
    frame[ends[0]], frame[ends[1]] = _stages(ranks["low"], name), _stages(ranks["high"], name)
    frame[name] = clinical_column(frame, name)
    return Comparator(name, name in PRIMARY, SYSTEMS[name].cuts, ends)


def _other(frame: pd.DataFrame, name: str) -> Comparator:
    column = frame[name] = clinical_column(frame, name)
    if not pd.api.types.is_numeric_dtype(column) and not (hasattr(column, "cat") and column.cat.ordered):
        raise InputError(
            f"{name!r} holds {quoted(column.dropna().unique())}, which have no known order. Give it as "
            "numbers that rise with the risk, name it in --adjust, or, if it is a staging system, say which "
            f"with a setting such as --set 'columns.bwh={name}'."
        )
    return Comparator(name, primary=False)


def choose_comparators(
    frame: pd.DataFrame, plan: Plan, against: Sequence[str] | None, variants: Variants
) -> Plan:
    """Stage `frame` in place, and type the comparators. By default they are the stages that can be told."""
    given = frame.copy()
    staged = stage_table(given, variants)
    found = [name for name in SYSTEMS if staged[name].notna().any()]
    frame[found] = staged[found]
    warnings: list[str] = []
    if against is None:
        found = [name for name in found if name != plan.score]
        names = [name for name in found if clinical_column(frame, name).nunique() > 1]
        warnings += _unused_warning(given, [name for name in found if name not in names])
    else:
        names = list(dict.fromkeys(named_column(frame, name) for name in against if name != "none"))
    comparators = [(_system if name in SYSTEMS else _other)(frame, name) for name in names]
    if not any(comparator.primary for comparator in comparators):
        comparators = [replace(comparator, primary=True) for comparator in comparators]
    used = [name for name in names if name in SYSTEMS]
    # AJCC8 stops at the neck. Beside a system for the whole body, it must not shrink the shared rows.
    if len(names) > 1 and staged["ajcc8"].eq(OUT_OF_SCOPE).any():
        comparators = [replace(own, regional=own.column == "ajcc8") for own in comparators]
    analysed = frame[plan.outcome].notna() & frame[plan.exclude].isna()
    if ranged := _ranged(frame[analysed], [name for name in used if name in PRIMARY] or used, plan.unit):
        warnings.append(
            f"Missing findings leave only a range of stages: {ranged}. Both ends were analysed too."
        )
    if used and variants.unreported == "absent":
        warnings.append("Unreported findings were taken to be absent, which can only lower a stage.")
    return replace(
        plan,
        against=tuple(comparators),
        labels={name: system.label for name, system in SYSTEMS.items()} | dict(plan.labels),
        notes=(*plan.notes, *(staging_notes(given[analysed], variants) if used else ())),
        warnings=(*plan.warnings, *warnings),
    )


def named_column(frame: pd.DataFrame, name: str) -> str:
    """As `find_column`, but it knows that a stage could have been worked out."""
    if (system := name.lower()) in SYSTEMS and (system not in frame or frame[system].isna().all()):
        raise InputError(
            f"{frame.attrs.get('source', 'The table')} has no {SYSTEMS[system].label} stages, and no "
            "pathology columns to work them out from. Add either, or join a table with --clinical."
        )
    return find_column(frame, name)


def _ranged(frame: pd.DataFrame, systems: Sequence[str], unit: str) -> str:
    open_rows = {name: int((frame[name].isna() & frame[f"{name}_low_end"].notna()).sum()) for name in systems}
    return text.listing(
        f"{SYSTEMS[name].label} in {text.count(n, unit)}" for name, n in open_rows.items() if n
    )


def _unused_warning(given: pd.DataFrame, unused: Sequence[str]) -> list[str]:
    inputs = sum(given[column.name].notna().any() for column in STAGING_INPUTS if column.name in given)
    meant = [
        name for name in unused if inputs >= FEWEST_INPUTS or (name in given and given[name].notna().any())
    ]
    if not meant:
        return []
    return [
        f"Not compared: {text.listing(SYSTEMS[name].label for name in meant)}, for which fewer than two "
        "different stages could be determined. `cscc stage` names the missing findings. If the pathology "
        "reports leave out what is absent, use --set staging.unreported=absent."
    ]
