"""Does a score beat its comparators, and add to them? The whole analysis, as a function of a DataFrame.

::

    comparison = compare_table(frame, Plan("metastasis", "score", (Comparator("bwh"),), fold="fold"))
    comparison.tables["delong"]
    analysis.sections.add_comparison(report, comparison)
"""

from __future__ import annotations

from dataclasses import dataclass, field

import pandas as pd

from analysis.auc import Auc
from analysis.plan import Plan
from analysis.preparing import prepare
from analysis.regression import is_factor
from analysis.sample import Sample, left_out
from analysis.tables import breakdown, calls, discrimination, models
from analysis.tables.claims import claims_table
from analysis.tables.criteria import criteria_tables
from analysis.tables.estimates import Ranking, area, headline
from analysis.tables.follow_up import FollowUp, follow_up
from analysis.tables.gain import gain_tables
from analysis.tables.horizons import horizon_tables
from analysis.tables.imputed import imputed_table
from analysis.tables.size import size_table
from analysis.text import listing

# Written even when they have no rows, so that scripts can rely on them.
ALWAYS = ("auc", "performance", "delong", "regression", "dropped")


@dataclass(frozen=True)
class Comparison:
    """``headline`` is the score's AUC. ``discrimination`` is the figure to quote: with times, the C-index.

    Both compare rows within matched sets, centres and folds.
    """

    headline: Auc
    discrimination: Ranking
    tables: dict[str, pd.DataFrame] = field(repr=False)
    sample: Sample = field(repr=False)
    follow_up: FollowUp | None = field(repr=False)

    def __str__(self) -> str:
        differences = self.tables["delong"].iloc[:, :9]
        return (
            f"{self.headline}\n{differences.to_string(index=False)}"
            if len(differences)
            else str(self.headline)
        )


def compare_table(frame: pd.DataFrame, plan: Plan) -> Comparison:
    sample = prepare(frame, plan)
    aucs = discrimination.auc_table(sample)
    tables = {
        "claims": claims_table(sample),
        "auc": aucs,
        "delong": discrimination.delong_table(sample),
        "performance": calls.performance_table(sample, aucs),
        "mcnemar": calls.mcnemar_table(sample),
        "predictive_values": calls.predictive_value_table(sample),
        "regression": models.model_table(sample, False),
        **calls.calibration_tables(sample),
        "net_benefit": calls.net_benefit_table(sample),
        **_breakdowns(sample),
        **criteria_tables(sample.population),
        **gain_tables(sample.population),
        **horizon_tables(sample.population),
        "imputed": imputed_table(sample.distinct),
        "sample_size": size_table(sample.distinct),
        "dropped": _dropped(sample),
    }
    if len(sample.scored) < len(sample.rows):
        tables["unscored"] = discrimination.unscored_table(sample)
        tables["unscored_bounds"] = discrimination.bounds_table(sample)
    timed = follow_up(sample) if sample.timed else None
    tables |= timed.tables if timed else {}
    kept = {name: table for name, table in tables.items() if len(table) or name in ALWAYS}
    return Comparison(area(sample, sample.rows, plan.score), headline(sample), kept, sample, timed)


def _breakdowns(sample: Sample) -> dict[str, pd.DataFrame]:
    plan = sample.plan
    stages = [p.name for p in sample.comparators if is_factor(sample.rows[p.name])]
    ranked = [(plan.score, p.name) for p in sample.primaries if p.name in stages]
    tables = {
        "baseline": breakdown.baseline_table(sample.distinct),
        "within_stage": breakdown.breakdown_table(sample, stages),
        "subgroups": breakdown.breakdown_table(sample, plan.subgroups),
        "subgroup_tests": breakdown.subgroup_tests(sample),
        "correlation": breakdown.correlation_table(sample.distinct),
        "rank_tests": breakdown.rank_test_table(sample.distinct, [*ranked, *plan.across]),
    }
    if plan.centre:
        tables["by_centre"] = breakdown.breakdown_table(sample, [plan.centre], with_comparators=True)
        tables["random_effects"] = breakdown.pooled_table(sample)
    if plan.fold and not sample.folds_are_centres:
        tables["by_fold"] = breakdown.breakdown_table(sample, [plan.fold], with_comparators=True)
    if plan.fold and plan.retested and len(sample.scored):
        tables["folds"] = folds = breakdown.fold_table(sample)
        means = folds.groupby("predictor", sort=False)["estimate"].agg(folds="count", mean="mean", sd="std")
        tables["fold_means"] = means.reset_index()
    return tables


def _dropped(sample: Sample) -> pd.DataFrame:
    """Every row that some analysis lacks, once for each thing that it lacks."""
    plan, rows = sample.plan, sample.rows
    gaps = [(rows[plan.score].isna(), "the score's results", "no score")]
    if sample.call:
        gaps.append((rows[sample.call].isna() & rows[plan.score].notna(), "the call's results", "no call"))
    for comparator in plan.against:
        name = comparator.column
        gaps.append((rows[name].isna(), f"results for {sample.label(name)}", "unknown, or outside its scope"))
    for name in dict.fromkeys([*plan.adjust, *plan.covariates]):
        gaps.append((rows[name].isna(), f"results that use {sample.label(name)}", "unknown"))
    if plan.time:
        gaps.append((rows[plan.time].isna(), "time to event", "no time"))
    if sample.strata:
        alike = rows.groupby(list(sample.strata), observed=True)[plan.outcome].transform("nunique") < 2
        gaps.append((alike, "the AUCs within strata", f"its {listing(sample.within)} has one outcome only"))
    parts = [left_out(rows[which], plan, scope, reason) for which, scope, reason in gaps if which.any()]
    return pd.concat([sample.dropped] * bool(len(sample.dropped) or not parts) + parts, ignore_index=True)
