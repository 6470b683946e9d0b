"""Slides of real colon, breast, oral and skin tissue, each written at 20x and at 40x."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import openslide
import pandas as pd
from PIL import Image

from benchmarks.harness import SHARED
from cscc_tf.slides.synthetic_tissue import GLASS, write_slide

TILE = 224
IMAGES = SHARED / "data" / "tiles"
Patient = list[np.ndarray]


def _read(path: Path) -> np.ndarray:
    return np.asarray(Image.open(path).convert("RGB"))


def _quarters(image: np.ndarray) -> Patient:
    return [image[y : y + TILE, x : x + TILE] for y in (0, TILE) for x in (0, TILE)]


def colon(rng: np.random.Generator) -> Iterator[Patient]:
    """Up to eight images of each case."""
    cases = pd.read_csv(IMAGES / "ebhi_colon" / "labels.csv").groupby("group").file.agg(list)
    for names in cases.iloc[rng.permutation(len(cases))]:
        yield [_read(IMAGES / "ebhi_colon" / name) for name in names[:8]]


def breast(rng: np.random.Generator) -> Iterator[Patient]:
    """Four tiles, each of 25 of a patient's 50-px patches, turned and repeated where there are few."""
    table = pd.read_csv(IMAGES / "idc_breast" / "labels.csv").query("width == 50 and height == 50")
    patients = table.groupby("group").file.agg(list).loc[lambda names: names.map(len) >= 20]
    for names in patients.iloc[rng.permutation(len(patients))]:
        patches = [
            np.rot90(_read(IMAGES / "idc_breast" / name), rng.integers(4)) for name in rng.choice(names, 81)
        ]
        yield _quarters(np.vstack([np.hstack(patches[start : start + 9]) for start in range(0, 81, 9)]))


def oral(rng: np.random.Generator) -> Iterator[Patient]:
    """Four images with consecutive numbers. The set has no patient ids, and neighbours often share one."""
    table = pd.read_csv(IMAGES / "oral_scc" / "labels.csv").query("duplicate_of.isna()")
    names = table.sort_values(["label", "magnification", "index"]).file.tolist()
    for start in 4 * rng.permutation(len(names) // 4):
        yield [_read(IMAGES / "oral_scc" / name) for name in names[start : start + 4]]


def skin(rng: np.random.Generator) -> Iterator[Patient]:
    """The seven cSCC tiles, then the fields of one skin section that are mostly tissue."""
    for path in sorted((IMAGES / "cscc_sccnet").glob("*.jpg")):
        yield _quarters(_read(path))
    with openslide.OpenSlide(SHARED / "data" / "slides" / "aperio" / "CMU-1-Small-Region.svs") as slide:
        section = np.asarray(slide.read_region((0, 0), 0, slide.dimensions).convert("RGB"))
    for row, column in np.ndindex(*(side // (2 * TILE) for side in section.shape[:2])):
        tiles = _quarters(section[2 * TILE * row :, 2 * TILE * column :])
        if np.mean(np.min(tiles, axis=-1) < 220) > 0.5:
            yield tiles


ORGANS: dict[str, Callable[[np.random.Generator], Iterator[Patient]]] = {
    "colon": colon,
    "breast": breast,
    "oral": oral,
    "skin": skin,
}


def write_patient(path: Path, tiles: Patient, zoom: int) -> Path:
    """The tiles in a row on glass, at 20x times `zoom`. Written once."""
    if not path.exists():
        row = np.pad(np.hstack(tiles), ((TILE, TILE), (TILE, TILE), (0, 0)), constant_values=GLASS)
        picture = Image.fromarray(row).resize((zoom * row.shape[1], zoom * row.shape[0]))
        write_slide(path, np.asarray(picture), mpp=0.5 / zoom)
    return path
