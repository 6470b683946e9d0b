"""Which predictor ranks the outcomes best, and how much that rests on the rows without a score."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from analysis.auc import Auc, auc, paired_difference
from analysis.concordance import concordance, concordance_difference
from analysis.proportions import confusion
from analysis.sample import UNKNOWN, Predictor, Sample, remembered
from analysis.tables.estimates import area, family, holm_by_family, ranking

DIFFERENCE = ["n", "difference", "ci_low", "ci_high", "z", "p"]


def _within_folds_alone(sample: Sample) -> bool:
    return not sample.plan.matched and (sample.folds_are_centres or sample.within == ["fold"])


def _basis(sample: Sample) -> str:
    if _within_folds_alone(sample):
        return "within_fold"
    return "_".join(["within", *sample.within]).replace(" ", "_") if sample.strata else "all_rows"


def _brief(prefix: str, result: Auc) -> dict[str, Any]:
    return {f"{prefix}_{name}": getattr(result, name) for name in ("n", "events", "auc", "low", "high")}


def auc_table(sample: Sample) -> pd.DataFrame:
    """Each predictor on its own rows, on the complete cases and, with strata, pooled over them."""
    plan, rows = sample.plan, sample.rows
    needed = [p.name for p in sample.comparators if p.name not in sample.regional]
    complete, table = rows.dropna(subset=[plan.score, *needed]), []
    for predictor in sample.predictors:
        name = predictor.name
        own = area(sample, rows, name)
        row = {"predictor": name, "n": own.n, "events": own.events, "auc": own.auc}
        row |= {key: getattr(own, key) for key in ("ci_low", "ci_high", "logit_low", "logit_high")}
        row |= {"low": own.low, "high": own.high, "kind": predictor.kind, "end": predictor.end}
        row |= {"basis": _basis(sample)} | _brief("complete", area(sample, complete, name))
        if sample.strata:
            row |= _brief("pooled", area(sample, rows, name, pooled=True))
        if plan.fold and not _within_folds_alone(sample):
            row |= _brief(
                "fold", auc(rows[plan.outcome], rows[name], fold=rows[plan.fold], **sample.sampling(rows))
            )
        table.append(row | {"note": own.note})
    return pd.DataFrame(table)


def _contrast(sample: Sample, name: str, other: Predictor) -> dict[str, Any]:
    rows = sample.rows
    test = asdict(
        paired_difference(rows[sample.plan.outcome], rows[name], rows[other.name], **sample.grouping(rows))
    )
    row = {"predictor": name, "against": other.name} | {key: test[key] for key in DIFFERENCE}
    row |= {"p_holm": np.nan, "family": family(other) if name == sample.plan.score else "secondary"}
    row |= {"end": other.end, "events": test["events"], "auc": test["first"], "auc_against": test["second"]}
    return row | {"basis": _basis(sample), "note": test["note"]}


@remembered
def delong_tests(sample: Sample) -> pd.DataFrame:
    """The score against each comparator, and the call against each cut."""
    pairs = [(sample.plan.score, p) for p in sample.predictors if p.kind in ("comparator", "size")]
    pairs += [(sample.call, p) for p in sample.predictors if sample.call and p.source and p.two_valued]
    if not pairs:
        return pd.DataFrame(columns=["predictor", "against", *DIFFERENCE, "p_holm", "family", "end"])
    table = pd.DataFrame([_contrast(sample, *pair) for pair in dict.fromkeys(pairs)])
    return table.assign(p_holm=holm_by_family(table))


def delong_table(sample: Sample) -> pd.DataFrame:
    """With strata, the tests pooled over them too."""
    table, rows, y = delong_tests(sample), sample.rows, sample.rows[sample.plan.outcome]
    if table.empty or not sample.strata:
        return table
    pooled = pd.DataFrame(
        paired_difference(y, rows[sample.pooled(name)], rows[other], **sample.grouping(rows, pooled=True))
        for name, other in zip(table["predictor"], table["against"], strict=True)
    )
    return (
        table.drop(columns="note").join(pooled[DIFFERENCE].add_prefix("pooled_")).assign(note=table["note"])
    )


@remembered
def concordance_table(sample: Sample) -> pd.DataFrame:
    """The C-index of each predictor, then the score's paired differences."""
    rows, score = sample.rows, sample.plan.score
    response, grouping = (rows[sample.plan.time], rows[sample.plan.outcome]), sample.grouping(rows)
    own = [
        {"predictor": name, "against": ""} | asdict(concordance(*response, rows[name], **grouping))
        for name in [score, *(p.name for p in sample.comparators)]
    ]
    tests = [
        {"predictor": score, "against": p.name}
        | asdict(concordance_difference(*response, rows[score], rows[p.name], **grouping))
        | {"family": family(p), "end": p.end}
        for p in sample.predictors
        if p.kind == "comparator"
    ]
    table = pd.DataFrame([row | {"family": "", "end": ""} for row in own] + tests)
    return table.assign(p_holm=holm_by_family(table), basis=_basis(sample))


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
        ranked = ~table["measure"].isin(["sensitivity", "specificity"])
        table.loc[ranked, ["estimate", "ci_low", "ci_high", "p"]] = np.nan
        table.loc[ranked, "note"] = "Undefined: a row without a fold has no others to be ranked against."
    return table


def _bounds(sample: Sample, guess: pd.Series) -> Iterator[dict[str, Any]]:
    """``guess`` is 1 where a row without a score is put at the top, and 0 where it is put at the bottom."""
    rows = sample.rows
    y, score = rows[sample.plan.outcome], rows[sample.plan.score].rank().fillna(guess * (len(rows) + 1))
    columns = ("measure", "against", "n", "events", "estimate", "ci_low", "ci_high", "p", "note")

    def row(*values: object) -> dict[str, Any]:
        return dict(zip(columns, values, strict=True))

    filled, kinds = rows.assign(**{sample.plan.score: score}), [(sample.untimed, "auc", "difference")]
    for basis, measure, lead in kinds + [(sample, "c_index", "c_difference")] * sample.timed:
        for other in ["", *(p.name for p in sample.primaries)]:
            own = ranking(basis, filled, sample.plan.score, other or None)
            found = (own.n, own.events, own.estimate, own.low, own.high, own.p, own.note)
            yield row(lead if other else measure, other, *found)
    if sample.call:
        counts = confusion(y, rows[sample.call].fillna(guess), **sample.sampling(rows))
        for name, rate in (("sensitivity", counts.sensitivity), ("specificity", counts.specificity)):
            yield row(name, "", len(y), int(y.sum()), rate.estimate, rate.low, rate.high, np.nan, "")
