"""The three marks of a good staging system, for each system and for the score's risk groups.

Distinctiveness: the outcome differs between stages. Homogeneity: few of the events fall in the low stages.
Monotonicity: the risk rises with each stage, and most events fall in the high stages.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from analysis.proportions import share
from analysis.regression import Regression, is_factor, ratios
from analysis.rows import NAN
from analysis.sample import Sample
from analysis.tables.breakdown import score_groups
from analysis.tables.estimates import fitted, group_fit


def _scales(sample: Sample) -> Iterator[tuple[str, pd.Series, Regression, tuple[str, ...]]]:
    """Each one's name, groups and regression, and the levels at which its high stages may start."""
    groups = score_groups(sample)
    yield sample.call or sample.plan.score, groups, group_fit(sample, groups), (groups.cat.categories[-1],)
    for comparator in sample.plan.against:
        if is_factor(stages := sample.rows[comparator.column]):
            upper_half = stages.cat.categories[len(stages.cat.categories) // 2 :][:1]
            fit = fitted(sample, (comparator.column,), sample.timed)
            yield comparator.column, stages, fit, comparator.cuts or tuple(upper_half)


def _rate(sample: Sample, name: str, hits: pd.Series, among: pd.Series) -> dict[str, float]:
    found = share(hits.astype(float).where(among), **sample.sampling(sample.rows))
    return {name: found.estimate, f"{name}_low": found.low, f"{name}_high": found.high}


def _levels(sample: Sample, groups: pd.Series, fit: Regression) -> list[dict[str, Any]]:
    event, table = sample.rows[sample.plan.outcome] == 1, []
    logs = {row.level: (row.coef, row.low, row.high) for row in fit.coefficients.itertuples()}
    logs |= {row.reference: (0, NAN, NAN) for row in fit.coefficients.itertuples()}
    for level in groups.cat.remove_unused_categories().cat.categories:
        inside = groups == level
        row = {"level": level, "n": int(inside.sum()), "events": int((inside & event).sum())}
        row |= _rate(sample, "risk", event, inside) | _rate(
            sample, "share_of_events", inside, event & groups.notna()
        )
        ratio = ratios(logs.get(str(level), [NAN] * 3))
        table.append(row | dict(zip(("ratio", "ratio_low", "ratio_high"), ratio, strict=True)))
    return table


def _rises(levels: list[dict[str, Any]]) -> str:
    """By the ratios, which allow for strata and censoring. A level without one goes by its crude risk."""
    ratio, risk = (np.diff([row[name] for row in levels]) for name in ("ratio", "risk"))
    return "" if len(levels) < 2 else "yes" if (np.where(np.isnan(ratio), risk, ratio) > 0).all() else "no"


def criteria_tables(sample: Sample) -> dict[str, pd.DataFrame]:
    event, criteria, stages = sample.rows[sample.plan.outcome] == 1, [], []
    for name, groups, fit, cuts in _scales(sample) if event.any() and not event.all() else ():
        levels, known = _levels(sample, groups, fit), event & groups.notna()
        stages += [{"predictor": name} | row | {"method": fit.method} for row in levels]
        test = fit.terms.iloc[0] if len(fit.terms) else {}
        for cut in cuts if levels else ():
            row = {"predictor": name, "high_from": cut, "n": int(groups.count()), "events": int(known.sum())}
            row |= {"distinctiveness": test.get("likelihood_ratio", NAN), "df": test.get("df", NAN)}
            row |= {"p": test.get("p_likelihood_ratio", NAN)}
            row |= _rate(sample, "homogeneity", groups < cut, known) | _rate(
                sample, "monotonicity", groups >= cut, known
            )
            criteria.append(row | {"rises": _rises(levels), "method": fit.method, "note": fit.note})
    return {"stage_criteria": pd.DataFrame(criteria), "stage_risks": pd.DataFrame(stages)}
