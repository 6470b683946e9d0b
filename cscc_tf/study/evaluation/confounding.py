"""Whether something other than the tumour's appearance could explain a score: its size, or its centre."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from analysis.groups import fisher
from analysis.proportions import proportion
from analysis.survival import log_rank
from cohorts.cases import Cohort
from cohorts.outcome import Outcome
from cohorts.splits import inner_folds
from cscc_tf.methods.ranking import WEIGHTS, ranking, ranking_gain, within_centres, within_folds
from cscc_tf.study.evaluation.base import Evaluation, Named
from cscc_tf.study.study import Frozen

FOLDS = 5
COUNTS = {"n_tissue": "Number of tissue tiles alone", "n_roi": "Number of selected tiles alone"}


def evaluate_confounding(evaluation: Evaluation, scored: pd.DataFrame) -> Iterator[Named]:
    """How far the number of tiles and the centre get alone, and whether the features give the centre away."""
    outcome, findings = evaluation.outcome, evaluation.findings
    ranked, strata = partial(ranking, outcome, scored), within_centres(scored)
    results = {"The model's score": ranked(scored.score, **strata)}
    findings["mixes_centres"] = (scored.groupby("fold").centre.nunique() > 1).any()
    if findings["mixes_centres"]:
        results["The model's score, across centres"] = ranked(scored.score, **within_folds(scored))
    counts = {column: ranked(scored[column], **strata) for column in COUNTS if column in scored}
    results |= {COUNTS[column]: found for column, found in counts.items()}
    # The score is set against the stronger count, in whichever direction that points.
    column = max(counts, key=lambda name: abs(counts[name][outcome.metric] - 0.5))
    size = scored[column] * (1 if counts[column][outcome.metric] >= 0.5 else -1)
    gain = ranking_gain(outcome, scored, scored.score, size, **strata)
    findings["size"] = counts[column], gain
    known = evaluation.first_tests(scored[scored.centre.notna()])
    if known.centre.nunique() > 1 and known[outcome.name].nunique() > 1:
        results[f"Centre alone (its rate of {outcome.name})"], findings["centre_rates"] = _centre_alone(
            known, outcome
        )
    yield "confounding", pd.DataFrame([{"predictor": name, **result} for name, result in results.items()])
    means = {} if isinstance(evaluation.study.method, Frozen) else evaluation.inputs.mean_features()
    findings["has_features"] = bool(means)
    if len(guesses := centre_from_features(evaluation.inputs.cohort, means, evaluation.settings.seed)):
        hits = (guesses.centre == guesses.guessed).groupby(guesses.centre).agg(["sum", "size"])
        findings["centre_guessed"] = (
            proportion(hits["sum"].sum(), len(guesses)),
            hits["size"].max() / len(guesses),
        )
        yield "centre_from_features", hits.set_axis(["named_correctly", "patients"], axis=1).reset_index()


def _centre_alone(known: pd.DataFrame, outcome: Outcome) -> tuple[dict[str, Any], tuple[float, float, float]]:
    """How well each centre's own rate ranks its tumours, which is an upper limit.

    Also the lowest and the highest share with the event, and the p-value of Fisher's or the log-rank test.
    """
    sampled = known.get(WEIGHTS, pd.Series(1.0, known.index))
    weights = pd.DataFrame(outcome.loss_weights(known), known.index).mul(sampled, axis=0)
    weights = weights.groupby(known.centre).transform("sum")
    event, rate = known[outcome.name].astype(float), (weights[1] / weights.sum(axis=1)).fillna(0)
    test = (
        log_rank(known[outcome.time], event, known.centre)
        if outcome.time
        else fisher(pd.crosstab(known.centre, event).to_numpy())
    )
    shares = event.groupby(known.centre).mean()
    alone = ranking(outcome, known, rate, cluster=known.patient_id, weights=known.get(WEIGHTS))
    return alone, (shares.min(), shares.max(), test.p)


def centre_from_features(cohort: Cohort, means: Mapping[str, np.ndarray], seed: int) -> pd.DataFrame:
    """Each patient's `centre`, and the one `guessed` from the slides' mean features, out of fold.

    Centres with too few patients to be in every fold are left out. The table is empty if under two remain.
    """
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    slides = cohort.rows[cohort.rows.slide.isin(means) & cohort.rows.centre.notna()]
    slides = slides[slides.groupby("centre").patient_id.transform("nunique") >= FOLDS]
    if slides.centre.nunique() < 2:
        return pd.DataFrame(columns=["patient_id", "centre", "guessed"])
    centres = slides.groupby("patient_id").centre.first().astype(str)
    features = pd.DataFrame(
        np.stack([means[slide] for slide in slides.slide]), slides.patient_id, dtype=float
    )
    features = features.groupby(level=0).mean()
    guessed = centres.copy()
    for fold in inner_folds(cohort.of(slides.patient_id), k=FOLDS, seed=seed):
        known, hidden = [*fold.train, *fold.validation], list(fold.test)
        classifier = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 5, 6)))
        classifier.fit(features.loc[known].to_numpy(), centres[known])
        guessed[hidden] = classifier.predict(features.loc[hidden].to_numpy())
    return pd.DataFrame({"centre": centres, "guessed": guessed}).reset_index()
