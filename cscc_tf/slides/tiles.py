"""A slide as normalised tiles, read on demand."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from cscc_tf.slides import macenko
from cscc_tf.slides.colour import ColourMap, for_images, without_spare_byte
from cscc_tf.slides.grid import REASONS, TileGrid, find_tiles
from cscc_tf.slides.macenko import Floats, StainError
from cscc_tf.slides.pyramid import Pixels
from cscc_tf.slides.reader import DamagedRegion, Slide, SlideError, SlideSource, open_slide
from cscc_tf.slides.source import NoTissue
from cscc_tf.slides.spec import StainSpec, TileSpec
from cscc_tf.slides.stain import SAMPLE_PIXELS, estimate_stain, normaliser, sample_pixels
from cscc_tf.slides.stain_kind import why_not_he, without_ink

__all__ = [
    "REASONS",
    "STAIN_FIELDS",
    "TILING_VERSION",
    "StainSpec",
    "TileGrid",
    "TileSpec",
    "TiledSlide",
    "find_tiles",
    "open_tiles",
]

STAIN_FIELDS = (
    *(f"{stain}_{channel}" for stain in ("haematoxylin", "eosin") for channel in ("red", "green", "blue")),
    *("haematoxylin_strength", "eosin_strength", "white"),
)
# Part of the key of cached features: raise it with any change to which tiles are found, or to their pixels.
TILING_VERSION = 5
SAMPLE_TILES = 32
# Steps of the R2 low-discrepancy sequence, which ranks cells so that any few lie far apart.
R2_STEPS = (0.7548776662466927, 0.5698402909980532)


class TiledSlide:
    """The tiles of an open slide. Threads may share it."""

    def __init__(self, slide: Slide, spec: TileSpec, grid: TileGrid, stain: Floats | None = None) -> None:
        self.slide, self.spec, self.grid = slide, spec, grid
        self.stain: Floats = np.full(len(STAIN_FIELDS), np.nan, np.float32)
        """The slide's own stain by Macenko's method, as STAIN_FIELDS; NaN if it has none to measure."""
        self._normalise: Callable[[Pixels], Pixels] | None = None
        self.check_losses(0)
        if stain is not None and (self._per_tile or spec.stain.method in ("macenko", "none")):
            self.stain = stain
            self._normalise_slide(lambda: self._from_stain(stain.tolist()))
        elif len(grid):
            self._learn_stain(self._sample())

    def __len__(self) -> int:
        return len(self.grid)

    def read(self, index: int, size: int | None = None) -> Pixels | None:
        """A normalised RGB tile, or None if it is lost. A smaller `size` is the same field, for less."""
        x, y = self.grid.xy[index].tolist()
        place = (x, y, self.grid.extent, size or self.spec.size)
        try:
            if self._normalise:
                return without_spare_byte(self._normalise(self.slide.read_tile(*place)))
            tile = without_spare_byte(self.slide.read_tile(*place, in_srgb=True))
            if self.spec.stain.method == "none":
                return tile
            return self._normaliser(sample_pixels(tile))(tile.reshape(-1, 3)).reshape(tile.shape)
        except (DamagedRegion, StainError):
            return None

    def check_losses(self, n_lost: int) -> None:
        """Raise SlideError if `n_lost` tiles that `read` could not give are too many."""
        unreadable = len(self.grid.rejected.get("unreadable", ()))
        lost, total = n_lost + unreadable, len(self.grid) + unreadable
        if lost > self.spec.max_lost * total:
            cause = "are damaged or could not be stain-normalised" if self._per_tile else "are damaged"
            raise SlideError(
                f"{self.slide.path}: {lost:,} of its {total:,} tiles {cause}, more than tile.max_lost "
                f"({self.spec.max_lost:.0%}). Copy the file again, or rescan the slide."
            )

    @property
    def _per_tile(self) -> bool:
        return self.spec.stain.method != "none" and self.spec.stain.scope == "tile"

    def _sample(self) -> Pixels:
        """Pixels from tiles all over the tissue. The choice depends on where the tissue is, and no more."""
        order = np.argsort((self.grid.cells * R2_STEPS).sum(1) % 1, kind="stable")
        per_tile = SAMPLE_PIXELS // min(len(order), SAMPLE_TILES)
        samples: list[Pixels] = []
        for tried, index in enumerate(order, 1):
            x, y = self.grid.xy[index].tolist()
            with suppress(DamagedRegion):
                samples.append(
                    sample_pixels(self.slide.read_tile(x, y, self.grid.extent, self.spec.size), per_tile)
                )
            self.check_losses(tried - len(samples))
            if len(samples) == SAMPLE_TILES:
                break
        colours = np.concatenate(samples)
        return self.slide.to_srgb(colours) if self.slide.to_srgb else colours

    def _learn_stain(self, colours: Pixels) -> None:
        if self.spec.stain.require_he and (reason := why_not_he(colours)):
            raise NoTissue(
                f"{self.slide.path}: this does not look like H&E: {reason}. Use the tumour's H&E slide. "
                "If it is one, train with stain.require_he=false."
            )
        colours = without_ink(colours)
        with suppress(StainError):
            self.stain = macenko.estimate(colours).vector()
        self._normalise_slide(lambda: self._normaliser(colours))

    def _normalise_slide(self, find_map: Callable[[], ColourMap]) -> None:
        """Give all tiles one map of colours, unless each has its own or none."""
        if self.spec.stain.method == "none" or self._per_tile:
            return
        try:
            normalise, to_srgb = find_map(), self.slide.to_srgb
        except StainError as error:
            raise SlideError(
                f"{self.slide.path}: its stain cannot be normalised, because {error}. Restain or rescan the "
                "slide."
            ) from None
        both = (lambda raw: normalise(to_srgb(raw))) if to_srgb else normalise
        self._normalise = for_images(both, remember=not self.slide.scattered)

    def _normaliser(self, colours: Pixels) -> ColourMap:
        return self._from_stain(estimate_stain(self.spec.stain.method, colours))

    def _from_stain(self, own: Sequence[float]) -> ColourMap:
        return normaliser(self.spec.stain.method, own, self.spec.stain.target)


@contextmanager
def open_tiles(
    source: SlideSource,
    spec: TileSpec,
    grid: TileGrid | None = None,
    stain: Floats | None = None,
    *,
    scattered: bool = False,
) -> Iterator[TiledSlide]:
    """Open a slide and find its tiles, or take the whole `grid`, and the `stain`, that were found before.

    A slide without tissue has an empty grid. One that cannot be used raises SlideError.
    `scattered` is for holding many slides open: the same pixels, with no memory kept per slide.
    """
    with open_slide(source, scattered=scattered) as slide:
        yield TiledSlide(slide, spec, find_tiles(slide, spec) if grid is None else grid, stain)
