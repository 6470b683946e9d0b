"""From a clinical table to a comparison: which column plays which part. `compare` and `validate` share it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from analysis.comparison import Comparison, compare_table
from analysis.planning.comparators import choose_comparators, clinical_column, covariate, named_column
from analysis.regression import MAX_LEVELS
from analysis.sample import Plan
from cohorts.clinical import reread_clinical
from cohorts.cohort import disagreements
from cohorts.errors import InputError
from cohorts.headers import find_column, header_key
from cohorts.problems import Problem, quoted, refuse
from cohorts.schema import COLUMNS, YES_NO
from cohorts.stages import SYSTEMS
from cohorts.staging import Variants
from cohorts.values import (
    as_text,
    parse_choices,
    parse_covariate,
    parse_labels,
    parse_numbers,
    parse_yes_no,
    read_choices,
    read_numbers,
)

NONE = "none"
# The cSCCNet paper's univariate predictors, and immune status.
USUAL_COVARIATES = (
    *("age", "sex", "site", "immunosuppression"),
    *("diameter_mm", "thickness_mm", "differentiation", "lvi", "pni"),
)
LABELS = {
    "score": "Score",
    "call": "High-risk call",
    "centre": "Centre",
    "fold": "Fold",
    "age": "Age",
    "sex": "Sex",
    "site": "Site",
    "diameter_mm": "Diameter (mm)",
    "thickness_mm": "Thickness (mm)",
    "grade": "Grade",
    "differentiation": "Differentiation",
    "lvi": "Lymphovascular invasion",
    "pni": "Perineural invasion",
    "immunosuppression": "Immunosuppression",
    "n_roi": "Selected tiles",
    "n_tissue": "Tissue tiles",
}
CALLS = {
    "yes": f"{YES_NO['yes']}, high, high risk",
    "no": f"{YES_NO['no']}, low, low risk",
    "not_assessable": "excluded",
}
# Of cSCC, about 2 to 5 in 100 metastasise; studies hold far more.
METASTASIS_PREVALENCES = (0.02, 0.05)
MONTHS = (12.0, 24.0, 36.0, 60.0)
SHORT_FOLLOW_UP = 24
TIME, EXCLUDE = "(months)", "(excluded)"


@dataclass(frozen=True)
class Question:
    """What the user asks. Of a column, None means the usual one, if any, and "none" means no column."""

    outcome: str = "metastasis"
    score: str = "score"
    against: Sequence[str] | None = None
    call: str | None = None
    cutoff: float | None = None
    patient: str | None = None
    centre: str | None = None
    fold: str | None = None
    tiles: str | None = None
    time: str | None = None
    death: str | None = None
    adjust: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    subgroups: tuple[str, ...] = ()
    prevalence: tuple[float, ...] = ()
    horizons: tuple[float, ...] = ()
    variants: Variants = Variants()


def analyse(table: pd.DataFrame, **question: Any) -> Comparison:
    """Compare a score with the stages in a table of tumours. The keywords are the fields of `Question`."""
    # The table's own headers and units were dealt with when it was read.
    return compare_table(*plan_comparison(reread_clinical(table), Question(**question)))


def plan_comparison(frame: pd.DataFrame, asked: Question) -> tuple[pd.DataFrame, Plan]:
    """A table from `read_clinical` with the columns in use typed, and the part that each plays."""
    frame = frame.copy()
    outcome = find_column(frame, asked.outcome)
    # A stage may itself be the score, and may be still to work out.
    score = asked.score.lower() if asked.score.lower() in SYSTEMS else find_column(frame, asked.score)
    if outcome == score:
        raise InputError(f"{outcome!r} is both the outcome and the score. Name two columns.")
    frame[outcome] = parse_yes_no(frame[outcome])
    plan = Plan(outcome, score, cutoff=asked.cutoff, prevalences=asked.prevalence, horizons=asked.horizons)
    if outcome == "metastasis" and not asked.prevalence:
        plan = replace(plan, prevalences=METASTASIS_PREVALENCES)
    plan = replace(plan, warnings=tuple(frame.attrs.get("warnings", ())))
    plan = _with_exclusions(frame, _with_groups(frame, plan, asked))
    plan = choose_comparators(frame, plan, asked.against, asked.variants)
    plan = _with_follow_up(frame, _with_score(frame, plan, asked), asked)
    plan = _with_covariates(frame, plan, asked)
    return frame, replace(
        plan, labels={name: LABELS[name] for name in LABELS if name in frame} | dict(plan.labels)
    )


def _column(frame: pd.DataFrame, named: str | None, *usual: str) -> str | None:
    if named is not None:
        return None if named == NONE and NONE not in frame else find_column(frame, named)
    headers = {header_key(header): header for header in reversed(frame.columns)}
    found = (name if name in frame else headers.get(header_key(name)) for name in usual)
    return next((name for name in found if name and frame[name].notna().any()), None)


def _with_groups(frame: pd.DataFrame, plan: Plan, asked: Question) -> Plan:
    # Without patients, rows of one tumour or one slide are still not independent.
    patient = _column(frame, asked.patient, "patient_id", "tumour_id", "slide")
    centre, fold = _column(frame, asked.centre, "centre"), _column(frame, asked.fold, "fold")
    if patient:
        frame[patient] = as_text(frame[patient]).replace({"": None})
    for name in filter(None, (centre, fold)):
        frame[name] = parse_labels(frame[name])
    remedy = (
        "If each centre numbers its own patients, use --set table.ids_per_centre=true. Else give one centre."
    )
    split = disagreements(frame, patient, centre) if patient and centre and patient != centre else ()
    problems = [
        Problem(f"{who!r} is in the centres {quoted(own.unique())}.", remedy, tuple(own.index), patient or "")
        for who, own in split
    ]
    refuse(frame.attrs.get("source", "The table"), problems)
    tumour = _column(frame, None, "tumour_id")
    one_each = tumour is not None and not frame[tumour].dropna().duplicated().any()
    unit = (
        "tumour"
        if one_each or (plan.outcome == "metastasis" and not tumour and "slide" not in frame)
        else "row"
    )
    identifier = (tumour if one_each else None) or _column(frame, None, "slide", "tumour_id") or patient
    return replace(plan, patient=patient, centre=centre, fold=fold, identifier=identifier, unit=unit)


def _with_exclusions(frame: pd.DataFrame, plan: Plan) -> Plan:
    frame[EXCLUDE] = None
    for name, value, reason in (("eligible", 0, "not eligible"), ("seen_in_training", 1, "seen in training")):
        if name in frame and name not in (plan.outcome, plan.score):
            frame.loc[parse_yes_no(frame[name]).isin([value]).to_numpy(bool), EXCLUDE] = reason
    return replace(plan, exclude=EXCLUDE)


def _with_score(frame: pd.DataFrame, plan: Plan, asked: Question) -> Plan:
    """`call` and the tile counts go with the column `score`. Beside another score they must be named."""
    ours = plan.score == "score"
    if asked.cutoff is not None and not math.isfinite(asked.cutoff):
        raise InputError(f"The cut-off must be a number, not {asked.cutoff}.")
    if asked.cutoff is not None and asked.call not in (None, NONE):
        raise InputError("Give a cut-off or a column of calls, not both.")
    call = _column(frame, asked.call, *["call"] * (ours and asked.cutoff is None))
    tiles = _column(frame, asked.tiles, *["n_roi", "n_tissue"] * ours)
    frame[plan.score] = _score(frame, named_column(frame, plan.score))
    if call and call != plan.score:
        calls = parse_choices(frame[call], CALLS)
        frame[plan.score] = frame[plan.score].mask(calls == "not_assessable")
        frame[call] = calls.map({"yes": 1.0, "no": 0.0}).astype(float)
    if tiles:
        frame[tiles] = parse_numbers(frame[tiles])
    known = frame[plan.score].dropna()
    if known.empty and not (call and frame[call].isna().all()):
        raise InputError(f"The score {plan.score!r} is empty in every row. Name the column that holds it.")
    if asked.cutoff is not None and not known.min() <= asked.cutoff < known.max():
        spread = f"{known.min():g} to {known.max():g}"
        warning = f"Every score is on one side of the cut-off {asked.cutoff:g}: they run from {spread}."
        plan = replace(plan, warnings=(*plan.warnings, warning))
    return replace(plan, call=call, tiles=tiles)


def _score(frame: pd.DataFrame, name: str) -> pd.Series:
    """Numbers; or the ranks of a stage or a grade; or a call as 0 and 1."""
    numbers, not_numbers = read_numbers(frame[name])
    if not not_numbers:
        return numbers
    calls, not_calls = read_choices(frame[name], CALLS)
    if not not_calls and name not in SYSTEMS:
        return calls.map({"yes": 1.0, "no": 0.0}).astype(float)
    column = clinical_column(frame, name)
    if not (isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered):
        refuse(frame.attrs.get("source", "The table"), not_numbers)
    return column.cat.codes.astype(float).where(column.notna())


def _with_follow_up(frame: pd.DataFrame, plan: Plan, asked: Question) -> Plan:
    time, metastasis = _column(frame, asked.time), plan.outcome == "metastasis"
    onset, contact = (_column(frame, None, name) for name in ("months_to_metastasis", "followup_months"))
    event = frame[plan.outcome].isin([1]).to_numpy(bool)
    if contact and not _covers_the_censored(frame[contact], event):
        contact = None
    if metastasis and onset and contact and (asked.time is None or time in (onset, contact)):
        # Neither column will do alone: one lacks the censored rows, and the other overshoots the events.
        frame[TIME], time = frame[onset].where(event, frame[contact]), TIME
        plan = replace(plan, labels={**plan.labels, TIME: "Months"}, horizons=plan.horizons or MONTHS)
    elif time:
        frame[time] = parse_numbers(frame[time])
        if rows := tuple(frame.index[frame[time] < 0]):
            refuse(
                frame.attrs.get("source", "The table"),
                [Problem("A time is negative.", "Correct it.", rows, time)],
            )
        if not _covers_the_censored(frame[time], event):
            raise InputError(
                f"{time!r} is empty wherever there is no event. Those rows need their follow-up time."
            )
    elif metastasis and onset and asked.time is None:
        note = "Time to metastasis was not analysed: that also takes followup_months where there was none."
        plan = replace(plan, notes=(*plan.notes, note))
    death = _column(frame, asked.death, *["died"] * (metastasis and time is not None))
    if death and not time:
        raise InputError("A competing death needs a time. Name its column with --time.")
    if death:
        frame[death] = parse_yes_no(frame[death])
    return replace(
        plan, time=time, death=death, warnings=plan.warnings + _short_follow_up(frame, plan, contact)
    )


def _covers_the_censored(time: pd.Series, event: np.ndarray) -> bool:
    """With times for the events alone, every curve would end at 100%."""
    return bool(event.all() or time[~event].notna().any())


def _short_follow_up(frame: pd.DataFrame, plan: Plan, contact: str | None) -> tuple[str, ...]:
    if plan.outcome != "metastasis" or not contact:
        return ()
    months = frame[contact][frame[plan.outcome].isin([0]).to_numpy(bool) & frame[EXCLUDE].isna()]
    if not (short := int((months < SHORT_FOLLOW_UP).sum())):
        return ()
    return (
        f"Follow-up was under {SHORT_FOLLOW_UP} months for {short:,} of the {len(months):,} {plan.unit}s "
        "that count as free of metastasis.",
    )


def _with_covariates(frame: pd.DataFrame, plan: Plan, asked: Question) -> Plan:
    def usual(names: Sequence[str]) -> list[str]:
        found = filter(None, (_column(frame, None, name) for name in names))
        return [
            name for name in found if name not in (plan.outcome, *plan.predictors) and _typeable(frame, name)
        ]

    def named(names: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(named_column(frame, name) for name in names))

    adjust, subgroups = named(asked.adjust), named(asked.subgroups) or usual(["sex"])
    covariates = list(dict.fromkeys([*usual(USUAL_COVARIATES), *named(asked.covariates)]))
    typed = {*plan.predictors, plan.outcome, plan.centre, plan.fold, plan.call}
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
