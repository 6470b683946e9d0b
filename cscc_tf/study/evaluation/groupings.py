"""Whether a model's signal is only a grouping of the cohort table, such as the organ or the centre."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from analysis.groups import holm
from analysis.planning.covariates import is_later_event
from analysis.sample import UNKNOWN
from analysis.strata import Grouping
from analysis.within_groups import Ranked, Target, ranked, verdicts
from cohorts.cases import Cohort
from cohorts.cohort import covariates
from cohorts.errors import InputError
from cohorts.outcome import Outcome
from cohorts.scales import in_known_order
from cohorts.values import parse_covariate, value_key
from cscc_tf.study.evaluation.base import Named

CENTRE = "centre"
# The other known columns say how advanced the tumour is, which is what a model is meant to see.
KNOWN_GROUPINGS = (CENTRE, "site", "immunosuppression")
SEVERITY = re.compile(
    r"stag(e|ing)|grad(e|ing)|differentiat|invasi|nod(e|al)|risk|score|tnm|ajcc|uicc|bwh|(^|[^a-z])y?[cp]?[tnm]$"
)
LEAST_KNOWN = 0.8
FEWEST_PER_GROUP = 4  # patients, on average
MOST_CODES = 10  # a column with more different numbers is a measurement
# Groups settle the outcome if naming each one's commonest leaves this share of the errors made without them.
ERRORS_LEFT = 0.05


def evaluate_groupings(cases: pd.DataFrame, cohort: Cohort, design: Grouping) -> Iterator[Named]:
    """The table `groupings`, for scored test cases. `design` gives their patient, fold and any sampling.

    Each column has a row that compares all pairs with those in one group, and another that does so within
    centres. A row is left out if the design compares only cases of one group anyway.
    """
    outcome, key = cohort.outcome, cohort.outcome.case_column
    if cases[outcome.name].nunique() < 2:
        return
    columns = cohort.rows.groupby(key).first().reindex(cases[key]).set_axis(cases.index)
    groups, targets, rows = grouping_columns(columns, outcome), _targets(cases, outcome), []
    for beside in ["", *[CENTRE] * (CENTRE in groups)]:
        outer = groups.get(beside, pd.Series("", cases.index))
        across = ranked(targets, design | Grouping(centre=outer))
        compared = [outer, *(own for own in (design.get("fold"), design.get("sets")) if own is not None)]
        for name, own in groups.items():
            if own.groupby(compared).nunique().max() > 1 and not _repeats_first_rows(beside, compared):
                within = ranked(targets, design | Grouping(centre=own.groupby([outer, own]).ngroup()))
                row = {"column": name, "beside": beside, "groups": own.nunique()} | _contrast(across, within)
                rows.append(row | {"settles": not beside and _settles(own, cases, outcome)})
    if rows:
        table = pd.DataFrame(rows)
        table["p_holm"] = holm(table.p)
        settled = table.pop("settles") & (table.across > 0.5) & ~(table.across_low <= 0.5)
        yield "groupings", table.assign(verdict=np.where(settled, "settles", verdicts(table)))


def _repeats_first_rows(beside: str, compared: list[pd.Series]) -> bool:
    """Whether every fold or matched set lies within one centre already."""
    centre, *design = compared
    return bool(beside) and centre.groupby(design).nunique().max() == 1


def grouping_columns(columns: pd.DataFrame, outcome: Outcome) -> dict[str, pd.Series]:
    """Those that sort the cases into groups, but for stages, later events and copies of the outcome."""
    own = [
        name for name in covariates(columns) if not SEVERITY.search(name.lower()) and not is_later_event(name)
    ]
    found = {}
    for name in [*KNOWN_GROUPINGS, *own]:
        if name in columns and name not in outcome.columns:
            labels = columns[name] if name in KNOWN_GROUPINGS else _labels(columns[name])
            most = columns.patient_id.nunique() / FEWEST_PER_GROUP
            filled = name == CENTRE or labels.notna().mean() >= LEAST_KNOWN
            if filled and 1 < labels.nunique() <= most and not _restates(labels, columns, outcome):
                found[name] = labels.astype(object).where(labels.notna(), UNKNOWN).astype(str)
    return found


def _labels(cells: pd.Series) -> pd.Series:
    """The column's labels or codes. All are missing if it holds a measurement, or steps such as T1 to T4."""
    with suppress(InputError):
        column = parse_covariate(cells)
        if column.dtype == object:
            # A few cases of TX or Tis take a stage off any known scale.
            usual = column[column.map(column.value_counts(normalize=True)) >= 0.1]
            if usual.nunique() < 2 or in_known_order(usual).dtype == object:
                return column
        elif column.dtype == float and column.nunique() <= MOST_CODES and not (column.dropna() % 1).any():
            return column
    return pd.Series(None, cells.index, object)


def _restates(labels: pd.Series, columns: pd.DataFrame, outcome: Outcome) -> bool:
    """Whether the column is the outcome again: in the same words, or as yes and no."""
    truth = columns[outcome.name]
    if (
        outcome.task == "grade"
        and (labels.astype(str).map(value_key) == truth.astype(str).map(value_key)).mean() > 0.9
    ):
        return True
    is_flag = labels.dtype == float and labels.dropna().isin([0, 1]).all()
    return is_flag and truth.groupby(labels).nunique().max() == 1


def _settles(groups: pd.Series, cases: pd.DataFrame, outcome: Outcome) -> bool:
    counts = pd.crosstab(groups, cases[outcome.name].astype(str))
    return len(cases) - counts.max(axis=1).sum() <= ERRORS_LEFT * (len(cases) - counts.sum().max())


def _targets(cases: pd.DataFrame, outcome: Outcome) -> list[Target]:
    if outcome.task == "risk":
        time = cases[outcome.time].to_numpy(float) if outcome.time else None
        return [Target(cases[outcome.name].to_numpy(int) == 1, cases.score.to_numpy(float), time)]
    truth, scores = outcome.codes(cases[outcome.name]), cases[outcome.probability_columns].to_numpy(float)
    levels = np.unique(truth) if len(outcome.levels) > 2 else [1]
    return [Target(truth == level, scores[:, level]) for level in levels]


def _contrast(across: Ranked, within: Ranked) -> dict[str, Any]:
    drop, row = across.minus(within), dict[str, float]()
    for name, own in (("across", across.result), ("within", within.result), ("drop", drop)):
        row |= {name: own.estimate, f"{name}_low": own.ci_low, f"{name}_high": own.ci_high}
    return row | {"p": drop.p}
