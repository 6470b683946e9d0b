"""One tumour's call for outlines that keep changing. It is that of `predict`, but no tile is scored twice."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cscc_tf.methods.base import Inputs
from cscc_tf.methods.calls import sigmoid
from cscc_tf.methods.cscc_net.aggregate import NONE_SELECTED, Cutoffs, call_cohort
from cscc_tf.methods.cscc_net.heads import Head
from cscc_tf.methods.cscc_net.inference import NONE_OUTLINED
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.methods.cscc_net.scored import ScoredSlide
from cscc_tf.methods.cscc_net.scoring import SlideScores, settle
from cscc_tf.methods.cscc_net.unseen import account_for_unseen, suspect_tiles
from cscc_tf.networks.features import FeatureStore
from cscc_tf.networks.hardware import Precision
from cscc_tf.networks.survey import SurveyedSlide
from cscc_tf.slides.pyramid import Positions
from cscc_tf.slides.tiles import TiledSlide
from cscc_tf.slides.unseen import is_among

BATCH = 16  # tiles between two reports of progress

Progress = Callable[[int, int], None]
"""Is told how many tiles have been scored, of how many. It may raise, to stop the work."""


@dataclass(frozen=True, eq=False)
class RunSlide:
    """A slide, and its rows of a run's tiles.csv whose scores still hold."""

    name: str
    survey: SurveyedSlide
    stored: pd.DataFrame

    def on_grid(self, column: str) -> pd.Series:
        """A column of the stored rows, for each tile of the grid. It is NaN where the run has none."""
        grid = self.survey.grid
        same = self.stored[self.stored["size"] == grid.extent].set_index(["x", "y"])
        return same.reindex(pd.MultiIndex.from_arrays(grid.xy.T), columns=[column])[column]


Outlined = Mapping[RunSlide, Positions]
"""For each slide, the corners of the tissue inside its outlines."""


class Scorer(Protocol):
    def scores(self, outlined: Outlined, progress: Progress) -> list[np.ndarray]:
        """For each slide, a risk score per tile of its grid. It is NaN outside, and for a lost tile."""

    def close(self) -> None: ...


class RememberedScores(SlideScores):
    """Scores outlined tiles, and looks up in `known` the risk logits that each precision has given before."""

    known: dict[str, np.ndarray]
    progress: Progress

    def score(
        self, tiles: np.ndarray, precision: Precision, advance: Callable[[int], None] | None = None
    ) -> None:
        known = self.known[precision]
        new = tiles[np.isnan(known[tiles])]
        for start in range(0, len(new), BATCH):
            self.progress(start, len(new))
            super().score(batch := new[start : start + BATCH], precision)
            known[batch] = self.logits["risk"][batch]
        self.logits["area"][tiles], self.logits["risk"][tiles] = np.inf, known[tiles]
        self.exact[tiles] = precision == "float32" or not self.is_shortcut


class ModelScorer:
    """Scores with a saved model by the steps of `predict`, so that even its rounding is the same."""

    def __init__(self, model: CompiledNetworks, precision: Precision) -> None:
        self._model, self._precision, self._stack = model, precision, ExitStack()
        self._opened: dict[RunSlide, tuple[TiledSlide, dict[str, np.ndarray]]] = {}

    def scores(self, outlined: Outlined, progress: Progress) -> list[np.ndarray]:
        slides = []
        for slide, corners in outlined.items():
            tiled, known = self._open(slide)
            slides.append(own := RememberedScores(self._model, tiled, self._precision, corners))
            own.known, own.progress = known, progress
            own.first_pass(None, lambda _: None)
        if slides:
            settle(slides)
        if suspects := sum(len(suspect_tiles(s.tiled.grid, s.lost, s.selected, s.outlined)) for s in slides):
            settle(slides, suspects)
        return [np.where(own.selected, sigmoid(own.logits["risk"]), np.nan) for own in slides]

    def _open(self, slide: RunSlide) -> tuple[TiledSlide, dict[str, np.ndarray]]:
        if slide not in self._opened:
            survey, risk = slide.survey, slide.on_grid("risk_score").to_numpy(float)
            logits = np.log(risk / (1 - risk), out=np.full(len(risk), np.nan), where=(risk > 0) & (risk < 1))
            precisions = slide.on_grid("precision").to_numpy()
            known = defaultdict[str, np.ndarray](lambda: np.full(len(risk), np.nan))
            known |= {
                name: np.where(precisions == name, logits, np.nan) for name in ("float32", self._precision)
            }
            tiled = self._stack.enter_context(survey.open(self._model.spec))
            self._opened[slide] = tiled, known
        return self._opened[slide]

    def close(self) -> None:
        self._stack.close()


class FoldScorer:
    """Scores as one fold of a study did. `classifier` gives its features and risk head, or raises."""

    def __init__(self, classifier: Callable[[], tuple[FeatureStore, Head]]) -> None:
        self._classifier = classifier
        self._known: dict[RunSlide, np.ndarray] = {}

    def scores(self, outlined: Outlined, progress: Progress) -> list[np.ndarray]:
        return [self._of_slide(slide, corners, progress) for slide, corners in outlined.items()]

    def _of_slide(self, slide: RunSlide, corners: Positions, progress: Progress) -> np.ndarray:
        known = self._known.setdefault(slide, slide.on_grid("risk_score").to_numpy(float, copy=True))
        inside = is_among(slide.survey.grid.xy, corners)
        new = np.flatnonzero(inside & np.isnan(known) & (slide.on_grid("status") != "lost").to_numpy())
        if len(new):
            try:
                store, head = self._classifier()
            except InputError as error:
                raise InputError(f"{len(new):,} tiles in the region have no risk score. {error}") from None
            for start in range(0, len(new), 4 * BATCH):
                progress(start, len(new))
                batch = new[start : start + 4 * BATCH]
                known[batch] = sigmoid(head.logits(store.rows(slide.survey, batch)))
        return np.where(inside, known, np.nan)

    def close(self) -> None:
        self._known.clear()


def call_outlined(
    cohort: Cohort, inputs: Inputs, outlined: Outlined, scores: list[np.ndarray], cutoffs: Cutoffs
) -> tuple[dict[str, Any], pd.DataFrame]:
    """The row of tumours.csv for the one tumour of `cohort`, and its rows of tiles.csv."""
    tumour, tables, slides = cohort.rows.tumour_id.iloc[0], [], []
    for (slide, corners), risk in zip(outlined.items(), scores, strict=True):
        grid, scored = slide.survey.grid, ~np.isnan(risk)
        status = np.select([scored, is_among(grid.xy, corners)], ["scored", "lost"], "outside")
        place = {"slide": slide.name, "tumour_id": tumour, "x": grid.xy[:, 0], "y": grid.xy[:, 1]}
        values = {"roi_score": np.where(scored, 1, np.nan), "risk_score": risk, "status": status}
        tables.append(pd.DataFrame(place | values | {"size": grid.extent}))
        slides.append(ScoredSlide(slide.name, tumour, slide.survey.source, grid, outlined=corners))
    tiles = pd.concat(tables, ignore_index=True)
    called = call_cohort(tiles, cutoffs, cohort)
    called["note"] = called.note.str.replace(NONE_SELECTED, NONE_OUTLINED)
    return account_for_unseen(called, tiles, slides, cutoffs, cohort, inputs).to_dict("records")[0], tiles
