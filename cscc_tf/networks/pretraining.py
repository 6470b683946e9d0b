"""DINO pre-training of NesT on tiles that stream from the slides."""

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
from cscc_tf.core.options.pretrain import PretrainOptions
from cscc_tf.core.progress import progress
from cscc_tf.core.settings import Settings
from cscc_tf.networks import devices
from cscc_tf.networks.backbones import IMAGENET
from cscc_tf.networks.checkpoint import Checkpoint, assign, values_of
from cscc_tf.networks.dino import Dino, scheduled
from cscc_tf.networks.nest import NesT
from cscc_tf.networks.tile_stream import TileSet, TileStream, count_tiles, open_stream, tiles_identity
from cscc_tf.networks.views import GLOBAL_VIEWS, packed_views
from cscc_tf.slides.tiles import TileSpec

DINO_EPOCHS = 100


@dataclass(frozen=True)
class Pretrained:
    """The teacher's backbone. In `history`, `information` near 0 means that all tiles look alike to it."""

    encoder: keras.Model
    history: pd.DataFrame


def nest_encoder(nest: NesT, side: int) -> keras.Model:
    """RGB tiles of `side` pixels, 0..255, to features."""
    tiles = keras.Input((side, side, 3), name="tiles")
    return keras.Model(tiles, nest(IMAGENET(tiles)), name="nest_encoder")


def pretrain_nest(tiles: TileSet, spec: TileSpec, settings: Settings, work: Path) -> Pretrained:
    """Train, resuming from the last finished epoch in `work`. Labels are not used."""
    options, epochs = settings.pretrain, settings.pretrain.epochs or settings.epochs or DINO_EPOCHS
    if count_tiles(tiles) < 2:
        raise InputError("Pre-training needs at least two tissue tiles. Run `cscc check` on the cohort.")
    chosen = settings.model_dump(mode="json", include={"pretrain", "seed", "precision"})
    content = tiles_identity(tiles, settings.cache_folder)
    checkpoint = Checkpoint(work, digest(content, spec.model_dump(mode="json"), chosen, epochs))
    # Sharpened targets overflow float16, so GPUs without bfloat16 stay in float32.
    policy = devices.training_policy(settings.precision).replace("mixed_float16", "float32")
    strategy = devices.every_device()
    with strategy.scope():
        keras.utils.set_random_seed(settings.seed)
        dino = Dino(options, strategy)
    with ExitStack() as stack:
        for network in (dino.student.backbone, dino.teacher.backbone):
            stack.enter_context(devices.computing_in(network, policy))
        # A normalised head depends on the split, so a resumed run keeps its own if that still fits.
        dino.passes = max(_passes(dino), checkpoint.record().get("passes", 1))
        # The smallest crops gain nothing from more pixels than this.
        stream = stack.enter_context(open_stream(tiles, spec, min(spec.size, 2 * options.global_size)))
        history = _Loop(dino, stream, epochs, settings.seed).run(checkpoint)
    return Pretrained(
        nest_encoder(dino.teacher.backbone, options.feature_size or options.global_size), history
    )


def _passes(dino: Dino) -> int:
    options: PretrainOptions = dino.options
    per_view = devices.bytes_per_tile(lambda view: dino.student(view[None]), options.global_size)
    views = GLOBAL_VIEWS + options.local_views * (options.local_size / options.global_size) ** 2
    tiles = math.ceil(options.batch_size / dino.strategy.num_replicas_in_sync)
    return devices.passes_that_fit(
        tiles, int(per_view * views), dino.student.weights, options.accumulation, "pretrain"
    )


@dataclass(frozen=True)
class _Loop:
    dino: Dino
    stream: TileStream
    epochs: int
    seed: int

    def run(self, checkpoint: Checkpoint) -> pd.DataFrame:
        rows = checkpoint.record().get("history", [])
        if rows:
            assign(self.dino.variables, checkpoint.arrays("state"))
        tiles = len(self._order(0))
        batch_size = min(self.dino.options.batch_size, tiles)
        with progress("Pre-training", (self.epochs - len(rows)) * math.ceil(tiles / batch_size)) as advance:
            while len(rows) < self.epochs:
                rows.append(self._epoch(len(rows), batch_size, advance))
                checkpoint.save(
                    {"history": rows, "passes": self.dino.passes}, state=values_of(self.dino.variables)
                )
        return pd.DataFrame(rows)

    def _order(self, epoch: int) -> np.ndarray:
        order = np.random.default_rng([self.seed, epoch]).permutation(len(self.stream))
        owners = self.stream.owners[order]
        places = pd.Series(owners).groupby(owners).cumcount().to_numpy()
        kept = order[places < (self.dino.options.tiles_per_slide or len(order))]
        # The first tiles of a large slide come early, so the kept ones are shuffled again.
        return np.random.default_rng([self.seed, epoch, 1]).permutation(kept)

    def _epoch(self, done: int, batch_size: int, advance: Callable[[], None]) -> dict[str, float]:
        options, order = self.dino.options, self._order(done)

        def views(position: int, tile: np.ndarray) -> np.ndarray:
            return packed_views(tile, options, np.random.default_rng([self.seed, done, 2, position]))

        results, counts = [], []
        for update, batch in enumerate(self.stream.batches(order, batch_size, views)):
            step = scheduled(done + update * batch_size / len(order), self.epochs, batch_size, options)
            counts.append(int(batch.weights.sum()))
            # No labels are at stake, so the tiles that fill the last batch may count in full.
            results.append(self.dino.learn(batch._replace(weights=np.ones_like(batch.weights)), step))
            if not np.isfinite(results[-1][0]):
                raise InputError(
                    f"The loss stopped being finite in epoch {done + 1}. "
                    "Lower pretrain.learning_rate, or set precision=float32."
                )
            advance()
        loss, single, pooled = np.mean(results, axis=0).tolist()
        measured = {"loss": loss, "entropy": single, "information": pooled - single, "rate": step.rate}
        return {"epoch": done + 1} | measured | {"tiles": sum(counts), "lost": len(order) - sum(counts)}
