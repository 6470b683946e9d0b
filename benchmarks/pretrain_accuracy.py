"""A short DINO run of a small NesT on real colon tiles, probed by nearest neighbours before and after."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier

import cscc_tf
from benchmarks.harness import SHARED, Row, call, mosaic
from benchmarks.pretrain import SETTINGS, SIDE

IMAGES = SHARED / "data/tiles/ebhi_colon"
NEIGHBOURS = 20


def probe(encoder: object, images: np.ndarray, labels: pd.Series, tested: np.ndarray) -> str:
    """Balanced accuracy on the patients whom pre-training left out, by the others' labels."""
    features = np.concatenate([encoder(np.float32(part)) for part in np.array_split(images, 16)])
    voters = KNeighborsClassifier(NEIGHBOURS, metric="cosine").fit(features[~tested], labels[~tested])
    return f"{balanced_accuracy_score(labels[tested], voters.predict(features[tested])):.3f}"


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


def run(work: Path) -> list[Row]:
    return [trained_and_probed(mosaic("cohort", work / "mosaic") / "cohort.csv", work / "encoder")]
