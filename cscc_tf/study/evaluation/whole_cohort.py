"""The figures of papers that count their training tumours too. They are no test."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from analysis.planning.question import NONE
from analysis.planning.roles import plan_comparison
from analysis.preparing import prepare
from analysis.sample import Predictor, Sample
from analysis.tables import estimates
from analysis.tables.calls import counts
from analysis.tables.models import model_table
from cohorts.clinical import reread_clinical
from cscc_tf.methods.ranking import ranking
from cscc_tf.study.evaluation.base import Evaluation, Named
from cscc_tf.study.evaluation.calls import rates
from cscc_tf.study.evaluation.staging import question_of, with_clinical

NAME = "including_training_data"


def whole_cohort_tables(
    evaluation: Evaluation, tested: pd.DataFrame, learnt: pd.DataFrame
) -> Iterator[Named]:
    """From each fold's predictions of its test and training tumours. Centres are pooled, as in the paper."""
    cohort, outcome, whole = evaluation.study.cohort, evaluation.outcome, pd.concat([tested, learnt])
    parts = {"Test patients only": tested, "Training data only": learnt}
    rows = []
    for name, part in (parts | {"Whole cohort, including training data": whole}).items():
        scored = part.dropna(subset=["score"])
        ranked = ranking(outcome, scored, scored.score, cluster=scored.patient_id, fold=scored.fold)
        rows.append({"tumours": name} | ranked | rates(scored, outcome))
    yield NAME, pd.DataFrame(rows)
    # Probabilities are calibrated for patients whom the model has not seen.
    whole = with_clinical(whole.drop(columns="probability", errors="ignore"), cohort)
    question = replace(
        question_of(whole, cohort, evaluation.settings), centre=NONE, time=outcome.time or NONE
    )
    sample = prepare(*plan_comparison(reread_clinical(whole), question))
    if sample.comparators and len(sample.scored):
        table = pd.DataFrame(_beside_the_score(sample, own) for own in sample.predictors if _is_shown(own))
        yield f"{NAME}_staging", table
        yield f"{NAME}_regression", model_table(sample, sample.timed)


def _is_shown(predictor: Predictor) -> bool:
    return predictor.kind != "size" and not predictor.end


def _beside_the_score(sample: Sample, predictor: Predictor) -> dict[str, Any]:
    """Its AUC or C-index, the score's paired lead over it and, for a call, its rates."""
    name, rows = predictor.name, sample.scored
    own = estimates.ranking(sample, rows, name)
    row = {"predictor": name, "label": sample.label(name), "measure": own.measure, "n": own.n}
    row |= {"events": own.events, "estimate": own.estimate, "low": own.low, "high": own.high}
    if predictor.source:
        lead = estimates.ranking(sample, rows, sample.plan.score, name)
        row |= {"difference": lead.estimate, "ci_low": lead.low, "ci_high": lead.high, "p": lead.p}
    if predictor.two_valued and not sample.timed:
        row = row | counts(sample, rows, name).row() | row
    return row
