"""Small networks and tile sets for the tests of training."""

import keras
import numpy as np

from cscc_tf.core.options.finetune import FinetuneOptions
from cscc_tf.networks.classifier import TileClassifier
from cscc_tf.networks.tile_stream import Batch, SlideTiles
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.synthetic import paint_tile, write_slide
from cscc_tf.slides.tiles import StainSpec, TileSpec, open_tiles

SPEC = TileSpec(size=64, stain=StainSpec(method="none"))
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 16, 16, 3), np.uint8)


def small_network(normalised=True):
    """Nested, with dropout, and with the slow-moving batch statistics of keras.applications."""
    keras.utils.set_random_seed(0)
    pixels = keras.Input((None, None, 3))
    x = keras.layers.Conv2D(8, 3, strides=2)(keras.layers.Rescaling(1 / 255)(pixels))
    if normalised:
        x = keras.layers.Dropout(0.1)(keras.layers.BatchNormalization(momentum=0.99)(x))
    return keras.Model(pixels, keras.layers.GlobalAveragePooling2D()(keras.layers.ReLU()(x)))


def labelled_tiles(folder, seed):
    """Two synthetic slides of nine tiles: normal skin (0) and poorly differentiated tumour (1)."""
    tiles = []
    for label, kind in enumerate(("normal", "poor")):
        rows = [[paint_tile(kind, 64, seed=9 * seed + 3 * row + at) for at in range(3)] for row in range(3)]
        source = SlideSource(folder / f"{kind}-{seed}.svs")
        write_slide(source.path, np.vstack([np.hstack(row) for row in rows]), mpp=0.5)
        with open_tiles(source, SPEC) as tiled:
            tiles.append(SlideTiles(source, tiled.grid, np.arange(len(tiled)), np.full(len(tiled), label)))
    return tiles


def gradients_of_one_batch(passes, strategy, policy="float32"):
    """Adam's first moments after one update, which are a tenth of the gradients."""
    with strategy.scope():
        encoder = small_network(normalised=False)
        model = TileClassifier(encoder, FinetuneOptions(), policy, strategy)
    model.passes = passes
    batch = Batch(PIXELS, np.float32([0, 1, 1, 0, 1, 0]), np.float32([1, 1, 1, 1, 1, 0]))
    assert model.learn(batch, 1e-3, np.random.default_rng(0))[2] == 5
    adam = getattr(model.optimizer, "inner_optimizer", model.optimizer)
    return np.concatenate([moment.numpy().ravel() for moment in adam._momentums])
