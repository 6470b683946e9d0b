"""Training on two logical CPUs, which stand in for two GPUs. They must be set up before TensorFlow starts."""

import numpy as np

from cscc_tf.core.options.finetune import FinetuneOptions
from cscc_tf.networks.tile_stream import Batch


def main():
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    from networks import PIXELS, gradients_of_one_batch, small_network

    from cscc_tf.networks.checkpoint import assign, values_of
    from cscc_tf.networks.classifier import TileClassifier

    one, two = tf.distribute.get_strategy(), tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    np.testing.assert_allclose(gradients_of_one_batch(2, two), gradients_of_one_batch(1, one), atol=1e-6)

    with two.scope():
        model = TileClassifier(small_network(), FinetuneOptions(), "float32", two)
    batch, rng = Batch(PIXELS, np.float32([0, 1] * 3), np.ones(6, np.float32)), np.random.default_rng(0)
    model.learn(batch, 1e-3, rng)
    model.measure_statistics([batch], rng)
    state = [*model.variables, *model.optimizer.variables]
    assign(state, values_of(state))
    assert model.score(batch)[2] == 6

    with two.scope():
        model = TileClassifier(small_network(normalised=False), FinetuneOptions(), "mixed_float16", two)
    for overflowing in (0, 1):
        before, scale = values_of(model.variables), model.optimizer.dynamic_scale.numpy()
        total = two.experimental_local_results(model.gradients.sums[-1])[overflowing]
        total.assign(tf.fill(total.shape, np.inf))
        model.learn(batch, 1e-3, rng)
        for variable, expected in zip(model.variables, before, strict=True):
            for copy in two.experimental_local_results(variable.value):
                np.testing.assert_array_equal(copy.numpy(), expected)
        scales = two.experimental_local_results(model.optimizer.dynamic_scale.value)
        assert [each.numpy() for each in scales] == [scale / 2] * 2
        model.learn(batch, 1e-3, rng)
        after = values_of(model.variables)
        assert all(np.isfinite(values).all() for values in after) and (after[-1] != before[-1]).all()


if __name__ == "__main__":
    main()
