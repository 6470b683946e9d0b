"""Each kind of encoder and of validation, through the command line and Python, at two sizes.

The inputs are synthetic and the networks tiny, so the times are those of all else. Every cache starts cold.
"""

import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from benchmarks.harness import Row, both_ways, chosen_at_two_sizes
from benchmarks.outcomes import RIDGE, TILES, bag_cohort
from benchmarks.pretrain import SETTINGS as DINO
from benchmarks.support.bags import planted_slide, write_cohort
from benchmarks.support.training import save_small_network
from cscc_tf.slides.synthetic import make_cohort, paint_tile, write_slide

SIZE, ACROSS, OUTLINED_ACROSS = 64, 20, 5
TINY_NETWORKS = Path(__file__).parents[1] / "tests" / "encoders" / "published.zip"
ENCODERS = {"timm ViT": "virchow2", "transformers ViT": "phikon", "ONNX": "onnx_data/model.onnx"}


def cold(work: Path) -> dict[str, Any]:
    return {"cache": Path(tempfile.mkdtemp(dir=work))}


def small_slides(work: Path, patients: int) -> Path:
    table = work / f"slides-{patients}" / "cohort.csv"
    return table if table.exists() else make_cohort(table.parent, patients=patients, tile_size=SIZE)


def encoder(work: Path, kind: str, patients: int) -> list[Row]:
    with zipfile.ZipFile(TINY_NETWORKS) as networks:
        networks.extractall(work / "networks")
    table, model, name = small_slides(work, patients), work / "model", f"{kind}, {patients} patients"
    changes = RIDGE | {"tile.size": SIZE, "backbone": str(work / "networks" / ENCODERS[kind])}
    return [
        *both_ways(name, "train", "risk", table, out=model, changes=changes | cold(work)),
        *both_ways(name, "predict", model, table, out=work / "calls", changes=cold(work)),
    ]


def screened_study(work: Path, tiles: int) -> list[Row]:
    """Eight slides with tumour down one side, large enough for samples and the screen."""
    folder, names = work / f"large-{tiles}", pd.Series([f"P{number}" for number in range(8)])
    folder.mkdir(exist_ok=True)
    down = tiles // ACROSS
    for number, name in enumerate(names):
        tumour = paint_tile("poor", OUTLINED_ACROSS * SIZE, seed=number, aggression=0.1 + 0.8 * (number % 2))
        others = [paint_tile("normal", OUTLINED_ACROSS * SIZE, seed=number)] * (ACROSS // OUTLINED_ACROSS - 1)
        picture = np.tile(np.hstack([tumour, *others]), (down // OUTLINED_ACROSS, 1, 1))
        write_slide(folder / f"{name}.svs", picture, downsamples=(1, 4))
        outline = shapely.box(0, 0, OUTLINED_ACROSS * SIZE, down * SIZE)
        (folder / f"{name}.geojson").write_text(shapely.to_geojson(outline))
    columns = {"slide": names + ".svs", "annotation": names + ".geojson", "patient_id": names}
    outcomes = {"centre": list("AABBCCDD"), "metastasis": names.index % 2}
    pd.DataFrame(columns | outcomes).to_csv(table := folder / "cohort.csv", index=False)
    changes = cold(work) | {"tile.size": SIZE, "backbone": str(save_small_network(work / "small.keras"))}
    name = f"cSCCNet with the screen, slides of {tiles:,} tiles"
    return both_ways(name, "validate", "risk", table, out=work / "study", changes=changes)


def pretrained_study(work: Path, patients: int) -> list[Row]:
    changes = (
        DINO | RIDGE | cold(work) | {"tile.size": SIZE, "pretrain.epochs": 1, "pretrain.tiles_per_slide": 4}
    )
    table, name = small_slides(work, patients), f"--pretrain, one fold, {patients} patients"
    centre = pd.read_csv(table).centre[0]
    options = {"out": work / "study", "test_centres": [centre], "pretrain": True}
    return both_ways(name, "validate", "risk", table, changes=changes, **options)


def repeated_splits(work: Path, count: int) -> list[Row]:
    """Ten random fifths, so that a patient is tested in several folds."""
    table, rng = bag_cohort(work / f"bags-{count}", count), np.random.default_rng(0)
    roles = [rng.permutation(np.where(np.arange(count) % 5, "train", "test")) for _ in range(10)]
    splits = pd.DataFrame(roles, columns=pd.read_csv(table).patient_id).rename_axis("fold").stack()
    splits.rename("role").to_csv(saved := work / "splits.csv")
    options = {"out": work / "study", "splits": saved, "outcome": "relapse", "changes": RIDGE | cold(work)}
    return both_ways(f"ten saved splits, {count:,} bags", "validate", "risk", table, **options)


def grade_ablation(work: Path, count: int) -> list[Row]:
    rng, grades = np.random.default_rng(0), np.arange(count) // 3 % 4
    bags = ((planted_slide(grade, TILES, rng)[0], grade, np.nan) for grade in grades)
    table, name = write_cohort(work / f"placed-{count}", bags), f"three networks, one fold, {count:,} bags"
    options = {
        "out": work / "ablation",
        "test_centres": ["A"],
        "only": ["ranked_abmil", "no_graph", "learnt_rank"],
    }
    return both_ways(
        name, "ablate", "grade", table, changes=cold(work) | {"epochs": 3, "grade.members": 1}, **options
    )


def run(work: Path) -> list[Row]:
    cases: dict[str, tuple[Callable[[int], list[Row]], int]] = {
        kind: (partial(encoder, work, kind), 16) for kind in ENCODERS
    }
    return chosen_at_two_sizes(
        cases
        | {
            "screen": (partial(screened_study, work), 400),
            "pretrain": (partial(pretrained_study, work), 16),
            "splits": (partial(repeated_splits, work), 60),
            "ablate": (partial(grade_ablation, work), 60),
        }
    )
