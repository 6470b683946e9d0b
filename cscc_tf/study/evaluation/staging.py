"""The statistics of a risk study: its predictions against every stage and covariate of the cohort table."""

from contextlib import suppress
from typing import Any

import pandas as pd

from analysis.comparison import Comparison
from analysis.planning.covariates import is_identifier, is_later_event
from analysis.planning.question import Question
from analysis.planning.roles import analyse, plan_comparison, plan_sampling
from analysis.regression import MAX_LEVELS
from cohorts.cases import Cohort
from cohorts.clinical import reread_clinical
from cohorts.cohort import covariates, tumour_table
from cohorts.errors import InputError
from cohorts.staging import stage_table, usable_systems
from cohorts.values import parse_covariate
from cscc_tf.core.settings import Settings
from cscc_tf.methods.ranking import SETS, WEIGHTS


def with_clinical(calls: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """The folds' calls beside the table's own columns, which give way where a name is taken."""
    first = ["tumour_id", "patient_id", "centre", "fold", *cohort.outcome.columns, "score", "call"]
    clinical = tumour_table(cohort.rows).drop(
        columns=["eligible", "patient_id", "centre", *cohort.outcome.columns]
    )
    clinical = clinical.dropna(axis=1, how="all")
    table = calls.merge(clinical, on="tumour_id", suffixes=("", " (cohort table)"), validate="many_to_one")
    return table[[*first, *table.columns.drop(first)]]


def question_of(predictions: pd.DataFrame, cohort: Cohort, settings: Settings) -> Question:
    options = _with_covariates(predictions, cohort, settings).comparison | _columns(cohort)
    return Question(against=_against(predictions, settings), **options)


def compare_predictions(predictions: pd.DataFrame, cohort: Cohort, settings: Settings) -> Comparison:
    return analyse(predictions, **vars(question_of(predictions, cohort, settings)))


def with_sampling(tested: pd.DataFrame, cohort: Cohort, settings: Settings) -> pd.DataFrame:
    """With the matched sets and sampling weights that the comparison with staging would use, if any."""
    first = tested.drop_duplicates(["fold", "tumour_id"])
    table = with_clinical(
        first[["tumour_id", "patient_id", "centre", "fold", *cohort.outcome.columns, "score", "call"]], cohort
    )
    question = Question(
        matched=settings.statistics.matched, weights=settings.statistics.weights, **_columns(cohort)
    )
    plan = plan_sampling(frame := reread_clinical(table), question)
    found = {
        own: frame[name].to_numpy() for own, name in ((SETS, plan.matched), (WEIGHTS, plan.weights)) if name
    }
    return tested.merge(table[["fold", "tumour_id"]].assign(**found), "left", ["fold", "tumour_id"])


def _unscored(cohort: Cohort) -> pd.DataFrame:
    """What a study's calls will look like, for the checks that come before training."""
    owners = cohort.rows.groupby("tumour_id")[["patient_id", "centre"]].first()
    tumours = owners.join(cohort.outcomes, how="right").reset_index()
    return tumours.assign(fold="none", score=float("nan"), call="not_assessable", n_roi=0, n_tissue=0)


def check_sampling(cohort: Cohort, settings: Settings) -> None:
    """Refuse matched sets or weights that cannot be used now, not after hours of training."""
    with_sampling(_unscored(cohort), cohort, settings)


def check_comparison(cohort: Cohort, settings: Settings) -> None:
    """The same, for every column that the comparison with staging reads."""
    unscored = with_clinical(_unscored(cohort), cohort)
    plan_comparison(
        reread_clinical(unscored),
        Question(against=_against(unscored, settings), **settings.comparison, **_columns(cohort)),
    )


def _columns(cohort: Cohort) -> dict[str, Any]:
    return {"outcome": cohort.outcome.name, "time": cohort.outcome.time}


def with_stages(predictions: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """With the stages that were worked out from the pathology columns."""
    staged = stage_table(predictions, settings.staging.variants)
    return predictions.assign(**{name: staged[name] for name in usable_systems(staged)})


def _against(predictions: pd.DataFrame, settings: Settings) -> list[str] | None:
    if not settings.validation.against:
        return None
    systems = usable_systems(stage_table(predictions, settings.staging.variants))
    return list(dict.fromkeys([*systems, *settings.validation.against]))


def _with_covariates(predictions: pd.DataFrame, cohort: Cohort, settings: Settings) -> Settings:
    """Unless some are named, the user's own columns that are known at diagnosis and typed, but no id."""
    if settings.statistics.covariates:
        return settings
    usable = []
    for name in covariates(cohort.rows.drop(columns=cohort.outcome.columns)):
        if name in predictions and f"{name} (cohort table)" not in predictions and not is_later_event(name):
            with suppress(InputError):
                column = parse_covariate(predictions[name])
                levels = 0 if is_identifier(column.rename(name), predictions.patient_id) else column.nunique()
                if levels > 1 and (column.dtype != object or levels <= min(MAX_LEVELS, column.count() / 2)):
                    usable.append(name)
    return settings.updated({"statistics.covariates": usable})
