"""`cscc tune risk` on the mosaic cohort with a warm cache, against a plain KerasTuner loop.

The plain loop runs a frozen ResNet50 in every trial: 5 epochs on one 80:20 split of the outlined tiles, which
it holds in memory. Two of its trials are timed on a share of the tiles, and scaled up.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import Row, at_two_sizes, cli, mosaic, process

TRIALS = (5, 50)
PLAIN_TRIALS, PLAIN_EPOCHS, TILE_SIZE, BATCH = 2, 5, 224, 8
HERE = (sys.executable, "-m", "benchmarks.tuning")


def run(work: Path, share: float = 0.04) -> list[Row]:
    """The plain loop sees `share` of the tiles. With 1 it takes minutes."""
    cohort = mosaic("cohort", work / "mosaic") / "cohort.csv"
    out = Path(tempfile.mkdtemp(prefix="tuning-", dir=work))
    tiles = len(outlined_tiles(cohort))  # also warms the cache
    measured = process("plain", *HERE, "plain", cohort, share, out / "plain")
    times = json.loads(measured.note)
    seconds = (times["fixed"] + times["epochs"] * tiles / times["tiles"]) / PLAIN_TRIALS
    note = f"scaled from {PLAIN_TRIALS} trials on {times['tiles']} of {tiles} tiles"

    def measure(trials: int) -> list[Row]:
        plain, size = Row("a plain KerasTuner loop", seconds * trials), f"{trials} trials of 3 folds"
        options = ("--set", f"tile.size={TILE_SIZE}", "--trials", trials, "--out", out / f"cli-{trials}")
        return [
            cli(f"cscc tune risk, {size}", "tune", "risk", cohort, *options).versus(plain),
            process(f"cscc_tf.tune, {size}", *HERE, "api", cohort, trials, out / f"api-{trials}").versus(
                plain
            ),
        ]

    return [
        Row("A plain KerasTuner trial", seconds, measured.peak_mb, note=note),
        *at_two_sizes(measure, *TRIALS),
    ]


def outlined_tiles(cohort: Path) -> list[tuple]:
    """(slide, tile, outcome) of each tile that trains the risk model."""
    from cscc_tf.core.executor import Executor
    from cscc_tf.core.settings import load_settings
    from cscc_tf.intake.inputs import load_cohort
    from cscc_tf.methods.cscc_net.data import prepare

    settings = load_settings(None, {"tile.size": TILE_SIZE})
    data = prepare(load_cohort(cohort, settings), (), settings, Executor())
    outcomes = data.cohort.outcomes.metastasis
    slides = [slide for slide in data.slides if slide.tumour_id in outcomes]
    return [(s.survey, tile, outcomes[s.tumour_id]) for s in slides for tile in (s.labels == 1).nonzero()[0]]


def plain_loop(cohort: str, share: str, out: str) -> None:
    """Print the seconds that grow with the tiles (`epochs`) and those that do not (`fixed`)."""
    import keras
    import keras_tuner
    import numpy as np

    from cscc_tf.slides.tiles import TileSpec, open_tiles

    chosen, pixels = outlined_tiles(Path(cohort)), []
    # Whole batches on both sides of the split, so that no time goes on tracing another shape.
    chosen = chosen[: max(1, round(len(chosen) * float(share)) // (5 * BATCH)) * 5 * BATCH]
    for survey, tile, _ in chosen:
        with open_tiles(survey.source, TileSpec(size=TILE_SIZE), survey.grid) as tiled:
            pixels.append(tiled.read(tile))

    def build(hp: keras_tuner.HyperParameters) -> keras.Model:
        # keras.applications' ResNet50 is the faster of the two in Keras; its weights do not change the time.
        backbone = keras.applications.ResNet50(include_top=False, weights=None, pooling="avg")
        backbone.trainable = False
        head = [keras.layers.Dropout(hp.Float("dropout", 0, 0.5)), keras.layers.Dense(1, "sigmoid")]
        model = keras.Sequential([keras.Input((TILE_SIZE, TILE_SIZE, 3)), backbone, *head])
        model.compile(
            keras.optimizers.Adam(hp.Float("rate", 1e-4, 1e-2, sampling="log")), "binary_crossentropy"
        )
        return model

    later_epochs: list[float] = []

    class Clock(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
            self.began = time.perf_counter()

        def on_epoch_end(self, epoch: int, logs: object = None) -> None:
            if epoch:  # the first one includes tracing
                later_epochs.append(time.perf_counter() - self.began)

    tuner = keras_tuner.RandomSearch(build, "val_loss", max_trials=PLAIN_TRIALS, seed=1, directory=out)
    labels, start = np.float32([outcome for *_, outcome in chosen]), time.perf_counter()
    options = {"epochs": PLAIN_EPOCHS, "validation_split": 0.2, "batch_size": BATCH, "verbose": 0}
    tuner.search(np.float32(pixels), labels, callbacks=[Clock()], **options)
    total, epochs = time.perf_counter() - start, min(later_epochs) * PLAIN_EPOCHS * PLAIN_TRIALS
    print(json.dumps({"fixed": total - epochs, "epochs": epochs, "tiles": len(chosen)}))


def from_python(cohort: str, trials: str, out: str) -> None:
    """Print the resident memory after the first trial and after the last."""
    import psutil

    import cscc_tf

    resident: dict[int, float] = {}

    def watch(plan: object, so_far: list) -> None:
        ended = sum(trial.status != "running" for trial in so_far)
        resident.setdefault(ended, psutil.Process().memory_info().rss / 2**20)

    settings = cscc_tf.load_settings(None, {"tile.size": TILE_SIZE})
    cscc_tf.tune("risk", cohort, trials=int(trials), out=out, settings=settings, watch=watch)
    print(f"{resident[1]:.0f} MB after the first trial, {resident[int(trials)]:.0f} MB after the last")


if __name__ == "__main__":
    {"plain": plain_loop, "api": from_python}[sys.argv[1]](*sys.argv[2:])
