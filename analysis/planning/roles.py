"""From a clinical table to a comparison: which column plays which part. `compare` and `validate` share it."""

import math
from dataclasses import replace
from typing import Any

import pandas as pd

from analysis.comparison import Comparison, compare_table
from analysis.plan import Plan
from analysis.planning.comparators import choose_comparators, clinical_column, named_column
from analysis.planning.covariates import refuse_later_events, with_covariates
from analysis.planning.question import EXCLUDE, NONE, WEIGHTS, Question, column_for
from analysis.planning.timing import with_follow_up
from cohorts.clinical import reread_clinical
from cohorts.cohort import disagreements
from cohorts.errors import InputError
from cohorts.headers import find_column
from cohorts.problems import Problem, quoted, refuse
from cohorts.schema import YES_NO
from cohorts.stages import SYSTEMS
from cohorts.values import (
    as_text,
    competing_deaths,
    parse_choices,
    parse_labels,
    parse_numbers,
    parse_yes_no,
    read_choices,
    read_numbers,
)

LABELS = {
    "score": "Score",
    "probability": "Probability",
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
MATCHED = ("matched_set", "match_set", "matched_set_id", "match_id", "matched_pair", "pair_id")
# Of cSCC, about 2 to 5 in 100 metastasise; studies hold far more.
METASTASIS_PREVALENCES = (0.02, 0.05)


def analyse(table: pd.DataFrame, **question: Any) -> Comparison:
    """Compare a score with the stages in a table of tumours. The keywords are the fields of `Question`."""
    # The table's own headers and units were dealt with when it was read.
    return compare_table(*plan_comparison(reread_clinical(table), Question(**question)))


def plan_comparison(frame: pd.DataFrame, asked: Question) -> tuple[pd.DataFrame, Plan]:
    """A table from `read_clinical` with the columns in use typed, and the part that each plays."""
    frame = frame.copy() if frame.index.is_unique else frame.reset_index(drop=True)
    deaths = competing_deaths(frame[find_column(frame, asked.outcome)])
    plan = plan_sampling(frame, asked)
    refuse_later_events(frame, plan, asked)
    plan = choose_comparators(frame, plan, asked.against, asked.variants)
    plan = with_follow_up(frame, _with_score(frame, plan, asked), asked, deaths)
    plan = with_covariates(frame, plan, asked)
    return frame, replace(
        plan, labels={name: LABELS[name] for name in LABELS if name in frame} | dict(plan.labels)
    )


def plan_sampling(frame: pd.DataFrame, asked: Question) -> Plan:
    """The outcome, and how the rows were grouped and sampled. Those columns of `frame` are typed in place."""
    outcome = find_column(frame, asked.outcome)
    # A stage may itself be the score, and may be still to work out.
    score = asked.score.lower() if asked.score.lower() in SYSTEMS else find_column(frame, asked.score)
    if outcome == score:
        raise InputError(f"{outcome!r} is both the outcome and the score. Name two columns.")
    frame[outcome] = parse_yes_no(frame[outcome])
    plan = Plan(outcome, score, cutoff=asked.cutoff, prevalences=asked.prevalence, horizons=asked.horizons)
    if outcome == "metastasis" and not asked.prevalence:
        plan = replace(plan, prevalences=METASTASIS_PREVALENCES)
    plan = replace(plan, risk_thresholds=asked.risk_thresholds, imputations=asked.imputations)
    plan = replace(plan, warnings=tuple(frame.attrs.get("warnings", ())))
    return _with_exclusions(frame, _with_sampling(frame, _with_groups(frame, plan, asked), asked))


def _with_groups(frame: pd.DataFrame, plan: Plan, asked: Question) -> Plan:
    # Without patients, rows of one tumour or one slide are still not independent.
    patient = column_for(frame, asked.patient, "patient_id", "tumour_id", "slide")
    centre, fold = column_for(frame, asked.centre, "centre"), column_for(frame, asked.fold, "fold")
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
    tumour = column_for(frame, None, "tumour_id")
    one_each = tumour is not None and not frame[tumour].dropna().duplicated().any()
    unit = (
        "tumour"
        if one_each or (plan.outcome == "metastasis" and not tumour and "slide" not in frame)
        else "row"
    )
    retested = _retested(frame, plan.outcome, fold)
    unit = "test case" if retested else unit
    identifier = (tumour if one_each else None) or column_for(frame, None, "slide", "tumour_id") or patient
    plan = replace(plan, patient=patient or retested, centre=centre, fold=fold, retested=retested)
    return replace(plan, identifier=identifier, unit=unit)


def _retested(frame: pd.DataFrame, outcome: str, fold: str | None) -> str | None:
    """The finest id column, if it shows that several folds scored the same tumour or slide."""
    name = column_for(frame, None, "slide", "tumour_id", "patient_id")
    if not (fold and name) or frame[name].hasnans or frame.duplicated([name, fold]).any():
        return None
    one_outcome = frame.groupby(name)[outcome].nunique().max() < 2
    return name if one_outcome and frame[name].duplicated().any() else None


def _with_sampling(frame: pd.DataFrame, plan: Plan, asked: Question) -> Plan:
    """A column that is only named like matched sets is used if most of them can be compared."""
    matched = column_for(frame, asked.matched, *MATCHED)
    weights = column_for(frame, asked.weights, *WEIGHTS)
    if matched:
        sets, others = (
            parse_labels(frame[matched]),
            [frame[name] for name in (plan.centre, plan.fold) if name],
        )
        mixed = (frame[plan.outcome].groupby([sets, *others]).nunique() > 1).sum()
        if asked.matched is None and 2 * mixed <= sets.nunique():
            note = f"{matched!r} was not used as matched sets: few hold both outcomes in one centre and fold."
            plan, matched = replace(plan, notes=(*plan.notes, note)), None
        elif not (frame[plan.outcome].groupby(sets).nunique() > 1).any():
            raise InputError(f"No set of {matched!r} holds both outcomes. Name the column of matched sets.")
        else:
            # A row without a set is one of its own, and is counted among those with nothing to compare.
            frame[matched] = sets.fillna("(row " + frame.index.to_series().astype(str) + ")")
    if weights:
        frame[weights] = parse_numbers(frame[weights])
    return replace(plan, matched=matched, weights=weights)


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
    call = column_for(frame, asked.call, *["call"] * (ours and asked.cutoff is None))
    tiles = column_for(frame, asked.tiles, *["n_roi", "n_tissue"] * ours)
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
    probability = _probability(frame) if ours else None
    if probability and plan.fold and frame[plan.fold].nunique() > 1:
        known = frame[probability].dropna()
    if asked.cutoff is not None and not known.min() <= asked.cutoff < known.max():
        spread = f"{known.min():g} to {known.max():g}"
        warning = f"Every score is on one side of the cut-off {asked.cutoff:g}: they run from {spread}."
        plan = replace(plan, warnings=(*plan.warnings, warning))
    return replace(plan, call=call, tiles=tiles, probability=probability)


def _probability(frame: pd.DataFrame) -> str | None:
    """The calibrated risk that `validate` writes beside the score."""
    if "probability" not in frame:
        return None
    numbers, not_numbers = read_numbers(frame["probability"])
    if not_numbers or numbers.isna().all():
        return None
    frame["probability"] = numbers
    return "probability"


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
