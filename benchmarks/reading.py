"""Finding tissue and reading normalised tiles, on one thread, against plain OpenSlide on the same tiles."""

import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import openslide
import tifffile
from PIL import Image

from benchmarks.harness import SHARED, Row, at_two_sizes, call, mosaic, process
from cohorts.errors import InputError
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.reader import SlideSource, open_slide
from cscc_tf.slides.stain_extras import load_staintools
from cscc_tf.slides.synthetic_tissue import GLASS, paint_tile
from cscc_tf.slides.tiles import StainSpec, TileGrid, TileSpec, find_tiles, open_tiles

TIMED_TILES = 240
_SCRIPT = """
import sys
from pathlib import Path
from cscc_tf.slides.tiles import SlideSource, TileSpec, open_tiles
with open_tiles(SlideSource(Path(sys.argv[1])), TileSpec()) as tiles:
    print(sum(tiles.read(index) is not None for index in range(len(tiles))), "tiles")
"""
READ_ALL = (sys.executable, "-c", _SCRIPT)


def run(work: Path) -> list[Row]:
    at_20x = mosaic("slide", work / "s40.svs", "--side", 40)
    at_40x = mosaic("slide", work / "s13-40x.svs", "--side", 13, "--mpp", 0.25)
    scans = {0.5: at_20x, 0.46: at_20x, 0.25: at_40x, 0.2282: at_40x}
    return [
        *(row for mpp, path in scans.items() for row in tile_rows(SlideSource(path, mpp))),
        per_tile_stain(SlideSource(at_20x)),
        jpeg_2000(),
        *at_two_sizes(partial(whole_slide, work), 13**2, 40**2),
        process("read every tile, one level of 100,000 px a side", *READ_ALL, giant(work / "giant.tif")),
    ]


def whole_slide(work: Path, tiles: int) -> list[Row]:
    side = math.isqrt(tiles)
    path = mosaic("slide", work / f"s{side}.svs", "--side", side)
    with tempfile.TemporaryDirectory() as cache, open_slide(SlideSource(path)) as slide:
        return [
            call(f"fingerprint, {tiles:,} tiles", lambda: fingerprint(path, Path(cache))),
            call(f"find tissue, {tiles:,} tiles", lambda: find_tiles(slide, TileSpec())),
            process(f"read every tile, {tiles:,} tiles", *READ_ALL, path),
        ]


def tile_rows(source: SlideSource) -> Iterator[Row]:
    """The smaller sizes are what the screen reads. Each starts with nothing decoded but the stain sample."""
    with open_slide(source) as slide:
        grid = find_tiles(slide, TileSpec())
    count = min(len(grid), TIMED_TILES)
    for size in (512, 256, 128):
        with open_tiles(source, TileSpec(), grid) as tiles, openslide.OpenSlide(source.path) as plain:
            ours = per_tile(f"a {size}-px tile at {source.mpp} µm", partial(tiles.read, size=size), count)
            peer = partial(read_plainly, plain, grid, size)
            yield ours.versus(per_tile("OpenSlide, with no stain normalisation", peer, count))


def per_tile_stain(source: SlideSource) -> Row:
    with open_tiles(source, TileSpec(stain=StainSpec(scope="tile"))) as tiles:
        ours = per_tile("a 512-px tile with its own Macenko stain", tiles.read, TIMED_TILES)
    try:
        staintools = load_staintools()
    except InputError:
        return ours
    with openslide.OpenSlide(source.path) as plain:

        def brightened(index: int) -> np.ndarray:
            return staintools.LuminosityStandardizer.standardize(read_plainly(plain, tiles.grid, 512, index))

        macenko = staintools.StainNormalizer("macenko")
        macenko.fit(brightened(0))
        peer = per_tile("OpenSlide and StainTools", lambda index: macenko.transform(brightened(index)), 12)
    return ours.versus(peer)


def jpeg_2000() -> Row:
    """The slide is so small that measuring its stain would decode all of it, so that is left out."""
    source = SlideSource(SHARED / "data/slides/aperio/tcga-cr-7395-01a-01-ts1.svs", 0.5)
    with open_slide(source) as slide:
        grid = find_tiles(slide, TileSpec())
    with open_slide(source) as slide, openslide.OpenSlide(source.path) as plain:
        ours = per_tile(
            "a 512-px tile of JPEG 2000, decoding only",
            lambda index: slide.read_raw(*grid.xy[index], grid.extent, 512),
            len(grid),
        )
        return ours.versus(per_tile("OpenSlide", partial(read_plainly, plain, grid, 512), len(grid)))


def read_plainly(slide: openslide.OpenSlide, grid: TileGrid, size: int, index: int) -> np.ndarray:
    level = slide.get_best_level_for_downsample(grid.extent / size)
    side = round(grid.extent / slide.level_downsamples[level])
    region = slide.read_region(tuple(grid.xy[index].tolist()), level, (side, side)).convert("RGB")
    return np.array(region.resize((size, size), Image.Resampling.BILINEAR))


def per_tile(name: str, read: Callable[[int], object], count: int) -> Row:
    start = time.perf_counter()
    for index in range(count):
        read(index)
    milliseconds = (time.perf_counter() - start) * 1000 / count
    return Row(name, milliseconds, note=f"ms a tile, or seconds for 1,000; the mean of {count}")


def giant(path: Path, side: int = 100_000, block: int = 512, tissue_blocks: int = 20) -> Path:
    """A square of invented tissue on glass. The glass is noisy, so that every block has to be decoded."""
    if path.exists():
        return path
    rng = np.random.default_rng(0)
    tissue = imagecodecs.jpeg8_encode(paint_tile("well", block), level=80)
    glass = imagecodecs.jpeg8_encode(rng.normal(GLASS, 2, (block, block, 3)).astype(np.uint8), level=80)
    across = -(-side // block)
    # Bytes after the end of the image make each block distinct without encoding it again.
    blocks = (
        (tissue if max(row, column) < tissue_blocks else glass) + bytes([row, column])
        for row, column in np.ndindex(across, across)
    )
    scale = {"resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
    layout = {"shape": (side, side, 3), "dtype": np.uint8, "tile": (block, block), "photometric": "rgb"}
    tifffile.imwrite(path, blocks, compression="jpeg", bigtiff=True, metadata=None, **layout, **scale)
    return path
