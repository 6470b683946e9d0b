"""The study's model beside the ridge yardstick and the clinical models, on the same folds and cases."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from cohorts.outcome import Outcome
from cscc_tf.methods.ranking import ranking, ranking_gain
from cscc_tf.study.evaluation import grade_metrics as metrics
from cscc_tf.study.evaluation.base import Evaluation, Named

SLIDES = "slides"
# The first of each pair is measured against the second.
PAIRS = ((SLIDES, "ridge"), (SLIDES, "clinical"), ("combined", "clinical"), ("combined", SLIDES))
Rows = tuple[list[dict[str, Any]], list[dict[str, Any]]]


def model_tables(evaluation: Evaluation) -> Iterator[Named]:
    """`models` has each one's result, and `model_differences` the paired differences."""
    if (others := evaluation.tables.get("model_predictions")) is None:
        return
    outcome, own = evaluation.outcome, evaluation.tables["predictions"]
    keys = ["fold", outcome.case_column]
    values = ["score"] if outcome.task == "risk" else [*outcome.probability_columns, "predicted"]
    estimates = {SLIDES: own} | dict(list(others.groupby("model", sort=False)))
    estimates = {
        name: table.dropna(subset=values).set_index(keys)[values] for name, table in estimates.items()
    }
    shared = pd.concat(estimates, axis=1, join="inner").index
    if shared.empty:
        return
    known = own.set_index(keys).loc[shared].filter(["patient_id", outcome.name])
    tables = {name: known.join(table).reset_index() for name, table in estimates.items()}
    pairs = [pair for pair in PAIRS if set(pair) <= set(tables)]
    results, differences = (_ranked if outcome.task == "risk" else _graded)(evaluation, tables, pairs)
    yield "models", pd.DataFrame(results)
    yield "model_differences", pd.DataFrame(differences)


def _ranked(evaluation: Evaluation, tables: dict[str, pd.DataFrame], pairs: list[tuple[str, str]]) -> Rows:
    """By the measure and in the strata of the comparison with staging, which may have found times."""
    sample, keys = evaluation.findings["comparison"].sample, ["fold", "tumour_id"]
    name, time = sample.plan.outcome, sample.plan.time
    outcome = Outcome(name, "time", time=time) if sample.timed else Outcome(name)
    ids = pd.MultiIndex.from_frame(sample.rows[keys].astype(str))
    scores = pd.DataFrame({name: table.set_index(keys).score for name, table in tables.items()})
    scores = scores.reindex(ids).set_axis(sample.rows.index).dropna()
    cases, metric = sample.rows.loc[scores.index], outcome.metric
    strata, results, differences = sample.grouping(cases), [], []
    for name in tables:
        found = ranking(outcome, cases, scores[name], **strata)
        results.append({"model": name} | {key: found[key] for key in ("n", metric, "low", "high")})
    for first, second in pairs:
        gain = ranking_gain(outcome, cases, scores[first], scores[second], **strata)
        row = {"difference": gain["difference"], "low": gain["ci_low"], "high": gain["ci_high"]}
        differences.append({"model": first, "against": second, **row})
    return results, differences


def _graded(evaluation: Evaluation, tables: dict[str, pd.DataFrame], pairs: list[tuple[str, str]]) -> Rows:
    outcome, seed = evaluation.outcome, evaluation.settings.seed
    means = {
        name: metrics.mean_over_folds(metrics.by_group(table, outcome, "fold").set_index("fold"))
        for name, table in tables.items()
    }
    resampled = {name: metrics.resampled_f1(table, outcome, seed) for name, table in tables.items()}
    area = "macro_auc" if "macro_auc" in means[SLIDES] else "auc"

    def limits(values: Any) -> dict[str, float]:
        return dict(zip(("low", "high"), metrics.limits(values), strict=True))

    results = [
        {"model": name, "n": len(tables[name]), "f1": own.f1, **limits(resampled[name]), area: own[area]}
        for name, own in means.items()
    ]
    differences = [
        {"model": first, "against": second, "difference": means[first].f1 - means[second].f1}
        | limits(resampled[first] - resampled[second])
        for first, second in pairs
    ]
    return results, differences
