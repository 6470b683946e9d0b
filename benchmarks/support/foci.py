"""Slides of real colon tiles in which a small focus decides the grade, as a cohort of bags.

The tiles are the quarters of the EBHI-Seg images. Their source cases are dealt into pools, and a slide draws
all its tiles from one pool, which is its `centre`. No source case is on two sides of a split by centre.
"""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from PIL import Image
from scipy.stats import ortho_group
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.utils.extmath import randomized_svd

import cscc_tf
from benchmarks.harness import SHARED
from benchmarks.support.bags import TILE, lattice
from cohorts.schema import GRADES
from cscc_tf.core.cache import cached_array
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.engine import encode
from cscc_tf.networks.features import save_array

IMAGES = SHARED / "data/tiles/ebhi_colon"
IMAGE_SIDE, TILE_SIDE, QUARTERS = 224, 112, 4
FEATURES = 128
# Each pool's role, and its number of slides. The grades take turns.
POOLS = (("train", 80), ("train", 80), ("train", 80), ("validation", 60), ("test", 200))
TILES, TUMOUR_SHARE, FOCUS_SHARE = (200, 240), (0.25, 0.6), (0.02, 0.1)
WELL, MODERATE, POOR = 1, 2, 3
MM_PER_ROW = 0.5


def source_tiles() -> pd.DataFrame:
    """Each tile's image `file`, `quarter`, source case (`group`) and `grade`. Polyps count as normal."""
    images = pd.read_csv(IMAGES / "labels.csv").query("label != 'serrated_adenoma'")
    images["grade"] = images.grade.fillna(0).astype(int)
    return images.merge(pd.DataFrame({"quarter": range(QUARTERS)}), how="cross")


def tile_features(tiles: pd.DataFrame, kept: Path) -> np.ndarray:
    """The default encoder's features in float32 precision, computed once and kept in that file."""

    def read(index: int) -> np.ndarray:
        top, left = TILE_SIDE * np.array(divmod(tiles.quarter[index], 2))
        with Image.open(IMAGES / tiles.file[index]) as image:
            return np.array(image.convert("RGB").crop((left, top, left + TILE_SIDE, top + TILE_SIDE)))

    if cached_array(kept) is None:
        settings = cscc_tf.load_settings(None, {})
        engine = Encoder.of_backbone(settings.backbone, IMAGE_SIDE, settings).engine(TILE_SIDE, "float32")
        save_array(kept, encode(engine, read, np.arange(len(tiles)), np.float16))
    return np.load(kept).astype(np.float32)


def deal_pools(tiles: pd.DataFrame, seed: int) -> np.ndarray:
    """Each tile's pool: that of its source case."""
    pools, splitter = (
        np.empty(len(tiles), int),
        StratifiedGroupKFold(len(POOLS), shuffle=True, random_state=seed),
    )
    for pool, (_, own) in enumerate(splitter.split(tiles, tiles.grade, tiles.group)):
        pools[own] = pool
    return pools


def narrowed(features: np.ndarray, training: np.ndarray, seed: int) -> np.ndarray:
    """The features along the main directions of the `training` tiles, found without labels.

    They are not centred, which keeps cosines, and are rotated, so that scaling each one does not whiten them.
    """
    directions = randomized_svd(features[training], FEATURES, n_iter=2, random_state=seed)[2]
    return (features @ directions.T @ ortho_group.rvs(FEATURES, random_state=seed)).astype(np.float16)


def lay_out(grade: int, rng: np.random.Generator) -> np.ndarray:
    """The grade of each tile of a `lattice`: normal tissue, a round well tumour, and a worse focus inside it.

    Half of the poor slides also have a moderate focus. The tumour's size says nothing of its grade.
    """
    cells = lattice(rng.integers(*TILES, endpoint=True))
    grades = np.zeros(len(cells), int)

    def grow(level: int, within: int, shares: tuple[float, float]) -> None:
        free = np.flatnonzero(grades == within)
        size = rng.integers(np.ceil(shares[0] * len(cells)), shares[1] * len(cells), endpoint=True)
        distance = np.linalg.norm(cells[free] - cells[rng.choice(free)], axis=1)
        grades[free[np.argsort(distance, kind="stable")[:size]]] = level

    if grade:
        grow(WELL, 0, TUMOUR_SHARE)
    if grade > WELL:
        grow(grade, WELL, FOCUS_SHARE)
    if grade == POOR and rng.random() < 0.5:
        grow(MODERATE, WELL, FOCUS_SHARE)
    return grades


def write_foci(folder: Path, tiles: pd.DataFrame, features: np.ndarray, seed: int) -> None:
    """Write bags, `splits.csv` and last `cohort.csv`. A bag also holds `tile_grades` and `source_cases`."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, pools, rows = np.random.default_rng(seed), deal_pools(tiles, seed), []
    features = narrowed(features, np.array([role == "train" for role, _ in POOLS])[pools], seed)
    for pool, (role, slides) in enumerate(POOLS):
        supply = [np.flatnonzero((pools == pool) & (tiles.grade == level)) for level in range(len(GRADES))]
        for number in range(slides):
            name, grades = f"{pool}-{number}", lay_out(number % len(GRADES), rng)
            cells, drawn = lattice(len(grades)), np.empty(len(grades), int)
            for level, own in enumerate(supply):
                drawn[grades == level] = rng.choice(own, (grades == level).sum(), replace=False)
            with h5py.File(folder / f"{name}.h5", "w") as file:
                file["features"], file["coords"] = features[drawn], cells * TILE
                file["tile_grades"], file["source_cases"] = grades, tiles.group.to_numpy()[drawn]
            thickness = MM_PER_ROW * len(np.unique(cells[grades > 0, 1])) or np.nan
            rows.append((f"{name}.h5", f"P{name}", f"pool {pool}", GRADES[grades.max()], thickness, role))
    table = pd.DataFrame(rows, columns=["features", "patient_id", "centre", "grade", "thickness_mm", "role"])
    table.assign(fold=1)[["fold", "patient_id", "role"]].to_csv(folder / "splits.csv", index=False)
    table.drop(columns="role").to_csv(folder / "cohort.csv", index=False)
