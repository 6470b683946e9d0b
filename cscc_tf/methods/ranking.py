"""How well a risk score ranks cases: the AUC, or Harrell's C-index when the outcome has a time."""

from dataclasses import asdict
from typing import Any

import pandas as pd

from analysis.auc import auc, paired_difference
from analysis.concordance import concordance, concordance_difference
from analysis.strata import Grouping
from cohorts.outcome import Outcome

# The columns of a table of tested cases that hold its matched sets and sampling weights, if it has any.
SETS, WEIGHTS = "(matched set)", "(sampling weight)"


def within_folds(tested: pd.DataFrame) -> Grouping:
    """The `strata` that compare cases of one fold and matched set. Within sets, weights are not needed."""
    sets = tested.get(SETS)
    weights = tested.get(WEIGHTS) if sets is None else None
    return Grouping(cluster=tested.patient_id, fold=tested.fold, sets=sets, weights=weights)


def within_centres(tested: pd.DataFrame) -> Grouping:
    """`within_folds`, and within one centre too, as a study's first screen compares them."""
    return within_folds(tested) | Grouping(centre=tested.groupby("centre", dropna=False).ngroup())


def ranking(outcome: Outcome, cases: pd.DataFrame, score: Any, **strata: Any) -> dict[str, Any]:
    """A table's row: `n`, `events`, `outcome.metric`, `low` and `high`. `strata` are a `Grouping`."""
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
