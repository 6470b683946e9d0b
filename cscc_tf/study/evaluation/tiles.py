"""cSCCNet's test tiles: how well the area model found the outlines, and the risk scores by outcome."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
import pandas as pd

from analysis.auc import auc
from analysis.proportions import share
from cscc_tf.methods.cscc_net.aggregate import HIGH_TILE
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
    # The tiles that the screen lets through are no fair test of the area model. Each slide's sample is.
    sampled = tiles[tiles.sampled] if (tiles.status == "screened").any() else tiles
    evaluation.findings["area_tiles"] = labelled = sampled.dropna(subset=["label", "roi_score"])
    if cutoff.any() and len(labelled):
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
    if not outcome.time:
        yield (
            "tile_accuracy",
            _accuracy_table(selected.assign(right=(selected.risk_score > HIGH_TILE) == truth)),
        )
    count = evaluation.settings.report.top_tiles
    tumours = selected.groupby(["tumour_id", "fold"])
    top = pd.concat([extreme_tiles(own, count).assign(fold=fold) for (_, fold), own in tumours])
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


def _with_each_fold(tiles: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return [("All", tiles), *(tiles.groupby("fold", sort=False) if tiles.fold.nunique() > 1 else ())]


def _accuracy_table(selected: pd.DataFrame) -> pd.DataFrame:
    """The share of selected tiles whose risk score is on the side of their tumour's outcome."""
    found = {name: share(part.right, cluster=part.patient_id) for name, part in _with_each_fold(selected)}
    rows = [(name, own.n, own.estimate, own.low, own.high) for name, own in found.items()]
    return pd.DataFrame(rows, columns=["fold", "tiles", "accuracy", "low", "high"])


def _area_table(labelled: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for name, part in _with_each_fold(labelled):
        result = auc(part.label, part.roi_score, cluster=part.patient_id, fold=part.fold)
        accuracy = float((part.selected == (part.label == 1)).mean())
        row = {"fold": name, "patients": part.patient_id.nunique(), **asdict(result), "accuracy": accuracy}
        inside, outside = (part.roi_score[part.label == side] for side in (1, 0))
        rows.append(row | _quartiles(inside, "inside_") | _quartiles(outside, "outside_"))
    return pd.DataFrame(rows).drop(columns="variance")
