"""Who is in the study, and how the score does in each centre, fold, stage and subgroup."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from analysis.auc import unpaired_difference
from analysis.groups import fisher, holm, kruskal_dunn, mann_whitney, pearson
from analysis.pooling import pool_aucs
from analysis.regression import as_factor, is_factor
from analysis.sample import UNKNOWN, Sample
from analysis.tables.calls import counts
from analysis.tables.estimates import area, ranking

_FEW_VALUES = 5


def _categories(column: pd.Series) -> pd.Series | None:
    """A column as a factor, unless it is a measurement."""
    if not is_factor(column):
        if column.nunique() > 2:
            return None
        column = column.astype(float).map("{:.12g}".format, na_action="ignore")
    return pd.Series(as_factor(column), column.index)


def groups_of(column: pd.Series) -> pd.Series:
    """A column as ordered groups. A measurement with many values is split at its median."""
    groups = _categories(column)
    if groups is None and column.nunique() <= _FEW_VALUES:
        groups = column.astype("category").cat.rename_categories(lambda value: f"{value:.12g}")
    elif groups is None:
        middle = column.median()
        names = [f"\N{LESS-THAN OR EQUAL TO} {middle:g}", f"> {middle:g}"]
        groups = pd.cut(column.astype(float), [-np.inf, middle, np.inf], labels=names)
    if groups.hasnans and UNKNOWN not in groups.cat.categories:
        groups = groups.cat.add_categories(UNKNOWN).fillna(UNKNOWN)
    return groups


def score_groups(sample: Sample) -> pd.Series:
    """The model's low- and high-risk calls; without any, the thirds of the score."""
    rows = sample.rows
    if sample.call:
        return pd.cut(rows[sample.call], [-1, 0, 1], labels=["low risk", "high risk"])
    thirds = ["lowest third", "middle third", "highest third"]
    return pd.cut(rows[sample.plan.score].rank(pct=True), [0, 1 / 3, 2 / 3, 1], labels=thirds)


def _group_row(sample: Sample, rows: pd.DataFrame, with_comparators: bool) -> dict[str, Any]:
    own = area(sample, rows, sample.plan.score)
    row: dict[str, Any] = {
        "n": len(rows),
        "events": int(rows[sample.plan.outcome].sum()),
        "auc_n": own.n,
        "auc_events": own.events,
    }
    row |= {"auc": own.auc, "low": own.low, "high": own.high}
    if sample.timed:
        timed = ranking(sample, rows, sample.plan.score)
        row |= {"c_n": timed.n, "c_events": timed.events, "c_index": timed.estimate}
        row |= {"c_low": timed.low, "c_high": timed.high, "c_note": timed.note}
    if sample.call:
        called = counts(sample, rows, sample.call).row()
        row |= {name: value for name, value in called.items() if name not in ("n", "events")}
    for other in sample.primaries if with_comparators else ():
        theirs = area(sample, rows, other.name)
        row |= {f"{other.name}_auc": theirs.auc, f"{other.name}_n": theirs.n}
    return row | {"note": own.note}


def breakdown_table(sample: Sample, names: Sequence[str], *, with_comparators: bool = False) -> pd.DataFrame:
    """The scored rows of each level of each column."""
    rows = sample.scored
    return pd.DataFrame(
        {"variable": name, "level": level} | _group_row(sample, part, with_comparators)
        for name in names
        for level, part in rows.groupby(groups_of(rows[name]), observed=True)
    )


def fold_table(sample: Sample) -> pd.DataFrame:
    """The AUC or C-index in each fold as a whole, across its centres."""
    return pd.DataFrame(
        {"predictor": name, "fold": fold}
        | asdict(ranking(sample, part, name, None, sample.grouping(part, pooled=True)))
        for name in [sample.plan.score, *(p.name for p in sample.primaries)]
        for fold, part in sample.scored.groupby(sample.plan.fold, observed=True)
    ).drop(columns="p", errors="ignore")


def subgroup_tests(sample: Sample) -> pd.DataFrame:
    """The unpaired test of each level against the other known levels; one test if there are two."""
    rows, table = sample.scored, []
    for name in sample.plan.subgroups:
        groups = groups_of(rows[name])
        levels = [level for level in groups.cat.remove_unused_categories().cat.categories if level != UNKNOWN]
        for level in levels if len(levels) > 2 else levels[1:]:
            own, rest = rows[groups == level], rows[(groups != level) & (groups != UNKNOWN)]
            test = asdict(unpaired_difference(*(area(sample, x, sample.plan.score) for x in (own, rest))))
            if sample.plan.patient and own[sample.plan.patient].isin(rest[sample.plan.patient]).any():
                test["note"] = f"Approximate: some patients are on both sides. {test['note']}".strip()
            known = {
                "variable": name,
                "level": level,
                "against": "the rest" if len(levels) > 2 else levels[0],
            }
            kept = ("n", "events", "difference", "ci_low", "ci_high", "p", "note")
            table.append(known | {key: test[key] for key in kept})
    return pd.DataFrame(table).assign(p_holm=holm([row["p"] for row in table]))


def pooled_table(sample: Sample) -> pd.DataFrame:
    centres = [part for _, part in sample.scored.groupby(sample.plan.centre, observed=True)]
    return pd.DataFrame(
        {"predictor": name} | asdict(pool_aucs(area(sample, part, name) for part in centres))
        for name in [sample.plan.score, *(p.name for p in sample.primaries)]
    )


def _described(name: str, column: pd.Series, event: pd.Series) -> list[dict[str, Any]]:
    known, groups = column.notna(), _categories(column)
    head = {"variable": name, "level": "", "n": int(known.sum()), "events": int((known & event).sum())}
    head |= {"missing": int((~known).sum())}
    if groups is None:
        for side, values in (("events", column[event]), ("others", column[~event])):
            quartiles = values.astype(float).quantile([0.5, 0.25, 0.75])
            head |= dict(zip((f"{side}_median", f"{side}_q1", f"{side}_q3"), quartiles, strict=True))
        ranks = mann_whitney(column[event], column[~event])
        return [head | {"p": ranks.p, "test": ranks.method}]
    tally = event.groupby(groups, observed=True).agg(["size", "sum"])
    test = fisher(np.c_[tally["sum"], tally["size"] - tally["sum"]])
    levels = [
        {"variable": name, "level": str(level), "n": n, "events": x} for level, n, x in tally.itertuples()
    ]
    return [head | {"p": test.p, "test": test.method}, *levels]


def baseline_table(sample: Sample) -> pd.DataFrame:
    """By outcome. A variable's first row has no level, and holds its totals and its test."""
    plan, rows = sample.plan, sample.rows
    names = [plan.centre, *plan.covariates, *plan.terms, *(p.name for p in sample.comparators)]
    described = dict.fromkeys(filter(None, [*names, plan.tiles, plan.score]))
    table = [row for name in described for row in _described(name, rows[name], rows[plan.outcome] == 1)]
    quartiles = [f"{side}_{part}" for side in ("events", "others") for part in ("median", "q1", "q3")]
    columns = ["variable", "level", "n", "events", "missing", *quartiles, "p", "test"]
    return pd.DataFrame(table, columns=columns).astype({"missing": "Int64"})


def correlation_table(sample: Sample) -> pd.DataFrame:
    plan, rows = sample.plan, sample.scored
    return pd.DataFrame(
        {
            "predictor": plan.score,
            "against": name,
            "events": int(rows[plan.outcome][rows[name].notna()].sum()),
        }
        | asdict(pearson(rows[plan.score], rows[name], weights=rows.get(plan.weights)))
        for name in [*(p.name for p in sample.comparators), *filter(None, [sample.size])]
        if not is_factor(rows[name])
    )


def rank_test_table(sample: Sample, pairs: Sequence[tuple[str, str]]) -> pd.DataFrame:
    """Each measurement across the levels of a factor: Kruskal-Wallis first, then Dunn's pairs."""
    table = []
    for value, by in pairs:
        rows = sample.rows.dropna(subset=[value, by])
        result = kruskal_dunn(rows[value], rows[by])
        sizes = rows.groupby(by, observed=True)[sample.plan.outcome].agg(["size", "sum"]).astype(int)
        medians = result.groups.set_index("group")["median"]
        table.append(
            (value, by, "Kruskal-Wallis", "", "", *sizes.sum(), np.nan, np.nan, result.h, result.p, np.nan)
        )
        for a, b, *test in result.pairs.itertuples(index=False):
            table.append(
                (value, by, "Dunn", a, b, *(sizes.loc[a] + sizes.loc[b]), medians[a], medians[b], *test)
            )
    columns = "value by test first second n events first_median second_median statistic p p_holm"
    return pd.DataFrame(table, columns=columns.split())
