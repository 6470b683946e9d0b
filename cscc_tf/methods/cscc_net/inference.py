"""A saved cSCCNet applied to a cohort: one resumable task per tumour, then the tables."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.files import atomic
from cohorts.outcome import METASTASIS, Outcome
from cohorts.seen import Seen
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.progress import progress
from cscc_tf.core.settings import Settings, flatten
from cscc_tf.methods.base import Inputs, Tables
from cscc_tf.methods.cscc_net.aggregate import call_cohort
from cscc_tf.methods.cscc_net.data import outline_labels
from cscc_tf.methods.cscc_net.heads import sigmoid
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.methods.cscc_net.precision import choose_precision
from cscc_tf.methods.cscc_net.scored import ScoredSlide
from cscc_tf.methods.cscc_net.scoring import SlideScores, settle
from cscc_tf.methods.overruled import overruled_settings
from cscc_tf.networks.familiarity import TOO_FEW, Appearance, typical_tiles
from cscc_tf.networks.survey import pack_tiles, require_tissue, slide_sources, unpack_grid
from cscc_tf.slides.reader import SlideError, SlideSource
from cscc_tf.slides.tiles import open_tiles

TILE_COLUMNS = (
    *("slide", "tumour_id", "x", "y", "size"),
    *("roi_score", "risk_score", "status", "precision", "rescored"),
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredInputs(Inputs):
    """A saved model scores tiles as it reads them, since the scores decide which tiles it reads again."""

    tiles: pd.DataFrame
    slides: list[ScoredSlide]

    def scored_slides(self, tiles: pd.DataFrame) -> list[ScoredSlide]:
        return self.slides


@dataclass(frozen=True, eq=False)
class SavedCsccNet:
    """The `SavedModel` of a cSCCNet folder."""

    takes_bags: ClassVar = False
    networks: CompiledNetworks
    outcome: Outcome = METASTASIS

    @property
    def seen(self) -> Seen:
        return Seen.from_json(self.networks.record.seen)

    @property
    def learnt(self) -> Tables:
        return {"cutoffs": self.networks.cutoffs.table()}

    def overruled(self, settings: Settings) -> list[str]:
        rule = self.networks.cutoffs
        risk = {"area_model": "area" in self.networks.heads, "band": rule.band or "none", "cutoff": rule.risk}
        made_with = flatten({"area.cutoff": rule.roi, "risk": risk, "risk.aggregate": rule.aggregate})
        return overruled_settings(settings, self.networks.spec, made_with)

    def prepare(
        self, cohort: Cohort, settings: Settings, executor: Executor, work: Path, test: bool
    ) -> Inputs:
        if not test:
            notes = [] if self.networks.familiarity else [TOO_FEW]
            return replace(_score_cohort(self.networks, cohort, settings, executor, work), notes=notes)
        # The area model is judged on every tile, so the screen must skip none.
        scored = _score_cohort(
            self.networks, cohort, settings.updated({"risk.screen": False}), executor, work
        )
        return _with_labels(scored.require_slides(), settings)

    def predict(self, inputs: ScoredInputs, cohort: Cohort) -> Tables:
        tiles, tumours = inputs.tiles, call_cohort(inputs.tiles, self.networks.cutoffs, cohort)

        def count(ids: pd.Series) -> pd.Series:
            return tumours.tumour_id.map(ids.value_counts()).fillna(0).astype(int)

        reasons = {slide.tumour_id: slide.unfamiliar for slide in inputs.slides if slide.unfamiliar}
        tumours["n_screened"] = count(tiles.tumour_id[tiles.status == "screened"])
        tumours["n_rescored"] = count(tiles.tumour_id[tiles.rescored.astype(bool)])
        tumours["unfamiliar"] = [reasons.get(tumour, "") for tumour in tumours.tumour_id]
        return {"predictions": tumours, "tiles": tiles}


def _with_labels(scored: ScoredInputs, settings: Settings) -> ScoredInputs:
    """With each tile's outline `label`. A misplaced outline costs its labels, not the call."""
    rows, labels, notes = scored.cohort.rows.set_index("slide").to_dict("index"), [], []
    for slide in scored.slides:
        found = outline_labels(
            (rows[slide.name], slide.source, slide.grid), scored.cohort.outcome.name, settings
        )
        if isinstance(found, InputError):
            notes.append(f"{slide.name} is left out of the area model's results. {found}")
        labels.append(np.full(len(slide.grid), np.nan) if isinstance(found, InputError) else found)
    return replace(scored, tiles=scored.tiles.assign(label=np.concatenate(labels)), notes=notes)


def _score_cohort(
    model: CompiledNetworks, cohort: Cohort, settings: Settings, executor: Executor, work: Path
) -> ScoredInputs:
    rows = cohort.rows
    sources = dict(zip(rows.slide, slide_sources(rows), strict=True))
    places = {name: work / "scores" / f"{digest(name)}.npz" for name in sources}
    names = rows.groupby("tumour_id", sort=False).slide.agg(list)
    tasks = [{places[name]: sources[name] for name in own} for own in names]
    executor.map(partial(_score_tumour, model=model, settings=settings), tasks, label="Scoring tumours")
    slides, tables, excluded = [], [], {}
    for name, tumour in zip(rows.slide, rows.tumour_id, strict=True):
        with np.load(places[name]) as stored:
            if "error" in stored:
                excluded[name] = str(stored["error"])
                continue
            slides.append(
                ScoredSlide(name, tumour, sources[name], unpack_grid(stored), str(stored["unfamiliar"]))
            )
            tables.append(_tile_rows(slides[-1], stored))
    tiles = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=TILE_COLUMNS)
    key = digest(sorted(excluded))
    return ScoredInputs(
        cohort=cohort.without(excluded), excluded=excluded, key=key, tiles=tiles, slides=slides
    )


def _score_tumour(slides: Mapping[Path, SlideSource], model: CompiledNetworks, settings: Settings) -> None:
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
    area = np.where(scores.scored, sigmoid(scores.logits["area"]), np.nan)
    if familiarity is not None:
        typical = scores.features[typical_tiles(area, scores.selected, familiarity.least_tiles)]
        reason = familiarity.reason(Appearance.of(typical, tiled.stain))
    return pack_tiles(tiled.grid, tiled.stain) | {
        "roi_score": area,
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
