"""DINO self-distillation (Caron et al., 2021): the head, the loss, the schedules and one update."""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from cscc_tf.core.options.pretrain import PretrainOptions
from cscc_tf.networks.backbones import IMAGENET
from cscc_tf.networks.devices import GradientSum, in_passes, on_every_device
from cscc_tf.networks.nest import NesT, small_normal
from cscc_tf.networks.tile_stream import Batch
from cscc_tf.networks.views import GLOBAL_VIEWS

BOTTLENECK = 256
STUDENT_TEMPERATURE = 0.1
CENTRE_MOMENTUM, SINKHORN_STEPS = 0.9, 3
RATE_BATCH, FINAL_RATE = 256, 1e-6
WARM_UP_EPOCHS, LONGEST_WARM_UP = 10, 0.1  # the second is a share of the run
WEIGHT_DECAY = (0.04, 0.4)
GRADIENT_NORM = 3.0


class Step(NamedTuple):
    rate: float
    weight_decay: float
    momentum: float
    trains_last_layer: bool


def cosine(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


def scheduled(done: float, epochs: int, batch_size: int, options: PretrainOptions) -> Step:
    """The values for an update after `done` epochs, a fraction."""
    peak = options.learning_rate * batch_size / RATE_BATCH
    warm_up = min(WARM_UP_EPOCHS, LONGEST_WARM_UP * epochs)
    falling = cosine(peak, min(FINAL_RATE, peak), (done - warm_up) / (epochs - warm_up))
    return Step(
        peak * done / warm_up if done < warm_up else falling,
        cosine(*WEIGHT_DECAY, done / epochs),
        cosine(options.momentum, 1, done / epochs),
        done >= min(1, warm_up),
    )


def teacher_targets(outputs: Any, centre: Any, temperature: float) -> Any:
    return tf.nn.softmax((outputs - centre) / temperature)


def balanced_targets(outputs: Any, temperature: float) -> Any:
    """Sinkhorn-Knopp (Caron et al., 2020): targets whose mean over the batch is near uniform."""
    logits = outputs / temperature
    for _ in range(SINKHORN_STEPS):
        logits = tf.nn.log_softmax(logits - tf.reduce_logsumexp(logits, axis=(0, 1)))
    return tf.exp(logits)


def distillation_loss(targets: Any, student: Any) -> Any:
    """Per tile, the mean cross-entropy over pairs of different views. Axes: tile, view, output."""
    pairs = -tf.matmul(targets, tf.nn.log_softmax(student / STUDENT_TEMPERATURE), transpose_b=True)
    different = 1 - tf.eye(targets.shape[1], student.shape[1])
    return tf.reduce_sum(pairs * different, axis=(1, 2)) / tf.reduce_sum(different)


def entropy(probabilities: Any) -> Any:
    return -tf.reduce_sum(tf.math.xlogy(probabilities, probabilities), axis=-1)


def _head(width: int, options: PretrainOptions) -> keras.Sequential:
    layers = [keras.Input((width,))]
    for _ in range(2):
        layers.append(keras.layers.Dense(options.head_width, kernel_initializer=small_normal()))
        if options.normalises_head:
            layers.append(keras.layers.BatchNormalization(epsilon=1e-5))
        layers.append(keras.layers.Activation("gelu"))
    return keras.Sequential([*layers, keras.layers.Dense(BOTTLENECK, kernel_initializer=small_normal())])


class Projector(keras.layers.Layer):
    """NesT with the DINO head: views (tile, view, side, side, 3), 0..255, to (tile, view, output)."""

    def __init__(self, options: PretrainOptions) -> None:
        super().__init__(autocast=False, dtype="float32")
        self.backbone = NesT(options.network, options.global_size)
        self.mlp = _head(self.backbone.width, options)
        self.prototypes = self.add_weight((BOTTLENECK, options.head_outputs), small_normal())
        self.built = True

    def call(self, views: Any, training: bool = False) -> Any:
        images = (tf.reshape(views, (-1, *views.shape[2:])) / 255 - IMAGENET.mean) / IMAGENET.std
        # The head is never used for inference: the teacher's, too, is normalised by its own batch.
        projected = self.mlp(tf.cast(self.backbone(images, training=training), tf.float32), training=True)
        outputs = tf.nn.l2_normalize(projected, axis=1) @ tf.nn.l2_normalize(self.prototypes.value, axis=0)
        return tf.reshape(outputs, (-1, views.shape[1], outputs.shape[-1]))


class Dino:
    """A student, its teacher and their centre. Build it in the strategy's scope."""

    def __init__(self, options: PretrainOptions, strategy: Any) -> None:
        self.options, self.strategy, self.passes = options, strategy, 1
        self.student, self.teacher = Projector(options), Projector(options)
        self.teacher.set_weights(self.student.get_weights())
        self.centre = tf.Variable(tf.zeros(options.head_outputs), trainable=False)
        self.gradients = GradientSum(self.student.trainable_variables)
        self.optimizer = keras.optimizers.Adam(epsilon=1e-8)
        self.optimizer.build(self.gradients.variables)
        self.variables = [
            *self.student.variables,
            *self.teacher.variables,
            *self.optimizer.variables,
            self.centre,
        ]
        self._learn = on_every_device(strategy, self._learn_part)
        self._update = tf.function(self._update_networks, autograph=False)

    def learn(self, batch: Batch, step: Step) -> np.ndarray:
        """One update. Gives the loss, the entropy of single targets, and that of the batch's mean target."""
        shares = batch.weights / batch.weights.sum()
        parts = [self._learn(*part) for part in in_passes(self.strategy, self.passes, shares, batch.tiles)]
        loss, sharpness, mean_target, mean_output = map(tf.add_n, zip(*parts, strict=True))
        self.optimizer.learning_rate = step.rate
        self._update(*(tf.constant(float(value)) for value in step))
        self.centre.assign(CENTRE_MOMENTUM * self.centre + (1 - CENTRE_MOMENTUM) * mean_output)
        return np.array([loss, sharpness, entropy(mean_target)], np.float64)

    def unpack(self, packed: Any) -> list[Any]:
        """The global views and, if there are any, the local ones."""
        options = self.options
        groups = [(GLOBAL_VIEWS, options.global_size), (options.local_views, options.local_size)]
        shapes = [(count, side, side, 3) for count, side in groups if count]
        parts = tf.split(tf.cast(packed, tf.float32), list(map(math.prod, shapes)), axis=1)
        return [tf.reshape(part, (-1, *shape)) for part, shape in zip(parts, shapes, strict=True)]

    def _learn_part(self, shares: Any, packed: Any) -> tuple[Any, ...]:
        views = self.unpack(packed)
        outputs = self.teacher(views[0], training=False)
        if self.options.centring == "sinkhorn":
            targets = balanced_targets(outputs, self.options.teacher_temperature)
        else:
            targets = teacher_targets(outputs, self.centre, self.options.teacher_temperature)
        with tf.GradientTape() as tape:
            student = tf.concat([self.student(group, training=True) for group in views], axis=1)
            loss = tf.reduce_sum(distillation_loss(targets, student) * shares)
        self.gradients.add(tape, loss)
        means = (tf.reduce_mean(values, axis=1) for values in (entropy(targets), targets, outputs))
        return loss, *(tf.tensordot(shares, values, 1) for values in means)

    def _update_networks(self, rate: Any, weight_decay: Any, momentum: Any, trains_last_layer: Any) -> None:
        variables = self.gradients.variables
        switches = [
            trains_last_layer if variable is self.student.prototypes else 1.0 for variable in variables
        ]
        # AdamW's decay, written out because Keras cannot schedule it. Biases and norms are spared.
        for variable, switch in zip(variables, switches, strict=True):
            if variable.ndim > 1:
                variable.value.assign(variable.value * (1 - rate * weight_decay * switch))
        self.strategy.run(lambda: self.gradients.apply(self.optimizer, lambda sums: _clipped(sums, switches)))
        for ours, theirs in zip(self.teacher.trainable_variables, variables, strict=True):
            ours.value.assign(momentum * ours.value + (1 - momentum) * theirs.value)


def _clipped(gradients: list[Any], switches: list[Any]) -> list[Any]:
    """Each tensor's norm is that of the whole batch, so devices add up first and then take equal shares."""
    context = tf.distribute.get_replica_context()
    totals = context.all_reduce("SUM", gradients)
    return [
        tf.clip_by_norm(total, GRADIENT_NORM) * switch / context.num_replicas_in_sync
        for total, switch in zip(totals, switches, strict=True)
    ]
