"""DINO with a small NesT on real colon tiles: its speed, and a nearest-neighbour probe before and after."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier

import cscc_tf
from benchmarks.harness import SHARED, Row, at_two_sizes, call, cli, mosaic

IMAGES = SHARED / "data/tiles/ebhi_colon"
SIDE, NEIGHBOURS = 64, 20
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


def probe(encoder: object, images: np.ndarray, labels: pd.Series, tested: np.ndarray) -> str:
    """Balanced accuracy on the patients whom pre-training left out, by the others' labels."""
    features = np.concatenate([encoder(np.float32(part)) for part in np.array_split(images, 16)])
    voters = KNeighborsClassifier(NEIGHBOURS, metric="cosine").fit(features[~tested], labels[~tested])
    return f"{balanced_accuracy_score(labels[tested], voters.predict(features[tested])):.3f}"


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
    probed = trained_and_probed(cohort, work / "encoder")  # first, so that no Python row pays for the imports
    return [*at_two_sizes(partial(one_epoch, cohort, work), 1, 10), probed]


def trained_and_probed(cohort: Path, out: Path, epochs: int = 10) -> Row:
    import keras

    from cscc_tf.networks.backbones import load_backbone
    from cscc_tf.networks.nest import NesT
    from cscc_tf.networks.pretraining import nest_encoder

    settings = cscc_tf.load_settings(None, SETTINGS | {"epochs": epochs, "cache": out.with_name("cache")})
    row = call(
        "pretrain, nest-micro, centres A-C of the mosaic cohort",
        lambda: cscc_tf.pretrain(cohort, out=out, test_centres=["D"], settings=settings, overwrite=True),
    )
    table, patients = (pd.read_csv(path, dtype=str) for path in (IMAGES / "labels.csv", cohort))
    tested = table.group.isin(patients.patient_id[patients.centre == "D"]).to_numpy()
    images = np.stack([Image.open(IMAGES / file).convert("RGB").resize((SIDE, SIDE)) for file in table.file])
    # The same seed gives the very weights that training started from.
    keras.utils.set_random_seed(settings.seed)
    start = nest_encoder(NesT(settings.pretrain.network, SIDE), SIDE)
    encoders = start, load_backbone(str(out), SIDE)
    scores = [
        f"{name} " + " to ".join(probe(encoder, images, table[column], tested) for encoder in encoders)
        for name, column in (("six classes", "label"), ("carcinoma", "carcinoma"))
    ]
    information = pd.read_csv(out / "history.csv").information.iloc[-1]
    return row.noting(f"20-NN balanced accuracy: {', '.join(scores)}; information {information:.2f} nats")
