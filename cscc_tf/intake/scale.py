"""For `init`: the scale of files that state none, and tiles of a size that suits small pictures."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import pandas as pd

from cohorts.errors import InputError
from cohorts.numerals import read_numbers
from cscc_tf.core.options.slides import TileOptions
from cscc_tf.slides.grid import MAX_ENLARGEMENT
from cscc_tf.slides.reader import SlideError, SlideSource, open_slide
from cscc_tf.slides.source import NoScale
from cscc_tf.slides.spec import RISK_TILE_SIZE
from cscc_tf.slides.tiff_scale import PLAUSIBLE_MPP

USUAL_SCALES = (
    "A 40x objective gives about 0.25, 20x 0.5 and 10x 1; a reduced copy gives more. If nobody knows, and "
    "all the images are alike, give 0.5: the study holds, but its model will not suit other images."
)
# Tiles for a core, or a picture too coarse for the usual ones. Most encoders were trained at this size.
SMALL_TILE = 224
# A picture up to this many usual tiles wide is one tile.
ONE_TILE = 1.1
SMALLEST_TILE, TILE_MPP = 32, (0.1, 8.0)


@dataclass(frozen=True)
class Probe:
    """What opening a file showed. `mpp` is None if the file states no plausible scale."""

    mpp: float | None
    side: int
    """The shorter side, in pixels."""
    is_plain: bool


class ScaleQuestion:
    """The microns per pixel of all files that state none: as given, or else asked for once."""

    def __init__(self, mpp: float | None, ask: Callable[[str], str] | None) -> None:
        self._mpp, self._ask = None if mpp is None else _plausible(str(mpp)), ask
        self._overrules_images = mpp is not None
        self._probes: dict[Path, Probe | None] = {}

    def probe(self, path: Path) -> Probe | None:
        """None for a file that cannot be opened, which `check` will name."""
        if path not in self._probes:
            self._probes[path] = None
            with suppress(SlideError):
                try:
                    slide, stated = open_slide(SlideSource(path)), True
                except NoScale:
                    slide, stated = open_slide(SlideSource(path, PLAUSIBLE_MPP[0])), False
                with slide:
                    self._probes[path] = Probe(
                        slide.mpp if stated else None, min(slide.dimensions), slide.is_plain
                    )
        return self._probes[path]

    def lacks_scale(self, path: Path) -> bool:
        """A plain image's own scale is often a printer's, so one that was given overrules it."""
        probe = self.probe(path)
        return probe is not None and (probe.mpp is None or (probe.is_plain and self._overrules_images))

    def answer(self, example: Path) -> float | None:
        """None if it was not given and cannot be asked for."""
        if self._mpp is None and self._ask:
            ask, self._ask = self._ask, None
            typed = ask(f"{example.name} does not state its scale. {USUAL_SCALES}\nMicrons per pixel")
            self._mpp = _plausible(typed) if typed.strip() else None
        return self._mpp

    def required(self, path: Path) -> float | None:
        """The scale to open a file with: None if it has its own. Raises InputError if it is not known."""
        if self.lacks_scale(path) and self.answer(path) is None:
            raise InputError(
                f"{path} does not state its scale. Give its microns per pixel with --mpp. {USUAL_SCALES}"
            )
        return self._mpp if self.lacks_scale(path) else None


def _plausible(typed: str) -> float:
    mpp, (low, high) = read_numbers(pd.Series([typed.strip()], name="mpp"))[0].iloc[0], PLAUSIBLE_MPP
    if not low <= mpp <= high:
        raise InputError(
            f"{typed!r} is not a scale from {low:g} to {high:g} microns per pixel. {USUAL_SCALES}"
        )
    return float(mpp)


def tile_settings(sides: Sequence[int] | None, scales: Sequence[float]) -> tuple[dict[str, Any], bool]:
    """Tiles for pictures of these shorter sides (None: cores) and scales, and whether each is then one tile.

    A small picture is one tile, and is not enlarged. Large ones keep the defaults, if they are fine enough.
    """
    usual, own, are_cores = TileOptions().mpp, median(scales), sides is None
    width = median(side * scale for side, scale in zip(sides, scales, strict=True)) if sides else 0
    too_coarse = max(scales) > usual * MAX_ENLARGEMENT
    mpp = max(own, max(scales) / MAX_ENLARGEMENT * 1.001) if too_coarse else usual
    if is_one_tile := width / mpp <= ONE_TILE * RISK_TILE_SIZE and not are_cores:
        finest = max(own, TILE_MPP[0], max(scales) / MAX_ENLARGEMENT * 1.001)
        size = min(max(round(width / finest), SMALLEST_TILE), RISK_TILE_SIZE)
        mpp = max(finest, width / size) if size == RISK_TILE_SIZE else finest
    elif too_coarse or are_cores:
        size = SMALL_TILE
    else:
        return {}, False
    return {"tile.size": size, "tile.mpp": float(f"{min(mpp, TILE_MPP[1]):.6g}")}, is_one_tile
