"""Scoring one tumour's slides together, since they share one call, and storing each slide's result."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cohorts.errors import InputError
from cohorts.files import atomic
from cscc_tf.core.cache import cached_arrays
from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.core.progress import progress
from cscc_tf.core.settings import Settings
from cscc_tf.methods.calls import sigmoid
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.methods.cscc_net.precision import choose_precision
from cscc_tf.methods.cscc_net.scoring import SlideScores, settle
from cscc_tf.methods.cscc_net.unseen import suspect_tiles
from cscc_tf.networks.familiarity import Appearance, typical_tiles
from cscc_tf.networks.survey import pack_tiles, require_tissue
from cscc_tf.slides.outlines import OutlineError
from cscc_tf.slides.outlines.labels import outlined_tissue
from cscc_tf.slides.pyramid import Positions
from cscc_tf.slides.reader import SlideError, SlideSource
from cscc_tf.slides.source import NoTissue, printable
from cscc_tf.slides.tiles import TiledSlide, open_tiles


@dataclass(frozen=True)
class SlideJob:
    """A slide to score, and the file that will hold its result."""

    source: SlideSource
    outline: Path | None
    result: Path

    @property
    def is_done(self) -> bool:
        """A stored error is no result: the drive may be back, or the file mended."""
        stored = cached_arrays(self.result)
        return stored is not None and "error" not in stored


def score_tumour(jobs: Sequence[SlideJob], model: CompiledNetworks, settings: Settings) -> None:
    """Store each slide's tiles and scores, or else its `error` and whether it is `without_tissue`."""
    if all(job.is_done for job in jobs):
        return
    by_outline, screen = settings.risk.region == "outline", model.record.screen
    if by_outline or not (screen and screen.passed and settings.risk.screen and settings.precision == "auto"):
        screen = None
    scored: dict[SlideJob, SlideScores] = {}
    errors: dict[SlideJob, InputError] = {}
    with ExitStack() as opened, ThreadPoolExecutor(1) as beside:
        # The first choice compiles the encoder, on another core than the one that finds the tissue.
        precision = beside.submit(choose_precision, model, settings.precision)
        for job in jobs:
            try:
                tiled = opened.enter_context(open_tiles(job.source, model.spec))
                require_tissue(tiled)
                outlined = _outlined(job.outline, tiled, settings.outlines) if by_outline else None
                scored[job] = SlideScores(model, tiled, precision.result(), outlined)
                with progress(printable(job.source.path.name), int(scored[job].scored.sum())) as advance:
                    scored[job].first_pass(screen, advance)
            except (SlideError, OutlineError) as error:
                errors[job] = error
        while usable := {job: scores for job, scores in scored.items() if job not in errors}:
            slides = list(usable.values())
            settle(slides)
            if suspects := sum(
                len(suspect_tiles(s.tiled.grid, s.lost, s.selected, s.outlined)) for s in slides
            ):
                settle(slides, suspects)
            # Settling reads more tiles, and may find that a slide has lost too many after all.
            if not (late := _too_damaged(usable)):
                break
            errors |= late
    # A kill between two files must not leave old results beside new ones as if they were settled together.
    for job in sorted(jobs, key=lambda job: not job.is_done):
        failure = errors.get(job)
        stored = {"error": str(failure), "without_tissue": isinstance(failure, NoTissue)}
        with atomic(job.result) as partial_path:
            np.savez(partial_path, **stored if failure else _arrays(scored[job]))


def _outlined(outline: Path | None, tiled: TiledSlide, options: OutlineOptions) -> Positions:
    """The corners of the tiles of tissue inside the outlines, the rejected ones included."""
    if outline is None:
        raise SlideError(
            f"{tiled.slide.path}: it has no outline to select its tiles. Fill in its `annotation`, or leave "
            "out risk.region=outline."
        )
    return outlined_tissue(outline, tiled.slide, tiled.grid, options)


def _too_damaged(slides: Mapping[SlideJob, SlideScores]) -> dict[SlideJob, InputError]:
    errors: dict[SlideJob, InputError] = {}
    for job, scores in slides.items():
        try:
            scores.tiled.check_losses(int(scores.lost.sum()))
        except SlideError as error:
            errors[job] = error
    return errors


def _arrays(scores: SlideScores) -> dict[str, Any]:
    tiled, familiarity, reason = scores.tiled, scores.model.familiarity, ""
    area = np.where(scores.scored, sigmoid(scores.logits["area"]), np.nan)
    if familiarity is not None and scores.scored.any():
        typical = scores.features[typical_tiles(area, scores.selected, familiarity.least_tiles)]
        reason = familiarity.reason(Appearance.of(typical, tiled.stain))
    rescored = scores.exact & scores.is_shortcut
    unscored = {"lost": scores.lost, "screened": scores.screened, "outside": scores.outside}
    columns = {
        "roi_score": area,
        "risk_score": np.where(scores.selected, sigmoid(scores.logits["risk"]), np.nan),
        "status": np.select(list(unscored.values()), list(unscored), "scored"),
        "precision": np.where(rescored, "float32", scores.precision),
        "rescored": rescored,
        "unfamiliar": reason,
    }
    outlined = {} if scores.outlined is None else {"outlined": scores.outlined}
    return pack_tiles(tiled.grid, tiled.stain) | columns | outlined
