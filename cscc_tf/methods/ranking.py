"""How well a risk score ranks cases: the AUC, or Harrell's C-index when the outcome has a time."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from analysis.auc import auc, paired_difference
from analysis.concordance import concordance, concordance_difference
from cohorts.outcome import Outcome


def within_centres(tested: pd.DataFrame) -> dict[str, pd.Series]:
    """The `strata` that compare tumours of one fold and one centre, as a study's first screen does."""
    return {"cluster": tested.patient_id, "fold": tested.groupby(["fold", "centre"], dropna=False).ngroup()}


def ranking(outcome: Outcome, cases: pd.DataFrame, score: Any, **strata: Any) -> dict[str, Any]:
    """A table's row: `n`, `events`, `outcome.metric`, `low` and `high`. `strata` are `cluster` and `fold`."""
    if outcome.time is None:
        found = asdict(auc(cases[outcome.name], score, **strata))
        return {name: value for name, value in found.items() if name != "variance"}
    c = concordance(cases[outcome.time], cases[outcome.name], score, **strata)
    return {
        "n": c.n,
        "events": c.events,
        "c_index": c.estimate,
        "low": c.ci_low,
        "high": c.ci_high,
        "note": c.note,
    }


def ranking_gain(
    outcome: Outcome, cases: pd.DataFrame, first: Any, second: Any, **strata: Any
) -> dict[str, Any]:
    """The paired `difference`, first minus second; `n`, `events`, `ci_low`, `ci_high`, `p` and `note`."""
    if outcome.time is None:
        return asdict(paired_difference(cases[outcome.name], first, second, **strata))
    gain = concordance_difference(cases[outcome.time], cases[outcome.name], first, second, **strata)
    return asdict(gain) | {"difference": gain.estimate}
