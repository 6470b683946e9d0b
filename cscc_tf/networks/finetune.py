"""The `paper` recipe: every layer of a backbone trained on tiles that stream from the slides."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cscc_tf.core.hashes import digest
from cscc_tf.core.progress import progress
from cscc_tf.core.settings import Settings
from cscc_tf.networks import devices
from cscc_tf.networks.backbones import for_tile_size, load_backbone
from cscc_tf.networks.checkpoint import Checkpoint, assign, values_of
from cscc_tf.networks.classifier import TileClassifier
from cscc_tf.networks.schedule import best_epoch, decayed_rate, has_stalled, plateau_rate
from cscc_tf.networks.tile_stream import TileSet, TileStream, count_tiles, open_stream, tiles_identity
from cscc_tf.networks.weights import backbone_identity
from cscc_tf.slides.tiles import TileSpec

COLUMNS = ["epoch", "loss", "accuracy", "val_loss", "val_accuracy", "rate", "tiles", "lost", "accumulation"]
# Inference statistics are measured on a quarter of the training tiles, within these bounds.
STATISTICS_TILES = (64, 2048)


@dataclass(frozen=True)
class Finetuned:
    """A tile's score is sigmoid(encoder(tile) @ weights + bias), as it was after `epoch`."""

    encoder: keras.Model
    weights: np.ndarray
    bias: float
    history: pd.DataFrame
    epoch: int


def finetune(
    train: TileSet,
    validation: TileSet | None,
    spec: TileSpec,
    settings: Settings,
    *,
    epochs: int,
    work: Path,
    label: str = "Training",
) -> Finetuned:
    """Train a tile classifier, resuming from the last finished epoch in `work`."""
    if count_tiles(train) < 2:
        raise InputError(f"{label}: there are fewer than two labelled tiles. Check the cohort's outlines.")
    options, validation = settings.finetune, validation or []
    size = min(options.input_size or spec.size, spec.size)
    batch_size = min(options.batch_size, count_tiles(train))
    strategy, policy = devices.every_device(), devices.training_policy(settings.precision)
    checkpoint = Checkpoint(work, _identity(train, validation, spec, settings))
    with ExitStack() as stack:
        with strategy.scope():
            keras.utils.set_random_seed(settings.seed)
            encoder = load_backbone(
                settings.backbone,
                size,
                pretrained=settings.pretrained,
                scaling=options.scaling,
                seed=settings.seed,
            )
            stack.enter_context(devices.computing_in(encoder, policy))
            model = TileClassifier(encoder, options, policy, strategy)
        model.passes = _passes(model, size, batch_size, checkpoint)
        training = stack.enter_context(open_stream(train, spec, size))
        held_out = (
            stack.enter_context(open_stream(validation, spec, size)) if count_tiles(validation) else None
        )
        loop = _Loop(model, training, held_out, batch_size, settings.seed, label)
        history = loop.run(epochs, checkpoint)
    kernel, bias = values_of(model.unit.variables)
    encoder = for_tile_size(encoder, spec.size, size)
    return Finetuned(encoder, kernel[:, 0], float(bias[0]), history, best_epoch(history))


def _identity(train: TileSet, validation: TileSet, spec: TileSpec, settings: Settings) -> str:
    return digest(
        tiles_identity(train, settings.cache_folder),
        tiles_identity(validation, settings.cache_folder),
        spec.model_dump(mode="json"),
        settings.model_dump(mode="json", include={"finetune", "seed", "precision"}),
        backbone_identity(settings.backbone, pretrained=settings.pretrained, seed=settings.seed),
    )


def _passes(model: TileClassifier, size: int, batch_size: int, checkpoint: Checkpoint) -> int:
    per_tile = devices.bytes_per_tile(lambda tile: model.network(tile, training=False), size)
    tiles = math.ceil(batch_size / model.strategy.num_replicas_in_sync)
    passes = devices.passes_that_fit(tiles, per_tile, model.variables, model.options.accumulation, "finetune")
    # Batch statistics depend on the split, so a resumed run keeps its own if that still fits.
    return max([passes, *(row["accumulation"] for row in checkpoint.record().get("history", []))])


@dataclass(frozen=True)
class _Loop:
    model: TileClassifier
    training: TileStream
    validation: TileStream | None
    batch_size: int
    seed: int
    label: str

    def run(self, epochs: int, checkpoint: Checkpoint) -> pd.DataFrame:
        """Train the epochs that are left, and leave the model at its best one."""
        model, state = self.model, [*self.model.variables, *self.model.optimizer.variables]
        rows = checkpoint.record().get("history", [])
        rows, best = (rows, checkpoint.arrays("best")) if 0 < len(rows) <= epochs else ([], [])
        if rows:
            assign(state, checkpoint.arrays("state"))
        with progress(self.label, (epochs - len(rows)) * self.updates_per_epoch) as advance:
            while len(rows) < epochs and not has_stalled(_history(rows), model.options.patience):
                rows.append(self._epoch(len(rows) + 1, [row["loss"] for row in rows], advance))
                if best_epoch(_history(rows)) == len(rows):
                    best = values_of(model.variables)
                checkpoint.save({"history": rows}, state=values_of(state), best=best)
        assign(model.variables, best)
        return _history(rows)

    @property
    def updates_per_epoch(self) -> int:
        return math.ceil(len(self.training) / self.batch_size)

    def _epoch(self, epoch: int, losses: list[float], advance: Callable[[], None]) -> dict[str, float]:
        # Each epoch has its own generator, so that a resumed run draws what an unbroken one would.
        rng, options = np.random.default_rng([self.seed, epoch]), self.model.options
        base, sums = plateau_rate(options.learning_rate, losses), np.zeros(3)
        batches = self.training.batches(rng.permutation(len(self.training)), self.batch_size)
        for updates, batch in enumerate(batches, (epoch - 1) * self.updates_per_epoch):
            rate = decayed_rate(base, options.decay, updates)
            sums += self.model.learn(batch, rate, rng)
            if not np.isfinite(sums[0]):
                raise InputError(
                    f"{self.label}: the loss stopped being finite in epoch {epoch}. "
                    "Lower finetune.learning_rate, or set precision=float32."
                )
            advance()
        self._measure_statistics(rng)
        loss, correct, tiles = sums.tolist()
        values = epoch, loss / tiles, correct / tiles, *self._validate(), rate
        counts = round(tiles), len(self.training) - round(tiles), self.model.passes
        return dict(zip(COLUMNS, (*values, *counts), strict=True))

    def _measure_statistics(self, rng: np.random.Generator) -> None:
        if self.model.moments.layers:
            count = int(np.clip(len(self.training) // 4, *STATISTICS_TILES))
            sample = rng.permutation(len(self.training))[: max(count, self.batch_size)]
            self.model.measure_statistics(self.training.batches(sample, self.batch_size), rng)

    def _validate(self) -> tuple[float, float]:
        if self.validation is None:
            return math.nan, math.nan
        batches = self.validation.batches(np.arange(len(self.validation)), self.batch_size)
        loss, correct, tiles = np.sum([self.model.score(batch) for batch in batches], axis=0).tolist()
        return loss / tiles, correct / tiles


def _history(rows: list[dict[str, float]]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=COLUMNS)
