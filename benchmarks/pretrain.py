"""An epoch of DINO with a small NesT, on real colon tiles."""

from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import cscc_tf
from benchmarks.harness import Row, at_two_sizes, call, cli, mosaic

SIDE = 64
SETTINGS = {
    "tile.size": 224,
    "precision": "float32",
    "pretrain.network": "nest-micro",
    "pretrain.global_size": SIDE,
    "pretrain.local_size": 32,
    "pretrain.local_views": 2,
    "pretrain.head_width": 256,
    "pretrain.head_outputs": 256,
    "pretrain.batch_size": 32,
    "pretrain.learning_rate": 8e-3,
    "pretrain.centring": "sinkhorn",
    "pretrain.teacher_temperature": 0.02,
    "pretrain.momentum": 0.95,
}


def one_epoch(cohort: Path, work: Path, tenths: int) -> list[Row]:
    """Pre-training on so many tenths of the patients, with a cold cache."""
    table = pd.read_csv(cohort, dtype=str, keep_default_na=False)
    table = table[pd.factorize(table.patient_id)[0] % 10 < tenths]
    part = cohort.with_name(f"tenths-{tenths}.csv")
    table.to_csv(part, index=False)
    label, out = f"pretrain, one epoch of nest-micro on {len(table)} slides", work / "one-epoch"
    with TemporaryDirectory(dir=work) as cache:
        words = [f"--set={key}={value}" for key, value in (SETTINGS | {"epochs": 1, "cache": cache}).items()]
        by_cli = cli(f"CLI: {label}", "pretrain", part, "--out", out, "--overwrite", *words)
    with TemporaryDirectory(dir=work) as cache:
        settings = cscc_tf.load_settings(None, SETTINGS | {"epochs": 1, "cache": cache})
        by_python = call(
            f"Python: {label}", partial(cscc_tf.pretrain, part, out=out, settings=settings, overwrite=True)
        )
    return [by_cli, by_python]


def run(work: Path) -> list[Row]:
    cohort = mosaic("cohort", work / "mosaic") / "cohort.csv"
    import_module("cscc_tf.networks.pretraining")  # so that the first Python row does not pay for TensorFlow
    return at_two_sizes(partial(one_epoch, cohort, work), 1, 10)
