"""The two ways to train a tile classifier: a head on frozen features, or all layers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from cscc_tf.core.options.risk import AreaOptions, RiskOptions
from cscc_tf.core.progress import track
from cscc_tf.core.settings import Settings
from cscc_tf.methods.calls import logit, sigmoid
from cscc_tf.methods.cscc_net.data import LabelledSlide
from cscc_tf.methods.cscc_net.examples import Examples, positive_share
from cscc_tf.methods.cscc_net.head_fitting import Shifts, fit_heads
from cscc_tf.methods.cscc_net.heads import Head
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.features import FeatureStore
from cscc_tf.networks.half import widened
from cscc_tf.networks.hardware import float_precision
from cscc_tf.slides.tiles import TileSpec

Role = Literal["area", "risk"]
PAPER_EPOCHS = {"area": 40, "risk": 20}
VALIDATION = {"val_loss": "validation_loss", "val_accuracy": "validation_accuracy"}


@dataclass(frozen=True, eq=False)
class Classifier:
    """An encoder, through the store of its features, and the head on top."""

    store: FeatureStore
    head: Head

    def scores(self, slide: LabelledSlide, tiles: np.ndarray) -> np.ndarray:
        return sigmoid(self.head.logits(self.store.rows(slide.survey, tiles)))


@dataclass(frozen=True, eq=False)
class Classifiers:
    final: Classifier
    without: list[Classifier]
    """One for each held-out group of patients, trained without them."""
    history: pd.DataFrame
    cross_validation: pd.DataFrame = field(default_factory=pd.DataFrame)
    """For `paper`, a row for each of `without`: its kept epoch, with the tile accuracy and loss there."""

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
        return replace(self, without=moved)


def train_heads(
    store: FeatureStore,
    examples: Sequence[Examples],
    held_out: Sequence[Collection[str]],
    options: AreaOptions | RiskOptions,
    seed: int,
) -> Classifiers:
    """The `fast` recipe."""
    sizes = [len(item.indices) for item in examples]
    features = np.empty(
        (sum(sizes), store.rows(examples[0].slide.survey, examples[0].indices[:1]).shape[1]), np.float32
    )
    labels, weights, owners, filled = [], [], [], 0
    for item in track(examples, "Gathering training tiles", len(examples)):
        rows = store.rows(item.slide.survey, item.indices)
        readable = ~np.isnan(rows[:, 0])
        features[filled : (filled := filled + readable.sum())] = widened(rows[readable])
        labels.append(item.labels[readable])
        weights.append(item.weights[readable])
        owners.append([item.slide.patient_id not in group for group in ((), *held_out)])
    used = np.repeat(owners, list(map(len, labels)), axis=0) * np.concatenate(weights)[:, None]
    shifts = None
    if options.steadiness:
        moved = [store.shifts(item.slide.survey, item.slide.sample(seed)) for item in examples]
        own = np.repeat(owners, list(map(len, moved)), axis=0)
        shifts = Shifts(np.concatenate(moved), own, options.steadiness)
    heads, curve = fit_heads(features[:filled], np.concatenate(labels), used, options.l2, shifts)
    history = pd.DataFrame(curve, columns=["loss", "validation_loss"]).assign(step=range(1, len(curve) + 1))
    final, *without = (Classifier(store, head) for head in heads)
    return Classifiers(final, without, history)


def train_all_layers(
    role: Role,
    spec: TileSpec,
    examples: Sequence[Examples],
    held_out: Sequence[Collection[str]],
    is_trial: bool,
    settings: Settings,
    work: Path,
) -> Classifiers:
    """The `paper` recipe: cross-validation, then a fresh network on everyone, which a trial leaves out.

    In a fold, the held-out group chooses the epoch. The last network keeps its best training accuracy.
    """
    from cscc_tf.networks.finetune import finetune
    from cscc_tf.networks.tile_stream import SlideTiles

    classifiers, histories, kept = [], [], []
    for number, group in [*enumerate(held_out, 1), *[(0, ())] * (not is_trial)]:
        parts: dict[bool, list[SlideTiles]] = {False: [], True: []}
        for item in examples:
            tiles = SlideTiles(item.slide.survey.source, item.slide.survey.grid, *item.resampled())
            parts[item.slide.patient_id in group].append(tiles)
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
        store = FeatureStore(encoder, spec, float_precision(settings.precision), folder / "features")
        classifiers.append(Classifier(store, Head(result.weights.astype(np.float32), float(result.bias))))
        histories.append(history := result.history.rename(columns=VALIDATION).assign(inner_fold=number))
        kept.append(history[history.epoch == result.epoch])
    # The last network has no validation patients, so its curves borrow the inner folds' mean.
    curves = pd.concat(histories).groupby("epoch")[list(VALIDATION.values())].mean()
    history = history.drop(columns="inner_fold").set_index("epoch").fillna(curves).reset_index(names="step")
    checked = pd.concat(kept).query("inner_fold > 0")[["inner_fold", "epoch", "loss", "accuracy", *curves]]
    return Classifiers(classifiers[-1], classifiers[: len(held_out)], history, checked)
