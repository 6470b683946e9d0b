"""cSCCNet's test tiles: how well the area model found the outlines, and the risk scores by outcome."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from analysis.auc import auc
from cscc_tf.methods.cscc_net.scored import extreme_tiles
from cscc_tf.study.evaluation.base import Evaluation, Named


def evaluate_tiles(evaluation: Evaluation, scored: pd.DataFrame) -> Iterator[Named]:
    """`scored` are the test tumours that have a score."""
    tiles, outcome = evaluation.tables["tiles"], evaluation.outcome
    cutoff = tiles.fold.map(evaluation.tables["cutoffs"].set_index("fold").area_cutoff)
    evaluation.findings["tiles"] = tiles = tiles.assign(
        patient_id=tiles.slide.map(evaluation.study.cohort.rows.set_index("slide").patient_id),
        selected=(tiles.roi_score >= cutoff) & tiles.risk_score.notna(),
    )
    if cutoff.any() and len(labelled := tiles.dropna(subset=["label", "roi_score"])):
        yield "area", _area_table(labelled)
        yield "coverage", coverage_table(tiles)
    if scored.empty:
        return
    selected = tiles[tiles.selected & tiles.tumour_id.isin(scored.tumour_id)]
    truth = selected.tumour_id.map(scored.groupby("tumour_id")[outcome.name].first().astype(float))
    evaluation.findings["tile_scores"] = scores = {
        code: selected.risk_score[truth == code] for code in (1, 0)
    }
    rows = [{outcome.name: code, "tiles": len(own), **_quartiles(own)} for code, own in scores.items()]
    yield "tile_scores", pd.DataFrame(rows)
    count = evaluation.settings.report.top_tiles
    top = pd.concat([extreme_tiles(own, count) for _, own in selected.groupby(["tumour_id", "fold"])])
    yield (
        "top_tiles",
        top.merge(scored[["tumour_id", "fold", outcome.name, "call"]], on=["tumour_id", "fold"]),
    )


def coverage_table(tiles: pd.DataFrame) -> pd.DataFrame:
    """For each slide, its outlined tiles, the share of them selected, and the tiles selected outside."""
    inside, outside = tiles.label == 1, tiles.label == 0
    counts = pd.DataFrame(
        {
            "n_tissue": 1,
            "n_selected": tiles.selected,
            "n_outlined": inside,
            "n_outlined_selected": inside & tiles.selected,
            "n_outside_selected": outside & tiles.selected,
        }
    )
    table = counts.groupby([tiles.slide, tiles.tumour_id, tiles.fold], sort=False).sum().reset_index()
    return table.assign(coverage=table.n_outlined_selected / table.n_outlined.replace(0, np.nan))


def tumour_coverage(tiles: pd.DataFrame) -> pd.Series:
    """By fold and tumour, the share of the outlined tiles that were selected."""
    counts = coverage_table(tiles).groupby(["fold", "tumour_id"])[["n_outlined", "n_outlined_selected"]].sum()
    return (counts.n_outlined_selected / counts.n_outlined.where(counts.n_outlined > 0)).rename("coverage")


def _quartiles(scores: pd.Series, prefix: str = "") -> dict[str, float]:
    values = scores.quantile([0.5, 0.25, 0.75])
    return {f"{prefix}{name}": value for name, value in zip(("median", "q1", "q3"), values, strict=True)}


def _area_table(labelled: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for name, part in [
        ("All", labelled),
        *(labelled.groupby("fold", sort=False) if labelled.fold.nunique() > 1 else ()),
    ]:
        result = auc(part.label, part.roi_score, cluster=part.patient_id, fold=part.fold)
        accuracy = float((part.selected == (part.label == 1)).mean())
        row = {"fold": name, "patients": part.patient_id.nunique(), **asdict(result), "accuracy": accuracy}
        inside, outside = (part.roi_score[part.label == side] for side in (1, 0))
        rows.append(row | _quartiles(inside, "inside_") | _quartiles(outside, "outside_"))
    return pd.DataFrame(rows).drop(columns="variance")
