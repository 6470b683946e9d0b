"""Whether something other than the tumour's appearance could explain a score: its size, or its centre."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict

import numpy as np
import pandas as pd

from analysis.auc import auc, paired_difference
from analysis.groups import fisher
from analysis.proportions import proportion
from cohorts.cases import Cohort
from cohorts.splits import inner_folds
from cscc_tf.study.evaluation.base import Evaluation, Named
from cscc_tf.study.study import Frozen

FOLDS = 5
COUNTS = {"n_tissue": "Number of tissue tiles alone", "n_roi": "Number of selected tiles alone"}


def evaluate_confounding(evaluation: Evaluation, scored: pd.DataFrame) -> Iterator[Named]:
    """How far the number of tiles and the centre get alone, and whether the features give the centre away."""
    truth, findings = scored[evaluation.outcome.name], evaluation.findings
    strata = {"cluster": scored.patient_id, "fold": scored.fold}
    results = {"The model's score": auc(truth, scored.score, **strata)}
    findings["mixes_centres"] = (scored.groupby("fold").centre.nunique() > 1).any()
    if findings["mixes_centres"]:
        one_centre = scored.groupby(["fold", "centre"], dropna=False).ngroup()
        found = auc(truth, scored.score, cluster=scored.patient_id, fold=one_centre)
        results["The model's score, among tumours of one centre"] = found
    areas = {column: auc(truth, scored[column], **strata) for column in COUNTS if column in scored}
    results |= {COUNTS[column]: area for column, area in areas.items()}
    # The score is set against the stronger count, in whichever direction that points.
    column = max(areas, key=lambda name: abs(areas[name].auc - 0.5))
    size = scored[column] * (1 if areas[column].auc >= 0.5 else -1)
    findings["size"] = areas[column], paired_difference(truth, scored.score, size, **strata)
    known = scored[scored.centre.notna()]
    if known.centre.nunique() > 1 and truth[known.index].nunique() > 1:
        # The rates come from the same tumours, so this AUC is an upper limit.
        truth = truth[known.index].astype(float)
        rate = truth.groupby(known.centre).transform("mean")
        results[f"Centre alone (its rate of {evaluation.outcome.name})"] = auc(
            truth, rate, cluster=known.patient_id
        )
        findings["centre_rates"] = (
            rate.min(),
            rate.max(),
            fisher(pd.crosstab(known.centre, truth).to_numpy()).p,
        )
    table = pd.DataFrame([{"predictor": name, **asdict(result)} for name, result in results.items()])
    yield "confounding", table.drop(columns="variance")
    means = {} if isinstance(evaluation.study.method, Frozen) else evaluation.inputs.mean_features()
    findings["has_features"] = bool(means)
    if len(guesses := centre_from_features(evaluation.inputs.cohort, means, evaluation.settings.seed)):
        hits = (guesses.centre == guesses.guessed).groupby(guesses.centre).agg(["sum", "size"])
        findings["centre_guessed"] = (
            proportion(hits["sum"].sum(), len(guesses)),
            hits["size"].max() / len(guesses),
        )
        yield "centre_from_features", hits.set_axis(["named_correctly", "patients"], axis=1).reset_index()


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
    for fold in inner_folds(Cohort(slides, cohort.outcome), k=FOLDS, seed=seed):
        known, hidden = [*fold.train, *fold.validation], list(fold.test)
        classifier = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 5, 6)))
        classifier.fit(features.loc[known].to_numpy(), centres[known])
        guessed[hidden] = classifier.predict(features.loc[hidden].to_numpy())
    return pd.DataFrame({"centre": centres, "guessed": guessed}).reset_index()
