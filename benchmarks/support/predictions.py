"""A synthetic table like the one that `validate risk` writes."""

import numpy as np
import pandas as pd
from scipy.special import expit


def predictions(n=250, seed=0, *, gaps=True):
    """Four centres as folds. Score and pathology both follow a hidden risk, the score more closely."""
    rng = np.random.default_rng(seed)
    patient = np.arange(n) - (np.arange(n) % 12 == 11)
    centre, risk = np.array(list("ABCD"))[patient % 4], rng.normal(size=n)
    event = rng.random(n) < expit(2.2 * risk - 1.2)

    def noisy(spread=1.2):
        return (risk + rng.normal(0, spread, n)) / np.hypot(1, spread)

    score, pni = expit(2.5 * noisy(0.5) - 1), noisy() > 1.3
    onset, death = rng.gamma(2, 6, n), rng.exponential(150, n)
    contact = np.minimum(rng.uniform(24, 84, n), death)
    table = pd.DataFrame(
        {
            "tumour_id": [f"T{i:04}" for i in range(n)],
            "patient_id": [f"P{i:04}" for i in patient],
            "centre": centre,
            "fold": centre,
            "metastasis": event.astype(int),
            "score": score,
            "call": np.where(score > 0.35, "high", "low"),
            "n_roi": np.exp(6 + 0.8 * noisy(2)).round(),
            "age": rng.normal(76, 9, n).round(),
            "sex": rng.choice(["female", "male"], n, p=[0.35, 0.65]),
            "site": rng.choice(["scalp", "face", "ear", "limb", "trunk"], n, p=[0.25, 0.35, 0.15, 0.15, 0.1]),
            "diameter_mm": np.exp(2.8 + 0.55 * noisy()).round(),
            "thickness_mm": np.exp(1.3 + 0.5 * noisy()).round(1),
            "differentiation": np.array(["well", "moderate", "poor"])[np.digitize(noisy(), [-0.5, 0.8])],
            "invasion_level": np.array(["dermis", "subcutaneous_fat", "beyond_fat"])[
                np.digitize(noisy(), [0.4, 1.4])
            ],
            "pni": np.where(pni, "yes", "no"),
            "nerve_diameter_mm": np.where(pni, rng.choice([0.05, 0.2], n), np.nan),
            "nerve_deep_or_named": "no",
            "lvi": np.where(noisy() > 1.6, "yes", "no"),
            "bone_invasion": "none",
            "subtype": "conventional",
            "margin_mm": 3,
            "immunosuppression": np.where(rng.random(n) < 0.1, "transplant", "none"),
            "scar_or_inflammation": "no",
            "in_transit": "no",
            "months_to_metastasis": np.where(event, onset, np.nan).round(1),
            "followup_months": np.where(event, onset + contact, contact).round(1),
            "died": (death <= contact).astype(int),
        }
    )
    if gaps:
        table.loc[rng.random(n) < 0.05, "diameter_mm"] = np.nan
        table.loc[rng.random(n) < 0.02, ["score", "call", "n_roi"]] = [np.nan, "not_assessable", 0]
    return table
