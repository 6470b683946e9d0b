"""Whether something other than the tumour's appearance could explain a score: its size, or its centre."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.auc import Auc, auc
from analysis.groups import fisher
from cohorts.splits import inner_folds

FOLDS = 5
TILES_PER_SLIDE = 64


@dataclass(frozen=True)
class CentreAlone:
    """The AUC of each centre's own rate of metastasis, and Fisher's test that the rates differ."""

    auc: Auc
    p: float


def centre_alone(tumours: pd.DataFrame) -> CentreAlone | None:
    """None without two centres. The rates come from the same tumours, so the AUC is an upper limit."""
    known = tumours.dropna(subset=["centre", "metastasis"])
    if known.centre.nunique() < 2 or known.metastasis.nunique() < 2:
        return None
    rate = known.metastasis.astype(float).groupby(known.centre).transform("mean")
    counts = pd.crosstab(known.centre, known.metastasis).to_numpy()
    return CentreAlone(auc(known.metastasis, rate, cluster=known.patient_id), fisher(counts).p)


def mean_features(features: np.ndarray) -> np.ndarray:
    """The mean of evenly spaced tiles, so that little of the cache is read. Lost tiles are NaN rows."""
    sample = np.asarray(features[:: math.ceil(len(features) / TILES_PER_SLIDE)], np.float32)
    readable = sample[~np.isnan(sample[:, 0])]
    return np.nanmean(readable if len(readable) else np.asarray(features, np.float32), axis=0)


def centre_from_features(cohort: pd.DataFrame, means: Mapping[str, np.ndarray], seed: int) -> pd.DataFrame:
    """Each patient's `centre`, and the one `guessed` from the slides' mean features, out of fold.

    Centres with too few patients to be in every fold are left out. The table is empty if under two remain.
    """
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    slides = cohort[cohort.slide.isin(means) & cohort.centre.notna()]
    slides = slides[slides.groupby("centre").patient_id.transform("nunique") >= FOLDS]
    if slides.centre.nunique() < 2:
        return pd.DataFrame(columns=["patient_id", "centre", "guessed"])
    centres = slides.groupby("patient_id").centre.first().astype(str)
    features = pd.DataFrame(
        np.stack([means[slide] for slide in slides.slide]), slides.patient_id, dtype=float
    )
    features = features.groupby(level=0).mean()
    guessed = centres.copy()
    for fold in inner_folds(slides, outcome="metastasis", k=FOLDS, seed=seed):
        known, hidden = [*fold.train, *fold.validation], list(fold.test)
        classifier = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(0, 5, 6)))
        classifier.fit(features.loc[known].to_numpy(), centres[known])
        guessed[hidden] = classifier.predict(features.loc[hidden].to_numpy())
    return pd.DataFrame({"centre": centres, "guessed": guessed}).reset_index()
