"""A saved risk model over a cohort: one resumable task per tumour, then the tables."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohorts.files import atomic
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.progress import progress
from cscc_tf.core.settings import Settings
from cscc_tf.networks.familiarity import typical_features
from cscc_tf.networks.survey import pack_tiles, require_tissue, slide_sources, unpack_grid
from cscc_tf.risk.aggregate import call_tumours, note_lost_slides
from cscc_tf.risk.heads import sigmoid
from cscc_tf.risk.model import RiskModel
from cscc_tf.risk.precision import choose_precision
from cscc_tf.risk.scored import ScoredSlide
from cscc_tf.risk.scoring import SlideScores, settle
from cscc_tf.slides.reader import SlideError, SlideSource
from cscc_tf.slides.tiles import open_tiles

TILE_COLUMNS = (
    *("slide", "tumour_id", "x", "y", "size"),
    *("roi_score", "risk_score", "status", "precision", "rescored"),
)


@dataclass(frozen=True, eq=False)
class Scores:
    tumours: pd.DataFrame
    tiles: pd.DataFrame
    slides: list[ScoredSlide]
    excluded: dict[str, str]


def score_cohort(
    model: RiskModel, cohort: pd.DataFrame, settings: Settings, executor: Executor, work: Path
) -> Scores:
    """Score every tumour. One with no usable slide still gets a row, as not assessable."""
    sources = dict(zip(cohort.slide, slide_sources(cohort), strict=True))
    places = {name: work / "scores" / f"{digest(name)}.npz" for name in sources}
    names = cohort.groupby("tumour_id", sort=False).slide.agg(list)
    tasks = [{places[name]: sources[name] for name in own} for own in names]
    executor.map(partial(_score_tumour, model=model, settings=settings), tasks, label="Scoring tumours")
    slides, tables, excluded = [], [], {}
    for name, tumour in zip(cohort.slide, cohort.tumour_id, strict=True):
        with np.load(places[name]) as stored:
            if "error" in stored:
                excluded[name] = str(stored["error"])
                continue
            slides.append(
                ScoredSlide(name, tumour, sources[name], unpack_grid(stored), str(stored["unfamiliar"]))
            )
            tables.append(_tile_rows(slides[-1], stored))
    tiles = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=TILE_COLUMNS)
    return Scores(_tumour_rows(model, cohort, tiles, slides, excluded), tiles, slides, excluded)


def _score_tumour(slides: Mapping[Path, SlideSource], model: RiskModel, settings: Settings) -> None:
    """Score a tumour's slides together, since they share one call, and store each under its path."""
    if all(path.exists() for path in slides):
        return
    precision = choose_precision(model, settings.precision)
    screen = model.record.screen
    if not (screen and screen.passed and settings.risk.screen and settings.precision == "auto"):
        screen = None
    scored: dict[Path, SlideScores] = {}
    errors: dict[Path, SlideError] = {}
    with ExitStack() as opened:
        for path, source in slides.items():
            try:
                tiled = opened.enter_context(open_tiles(source, model.spec))
                require_tissue(tiled)
                scored[path] = SlideScores(model, tiled, precision)
                with progress(source.path.name, len(tiled.grid)) as advance:
                    scored[path].first_pass(screen, advance)
            except SlideError as error:
                errors[path] = error
        while usable := {path: scores for path, scores in scored.items() if path not in errors}:
            settle(list(usable.values()))
            # Settling reads more tiles, and may find that a slide has lost too many after all.
            if not (late := _too_damaged(usable)):
                break
            errors |= late
    for path in slides:
        arrays = {"error": str(errors[path])} if path in errors else _arrays(scored[path])
        with atomic(path) as partial_path:
            np.savez(partial_path, **arrays)


def _too_damaged(slides: Mapping[Path, SlideScores]) -> dict[Path, SlideError]:
    errors = {}
    for path, scores in slides.items():
        try:
            scores.tiled.check_losses(int(scores.lost.sum()))
        except SlideError as error:
            errors[path] = error
    return errors


def _arrays(scores: SlideScores) -> dict[str, Any]:
    tiled, familiarity, reason = scores.tiled, scores.model.familiarity, ""
    if familiarity is not None:
        mean, count = typical_features(scores.features, scores.scored, scores.selected)
        reason = familiarity.reason(mean, tiled.stain, count)
    return pack_tiles(tiled.grid, tiled.stain) | {
        "roi_score": np.where(scores.scored, sigmoid(scores.logits["area"]), np.nan),
        "risk_score": np.where(scores.selected, sigmoid(scores.logits["risk"]), np.nan),
        "status": np.select([scores.lost, scores.screened], ["lost", "screened"], "scored"),
        "precision": np.where(scores.exact, "float32", scores.precision),
        "rescored": scores.exact & (scores.precision != "float32"),
        "unfamiliar": reason,
    }


def _tile_rows(slide: ScoredSlide, stored: Mapping[str, np.ndarray]) -> pd.DataFrame:
    place = slide.name, slide.tumour_id, *slide.grid.xy.T, slide.grid.extent
    return pd.DataFrame(
        dict(zip(TILE_COLUMNS, (*place, *(stored[name] for name in TILE_COLUMNS[5:])), strict=True))
    )


def _tumour_rows(
    model: RiskModel,
    cohort: pd.DataFrame,
    tiles: pd.DataFrame,
    slides: list[ScoredSlide],
    excluded: Mapping[str, str],
) -> pd.DataFrame:
    tumours = note_lost_slides(call_tumours(tiles, model.cutoffs, cohort.tumour_id), cohort, excluded)

    def count(ids: pd.Series) -> pd.Series:
        return tumours.tumour_id.map(ids.value_counts()).fillna(0).astype(int)

    reasons = {slide.tumour_id: slide.unfamiliar for slide in slides if slide.unfamiliar}
    return tumours.assign(
        n_screened=count(tiles.tumour_id[tiles.status == "screened"]),
        n_rescored=count(tiles.tumour_id[tiles.rescored.astype(bool)]),
        unfamiliar=[reasons.get(tumour, "") for tumour in tumours.tumour_id],
    )
