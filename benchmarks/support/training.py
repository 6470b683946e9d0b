"""python -m benchmarks.support.training keras|ours SLIDE: seconds per batch of eight tiles, as JSON."""

import json
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from cscc_tf import load_settings
from cscc_tf.networks.tile_stream import SlideTiles, open_stream
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.tiles import StainSpec, TileSpec, open_tiles

BATCH = 8
# Keras's epoch is its updates and no more. Ours ends with a pass over a quarter of the tiles and a
# checkpoint, so it needs enough tiles for that quarter to reach its lower bound.
KERAS_UPDATES, UPDATES = 8, 32
SPEC = TileSpec(size=512, stain=StainSpec(scope="tile"))
ORDER = np.arange(BATCH * UPDATES)


def save_small_network(path: Path) -> Path:
    import keras

    convolution = [
        keras.layers.Conv2D(16, 3, strides=2),
        keras.layers.BatchNormalization(),
        keras.layers.ReLU(),
    ]
    keras.Sequential([keras.Input((None, None, 3)), keras.layers.Rescaling(1 / 255), *convolution]).save(path)
    return path


def plain_keras(tiles: list[SlideTiles]) -> dict[str, float]:
    """The authors' network on tiles already in memory, with no augmentation and no checkpoint."""
    import keras

    with open_stream(tiles, SPEC, SPEC.size) as stream:
        (batch,) = stream.batches(ORDER[: BATCH * KERAS_UPDATES], BATCH * KERAS_UPDATES)
    base = keras.applications.ResNet50(
        include_top=False, weights=None, input_shape=(512, 512, 3), pooling="avg"
    )
    model = keras.Sequential([base, keras.layers.Dropout(0.2), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(1e-4), "binary_crossentropy")
    ends: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(np.float32(batch.tiles) / 255, batch.labels, BATCH, epochs=2, verbose=0, callbacks=[clock])
    return {"Keras float32 fit, per batch": (ends[1] - ends[0]) / KERAS_UPDATES}


def paper_recipe(tiles: list[SlideTiles]) -> dict[str, float]:
    from cscc_tf.networks.checkpoint import Checkpoint
    from cscc_tf.networks.classifier import TileClassifier
    from cscc_tf.networks.finetune import finetune

    updates: list[float] = []
    epochs: list[float] = []

    def clocked(owner: type, name: str, ends: list[float]) -> Any:
        original = getattr(owner, name)

        def method(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            ends.append(time.perf_counter())
            return result

        return patch.object(owner, name, method)

    settings = load_settings(None, {"finetune.batch_size": BATCH})
    with (
        tempfile.TemporaryDirectory() as work,
        clocked(TileClassifier, "learn", updates),
        clocked(Checkpoint, "save", epochs),
    ):
        finetune(tiles, None, SPEC, settings, epochs=2, work=Path(work))
    with open_stream(tiles, SPEC, SPEC.size) as stream:
        start = time.perf_counter()
        list(stream.batches(ORDER, BATCH))
        reading = time.perf_counter() - start
    seconds = {
        "paper recipe, per batch, from the slide": updates[-1] - epochs[0],
        f"the same, with the statistics and checkpoint of a {len(ORDER)}-tile epoch": epochs[1] - epochs[0],
        "reading and per-tile stain alone, per batch": reading,
    }
    return {name: total / UPDATES for name, total in seconds.items()}


if __name__ == "__main__":
    source = SlideSource(Path(sys.argv[2]))
    with open_tiles(source, SPEC) as tiled:
        chosen = [SlideTiles(source, tiled.grid, ORDER, ORDER % 2)]
    print(json.dumps({"keras": plain_keras, "ours": paper_recipe}[sys.argv[1]](chosen)))
