"""Synthetic studies whose design can flatter a worthless score.

Each takes a generator and the score's `effect`: its log odds or hazard ratio per standard deviation, beyond
the stage. At 0 the score knows only what the design gives away, such as the centre.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

STAGES = np.array(["T1", "T2a", "T2b", "T3"])
SHARES = [0.5, 0.27, 0.18, 0.05]
STAGE_EFFECT = 0.5


def _tumours(rng, n, effect, base=-2.0):
    """The stage's rank, the score's own signal, and the log odds of metastasis."""
    stage, signal = rng.choice(4, n, p=SHARES), rng.normal(size=n)
    return stage, signal, base + STAGE_EFFECT * stage + effect * signal


def _table(rng, stage, score, odds, **columns):
    event = rng.random(len(odds)) < expit(odds)
    return pd.DataFrame({"bwh": STAGES[stage], "score": score, "metastasis": event.astype(int)} | columns)


def _followed(rng, table, log_hazard, end):
    onset = rng.exponential(60 * np.exp(-log_hazard))
    return table.assign(
        metastasis=(onset <= end).astype(int),
        months_to_metastasis=np.where(onset <= end, onset, np.nan).round(1),
        followup_months=end.round(1),
    )


def centres(rng, effect, n=400):
    """The score recognises the hospital, and hospitals differ in risk."""
    stage, signal, odds = _tumours(rng, n, effect)
    centre = rng.integers(4, size=n)
    return _table(rng, stage, signal + 2 * centre, odds + 0.8 * (centre - 1.5), centre=centre)


def _small_centres(rng, effect, n):
    stage, signal, odds = _tumours(rng, n, effect, -1.5)
    sizes = 1 / np.arange(3, 63)
    centre, fold = rng.choice(60, n, p=sizes / sizes.sum()), rng.integers(5, size=n)
    level = rng.normal(size=60)[centre]
    return _table(rng, stage, signal + 2 * level, odds + level, centre=centre, fold=fold), odds + level


def small_centres(rng, effect, n=800):
    """As `centres`, with 60 of uneven size, cut across by five folds."""
    return _small_centres(rng, effect, n)[0]


def small_centres_timed(rng, effect, n=800):
    table, odds = _small_centres(rng, effect, n)
    return _followed(rng, table, odds, rng.uniform(6, 90, n))


def follow_up(rng, effect, n=500):
    """The score tracks how long each patient was followed."""
    stage, signal, odds = _tumours(rng, n, effect, -1.6)
    length = rng.normal(size=n)
    table = _table(rng, stage, signal + 0.7 * length, odds)
    return _followed(rng, table, odds, np.exp(3.5 + 0.8 * length).clip(max=120))


def follow_up_without_onset(rng, effect, n=500):
    """As `follow_up`, in a table that lacks the time of each metastasis."""
    return follow_up(rng, effect, n).drop(columns="months_to_metastasis")


def matched(rng, effect, n=200):
    """Pairs matched on stage and on something unrecorded. The score knows both."""
    pair, case = np.arange(n) // 2, np.arange(n) % 2
    stage = rng.choice(4, n // 2, p=[0.2, 0.3, 0.4, 0.1])[pair]
    score = rng.normal(size=n) + effect * case + stage + rng.normal(size=n // 2)[pair]
    return pd.DataFrame({"bwh": STAGES[stage], "score": score, "metastasis": case, "matched_set": pair})


def weighted(rng, effect, n=5000):
    """Every case, and a few controls, among which high stages are sought out."""
    stage, signal, odds = _tumours(rng, n, effect, -4.5)
    table = _table(rng, stage, signal, odds)
    chance = np.where(table["metastasis"], 1, 0.03 * (1 + stage))
    return table.assign(sampling_weight=1 / chance)[rng.random(n) < chance]


def repeated_patients(rng, effect, n=250):
    """Up to five tumours a patient, which share their outcome and nearly their score."""
    stage, signal, odds = _tumours(rng, n, effect, -1.4)
    table = _table(rng, stage, signal, odds, patient_id=np.arange(n))
    table = table.loc[table.index.repeat(rng.integers(1, 6, n))].reset_index(drop=True)
    return table.assign(score=table["score"] + rng.normal(0, 0.3, len(table)))


def missing_pathology(rng, effect, n=600):
    """The score knows the true stage. Many reports lack the diameter or the grade, and none mentions bone."""
    large, poor, nerve, deep = rng.random((4, n)) < np.array([[0.3], [0.25], [0.08], [0.1]])
    stage = np.array([0, 1, 2, 2, 3])[np.sum([large, poor, nerve, deep], axis=0)]
    signal = rng.normal(size=n)
    return (
        _table(rng, stage, stage + signal, -2.4 + 0.9 * stage + effect * signal)
        .drop(columns="bwh")
        .assign(
            diameter_mm=np.where(
                rng.random(n) < 0.2, np.nan, np.where(large, 20, 5) + rng.integers(15, size=n)
            ),
            differentiation=np.where(rng.random(n) < 0.15, None, np.where(poor, "poor", "well")),
            pni=np.where(nerve, "yes", "no"),
            nerve_diameter_mm=np.where(nerve, 0.2, np.nan),
            invasion_level=np.where(deep, "beyond_fat", "dermis"),
        )
    )


def folds(rng, effect, n=400):
    """Each fold's model has a scale of its own, and its level follows the fold's risk."""
    stage, signal, odds = _tumours(rng, n, effect)
    fold = rng.integers(5, size=n)
    return _table(rng, stage, np.exp(fold / 2) * (signal + fold), odds + 0.5 * (fold - 2), fold=fold)


def three_worthless_systems(rng, effect, n=400):
    """Six primary tests, of which none has anything to find."""
    signal, hidden = rng.normal(size=(2, n))
    ranks = [np.digitize(hidden + rng.normal(size=n), [0, 1, 2]) for _ in range(3)]
    tnm = np.array(["T1", "T2", "T3", "T4a"])
    return _table(rng, ranks[0], signal, effect * signal - 1.4, ajcc8=tnm[ranks[1]], uicc8=tnm[ranks[2]])


def cross_validated(rng, effect, n=400, width=50, shows_stage=False):
    """Five ridge models, each of which learnt from the other four folds."""
    stage, signal, odds = _tumours(rng, n, effect)
    table = _table(rng, stage, 0.0, odds, fold=np.arange(n) % 5)
    features = np.column_stack([signal, rng.normal(size=(n, width - 1))])
    features[:, 1] += shows_stage * (stage - stage.mean())
    for own in (table["fold"] == fold for fold in range(5)):
        learnt, events = features[~own], table["metastasis"][~own]
        weights = np.linalg.solve(learnt.T @ learnt + n * np.eye(width), learnt.T @ (events - events.mean()))
        table.loc[own, "score"] = features[own] @ weights
    return table


def cross_validated_on_stage(rng, effect):
    """As `cross_validated`, with a feature that follows the stage."""
    return cross_validated(rng, effect, shows_stage=True)


DESIGNS = (
    *(centres, small_centres, small_centres_timed, follow_up, follow_up_without_onset, matched, weighted),
    *(repeated_patients, missing_pathology, folds, three_worthless_systems),
    *(cross_validated, cross_validated_on_stage),
)
