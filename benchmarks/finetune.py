"""The `paper` recipe against a plain Keras float32 `fit`, its input pipeline alone, and its growth."""

import json
import sys
from functools import partial
from pathlib import Path

import cscc_tf
from benchmarks.harness import Row, at_two_sizes, call, cli, mosaic, process
from benchmarks.support import training
from cscc_tf.slides.synthetic import make_cohort


def against_keras(work: Path) -> list[Row]:
    """ResNet50 on 512-px tiles at batch 8. Each process times its second epoch, after tracing."""
    slide, rows = mosaic("slide", work / "s17.svs", "--side", 17), {}
    for way in ("keras", "ours"):
        whole = process(way, sys.executable, "-m", training.__name__, way, slide)
        rows |= {name: Row(name, seconds, whole.peak_mb) for name, seconds in json.loads(whole.note).items()}
    plain, *ours, reading = rows.values()
    share = f"{reading.seconds / ours[0].seconds:.0%} of an update, and overlapped with it"
    return [plain, *(row.versus(plain) for row in ours), Row(reading.name, reading.seconds, note=share)]


def whole_command(work: Path, patients: int) -> list[Row]:
    """With a network so small that all but the network shows."""
    cohort = make_cohort(work / f"cohort-{patients}", patients=patients, tile_size=64, seed=0)
    backbone, out = training.save_small_network(work / "small.keras"), work / f"model-{patients}"
    given = (
        "recipe=paper",
        "risk.folds=1",
        f"backbone={backbone}",
        "tile.size=64",
        "epochs=2",
        f"cache={work / 'cache'}",
    )
    words = ("train", "risk", cohort, "--out", out, "--overwrite", *(f"--set={text}" for text in given))
    settings = cscc_tf.load_settings(None, given)
    return [
        cli(f"train risk, paper recipe, small network, {patients} synthetic patients", *words),
        call(
            "cscc_tf.train, the same",
            partial(cscc_tf.train, "risk", cohort, out=out, settings=settings, overwrite=True),
        ),
    ]


def run(work: Path) -> list[Row]:
    return [*against_keras(work), *at_two_sizes(partial(whole_command, work), 12, 120)]
