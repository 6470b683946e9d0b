"""Which columns hold the follow-up."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.plan import Plan
from analysis.planning.question import EXCLUDE, Question, column_for
from cohorts.errors import InputError
from cohorts.headers import stem_and_unit
from cohorts.outcome_columns import MOST_MONTHS, read_months
from cohorts.problems import Problem, refuse
from cohorts.schema import DURATIONS
from cohorts.values import (
    competing_deaths,
    parse_yes_no,
    read_numbers,
)

MONTHS = (12.0, 24.0, 36.0, 60.0)
SHORT_FOLLOW_UP = 24
# A later horizon beside long times is in their own unit, such as 1,825 days.
LATEST_HORIZON = 120
TIME, DEATH, EXPOSURE = "(months)", "(death)", "log2_followup"


def with_follow_up(frame: pd.DataFrame, plan: Plan, asked: Question, deaths: pd.Series | None) -> Plan:
    """``deaths`` are those that the outcome's own column shows."""
    time, metastasis = column_for(frame, asked.time), plan.outcome == "metastasis"
    onset, contact = (column_for(frame, None, name) for name in ("months_to_metastasis", "followup_months"))
    event = frame[plan.outcome].isin([1]).to_numpy(bool)
    if contact and not _covers_the_censored(frame[contact], event):
        contact = None
    if metastasis and onset and contact and (asked.time is None or time in (onset, contact)):
        # Neither column will do alone: one lacks the censored rows, and the other overshoots the events.
        frame[TIME], time = frame[onset].where(event, frame[contact]), TIME
        plan = replace(plan, labels={**plan.labels, TIME: "Months"}, horizons=plan.horizons or MONTHS)
    elif time:
        frame[time] = _in_months(frame, time, asked)
        if stem_and_unit(time)[1] in DURATIONS:
            plan = replace(plan, labels={**plan.labels, time: "Months"})
        if not _covers_the_censored(frame[time], event):
            raise InputError(
                f"{time!r} is empty wherever there is no event. Those rows need their follow-up time."
            )
    elif metastasis and onset and asked.time is None:
        note = "Time to metastasis was not analysed: that also takes followup_months where there was none."
        plan = replace(plan, notes=(*plan.notes, note))
    death = column_for(frame, asked.death, *["died"] * (time is not None and plan.outcome != "died"))
    if time and asked.death is None and not death and deaths is not None:
        frame[DEATH], death = deaths, DEATH
    if death and not time:
        raise InputError("A competing death needs a time. Name its column with --time.")
    if death:
        others = competing_deaths(frame[death])
        frame[death] = parse_yes_no(frame[death]) if others is None else others
    if time:
        return _with_horizons(frame, replace(plan, time=time, death=death), asked)
    if contact and asked.time is None and contact not in (*plan.predictors, *asked.adjust):
        frame[EXPOSURE] = np.log2(frame[contact].astype(float) + 1)
        plan = replace(plan, exposure=EXPOSURE, labels={**plan.labels, EXPOSURE: "Follow-up (log2 months)"})
    return replace(plan, warnings=plan.warnings + _short_follow_up(frame, plan, contact))


def _in_months(frame: pd.DataFrame, time: str, asked: Question) -> pd.Series:
    """A time that states no unit is left as it is, unless that would misread the horizons."""
    months, problems = read_months(frame[time])
    if rows := tuple(frame.index[months < 0]):
        problems.append(Problem("A time is negative.", "Correct it.", rows, time))
    if asked.horizons and max(asked.horizons) <= LATEST_HORIZON and months.dropna().median() > MOST_MONTHS:
        cause = f"The median is {months.median():g}, which is too long for months, the unit of the horizons."
        problems.append(Problem(cause, "Put the unit in the header, such as `time (days)`.", (), time))
    refuse(frame.attrs.get("source", "The table"), problems)
    return months


def _with_horizons(frame: pd.DataFrame, plan: Plan, asked: Question) -> Plan:
    """The stated ones, and the one for which `validate` calibrated its probability."""
    fitted = (
        read_numbers(frame["horizon"])[0].dropna() if plan.probability and "horizon" in frame else pd.Series()
    )
    if fitted.nunique() > 1:
        note = "Calibration was not assessed: the probabilities are for different horizons."
        plan = replace(plan, risk_horizon=math.inf, notes=(*plan.notes, note))
    elif len(fitted):
        plan = replace(plan, risk_horizon=float(fitted.iloc[0]))
    return replace(plan, judged_at=tuple(sorted({*asked.horizons, *fitted.head(int(fitted.nunique() == 1))})))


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
