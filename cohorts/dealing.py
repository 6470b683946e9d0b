"""Drawing balanced groups of patients.

A patient's place in the draw is a hash of the seed and their id. So a split does not depend on the
order of rows, and a fold's validation set depends on nothing about its test patients.
"""

import hashlib

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import NO_LEVEL

# A fold's name, its other patients and its held-out patients.
Parts = dict[str, tuple[pd.Index, pd.Index]]


def patient_table(cohort: Cohort) -> pd.DataFrame:
    """Each patient's `centre` ("" if unknown) and worst outcome as `label`, indexed by sorted id."""
    rows = pd.DataFrame({"label": cohort.codes.astype(float), "centre": cohort.rows.get("centre")})
    patients = rows.groupby(cohort.rows["patient_id"])
    centres = patients["centre"].first().astype(object)
    return pd.DataFrame({"label": patients["label"].max(), "centre": centres.where(centres.notna(), "")})


def count_labelled(patients: pd.DataFrame) -> int:
    return int((patients["label"] != NO_LEVEL).sum()) or len(patients)


def _draw(seed: int, purpose: str, name: object) -> float:
    """A number in [0, 1) that looks random, and is the same on every machine and library version."""
    digest = hashlib.blake2b(f"{seed}\0{purpose}\0{name}".encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2**48


def _lined_up(patients: pd.DataFrame, seed: int, purpose: str) -> pd.DataFrame:
    """In order of outcome, then centre, then chance: every n-th patient is then a balanced sample."""
    drawn = patients.assign(draw=[_draw(seed, purpose, patient) for patient in patients.index])
    return drawn.sort_values(["label", "centre", "draw"], ascending=[False, True, True], kind="stable")


def balanced_sample(patients: pd.DataFrame, share: float, seed: int, purpose: str) -> pd.Index:
    """That share of each outcome, but always some and never all of one that two patients have."""
    if not 0 <= share < 1:
        raise InputError(f"The {purpose} share is {share}. It must be at least 0 and less than 1.")
    chosen: list[str] = []
    for label, group in _lined_up(patients, seed, purpose).groupby("label"):
        count = min(max(int(share * len(group) + 0.5), share > 0), len(group) - 1)
        steps = np.arange(count) + _draw(seed, f"{purpose} start", label)
        chosen += list(group.index[(steps * len(group) / max(count, 1)).astype(int)])
    return pd.Index(chosen, dtype=object)


def deal(patients: pd.DataFrame, k: int, seed: int, purpose: str) -> Parts:
    if not 2 <= k <= count_labelled(patients):
        raise InputError(
            f"Cannot make {k} folds from {count_labelled(patients)} patient(s) with an outcome. "
            "There must be at least 2 folds, and a patient for each."
        )
    order = _lined_up(patients, seed, purpose).index
    return {str(n + 1): (order.difference(order[n::k]), order[n::k]) for n in range(k)}


def deal_centres(patients: pd.DataFrame, k: int, seed: int) -> Parts:
    """Up to `k` groups of whole centres, about even in each outcome. Patients without one stay together."""
    counts = pd.crosstab(patients["centre"], patients["label"])
    shares = counts / counts.sum()
    # Large centres are placed first, so that the small ones can even the groups out.
    order = sorted(counts.index, key=lambda name: -counts.loc[name].sum() * (1 + _draw(seed, "centre", name)))
    filled, group_of = np.zeros((min(k, len(order)), counts.shape[1])), {}
    for centre in order:
        own = shares.loc[centre].to_numpy()
        group_of[centre] = number = np.lexsort((filled.sum(axis=1), filled @ own))[0]
        filled[number] += own
    group = patients["centre"].map(group_of)
    return {str(n + 1): (group.index[group != n], group.index[group == n]) for n in range(len(filled))}
