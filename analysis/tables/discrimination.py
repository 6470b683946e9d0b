"""Which predictor ranks the outcomes best, and how much that rests on the rows without a score."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from analysis.auc import Auc, auc, paired_difference
from analysis.groups import holm
from analysis.proportions import confusion
from analysis.sample import UNKNOWN, Predictor, Sample

DIFFERENCE = ["n", "difference", "ci_low", "ci_high", "z", "p"]


def area(sample: Sample, rows: pd.DataFrame, name: str, *, pooled: bool = False) -> Auc:
    return auc(rows[sample.plan.outcome], rows[name], **sample.grouping(rows, pooled=pooled))


def _basis(sample: Sample) -> str:
    return "within_fold" if sample.plan.fold else "all_rows"


def _brief(prefix: str, result: Auc) -> dict[str, Any]:
    return {f"{prefix}_{name}": getattr(result, name) for name in ("n", "events", "auc", "low", "high")}


def auc_table(sample: Sample) -> pd.DataFrame:
    """Each predictor on its own rows, on the complete cases and, with folds, pooled over them."""
    needed = [p.name for p in sample.comparators if p.name not in sample.regional]
    complete = sample.rows.dropna(subset=[sample.plan.score, *needed])
    table = []
    for predictor in sample.predictors:
        own = area(sample, sample.rows, predictor.name)
        row = {"predictor": predictor.name, "n": own.n, "events": own.events, "auc": own.auc}
        row |= {name: getattr(own, name) for name in ("ci_low", "ci_high", "logit_low", "logit_high")}
        row |= {"low": own.low, "high": own.high, "kind": predictor.kind, "end": predictor.end}
        row |= {"basis": _basis(sample)} | _brief("complete", area(sample, complete, predictor.name))
        if sample.plan.fold:
            row |= _brief("pooled", area(sample, sample.rows, predictor.name, pooled=True))
        table.append(row | {"note": own.note})
    return pd.DataFrame(table)


def _contrast(sample: Sample, name: str, other: Predictor) -> dict[str, Any]:
    rows = sample.rows
    columns = rows[sample.plan.outcome], rows[name], rows[other.name]
    test = asdict(paired_difference(*columns, **sample.grouping(rows)))
    primary = other.primary and other.kind == "comparator" and name == sample.plan.score
    row = {"predictor": name, "against": other.name} | {key: test[key] for key in DIFFERENCE}
    row |= {"p_holm": np.nan, "family": "primary" if primary else "secondary", "end": other.end}
    row |= {
        "events": test["events"],
        "auc": test["first"],
        "auc_against": test["second"],
        "basis": _basis(sample),
    }
    if sample.plan.fold:
        pooled = asdict(paired_difference(*columns, **sample.grouping(rows, pooled=True)))
        row |= {f"pooled_{key}": pooled[key] for key in DIFFERENCE}
    return row | {"note": test["note"]}


def delong_table(sample: Sample) -> pd.DataFrame:
    """The score against each comparator, and the call against each cut.

    Holm's adjustment is within a family. An analysis at one end of the stage ranges is adjusted as if it
    replaced the main one: with the other comparators at that end, or as they are if they have no ranges.
    """
    pairs = [(sample.plan.score, p) for p in sample.predictors if p.kind in ("comparator", "size")]
    pairs += [(sample.call, p) for p in sample.predictors if sample.call and p.source and p.two_valued]
    pairs = list(dict.fromkeys(pairs))
    if not pairs:
        return pd.DataFrame(columns=["predictor", "against", *DIFFERENCE, "p_holm", "family", "end"])
    table = pd.DataFrame([_contrast(sample, *pair) for pair in pairs])
    # Each predictor's ends directly follow it, so counting the others numbers the tests.
    test = (table["end"] == "").cumsum()
    for (family, _), own in table.groupby(["family", "end"]):
        rivals = (table["family"] == family) & (table["end"] == "") & ~test.isin(test[own.index])
        table.loc[own.index, "p_holm"] = holm(np.r_[own["p"], table.loc[rivals, "p"]])[: len(own)]
    return table


def unscored_table(sample: Sample) -> pd.DataFrame:
    plan, rows = sample.plan, sample.rows
    parts = [*(rows.groupby(plan.centre, observed=True) if plan.centre else ()), ("(all)", rows)]
    table = []
    for centre, part in parts:
        missing = part.loc[part[plan.score].isna(), plan.outcome]
        table.append((centre, len(part), int(part[plan.outcome].sum()), len(missing), int(missing.sum())))
    return pd.DataFrame(table, columns=["centre", "n", "events", "unscored", "unscored_events"])


def bounds_table(sample: Sample) -> pd.DataFrame:
    """Results if every row without a score had been ranked and called wrongly (worst) or rightly (best)."""
    plan, rows = sample.plan, sample.rows
    y = rows[plan.outcome]
    cases = (("worst", 1 - y), ("best", y))
    table = pd.DataFrame({"case": case} | row for case, guess in cases for row in _bounds(sample, guess))
    if plan.fold and (rows[plan.fold] == UNKNOWN).any():
        # They would be ranked only against each other, and so seem to change little or nothing.
        ranked = table["measure"].isin(["auc", "difference"])
        table.loc[ranked, ["estimate", "ci_low", "ci_high", "p"]] = np.nan
        table.loc[ranked, "note"] = "Undefined: a row without a fold has no others to be ranked against."
    return table


def _bounds(sample: Sample, guess: pd.Series) -> Iterator[dict[str, Any]]:
    """``guess`` is 1 where a row without a score is put at the top, and 0 where it is put at the bottom."""
    rows, design = sample.rows, sample.grouping(sample.rows)
    y, score = rows[sample.plan.outcome], rows[sample.plan.score].rank().fillna(guess * (len(rows) + 1))
    columns = ("measure", "against", "n", "events", "estimate", "ci_low", "ci_high", "p", "note")

    def row(*values: object) -> dict[str, Any]:
        return dict(zip(columns, values, strict=True))

    own = auc(y, score, **design)
    yield row("auc", "", own.n, own.events, own.auc, own.low, own.high, np.nan, own.note)
    for other in sample.primaries:
        test = paired_difference(y, score, rows[other.name], **design)
        found = (test.difference, test.ci_low, test.ci_high, test.p, test.note)
        yield row("difference", other.name, test.n, test.events, *found)
    if sample.call:
        counts = confusion(y, rows[sample.call].fillna(guess), cluster=design["cluster"])
        for name, rate in (("sensitivity", counts.sensitivity), ("specificity", counts.specificity)):
            yield row(name, "", len(y), int(y.sum()), rate.estimate, rate.low, rate.high, np.nan, "")
