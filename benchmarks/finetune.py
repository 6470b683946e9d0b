"""The `paper` recipe against a plain Keras float32 `fit`, its input pipeline alone, and its growth."""

import json
import sys
from pathlib import Path

from benchmarks.harness import Row, cli, mosaic, process
from benchmarks.support import training
from cscc_tf.slides.synthetic import make_cohort


def against_keras(work: Path) -> list[Row]:
    """ResNet50 on 512-px tiles at batch 8. Each process times its second epoch, after tracing."""
    slide, rows = mosaic("slide", work / "slide.svs", "--side", 6), {}
    for way in ("keras", "ours"):
        whole = process(way, sys.executable, "-m", training.__name__, way, slide)
        rows |= {name: Row(name, seconds, whole.peak_mb) for name, seconds in json.loads(whole.note).items()}
    plain, *ours, reading = rows.values()
    share = f"{reading.seconds / ours[0].seconds:.0%} of an update, and overlapped with it"
    return [plain, *(row.versus(plain) for row in ours), Row(reading.name, reading.seconds, note=share)]


def growth(work: Path) -> list[Row]:
    """The whole command, with a network so small that all but the network shows."""
    backbone, rows = training.save_small_network(work / "small.keras"), []
    for patients in (12, 120):
        cohort = make_cohort(work / f"cohort-{patients}", patients=patients, tile_size=64, seed=0)
        settings = (
            "recipe=paper",
            f"backbone={backbone}",
            "tile.size=64",
            "epochs=2",
            f"cache={work / 'cache'}",
        )
        words = "train", "risk", cohort, "--out", work / f"model-{patients}", "--overwrite"
        name = f"cscc train risk, paper recipe, small network, {patients} synthetic patients"
        rows.append(cli(name, *words, *(f"--set={setting}" for setting in settings)))
    return rows


def run(work: Path) -> list[Row]:
    return [*against_keras(work), *growth(work)]
