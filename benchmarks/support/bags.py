"""Synthetic bags of tile features, written as a cohort of .h5 files."""

from collections.abc import Iterable
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

from cohorts.schema import GRADES

TILE = 256


def lattice(tiles: int) -> np.ndarray:
    """(column, row) of tiles that fill a square row by row."""
    return np.stack(np.divmod(np.arange(tiles), int(np.ceil(np.sqrt(tiles))))[::-1], axis=1)


def tissue_features(tiles: int, width: int, seed: int) -> np.ndarray:
    """Like an encoder's output: positive, clustered, and varying along far fewer directions than `width`."""
    shared, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    kinds, mixing = 2 * shared.standard_normal((6, 16)), shared.standard_normal((16, width)) / 4
    latent = kinds[rng.integers(len(kinds), size=tiles)] + rng.standard_normal((tiles, 16))
    features = latent.astype(np.float32) @ mixing.astype(np.float32) + rng.random((tiles, width), np.float32)
    return np.maximum(features, 0).astype(np.float16)


def planted_slide(
    grade: int, tiles: int, rng: np.random.Generator, width: int = 32
) -> tuple[np.ndarray, np.ndarray, float]:
    """Features, tile grades and depth of a slide whose grade shows in one focus of 4% of its tiles.

    The rest of the tumour is always well, so only the focus decides. It reaches down in step with the depth.
    """
    cells, grades, depth = lattice(tiles), np.zeros(tiles, int), np.nan
    if grade:
        share = rng.uniform(0.15, 0.8)
        depth = max(0.5, 10 * share + rng.normal(0, 0.5))
        tumour = max(1, round(share * tiles))
        grades[:tumour] = 1
        distance = np.linalg.norm(cells[:tumour] - cells[rng.integers(tumour)], axis=1)
        grades[np.argsort(distance, kind="stable")[: max(1, round(0.04 * tiles))]] = grade
    looks = np.random.default_rng(0).standard_normal((len(GRADES), width))
    features = 1 + looks[grades] + rng.normal(0, 0.2, width) + rng.standard_normal((tiles, width))
    return features.astype(np.float16), grades, depth


def write_cohort(folder: Path, slides: Iterable[tuple[np.ndarray, int, float]], coords: bool = True) -> Path:
    """One patient for each (features, grade, depth), in three centres."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number, (features, grade, depth) in enumerate(slides):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["features"] = features
            if coords:
                file["coords"] = lattice(len(features)) * TILE
        rows.append((f"{number}.h5", f"P{number}", "ABC"[number % 3], GRADES[grade], round(depth, 1)))
    columns = ["features", "patient_id", "centre", "grade", "thickness_mm"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"
