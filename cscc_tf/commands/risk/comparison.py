"""The statistics of a risk study: its predictions against every stage and covariate of the cohort table."""

from contextlib import suppress

import pandas as pd

from analysis.comparison import Comparison
from analysis.planning.roles import Question, analyse, plan_comparison
from analysis.regression import MAX_LEVELS
from cohorts.clinical import reread_clinical
from cohorts.cohort import covariates
from cohorts.errors import InputError
from cohorts.staging import stage_table, usable_systems
from cohorts.values import parse_covariate
from cscc_tf.commands.risk.folds import with_clinical
from cscc_tf.core.settings import Settings
from cscc_tf.risk.aggregate import Cutoffs, call_tumours
from cscc_tf.risk.data import eligible_outcomes


def compare_predictions(predictions: pd.DataFrame, cohort: pd.DataFrame, settings: Settings) -> Comparison:
    options = _with_covariates(predictions, cohort, settings).comparison
    return analyse(predictions, against=_against(predictions, settings), **options)


def check_comparison(cohort: pd.DataFrame, settings: Settings) -> None:
    """Refuse a column that the statistics could not use now, not after hours of training."""
    no_tiles = pd.DataFrame(columns=["tumour_id", "roi_score", "risk_score"])
    calls = call_tumours(no_tiles, Cutoffs(), eligible_outcomes(cohort).index).assign(fold="none")
    unscored = with_clinical([calls], cohort)
    question = Question(against=_against(unscored, settings), **settings.comparison)
    plan_comparison(reread_clinical(unscored), question)


def with_stages(predictions: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """With the stages that were worked out from the pathology columns."""
    staged = stage_table(predictions, settings.staging.variants)
    return predictions.assign(**{name: staged[name] for name in usable_systems(staged)})


def _against(predictions: pd.DataFrame, settings: Settings) -> list[str] | None:
    if not settings.validation.against:
        return None
    systems = usable_systems(stage_table(predictions, settings.staging.variants))
    return list(dict.fromkeys([*systems, *settings.validation.against]))


def _with_covariates(predictions: pd.DataFrame, cohort: pd.DataFrame, settings: Settings) -> Settings:
    """Unless some are named, all of the user's own columns that hold numbers or a few levels."""
    if settings.statistics.covariates:
        return settings
    usable = []
    for name in covariates(cohort):
        if name in predictions and f"{name} (cohort table)" not in predictions:
            with suppress(InputError):
                column = parse_covariate(predictions[name])
                levels = column.nunique()
                if levels > 1 and (column.dtype != object or levels <= min(MAX_LEVELS, column.count() / 2)):
                    usable.append(name)
    return settings.updated({"statistics.covariates": usable})
