"""Finding tissue and reading normalised tiles, on one thread, against plain OpenSlide on the same tiles."""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import imagecodecs
import numpy as np
import openslide
import tifffile
from PIL import Image

from benchmarks.harness import Row, call, mosaic, process
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.synthetic_tissue import GLASS, paint_tile
from cscc_tf.slides.tiles import StainSpec, TileSpec, open_tiles

TIMED_TILES = 240
READ_ALL = """
import sys
from pathlib import Path
from cscc_tf.slides.tiles import SlideSource, TileSpec, open_tiles
with open_tiles(SlideSource(Path(sys.argv[1])), TileSpec()) as tiles:
    print(sum(tiles.read(index) is not None for index in range(len(tiles))), "tiles")
"""


def run(work: Path) -> list[Row]:
    small = mosaic("slide", work / "s13.svs", "--side", 13)
    large = mosaic("slide", work / "s40.svs", "--side", 40)
    at_40x = mosaic("slide", work / "s13-40x.svs", "--side", 13, "--mpp", 0.25)
    with tempfile.TemporaryDirectory() as cache:
        rows = [
            call(f"fingerprint, 1,600 tiles, {when}", lambda: fingerprint(large, Path(cache)))
            for when in ("first time", "again")
        ]
    rows += [
        *tile_rows("20x", SlideSource(large), sizes=(512, 256, 128)),
        *tile_rows("20x, per-tile stain", SlideSource(large), TileSpec(stain=StainSpec(scope="tile"))),
        *tile_rows("0.46 µm", SlideSource(large, 0.46)),
        *tile_rows("40x", SlideSource(at_40x), sizes=(512, 256)),
        *tile_rows("0.2282 µm", SlideSource(at_40x, 0.2282)),
    ]
    slides = {"small": small, "large": large, "one level of 100,000 px a side": giant(work / "giant.tif")}
    return rows + [
        process(f"read every tile, {name}", sys.executable, "-c", READ_ALL, path)
        for name, path in slides.items()
    ]


def tile_rows(
    name: str, source: SlideSource, spec: TileSpec | None = None, sizes: tuple[int, ...] = (512,)
) -> list[Row]:
    spec = spec or TileSpec()
    start = time.perf_counter()
    with open_tiles(source, spec) as tiles:
        grid = tiles.grid
    rows = [Row(f"find tissue and stain, {name}", time.perf_counter() - start, note=f"{len(grid):,} tiles")]
    count = min(len(grid), TIMED_TILES)
    for size in sizes:
        with open_tiles(source, spec, grid) as tiles, openslide.OpenSlide(source.path) as plain:
            level = plain.get_best_level_for_downsample(grid.extent / size)
            side = round(grid.extent / plain.level_downsamples[level])

            def peer(index: int, level: int = level, side: int = side, size: int = size) -> np.ndarray:
                region = plain.read_region(tuple(grid.xy[index].tolist()), level, (side, side)).convert("RGB")
                return np.asarray(region.resize((size, size), Image.Resampling.BILINEAR))

            ours = per_tile(
                f"{count} tiles at {size} px, {name}", lambda i, size=size: tiles.read(i, size), count
            )
            rows.append(ours.versus(per_tile("OpenSlide, with no stain normalisation", peer, count)))
    return rows


def per_tile(name: str, read: Callable[[int], object], count: int) -> Row:
    start = time.perf_counter()
    for index in range(count):
        read(index)
    seconds = time.perf_counter() - start
    return Row(name, seconds, note=f"{seconds * 1000 / count:.2f} ms a tile")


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
