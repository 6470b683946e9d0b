"""DeLong's test against R's pROC, `cscc compare` at two sizes, and the coverage of the AUC intervals."""

import shutil
import subprocess
from pathlib import Path

import numpy as np

from analysis.auc import paired_difference
from benchmarks.harness import Row, call, cli
from benchmarks.support import coverage as simulation
from benchmarks.support.predictions import predictions
from cscc_tf import compare

PROC = """
suppressMessages(library(pROC))
d <- matrix(readBin(commandArgs(TRUE)[1], "double", 3e6), ncol = 3)
curve <- function(k) roc(d[, 1], d[, k], levels = c(0, 1), direction = "<")
seconds <- system.time(test <- roc.test(curve(2), curve(3), method = "delong", paired = TRUE))[["elapsed"]]
cat(seconds, test$statistic)
"""


def delong(work: Path, n: int) -> list[Row]:
    """Both curves and the test, on the same numbers. The peer is left out if R or pROC is missing."""
    rng = np.random.default_rng(1)
    y = rng.random(n) < 0.3
    first = y + rng.normal(size=n)
    second = 0.5 * first + rng.normal(size=n)
    ours = call(f"paired DeLong, {n:,} rows", lambda: paired_difference(y, first, second))
    ours = ours.noting(f"z = {paired_difference(y, first, second).z:.4f}")
    if not shutil.which("Rscript"):
        return [ours]
    np.array([y, first, second], dtype=float).tofile(work / "scores.bin")
    done = subprocess.run(
        ["Rscript", "-e", PROC.strip(), work / "scores.bin"], capture_output=True, text=True
    )
    if done.returncode:
        return [ours]
    seconds, z = map(float, done.stdout.split())
    peer = Row(f"R pROC, {n:,} rows", seconds, note=f"z = {z:.4f}")
    return [peer, ours.versus(peer)]


def comparison(work: Path, n: int) -> list[Row]:
    """Every analysis: four staging systems with ranges, folds, clusters, unscored tumours and follow-up."""
    table = work / f"predictions_{n}.csv"
    predictions(n).to_csv(table, index=False)
    first = call(
        f"compare(), {n:,} tumours", lambda: compare(table, out=work / f"compare_{n}", overwrite=True)
    )
    return [
        first,
        cli(f"cscc compare, {n:,} tumours, second run", "compare", table, "--out", work / f"compare_{n}"),
    ]


def coverage() -> list[Row]:
    rows = []
    for sample, area in (
        (simulation.independent, 0.75),
        (simulation.independent, 0.95),
        (simulation.clustered, 0.75),
        (simulation.mixed_clusters, 0.75),
        (simulation.in_folds, 0.75),
        (simulation.in_folds, 0.95),
    ):
        found: list[float] = []
        row = call(
            f"4,000 AUC intervals, {sample.__name__.replace('_', ' ')}, true AUC {area}",
            lambda sample=sample, area=area, found=found: found.append(simulation.coverage(sample, area)),
        )
        rows.append(row.noting(f"{found[0]:.1%} cover it"))
    return rows


def run(work: Path) -> list[Row]:
    rows = [row for n in (100_000, 1_000_000) for row in delong(work, n)]
    return [*rows, *(row for n in (250, 2_500) for row in comparison(work, n)), *coverage()]
