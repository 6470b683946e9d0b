"""Files in the format of the cSCCNet authors', with random weights."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np


class PublishedPair(NamedTuple):
    roi: Path
    risk: Path
    scores: Callable


def write_published_pair(folder):
    """A whole model whose unit is named `dense`, and the weights of a nested one with `dense_1`."""
    import tensorflow as tf
    import tf_keras

    tf_keras.utils.set_random_seed(0)
    layers, rng = tf_keras.layers, np.random.default_rng(0)
    base = tf_keras.applications.ResNet50(include_top=False, weights=None, input_shape=(512, 512, 3))
    # Fresh biases and statistics are all 0 or 1, which would hide any mix-up among them.
    base.set_weights(
        [w + rng.uniform(0, 0.05, w.shape) if w.ndim == 1 else 1.4 * w for w in base.get_weights()]
    )
    pool, dropout = layers.GlobalAveragePooling2D(), layers.Dropout(0.2)
    units = {
        name: layers.Dense(1, "sigmoid", name=layer)
        for name, layer in (("area", "dense"), ("risk", "dense_1"))
    }
    flat = tf_keras.Model(base.input, units["area"](dropout(pool(base.output))))
    nested = tf_keras.Sequential([base, pool, dropout, units["risk"]])
    # Each unit reads the features that tell a dark tile from a light one, so that scores differ by tile.
    dark, light = (pool(base(np.full((1, 512, 512, 3), grey))).numpy()[0] for grey in (0.4, 0.8))
    for unit, sign in zip(units.values(), (1, -1), strict=True):
        kernel = (dark - light) * rng.uniform(0, 1, dark.shape)
        kernel *= sign * 2 / (kernel @ (dark - light))
        unit.set_weights([kernel[:, None], np.array([-kernel @ light])])
    flat.save(folder / "roi.h5")
    nested.save_weights(folder / "risk.h5")

    def scores(tiles):
        features = tf.concat([pool(base(np.float32(tile[None]) / 255, training=False)) for tile in tiles], 0)
        return {name: unit(features).numpy()[:, 0] for name, unit in units.items()}

    return PublishedPair(folder / "roi.h5", folder / "risk.h5", scores)
