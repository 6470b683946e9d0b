"""What a score is compared with: the staging systems, and any column that has an order."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from analysis import text
from analysis.plan import Comparator, Plan
from analysis.planning.stages import COMPUTED, as_stages, scale_ends
from cohorts import erasmus
from cohorts.errors import InputError
from cohorts.headers import find_column
from cohorts.problems import quoted, setting
from cohorts.schema import COLUMNS, STAGING_INPUTS
from cohorts.stages import OUT_OF_SCOPE, SYSTEMS, stage_ranks
from cohorts.staging import Variants, stage_table, staging_notes
from cohorts.values import parse_covariate, read_numbers

PRIMARY = ("ajcc8", "uicc8", "bwh")
# Known columns whose values the schema lists from the lowest risk up.
ORDERED = ("differentiation", "grade", "invasion_level")
# With only one of these, such as the thickness that grading uses, nobody meant the tumours to be staged.
FEWEST_INPUTS = 2


def clinical_column(frame: pd.DataFrame, name: str) -> pd.Series:
    """A column as numbers or as a factor. A stage that is known only as a range is at its low end."""
    column = frame[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if name in SYSTEMS:
        return as_stages(stage_ranks(column, name)["low"], name)
    choices = list(COLUMNS[name].choices) if name in COLUMNS else []
    if len(choices) > 2 and column.dropna().isin(choices).all():
        # Without an order, the commonest value makes the steadiest reference.
        levels = choices if name in ORDERED else list(column.value_counts().index)
        return column.astype(pd.CategoricalDtype(levels, ordered=name in ORDERED))
    return parse_covariate(column)


def covariate(frame: pd.DataFrame, name: str) -> pd.Series:
    """As `clinical_column`, but yes and no keep their names, where a code of 0 and 1 keeps its numbers."""
    typed = clinical_column(frame, name)
    if typed.dtype == float and read_numbers(frame[name])[1]:
        return typed.map({0: "no", 1: "yes"}).astype("category")
    return typed


def _computed(frame: pd.DataFrame, name: str, ranks: pd.DataFrame) -> Comparator:
    """In doubt the lower stage applies, as in the TNM rules. A cut that splits no rows is left out."""
    ends, cuts = (f"{name}_low_end", f"{name}_high_end"), SYSTEMS[name].cuts if name in SYSTEMS else ()
    frame[ends[0]], frame[ends[1]] = as_stages(ranks["low"], name), as_stages(ranks["high"], name)
    frame[name] = frame[ends[0]]
    if len(cuts) > 1:
        cuts = tuple(cut for cut in cuts if (frame[name] < cut).any()) or cuts
    return Comparator(name, name in PRIMARY, cuts, ends, regional=name == erasmus.NAME)


def _other(frame: pd.DataFrame, name: str) -> Comparator:
    column = frame[name] = clinical_column(frame, name)
    if not pd.api.types.is_numeric_dtype(column) and not (hasattr(column, "cat") and column.cat.ordered):
        raise InputError(
            f"{name!r} holds {quoted(column.dropna().unique())}, which have no known order. Give it as "
            "numbers that rise with the risk, name it in --adjust, or, if it is a staging system, say which "
            f"with a setting such as {setting('columns.bwh', name)}."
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
    if erasmus.NAME not in frame and erasmus.has_erasmus_inputs(given):
        found.append(erasmus.NAME)
    ends = {name: scale_ends(staged, name, variants) for name in found}
    warnings: list[str] = []
    if against is None:
        # The Erasmus MC model predicts metastasis and nothing else.
        found = [
            name for name in found if name != plan.score and (name in SYSTEMS or plan.outcome == "metastasis")
        ]
        names = [name for name in found if ends[name].query("low == high")["low"].nunique() > 1]
        warnings += _unused_warning(given, [name for name in found if name in SYSTEMS and name not in names])
    else:
        asked = (name for name in against if name != "none")
        found = names = list(
            dict.fromkeys(n.lower() if n.lower() in ends else named_column(frame, n) for n in asked)
        )
    comparators = [
        _computed(frame, name, ends[name]) if name in ends else _other(frame, name) for name in names
    ]
    if not any(comparator.primary for comparator in comparators):
        comparators = [replace(comparator, primary=True) for comparator in comparators]
    used = [name for name in names if name in ends]
    # AJCC8 stops at the neck. Beside a system for the whole body, it must not shrink the shared rows.
    if len(names) > 1 and staged["ajcc8"].eq(OUT_OF_SCOPE).any():
        comparators = [replace(own, regional=own.regional or own.column == "ajcc8") for own in comparators]
    analysed = frame[plan.outcome].notna() & frame[plan.exclude].isna()
    shown = [name for name in used if name in PRIMARY] or used
    if ranged := _ranged({name: ends[name][analysed] for name in shown}, plan.unit):
        warnings.append(
            f"Missing findings leave only a range of stages: {ranged}. They count at the low end. A claim "
            "must also hold at the high end, and without them."
        )
    if used and variants.unreported == "absent":
        warnings.append("Unreported findings were taken to be absent, which can only lower a stage.")
    notes = staging_notes(given[analysed], variants) if set(used) & set(SYSTEMS) else []
    if erasmus.NAME in set(found) & set(ends):
        # The later notes quote cells, which must stay out of a manuscript's methods.
        note, *unread = erasmus.erasmus_notes(given[analysed], variants)
        notes.append(note)
        warnings += unread
    findings = given.dropna(axis=1, how="all")
    findings.attrs = {}
    return replace(
        plan,
        against=tuple(comparators),
        findings=findings,
        variants=variants,
        labels=COMPUTED | dict(plan.labels),
        notes=(*plan.notes, *notes),
        warnings=(*plan.warnings, *warnings),
    )


def named_column(frame: pd.DataFrame, name: str) -> str:
    """As `find_column`, but it knows that a stage could have been worked out."""
    source = frame.attrs.get("source", "The table")
    if (system := name.lower()) in SYSTEMS and (system not in frame or frame[system].isna().all()):
        raise InputError(
            f"{source} has no {SYSTEMS[system].label} stages, and no "
            "pathology columns to work them out from. Add either, or join a table with --clinical."
        )
    if system == erasmus.NAME and not {name, system} & set(frame):
        raise InputError(f"{source} lacks age, sex or diameter_mm, which the {erasmus.LABEL} model needs.")
    return find_column(frame, name)


def _ranged(ends: dict[str, pd.DataFrame], unit: str) -> str:
    open_rows = {name: int((own["low"] < own["high"]).sum()) for name, own in ends.items()}
    return text.listing(f"{COMPUTED[name]} in {text.count(n, unit)}" for name, n in open_rows.items() if n)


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
