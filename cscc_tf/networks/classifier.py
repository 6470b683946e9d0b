"""An encoder with dropout and one sigmoid unit, and the compiled steps that train it."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cscc_tf.core.options.finetune import FinetuneOptions
from cscc_tf.networks.augmentation import AUGMENTATIONS, augmented, draw
from cscc_tf.networks.batch_norm import with_fused_normalization
from cscc_tf.networks.devices import GradientSum, for_policy, in_passes, on_every_device
from cscc_tf.networks.tile_stream import Batch

# keras-hub rebuilds DINOv2's table from another when loading, which would undo any training of it.
NEVER_TRAINED = ("interpolated_position_embeddings",)


class TileClassifier:
    """Build it in the strategy's scope. `passes` is how many parts a batch is split into."""

    def __init__(self, encoder: keras.Model, options: FinetuneOptions, policy: str, strategy: Any) -> None:
        self.options, self.strategy, self.passes = options, strategy, 1
        encoder.trainable = True
        self.network, self.moments = with_fused_normalization(encoder)
        self.unit = keras.layers.Dense(1, dtype="float32")
        self.unit.build(encoder.output_shape)
        self.variables = [*encoder.variables, *self.unit.variables]
        trained = [*encoder.trainable_variables, *self.unit.trainable_variables]
        self.gradients = GradientSum([variable for variable in trained if variable.name not in NEVER_TRAINED])
        self.optimizer = for_policy(keras.optimizers.Adam(options.learning_rate), policy)
        self.optimizer.build(self.gradients.variables)
        self._learn = on_every_device(strategy, self._learn_part)
        self._score = on_every_device(strategy, self._score_part)
        self._update = tf.function(
            lambda: strategy.run(lambda: self.gradients.apply(self.optimizer)), autograph=False
        )
        self._measure = tf.function(self._batch_moments, autograph=False)

    def learn(self, batch: Batch, rate: float, rng: np.random.Generator) -> np.ndarray:
        """One update of the weights. Gives the sums of loss, correct calls and tiles."""
        kept = rng.random((len(batch.tiles), self.unit.kernel.shape[0])) >= self.options.dropout
        dropout = (kept / (1 - self.options.dropout)).astype(np.float32)
        shares = batch.weights / len(batch.weights)
        arrays = batch.weights, batch.tiles, batch.labels, shares, self._draws(batch, rng), dropout
        sums = [self._learn(*part) for part in in_passes(self.strategy, self.passes, *arrays)]
        self.optimizer.learning_rate = rate
        self._update()
        return np.array(sums, np.float64).sum(axis=0)

    def score(self, batch: Batch) -> np.ndarray:
        """The same sums in inference mode, without augmentation."""
        parts = in_passes(self.strategy, self.passes, batch.weights, batch.tiles, batch.labels)
        return np.array([self._score(*part) for part in parts], np.float64).sum(axis=0)

    def measure_statistics(self, batches: Iterable[Batch], rng: np.random.Generator) -> None:
        """Set the inference statistics to what the present weights meet in training."""
        one_device, passes = tf.distribute.get_strategy(), self.passes * self.strategy.num_replicas_in_sync
        parts = (
            part
            for batch in batches
            for part in in_passes(one_device, passes, batch.weights, batch.tiles, self._draws(batch, rng))
        )
        self.moments.adopt([self._measure(tiles, draws) for _, tiles, draws in parts])

    def _draws(self, batch: Batch, rng: np.random.Generator) -> np.ndarray:
        return draw(AUGMENTATIONS[self.options.augmentation], len(batch.tiles), batch.tiles.shape[1], rng)

    def _learn_part(
        self, weights: Any, tiles: Any, labels: Any, shares: Any, draws: Any, dropout: Any
    ) -> Any:
        pixels = augmented(tiles, draws)
        with tf.GradientTape() as tape:
            features = tf.cast(self.network(pixels, training=True), tf.float32)
            logits = self.unit(features * dropout)[:, 0]
            losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
            loss = self.optimizer.scale_loss(tf.reduce_sum(losses * shares * weights))
        self.gradients.add(tape, loss)
        return _sums(weights, labels, logits)

    def _score_part(self, weights: Any, tiles: Any, labels: Any) -> Any:
        features = tf.cast(self.network(tf.cast(tiles, tf.float32), training=False), tf.float32)
        return _sums(weights, labels, self.unit(features)[:, 0])

    def _batch_moments(self, tiles: Any, draws: Any) -> dict[str, tuple[Any, Any]]:
        self.network(augmented(tiles, draws), training=True)
        return dict(self.moments.latest)


def _sums(weights: Any, labels: Any, logits: Any) -> Any:
    losses = tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)
    correct = tf.cast(tf.equal(logits > 0, labels > 0.5), tf.float32)
    return tf.reduce_sum(tf.stack([losses, correct, tf.ones_like(losses)]) * weights, axis=1)
