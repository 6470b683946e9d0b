"""Writes results of a released format: run it with that release's code, where format-1.tar.xz is unpacked.

PYTHONPATH=RELEASE python write_results.py && tar -cJf ../results-1.tar.xz results
"""

from pathlib import Path

from write import BAGS, TILES, settings

import cscc_tf

KEPT = ("run.json", "tumours.csv", "slides.csv", "predictions.csv", "tiles.csv", "cutoffs.csv")
KEPT += ("excluded.csv", "problems.csv")


def main():
    table, exact = "slides/cohort.csv", settings({"precision": "float32"})
    cscc_tf.predict("risk", table, out="results/predict-risk", settings=exact)
    cscc_tf.predict("grade", table, out="results/predict-grade", settings=exact)
    cscc_tf.check(table, out="results/check", settings=settings(TILES))
    cscc_tf.validate("risk", table, test_centres=["C"], out="results/validate-risk", settings=settings(TILES))
    cscc_tf.validate(
        "grade", "bags/cohort.csv", test_centres=["C"], out="results/validate-bags", settings=settings(BAGS)
    )
    for path in sorted(Path("results").glob("*/**/*"), reverse=True):
        if path.is_dir():
            path.rmdir()
        elif path.name not in KEPT:
            path.unlink()


if __name__ == "__main__":
    main()
