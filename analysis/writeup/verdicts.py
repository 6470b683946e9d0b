"""What a comparison supports, in one word: up, down, unclear, mixed, open, reversed, few or untested."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from analysis.comparison import Comparison
from analysis.rows import ALPHA
from analysis.tables.models import model_name

# With fewer events or non-events than this, a small p-value is as likely to be the approximation's fault.
FEWEST_FOR_A_CLAIM = 5


def _finding(comparison: Comparison, row: Any, effect: float, p: float) -> str:
    if math.isnan(p):
        return "untested"
    if min(row.events, row.n - row.events, *comparison.sample.patients_by_outcome) < FEWEST_FOR_A_CLAIM:
        return "few"
    return "unclear" if p >= ALPHA else "up" if effect > 0 else "down"


def fit_finding(comparison: Comparison, fit: Any) -> str:
    return _finding(comparison, fit, fit.log_ratio, fit.p_likelihood_ratio)


def _verdict(comparison: Comparison, source: str, finding: Callable[[str], str]) -> str:
    """A claim stands only if it holds for the determined stages and at both ends of the ranges.

    The ends are no bounds: true stages can rank better than either. So most stages must be determined.
    """
    rows, versions = comparison.sample.scored, _versions(comparison, source)
    if 2 * rows[source].count() < rows[versions[-1]].count():
        return "open"
    main = finding(source)
    if main in ("untested", "few"):
        return main
    return main if {finding(name) for name in versions[1:]} <= {main, "untested"} else "mixed"


def _versions(comparison: Comparison, source: str) -> list[str]:
    """A comparator, then the ends of its ranges."""
    return [p.name for p in comparison.sample.predictors if p.kind == "comparator" and p.source == source]


def contrast(comparison: Comparison, name: str) -> Any:
    table = comparison.tables["delong"]
    return next(
        table[(table["predictor"] == comparison.sample.plan.score) & (table["against"] == name)].itertuples()
    )


def beside(comparison: Comparison, *others: str) -> Any:
    """The score's row in its regression with these columns."""
    table, score = comparison.tables["regression"], comparison.sample.plan.score
    return next(
        table[(table["model"] == model_name([score, *others])) & (table["term"] == score)].itertuples()
    )


def _ranks(comparison: Comparison, name: str) -> str:
    test = contrast(comparison, name)
    finding = _finding(comparison, test, test.difference, test.p_holm)
    # A coin toss beats a comparator that points the wrong way, so that lead says nothing for the score.
    hollow = finding == "up" and test.auc_against < 0.5 and not comparison.headline.low > 0.5
    return "reversed" if hollow else finding


def points_down(comparison: Comparison, name: str) -> bool:
    """Whether a predictor's AUC is clearly under a half, as if it were coded backwards."""
    return bool(comparison.tables["auc"].set_index("predictor").at[name, "high"] < 0.5)


def ranking_verdict(comparison: Comparison, source: str) -> str:
    if points_down(comparison, source):
        return "reversed"
    return _verdict(comparison, source, lambda name: _ranks(comparison, name))


def adding_verdict(comparison: Comparison, source: str, *more: str) -> str:
    return _verdict(comparison, source, lambda name: fit_finding(comparison, beside(comparison, name, *more)))
