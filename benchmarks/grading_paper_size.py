"""One epoch of `validate grade` at the paper's 718 slides, as synthetic bags of 2,000 tiles, and at a tenth.

The bags and their cache need 13 GB of disk while it runs.
"""

import json
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import Row, at_two_sizes, process
from benchmarks.support.bags import tissue_features, write_cohort

PAPER_GRADES = np.repeat(range(4), [150, 383, 108, 77])
# The command line, with a clock around the training steps. It prints their seconds last.
TIMED_CLI = """
import time
import cscc_tf
from cscc_tf.cli.main import app
from cscc_tf.methods.mil.runner import Runner

step, seconds = Runner.step, []

def timed_step(*arguments, **options):
    start = time.perf_counter()
    loss = step(*arguments, **options)
    seconds.append(time.perf_counter() - start)
    return loss

Runner.step = timed_step
try:
    app()
finally:
    print(sum(seconds))
"""


def study(work: Path, slides: int) -> list[Row]:
    grades = PAPER_GRADES[np.arange(slides) * len(PAPER_GRADES) // slides]
    size, out = f"{slides} bags of 2,000 tiles", work / str(slides)
    with TemporaryDirectory(dir=work) as inputs:
        bags = ((tissue_features(2000, 2048, n), grade, np.nan) for n, grade in enumerate(grades))
        words = ["validate", "grade", write_cohort(Path(inputs), bags), "--split=holdout", "--out", out]
        words += ["--overwrite", "--set=epochs=1", "--set=grade.members=1", f"--set=cache={inputs}/cache"]
        whole = process(f"CLI: validate grade, {size}, cold cache", sys.executable, "-c", TIMED_CLI, *words)
    timings = json.loads((out / "run.json").read_bytes())["timings"]
    trained = (pd.read_csv(out / "splits.csv").role == "train").sum()
    return [
        whole.noting("one network, one epoch"),
        Row(f"Of that, reading {size} and building their graphs", timings["encoding"]),
        Row(f"Of that, one training epoch on {trained} bags", float(whole.note), note="with its tracing"),
    ]


def run(work: Path) -> list[Row]:
    return at_two_sizes(partial(study, work), 72, len(PAPER_GRADES))
