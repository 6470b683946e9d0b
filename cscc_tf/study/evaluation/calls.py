"""The high- and low-risk calls of test tumours: how certain each is, and which are wrong."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from analysis.proportions import confusion
from cohorts.outcome import Outcome
from cscc_tf.methods.ranking import WEIGHTS
from cscc_tf.study.evaluation.base import Named
from cscc_tf.study.evaluation.local_cutoff import LocalCutoff

SET_ASIDE = (0, 10, 20, 30, 40, 50)  # per cent


def certainty(tumours: pd.DataFrame) -> pd.Series:
    """How far the score's interval stays from the cut-off, as a share of the room on the call's side.

    It is 1 at most, and negative when the interval spans the cut-off. Without one, the score stands in.
    """
    high, cutoff = tumours.call == "high", tumours.cutoff
    lowest, highest = (tumours[end if end in tumours else "score"] for end in ("score_low", "score_high"))
    gap = (lowest - cutoff).where(high, cutoff - highest)
    return gap / (1 - cutoff).where(high, cutoff).clip(lower=1e-9)


def rates(scored: pd.DataFrame, outcome: Outcome, call: str = "call") -> dict[str, float]:
    """Accuracy, sensitivity and the other rates of the calls, with their intervals.

    A timed outcome has none: a tumour that left follow-up early is not a known negative.
    """
    if outcome.time:
        return {"n": len(scored)}
    high = scored[call] == "high"
    return confusion(scored[outcome.name], high, cluster=scored.patient_id, weights=scored.get(WEIGHTS)).row()


def set_aside_table(scored: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """The calls that remain at each step. Tumours of equal certainty stay together, so row order is moot."""
    sureness, rows = certainty(scored), []
    for share in SET_ASIDE:
        kept = sureness >= np.sort(sureness)[len(scored) * share // 100]
        aside = {"set_aside": int((~kept).sum()), "events_set_aside": int(scored[outcome.name][~kept].sum())}
        rows.append({"share_set_aside": float((~kept).mean()), **aside, **rates(scored[kept], outcome)})
    return pd.DataFrame(rows).drop_duplicates("set_aside")


def ranked_calls(scored: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """The tumours with `right`: events first, and among them the most certain calls first."""
    ranked = scored.loc[certainty(scored).sort_values(ascending=False, kind="stable").index]
    ranked = ranked.assign(right=(ranked.call == "high") == (ranked[outcome.name] == 1))
    return ranked.sort_values(outcome.name, ascending=False, kind="stable")


def local_cutoff_tables(local: LocalCutoff, frozen: float, outcome: Outcome) -> Iterator[Named]:
    rules = {"The model's own": ("call", frozen), "Local, cross-validated": ("local_call", local.overall)}
    rows = [
        {"rule": rule, "cutoff": cut, **rates(local.calls, outcome, call)}
        for rule, (call, cut) in rules.items()
    ]
    yield "local_cutoff", pd.DataFrame(rows)
    yield "local_calls", local.calls
