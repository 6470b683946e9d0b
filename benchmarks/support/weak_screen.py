"""python -m benchmarks.support.weak_screen WORDS: `cscc WORDS`, with a study's screen made weaker.

Colour alone separates the tissues of the benchmark's slides. The mosaic cohort's screen needs tiles of a
quarter of their size, and skips about half of those that are not selected.
"""

import zlib
from unittest.mock import patch

import numpy as np

from cscc_tf.cli.main import app
from cscc_tf.methods.cscc_net import screen
from cscc_tf.methods.cscc_net.data import LabelledSlide

REJECTED, REDUCTION = 0.49, 4
own_skips = screen.TrainedScreen.skips


def skips(trained: screen.TrainedScreen, slide: LabelledSlide, tiles: np.ndarray) -> np.ndarray:
    may_skip = np.random.default_rng(zlib.crc32(slide.name.encode())).random(len(slide.labels)) < REJECTED
    return own_skips(trained, slide, tiles) & may_skip[tiles]


if __name__ == "__main__":
    with patch.object(screen.TrainedScreen, "skips", skips), patch.object(screen, "REDUCTIONS", [REDUCTION]):
        app()
