"""The first look at each slide, cached: its fingerprint, its tiles and its stain."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from cohorts.files import atomic
from cscc_tf.core.cache import cached_arrays
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings
from cscc_tf.core.threads import map_slides
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.reader import SlideError, SlideSource
from cscc_tf.slides.source import NoTissue
from cscc_tf.slides.tiles import REASONS, TILING_VERSION, TiledSlide, TileGrid, TileSpec, open_tiles

LEFT_OUT = ("rejected", "obscured")


@dataclass(frozen=True, eq=False)
class SurveyedSlide:
    source: SlideSource
    fingerprint: str
    grid: TileGrid
    stain: np.ndarray

    def open(self, spec: TileSpec) -> AbstractContextManager[TiledSlide]:
        """Its tiles, under the `spec` of the survey."""
        return open_tiles(self.source, spec, self.grid, self.stain)


def source_of(row: Mapping[str, Any]) -> SlideSource:
    return SlideSource(row["path"], None if pd.isna(row["mpp"]) else float(row["mpp"]))


def slide_sources(cohort: pd.DataFrame) -> list[SlideSource]:
    """One for each row of a cohort."""
    return [source_of(row) for row in cohort[["path", "mpp"]].to_dict("records")]


def tiles_key(content: str, source: SlideSource, spec: TileSpec) -> str:
    """Names all that a slide's tiles depend on. No other slide is part of it."""
    return digest(TILING_VERSION, content, source.mpp, spec.model_dump(mode="json"))


def require_tissue(tiled: TiledSlide) -> None:
    if not len(tiled.grid):
        left_out = [f"{len(xy)} tiles are {REASONS[reason]}" for reason, xy in tiled.grid.rejected.items()]
        may_hold_tissue = tiled.grid.obscured or "pen" in tiled.grid.rejected
        raise (SlideError if may_hold_tissue else NoTissue)(
            f"{tiled.slide.path}: no tissue was found that fills a tile"
            + (f" ({'; '.join(left_out)})" if left_out else "")
            + ". Look at it with `cscc check`, and check its scale and tile.size."
        )


def survey_slides(
    sources: Sequence[SlideSource], spec: TileSpec, settings: Settings, executor: Executor
) -> list[SurveyedSlide | SlideError]:
    """Each slide's survey, or why it cannot be used."""
    return map_slides(
        executor, partial(survey_slide, spec=spec, settings=settings), sources, "Finding tissue"
    )


def survey_slide(source: SlideSource, spec: TileSpec, settings: Settings) -> SurveyedSlide | SlideError:
    try:
        content = fingerprint(source.path, settings.cache_folder)
        path = settings.cache_folder / "tiles" / f"{tiles_key(content, source, spec)}.npz"
        if (stored := cached_arrays(path)) is None:
            with open_tiles(source, spec) as tiled, atomic(path) as partial_path:
                require_tissue(tiled)
                np.savez(partial_path, **(stored := pack_tiles(tiled.grid, tiled.stain)))
    except SlideError as error:
        return error
    return SurveyedSlide(source, content, unpack_grid(stored), stored["stain"])


def pack_tiles(grid: TileGrid, stain: np.ndarray) -> dict[str, Any]:
    left_out = {f"{kind}_{reason}": xy for kind in LEFT_OUT for reason, xy in getattr(grid, kind).items()}
    return {"xy": grid.xy, "extent": grid.extent, "cells": grid.cells, "stain": stain} | left_out


def unpack_grid(stored: Mapping[str, np.ndarray]) -> TileGrid:
    left_out = {
        kind: {reason: stored[name] for reason in REASONS if (name := f"{kind}_{reason}") in stored}
        for kind in LEFT_OUT
    }
    return TileGrid(stored["xy"], int(stored["extent"]), stored["cells"], **left_out)
