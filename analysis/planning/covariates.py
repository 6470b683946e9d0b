"""The other columns that are described, adjusted for or split by."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from analysis import text
from analysis.plan import Plan
from analysis.planning.comparators import covariate, named_column
from analysis.planning.question import NONE, Question, column_for
from analysis.planning.stages import COMPUTED
from analysis.regression import MAX_LEVELS
from cohorts.errors import InputError
from cohorts.headers import find_column
from cohorts.schema import COLUMNS
from cohorts.staging import INPUTS
from cohorts.values import (
    parse_covariate,
)

# The cSCCNet paper's univariate predictors, and immune status.
USUAL_COVARIATES = (
    *("age", "sex", "site", "immunosuppression"),
    *("diameter_mm", "thickness_mm", "differentiation", "lvi", "pni"),
)
# Words of a header. What happens after diagnosis predicts the outcome only because it follows from it.
LATER = re.compile(
    r"\b(died|deaths?|dead|deceased|alive|vital|mortality|surviv(al|ed)|recur(rences?|red)?|relapsed?|"
    r"progress\w*|metasta\w+|mets|follow ?up|fu (time|months)|salvage|palliati\w+|censor\w*|outcome|"
    r"last (contact|seen|visit)|(time|days|months|years) to|dod|dsd|dss|os|dfs|dfi|pfs|pfi|rfs|mfs)\b"
)
IDENTIFIER = re.compile(r"\b(id|identifier|mrn|nhs|no|nr|num|number|code|accession|record|case|patient)\b")
EARLIER = re.compile(
    r"\b(prior|previous\w*|earlier|history|baseline|initial|family|at (diagnosis|presentation)|in transit|"
    r"to (diagnosis|birth)|score|risk|predict\w*|probability|model|signature|expression|ligand|stage)\b"
)


def _words(header: str) -> str:
    return " ".join(re.findall(r"[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", header).lower()))


def is_later_event(header: str) -> bool:
    """Whether a header names something that happens after diagnosis, such as `Died of disease`."""
    return bool(LATER.search(_words(header))) and not EARLIER.search(_words(header))


def is_identifier(column: pd.Series, patients: pd.Series) -> bool:
    """Whether a column names patients: no two share a value, and it holds text or is headed like an id."""
    own = patients.groupby(column, observed=True).nunique().max() == 1
    return bool(own and (column.dtype == object or IDENTIFIER.search(_words(str(column.name)))))


def _later(frame: pd.DataFrame, name: str, asked: Question) -> bool:
    """A column that the staging rules read is known at diagnosis, whatever its name."""
    timing = (column_for(frame, named) for named in (asked.time, asked.death))
    return name in timing or (is_later_event(name) and name not in INPUTS)


def refuse_later_events(frame: pd.DataFrame, plan: Plan, asked: Question) -> None:
    named = (
        name for name in (*(asked.against or ()), *asked.adjust) if name.lower() not in (*COMPUTED, NONE)
    )
    for name in (find_column(frame, name) for name in named):
        if name not in (plan.outcome, plan.score) and _later(frame, name, asked):
            raise InputError(
                f"{name!r} seems to be an event after diagnosis, which cannot predict {plan.outcome!r}. "
                f"Leave it out or, if it was known at diagnosis, rename it {'baseline ' + name!r}."
            )


def with_covariates(frame: pd.DataFrame, plan: Plan, asked: Question) -> Plan:
    def usual(names: Sequence[str]) -> list[str]:
        found = filter(None, (column_for(frame, None, name) for name in names))
        return [
            name for name in found if name not in (plan.outcome, *plan.predictors) and _typeable(frame, name)
        ]

    def named(names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(named_column(frame, name) for name in names))

    adjust, subgroups = named(asked.adjust), named(asked.subgroups) or usual(["sex"])
    covariates = list(dict.fromkeys([*usual(USUAL_COVARIATES), *named(asked.covariates)]))
    if later := [name for name in {*covariates, *subgroups} - {plan.outcome} if _later(frame, name, asked)]:
        covariates, subgroups = (
            [name for name in names if name not in later] for names in (covariates, subgroups)
        )
        warning = (
            f"Not used as a predictor, as it seems to come after diagnosis: {text.listing(sorted(later))}."
        )
        plan = replace(plan, warnings=(*plan.warnings, warning))
    typed = {*plan.predictors, plan.outcome, plan.centre, plan.fold, plan.call, plan.matched, plan.weights}
    for name in {*adjust, *covariates, *subgroups} - typed:
        frame[name] = covariate(frame, name)
    pair = ("thickness_mm", "differentiation")
    across = (pair,) if set(pair) <= {*covariates, *plan.predictors} else ()
    return replace(
        plan, adjust=tuple(adjust), covariates=tuple(covariates), subgroups=tuple(subgroups), across=across
    )


def _typeable(frame: pd.DataFrame, name: str) -> bool:
    """A column that nobody asked for must not stop the run."""
    try:
        column = parse_covariate(frame[name]) if name not in COLUMNS else frame[name]
    except InputError:
        return False
    return column.nunique() > 1 and (column.dtype != object or column.nunique() <= MAX_LEVELS)
