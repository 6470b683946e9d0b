"""Folders of cut tiles and tissue microarrays, each at two sizes: drafting their table, and reading them."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from benchmarks.harness import Row, at_two_sizes, both_ways, call
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.synthetic_tissue import GLASS, paint_tile
from cscc_tf.slides.tiles import StainSpec, TileSpec, open_tiles

TILE, PATIENTS = 224, 10
CORE_SPACING, ARRAY_MPP = 256, 4.0


def run(work: Path) -> list[Row]:
    return [*at_two_sizes(partial(cut_tiles, work), 400, 4000), *at_two_sizes(partial(array, work), 36, 324)]


def cut_tiles(work: Path, count: int) -> list[Row]:
    """JPEG tiles of ten patients in one folder, with a table as the cSCCNet authors keep it."""
    folder, tissue, rows = work / f"tiles{count}", paint_tile("moderate", 2 * TILE, seed=0), []
    folder.mkdir(exist_ok=True)
    for number in range(count):
        (place, patient), (top, left) = divmod(number, PATIENTS), divmod(number, TILE)
        name = f"s{patient}_x_{TILE * (place % 20)}_y_{TILE * (place // 20)}.jpg"
        Image.fromarray(tissue[top : top + TILE, left : left + TILE]).save(folder / name, quality=90)
        rows.append((name, patient % 2, place % 2, f"P{patient}"))
    pd.DataFrame(rows, columns=["File", "Outcome", "ROI", "Patient"]).to_csv(
        folder / "table.csv", index=False
    )
    study, spec = work / f"study{count}", TileSpec(size=TILE, stain=StainSpec(method="none"))
    drafting = both_ways(f"{count:,} tiles", "init", study, slides=folder, mpp=0.5)
    slides = sorted((study / "tiles").glob("*.tiles"))

    def read() -> None:
        for slide in slides:
            with open_tiles(SlideSource(slide, 0.5), spec) as tiles:
                for index in range(len(tiles)):
                    tiles.read(index)

    def decode() -> None:
        for file in folder.glob("*.jpg"):
            with Image.open(file) as image:
                np.asarray(image)

    plain = call("Pillow, decoding alone", decode)
    return [
        *drafting,
        call(
            f"fingerprint, {count:,} tiles", lambda: [fingerprint(s, work / "cache") for s in slides]
        ).versus(plain),
        call(f"find tissue and read, {count:,} tiles", read).versus(plain),
    ]


def array(work: Path, cores: int) -> list[Row]:
    """A square array of 0.8 mm cores with two gaps in its first row."""
    side, folder = round(cores**0.5), work / f"array{cores}"
    folder.mkdir(exist_ok=True)
    disc = np.hypot(*np.mgrid[:CORE_SPACING, :CORE_SPACING] - CORE_SPACING / 2) < 0.4 * CORE_SPACING
    core = np.where(disc[..., None], paint_tile("moderate", CORE_SPACING, seed=0), GLASS).astype(np.uint8)
    image, owners = np.tile(core, (side, side, 1)), np.arange(cores).astype(str).reshape(side, side)
    image[:CORE_SPACING, : 2 * CORE_SPACING], owners[0, :2] = GLASS, ""
    scale = {"resolution": (1e4 / ARRAY_MPP,) * 2, "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(folder / "a.tif", image, tile=(256, 256), compression="zlib", metadata=None, **scale)
    np.savetxt(core_map := work / f"map{cores}.csv", owners, "%s", ",")
    return both_ways(f"array of {cores} cores", "init", work / f"cores{cores}", slides=folder, cores=core_map)
