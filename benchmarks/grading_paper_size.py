"""python -m benchmarks grading_paper_size FOLDER: one epoch of `validate grade` on 718 bags of 2,000 tiles.

It writes 13 GB of synthetic bags and cache, so it is not among the default benchmarks.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import cli
from benchmarks.support.bags import tissue_features, write_cohort


def main(work: Path) -> None:
    cohort, grades = work / "cohort.csv", np.repeat(range(4), [150, 383, 108, 77])
    if not cohort.exists():
        write_cohort(
            work, ((tissue_features(2000, 2048, n), grade, np.nan) for n, grade in enumerate(grades))
        )
    words = [
        word
        for value in ("epochs=1", "grade.members=1", f"cache={work / 'cache'}")
        for word in ("--set", value)
    ]
    row = cli(
        "validate",
        "validate",
        "grade",
        cohort,
        "--split",
        "holdout",
        "--out",
        work / "study",
        "--overwrite",
        *words,
    )
    timings = json.loads((work / "study" / "run.json").read_bytes())["timings"]
    trained = (pd.read_csv(work / "study" / "splits.csv").role == "train").sum()
    print(f"{row.seconds:.0f} s and {row.peak_mb:,.0f} MB in all; stages in seconds: {timings}")
    print(f"`folds` is one epoch on {trained} slides, with its validation and the test.")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
