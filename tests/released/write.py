"""Writes the fixtures of a released format: run it with that release's code, in an empty folder.

python write.py && tar -cJf ../format-1.tar.xz .
"""

import shutil
from pathlib import Path

import cscc_tf

TILES = {"backbone": "tiny.keras", "tile.size": 32, "stain.method": "none", "precision": "float32"}
BAGS = {"epochs": 3, "grade.members": 2, "grade.width": 8, "grade.learning_rate": 0.01}
ENCODER = {"network": "nest-micro", "global_size": 32, "local_views": 0, "head_width": 16, "head_outputs": 16}
ENCODER |= {"batch_size": 16, "tiles_per_slide": 1}


def settings(*changes):
    return cscc_tf.load_settings(None, {key: value for change in changes for key, value in change.items()})


def main():
    import keras
    import numpy as np

    from benchmarks.support.bags import planted_slide, write_cohort
    from cscc_tf.slides.synthetic import make_cohort

    keras.utils.set_random_seed(0)
    pixels = keras.Input((None, None, 3))
    x = keras.layers.Conv2D(16, 3, strides=2, activation="relu")(
        keras.layers.Rescaling(1 / 127.5, -1)(pixels)
    )
    keras.Model(pixels, keras.layers.GlobalAveragePooling2D()(x)).save("tiny.keras")
    slides = make_cohort(Path("slides"), patients=16, tile_size=32, seed=0)
    rng = np.random.default_rng(0)
    planted = [(planted_slide(number % 4, 6, rng, width=8), number % 4) for number in range(36)]
    bags = write_cohort(Path("bags"), [(features, grade, depth) for (features, _, depth), grade in planted])

    cscc_tf.pretrain(
        slides,
        out="encoder",
        test_centres=["D"],
        settings=settings(TILES, {"epochs": 1, "pretrain": ENCODER}),
    )
    models = {
        "risk": ("risk", slides, settings(TILES)),
        "grade": ("grade", slides, settings(TILES, BAGS, {"grade.model": "clam_mb"})),
        "bag-grade": ("grade", bags, settings(BAGS, {"grade.depth": True})),
    }
    for name, (task, cohort, chosen) in models.items():
        cscc_tf.train(task, cohort, out=name, test_centres=["C"], settings=chosen)
        cscc_tf.predict(name, cohort, out="predicted", settings=settings({"precision": "float32"}))
        shutil.copy(f"predicted/{'tumours' if task == 'risk' else 'slides'}.csv", f"{name}.csv")
        shutil.rmtree("predicted")
    cscc_tf.tune("risk", slides, out="risk-search", trials=2, test_centres=["D"], settings=settings(TILES))
    cscc_tf.tune("grade", bags, out="grade-search", trials=2, settings=settings(BAGS, {"tune.folds": 1}))


if __name__ == "__main__":
    main()
