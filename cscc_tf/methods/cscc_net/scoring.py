"""Scoring one tumour's tiles with as little arithmetic as leaves its call as every tile would make it.

A model that learnt from floats runs in a reduced precision first, and in float32 where that could matter.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from cscc_tf.methods.calls import sigmoid
from cscc_tf.methods.cscc_net.certainty import Bounds, is_settled, most_doubtful, survives_screen
from cscc_tf.methods.cscc_net.lots import SCREEN_FROM_TILES
from cscc_tf.methods.cscc_net.model import CompiledNetworks, LogitError, Screen
from cscc_tf.methods.cscc_net.precision import SAFETY
from cscc_tf.networks.engine import Engine
from cscc_tf.networks.hardware import Precision
from cscc_tf.slides.pyramid import Positions
from cscc_tf.slides.tiles import TiledSlide
from cscc_tf.slides.unseen import is_among

SCREEN_TRIAL = 50
SCREEN_AUDIT_SHARE, SCREEN_AUDIT_LEAST = 0.02, 8
PRECISION_AUDIT_MOST = 8
FIRST_RESCORE = 8


class SlideScores:
    """The logits of one slide's tiles, filled in and refined as the call needs.

    Given the corners of the `outlined` tiles, it selects those in the area model's place, and reads no other.
    """

    def __init__(
        self,
        model: CompiledNetworks,
        tiled: TiledSlide,
        precision: Precision,
        outlined: Positions | None = None,
    ) -> None:
        self.model, self.tiled, self.precision, self.outlined = model, tiled, precision, outlined
        count = len(tiled.grid.xy)
        self.outside = np.zeros(count, bool) if outlined is None else ~is_among(tiled.grid.xy, outlined)
        self._heads = set(model.record.encoders) if outlined is None else {"risk"}
        self.logits = {"area": np.full(count, np.nan), "risk": np.full(count, np.nan)}
        self.screened, self.lost, self.exact = (np.zeros(count, bool) for _ in range(3))
        self.is_shortcut = precision not in ("float32", model.record.own_precision)
        self.margins = {name: self._error(name, precision).margin for name in self.logits}
        width = len(model.heads[model.passes[0][1][0]].weights)
        self.features = np.zeros((count, width), np.float16)
        self._rng = np.random.default_rng(0)

    @property
    def scored(self) -> np.ndarray:
        return ~(self.screened | self.lost | self.outside)

    @property
    def selected(self) -> np.ndarray:
        return self.scored & (sigmoid(self.logits["area"]) >= self.model.cutoffs.roi)

    def first_pass(self, screen: Screen | None, advance: Callable[[int], None]) -> None:
        """Score what the screen lets through, then spot-check both the screen and the precision."""
        tiles = np.arange(len(self.lost))
        if screen and len(tiles) >= SCREEN_FROM_TILES:
            trial = self._sample(tiles, SCREEN_TRIAL)
            self._screen(screen, trial, advance)
            # It must skip a larger share of the tiles than its own pass costs.
            if self.screened[trial].mean() > (screen.size / self.model.spec.size) ** 2:
                self._screen(screen, np.setdiff1d(tiles, trial), advance)
        self.score(np.flatnonzero(self.scored), self.precision, advance)
        skipped = np.flatnonzero(self.screened)
        audited = self._sample(skipped, max(SCREEN_AUDIT_LEAST, math.ceil(SCREEN_AUDIT_SHARE * len(skipped))))
        self.score(audited, self.precision)
        if self.selected[audited].any():
            self.undo_screen()
        self.tiled.check_losses(int(self.lost.sum()))
        if self.is_shortcut:
            pool = np.flatnonzero(self.selected if self.selected.any() else self.scored)
            self.rescore(self._sample(pool, min(PRECISION_AUDIT_MOST, math.ceil(len(pool) / 32))))

    def undo_screen(self) -> None:
        self.score(np.flatnonzero(self.screened), self.precision)

    def score(
        self, tiles: np.ndarray, precision: Precision, advance: Callable[[int], None] | None = None
    ) -> None:
        """Run the first encoder on these tiles, and a second one on those that it selects."""
        self.screened[tiles], self.exact[tiles] = False, precision == "float32" or not self.is_shortcut
        self.logits["area"][tiles], self.logits["risk"][tiles] = np.inf, np.nan
        for number, (encoder, names) in enumerate(self.model.passes):
            tiles = tiles[self.selected[tiles]] if number else tiles
            if not len(tiles):
                return
            engine = encoder.engine(self.model.spec.size, precision)
            for tile, features in self._encoded(engine, tiles):
                for name in self._heads.intersection(names):
                    error = self._error(name, precision)
                    self.logits[name][tile] = error.slope * self._logit(name, features) + error.shift
                if not number:
                    self.features[tile] = features
                    if advance:
                        advance(1)

    def rescore(self, tiles: np.ndarray) -> None:
        """Score in float32. An error near the margin widens it for the rest of this slide."""
        before = {name: values[tiles] for name, values in self.logits.items()}
        self.score(tiles, "float32")
        for name in self._heads:
            worst = np.nanmax(np.abs(self.logits[name][tiles] - before[name]), initial=0)
            self.margins[name] = max(self.margins[name], SAFETY * worst)

    def bounds(self) -> tuple[np.ndarray, ...]:
        """Lower and upper area score, then lower and upper risk score. An unscored tile is not selected."""
        area, risk = (np.where(self.exact, 0, self.margins[name]) for name in ("area", "risk"))
        return (
            *(np.where(self.scored, sigmoid(self.logits["area"] + step), -1) for step in (-area, area)),
            np.nan_to_num(sigmoid(self.logits["risk"] - risk), nan=0),
            np.nan_to_num(sigmoid(self.logits["risk"] + risk), nan=1),
        )

    def _screen(self, screen: Screen, tiles: np.ndarray, advance: Callable[[int], None]) -> None:
        engine = self.model.passes[0][0].engine(screen.size, self.precision, many=True)
        shrunken = engine.stream(partial(self.tiled.read, size=screen.size), tiles)
        for tile, features in zip(tiles, shrunken, strict=True):
            # A tile that cannot be read this small is left to the full pass.
            if features is not None and self._logit("screen", features) < screen.threshold:
                self.screened[tile] = True
                advance(1)

    def _encoded(self, engine: Engine, tiles: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        for tile, features in zip(tiles, engine.stream(self.tiled.read, tiles), strict=True):
            if features is None or not np.isfinite(features).all():
                self.lost[tile] = True
            else:
                yield tile, features

    def _error(self, head: str, precision: Precision) -> LogitError:
        measured = self.model.record.precisions.get(precision)
        return measured.errors[head] if measured and head in measured.errors else LogitError()

    def _logit(self, head: str, features: np.ndarray) -> float:
        return self.model.heads[head].logits(features[None])[0]

    def _sample(self, tiles: np.ndarray, count: int) -> np.ndarray:
        return np.sort(self._rng.choice(tiles, min(count, len(tiles)), replace=False))


def settle(slides: Sequence[SlideScores], suspects: int = 0) -> None:
    """Undo the screen, or rescore doubtful tiles in growing batches, until the call cannot change.

    With `suspects`, it is the call that the tumour would get with that many more tiles that score 1.
    """
    cutoffs, batch = slides[0].model.cutoffs, FIRST_RESCORE
    starts = np.cumsum([0, *(len(slide.lost) for slide in slides)])
    while True:
        parts = [*(slide.bounds() for slide in slides), np.ones((4, suspects))]
        bounds = Bounds(*map(np.concatenate, zip(*parts, strict=True)))
        skipped = sum(int(slide.screened.sum()) for slide in slides)
        if survives_screen(bounds, cutoffs, skipped):
            return
        doubtful = most_doubtful(bounds, cutoffs)[:batch]
        if skipped and (not len(doubtful) or is_settled(bounds, cutoffs)):
            for slide in slides:
                slide.undo_screen()
        elif not len(doubtful):
            return
        else:
            for slide, start, end in zip(slides, starts, starts[1:], strict=False):
                slide.rescore(doubtful[(doubtful >= start) & (doubtful < end)] - start)
            batch *= 2
