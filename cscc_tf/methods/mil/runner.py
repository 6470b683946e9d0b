"""One network with its traced training step and forward pass, reused by every fold, seed and trial."""

import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from importlib import import_module
from typing import Any

import numpy as np
import tensorflow as tf

from cscc_tf.core.device_log import note_device
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.bag import Bag
from cscc_tf.methods.catalogue import BAG_MODELS
from cscc_tf.methods.mil.batches import pack, parts
from cscc_tf.methods.mil.network import BagNetwork, Tensors
from cscc_tf.networks.hardware import tensorflow_device

# The settings that a traced step depends on. The others can change without a new trace.
TRACED = {
    *("model", "edges", "ranking", "depth", "width", "dropout", "temperature"),
    *("rank_abmil", "rank_on", "ranked_tiles", "inter_weight", "intra_weight", "depth_weight", "depth_loss"),
}
ADAM = {"beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
PER_SLIDE, PER_TILE = ("probabilities", "depth"), ("attention", "tile_probabilities")


def build_network(features: int, classes: int, options: GradeOptions) -> BagNetwork:
    entry = BAG_MODELS[options.model]
    assert entry.network, "only a model with a network has a runner"
    module = import_module(f"cscc_tf.methods.{entry.folder}.network")
    return getattr(module, entry.network)(features, classes, options)


def runner_for(features: int, classes: int, options: GradeOptions) -> "Runner":
    """This thread's runner for such a network. Its weights are whatever the last user left."""
    note_device(tensorflow_device(most=1))
    return _runner(
        features, classes, GradeOptions(**options.model_dump(include=TRACED)), threading.get_ident()
    )


@lru_cache(maxsize=12)
def _runner(features: int, classes: int, options: GradeOptions, thread: int) -> "Runner":
    return Runner(build_network(features, classes, options))


class Runner:
    """Tracing costs as much as training on a small cohort, so a network is restarted and not rebuilt."""

    def __init__(self, network: BagNetwork) -> None:
        self.network = network
        self.variables = [variable.value for variable in network.trainable_variables]
        self.decays = [variable.name == "kernel" for variable in network.trainable_variables]
        self.moments = [
            [tf.Variable(tf.zeros_like(variable)) for _ in range(2)] for variable in self.variables
        ]
        self.steps = 0
        self.inputs = {
            "features": tf.TensorSpec([None, network.features], tf.float16),
            "weight": tf.TensorSpec([None], tf.float32),
        } | {name: tf.TensorSpec([None], tf.int32) for name in ("sizes", "source", "target", "edge_sizes")}

    def restart(self, rng: np.random.Generator, centre: np.ndarray, scale: np.ndarray, depth: float) -> None:
        self.network.initialise(rng, depth)
        self.network.centre.assign(centre)
        self.network.scale.assign(scale)
        for moment in tf.nest.flatten(self.moments):
            moment.assign(tf.zeros_like(moment))
        self.steps = 0

    def step(self, bags: Sequence[Bag], *, rate: float, decay: float = 0.0, ranking: bool = True) -> float:
        """One Adam update on the mean loss of `bags`, which it returns."""
        loss, *gradients = self.gradients(bags, ranking)
        self.steps += 1
        powers = ADAM["beta1"] ** self.steps, ADAM["beta2"] ** self.steps
        self._update(gradients, tf.constant([rate, decay, *powers], tf.float32))
        return float(loss)

    def gradients(self, bags: Sequence[Bag], ranking: bool) -> list[tf.Tensor]:
        """The mean loss of `bags`, then its gradient for each variable."""
        depths = np.array([bag.depth for bag in bags], np.float32)
        known = np.isfinite(depths)
        # The depth loss is a mean over the slides that have a depth; the other losses are over all.
        labels = {
            "label": np.array([bag.label for bag in bags], np.int32),
            "depth": np.where(known, depths, 0),
            "depth_share": known / max(known.mean(), 1e-9),
        }
        total: list[tf.Tensor] = []
        for part in parts(bags):
            batch = pack([bags[position] for position in part])
            batch |= {name: values[part] for name, values in labels.items()}
            found = self._gradients(batch | {"ranking": float(ranking), "share": 1 / len(bags)})
            total = self._add(total, found) if total else found
        return total

    def outputs(self, bags: Sequence[Bag], *, tiles: bool = False) -> list[dict[str, np.ndarray]]:
        """Each bag's `probabilities` and any `depth`; with `tiles`, also what the network gives per tile."""
        return [found for _, found in sorted(self._outputs(bags, tiles), key=lambda item: item[0])]

    def _outputs(self, bags: Sequence[Bag], tiles: bool) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
        for part in parts(bags):
            batch = pack([bags[position] for position in part])
            arrays = {name: value.numpy() for name, value in self._forward(batch).items()}
            for name in set(PER_TILE) & set(arrays):
                arrays[name] = np.split(arrays[name], np.cumsum(batch["sizes"])[:-1]) if tiles else None
            for place, position in enumerate(part):
                yield position, {name: array[place] for name, array in arrays.items() if array is not None}

    @cached_property
    def _forward(self) -> Callable:
        def forward(batch: Tensors) -> Tensors:
            outputs = self.network.call(batch)
            return {name: outputs[name] for name in (*PER_SLIDE, *PER_TILE) if name in outputs}

        return _trace(forward, self.inputs)

    @cached_property
    def _gradients(self) -> Callable:
        def gradients(batch: Tensors) -> list[tf.Tensor]:
            losses = self.network.slide_losses(batch, self.network.call(batch, training=True))
            loss = tf.reduce_sum(losses) * batch["share"]
            return [loss, *map(tf.convert_to_tensor, tf.gradients(loss, self.variables))]

        labels = {"label": tf.TensorSpec([None], tf.int32)}
        labels |= {name: tf.TensorSpec([None]) for name in ("depth", "depth_share")}
        return _trace(
            gradients, self.inputs | labels | {name: tf.TensorSpec([]) for name in ("ranking", "share")}
        )

    @staticmethod
    def _add(total: list[tf.Tensor], more: list[tf.Tensor]) -> list[tf.Tensor]:
        return [tf.add(left, right) for left, right in zip(total, more, strict=True)]

    @cached_property
    def _update(self) -> Callable:
        def update(gradients: list[tf.Tensor], scalars: tf.Tensor) -> None:
            rate, decay, power1, power2 = tf.unstack(scalars)
            for variable, (mean, square), gradient, decays in zip(
                self.variables, self.moments, gradients, self.decays, strict=True
            ):
                # TensorFlow's fused kernel. On a CPU, Keras's Adam takes 1.6 times as long.
                tf.raw_ops.ResourceApplyAdam(
                    var=variable.handle,
                    m=mean.handle,
                    v=square.handle,
                    beta1_power=power1,
                    beta2_power=power2,
                    lr=rate,
                    grad=gradient + decay * variable if decays else gradient,
                    **ADAM,
                )

        return _trace(
            update, [tf.TensorSpec(variable.shape) for variable in self.variables], tf.TensorSpec([4])
        )


def _trace(function: Callable, *signature: Any) -> Callable:
    """Traced over flat tensors: matching nested arguments at each call takes as long as a small step."""
    specs = tf.nest.flatten(signature)
    flat = tf.function(
        lambda *tensors: function(*tf.nest.pack_sequence_as(signature, tensors)), autograph=False
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Converting sparse IndexedSlices")  # the gradient of any gather
        traced = flat.get_concrete_function(*specs)
    types = [spec.dtype for spec in specs]
    return lambda *arguments: traced(*map(tf.convert_to_tensor, tf.nest.flatten(arguments), types))
