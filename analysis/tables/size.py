"""How large the study would have to be."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd

from analysis.rows import ALPHA, NAN, Z
from analysis.sample import Sample
from analysis.sample_size import MinimumSize, events_needed, riley
from analysis.tables.claims import claims_table
from analysis.tables.estimates import fit, fitted


def _minimum_size(sample: Sample, name: str) -> dict[str, Any]:
    """For the model of the score and this comparator, from its Cox-Snell R2 less the optimism."""
    plan = sample.plan
    both, stage = (
        fitted(sample, (plan.score, name), sample.timed),
        fit(sample, sample.scored, [name], sample.timed),
    )
    size, parameters, r_squared, note = MinimumSize(), len(both.coefficients), NAN, ""
    if plan.matched or plan.weights:
        note = "Riley's size needs a cohort: a matched or weighted sample does not give its R2."
    elif len(both.terms) and len(stage.terms):
        statistic = both.terms["likelihood_ratio"].iloc[0] + stage.terms["likelihood_ratio"].iloc[0]
        r_squared = -math.expm1(-statistic / both.n) * (1 - parameters / max(statistic, 1e-9))
        size = riley(parameters, r_squared, both.events / both.n, timed=sample.timed)
    if math.isnan(size.rows) and not note:
        note = "Riley's size is undefined: the model could not be fitted, or explains no more than chance."
    row = {"parameters": parameters, "r_squared": r_squared, "riley_n": size.rows}
    row |= {"riley_events": math.ceil(size.rows * both.events / both.n) if size.rows > 0 else NAN}
    return row | {f"riley_n_{key}": value for key, value in vars(size).items()} | {"note": note}


def size_table(sample: Sample) -> pd.DataFrame:
    """For each primary test, at the level that Holm's adjustment asks of the smallest p-value."""
    table = []
    for test in claims_table(sample).itertuples():
        if test.family == "primary" and test.p >= 0 and test.ranking not in ("few", "matched"):
            alpha, se = ALPHA / len(sample.primaries), (test.ci_high - test.ci_low) / (2 * Z)
            needed = events_needed(test.events, test.difference, se, alpha)
            row = {key: getattr(test, key) for key in ("against", "measure", "n", "events", "difference")}
            row |= {"alpha": alpha, "events_needed": needed, "n_needed": -(-needed * test.n // test.events)}
            table.append(row | _minimum_size(sample, test.against))
    return pd.DataFrame(table)
