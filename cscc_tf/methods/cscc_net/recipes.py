"""The two ways to train a tile classifier: a head on frozen features, or all layers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from cscc_tf.core.options.risk import AreaOptions, RiskOptions
from cscc_tf.core.settings import Settings
from cscc_tf.methods.calls import logit, sigmoid
from cscc_tf.methods.cscc_net.data import LabelledSlide
from cscc_tf.methods.cscc_net.examples import Examples, positive_share
from cscc_tf.methods.cscc_net.head_fitting import Shifts, fit_heads
from cscc_tf.methods.cscc_net.heads import Head
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.features import FeatureStore
from cscc_tf.networks.half import widened
from cscc_tf.slides.tiles import TileSpec

Role = Literal["area", "risk"]
PAPER_EPOCHS = {"area": 40, "risk": 20}


@dataclass(frozen=True, eq=False)
class Classifier:
    """An encoder, through the store of its features, and the head on top."""

    store: FeatureStore
    head: Head

    def scores(self, slide: LabelledSlide, tiles: np.ndarray | slice = slice(None)) -> np.ndarray:
        return sigmoid(self.head.logits(self.store.get(slide.survey).features[tiles]))


@dataclass(frozen=True, eq=False)
class Classifiers:
    final: Classifier
    without: list[Classifier]
    """One for each held-out group of patients, trained without them."""
    history: pd.DataFrame

    def on_one_scale(
        self, examples: Sequence[Examples], held_out: Sequence[Collection[str]]
    ) -> "Classifiers":
        """With the bias of each of `without` moved to the odds of all `examples`.

        Leaving out a group with many events lowers a classifier's scores just where they should be high.
        """
        moved = []
        for classifier, group in zip(self.without, held_out, strict=True):
            own = [item for item in examples if item.slide.patient_id not in group]
            everyone, learnt = logit(np.array([positive_share(examples), positive_share(own)]))
            moved.append(
                Classifier(
                    classifier.store,
                    Head(classifier.head.weights, classifier.head.bias + float(everyone - learnt)),
                )
            )
        return Classifiers(self.final, moved, self.history)


def train_heads(
    store: FeatureStore,
    examples: Sequence[Examples],
    held_out: Sequence[Collection[str]],
    options: AreaOptions | RiskOptions,
) -> Classifiers:
    """The `fast` recipe."""
    sizes = [len(item.indices) for item in examples]
    features = np.empty((sum(sizes), store.get(examples[0].slide.survey).features.shape[1]), np.float32)
    labels, owners, filled = [], [], 0
    for item in examples:
        rows = store.get(item.slide.survey).features[item.indices]
        readable = ~np.isnan(rows[:, 0])
        features[filled : (filled := filled + readable.sum())] = widened(rows[readable])
        labels.append(item.labels[readable])
        owners.append([item.slide.patient_id not in group for group in ((), *held_out)])
    used = np.repeat(owners, list(map(len, labels)), axis=0)
    shifts = None
    if options.steadiness:
        moved = [store.shifts(item.slide.survey) for item in examples]
        own = np.repeat(owners, list(map(len, moved)), axis=0)
        shifts = Shifts(np.concatenate(moved), own, options.steadiness)
    weights = np.repeat([item.weight for item in examples], list(map(len, labels)))[:, None]
    heads, curve = fit_heads(features[:filled], np.concatenate(labels), used * weights, options.l2, shifts)
    history = pd.DataFrame(curve, columns=["loss", "validation_loss"]).assign(step=range(1, len(curve) + 1))
    final, *without = (Classifier(store, head) for head in heads)
    return Classifiers(final, without, history)


def train_all_layers(
    role: Role,
    spec: TileSpec,
    examples: Sequence[Examples],
    held_out: Sequence[Collection[str]],
    validation: Collection[str] | None,
    settings: Settings,
    work: Path,
) -> Classifiers:
    """The `paper` recipe. The `validation` patients choose the epoch, and are not trained on.

    With None, as in a trial, each held-out group chooses instead, and no network learns from everyone.
    """
    from cscc_tf.networks.finetune import finetune
    from cscc_tf.networks.tile_stream import SlideTiles

    sides = (
        [((), group) for group in held_out]
        if validation is None
        else [(g, validation) for g in ((), *held_out)]
    )
    trained = []
    for number, (group, choosers) in enumerate(sides):
        parts: dict[bool, list[SlideTiles]] = {False: [], True: []}
        for item in examples:
            if item.slide.patient_id not in group:
                tiles = SlideTiles(item.slide.survey.source, item.slide.survey.grid, *item.resampled())
                parts[item.slide.patient_id in choosers].append(tiles)
        folder = work / f"{role}-{number}"
        result = finetune(
            parts[False],
            parts[True] or None,
            spec,
            settings,
            epochs=settings.epochs or PAPER_EPOCHS[role],
            work=folder / "training",
            label=f"Training the {role} model" + (f", inner fold {number}" if number else ""),
        )
        encoder = Encoder(folder / "encoder")
        if not encoder.is_whole:
            Encoder.save(result.encoder, spec.size, encoder.folder)
        store = FeatureStore(encoder, spec, settings.precision, folder / "features")
        trained.append(
            (Classifier(store, Head(result.weights.astype(np.float32), float(result.bias))), result.history)
        )
    classifiers = [classifier for classifier, _ in trained]
    names = {"epoch": "step", "val_loss": "validation_loss", "val_accuracy": "validation_accuracy"}
    return Classifiers(
        classifiers[0], classifiers[len(sides) - len(held_out) :], trained[0][1].rename(columns=names)
    )
