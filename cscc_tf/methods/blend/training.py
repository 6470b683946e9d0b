"""Training several of the blend's networks in step, and averaging each one's weights over stretches."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import keras
import numpy as np
import tensorflow as tf

from cohorts.errors import InputError
from cscc_tf.core.device_log import note_device
from cscc_tf.core.options.grade import BlendOptions
from cscc_tf.core.progress import progress
from cscc_tf.methods.blend.attention import Weights
from cscc_tf.methods.blend.batches import Batch, Batches
from cscc_tf.networks.hardware import tensorflow_device

WEIGHT_DECAY = 0.05
SNAPSHOTS = 12


def train_networks(
    tiles: np.ndarray,
    sources: Sequence[Batches],
    classes: int,
    ends: Sequence[int],
    options: BlendOptions,
    rng: np.random.Generator,
) -> list[list[Weights]]:
    """For each of `ends`, in steps, each source's network, averaged over the last half of those steps."""
    note_device(tensorflow_device(most=1))
    starts = [Weights.random(tiles.shape[1], options.width, classes, rng) for _ in sources]
    stacked = [np.stack(own) for own in zip(*starts, strict=True)]
    trainer = _trainer(tuple(array.shape for array in stacked), threading.get_ident())
    trainer.restart(stacked, options.learning_rate)
    pool, done, averages = tf.constant(tiles), 0, []
    with progress("Training the networks", ends[-1]) as advance:
        for end in ends:
            snapshots, wanted = [], set(np.linspace(end // 2 + 1, end, SNAPSHOTS).astype(int))
            for step in range(done + 1, end + 1):
                trainer.step(pool, [source.draw(rng) for source in sources])
                if step in wanted:
                    snapshots.append([variable.numpy() for variable in trainer.variables])
                advance(1)
            done, means = end, [np.mean(own, axis=0) for own in zip(*snapshots, strict=True)]
            if not all(np.isfinite(mean).all() for mean in means):
                raise InputError("Training diverged. Lower grade.blend.learning_rate.")
            averages.append([Weights(*own) for own in zip(*means, strict=True)])
    return averages


@lru_cache(maxsize=8)
def _trainer(shapes: tuple[tuple[int, ...], ...], thread: int) -> "_Trainer":
    return _Trainer(shapes)


class _Trainer:
    """Tracing takes as long as a small cohort's training, so each fold restarts the same variables."""

    types = (tf.int64, tf.float32, tf.float32, tf.float32, tf.int64)  # of a `Batch`

    def __init__(self, shapes: Sequence[tuple[int, ...]]) -> None:
        self.variables = [keras.Variable(np.zeros(shape, np.float32)) for shape in shapes]
        self.optimiser = keras.optimizers.AdamW(weight_decay=WEIGHT_DECAY)
        self.optimiser.build(self.variables)
        batch = (
            tf.TensorSpec([None] * rank, kind) for rank, kind in zip((3, 3, 3, 3, 2), self.types, strict=True)
        )
        self.traced = tf.function(self._step, autograph=False).get_concrete_function(
            tf.TensorSpec([None, shapes[0][1]]), *batch
        )

    def restart(self, values: Sequence[np.ndarray], rate: float) -> None:
        for variable, value in zip(self.variables, values, strict=True):
            variable.assign(value)
        for state in self.optimiser.variables:
            state.assign(np.zeros(state.shape, state.dtype))
        self.optimiser.learning_rate = rate

    def step(self, pool: tf.Tensor, batches: Sequence[Batch]) -> None:
        parts = zip(zip(*batches, strict=True), self.types, strict=True)
        self.traced(pool, *(tf.constant(np.array(own, kind.as_numpy_dtype)) for own, kind in parts))

    def _step(self, pool: tf.Tensor, *parts: tf.Tensor) -> None:
        batch, values = Batch(*parts), [variable.value for variable in self.variables]
        networks, slides, tiles = tf.unstack(tf.shape(batch.rows))

        def by_slide(flat: tf.Tensor) -> tf.Tensor:
            return tf.reshape(flat, [networks, slides, tiles, flat.shape[-1]])

        def activate(hidden: tf.Tensor) -> tf.Tensor:
            return tf.reshape(by_slide(tf.nn.relu(hidden)) * batch.kept[:, :, None], tf.shape(hidden))

        shifted = tf.gather(pool, batch.rows) + batch.shift[:, :, None]
        flat = tf.reshape(shifted, [networks, slides * tiles, pool.shape[-1]])
        attention, scores = map(by_slide, Weights(*values).tile_logits(flat, activate))
        logits = tf.reduce_sum(tf.nn.softmax(attention, axis=2) * scores, axis=2) + batch.offset
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch.label, logits)
        self.optimiser.apply(
            tf.gradients(tf.reduce_sum(tf.reduce_mean(losses, axis=1)), values), self.variables
        )
