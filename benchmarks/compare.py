"""`cscc compare` at three sizes, its main statistics against R, and the coverage of the AUC intervals."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, at_two_sizes, call, cli
from benchmarks.support import coverage as simulation
from benchmarks.support.predictions import predictions
from benchmarks.support.r_peers import FOR_DESIGNS, STATISTICS, side_by_side
from cscc_tf import compare


def whole(work: Path, n: int) -> list[Row]:
    """Every analysis: four staging systems with ranges, folds, clusters, covariates and follow-up."""
    table, adjust = work / f"predictions_{n}.csv", "age,sex"
    predictions(n).to_csv(table, index=False)
    words = ("compare", table, "--adjust", adjust, "--out", work / "cli", "--overwrite")
    in_python = partial(compare, table, adjust=adjust, out=work / "api", overwrite=True)
    return [cli(f"cscc compare, {n:,} tumours", *words), call(f"compare(), {n:,} tumours", in_python)]


def everything_on(work: Path, n: int = 2_500) -> list[Row]:
    """With every option too. CSCC_EARLIER names a checkout of another version, to time on the same table."""
    rows, table, out = predictions(n), work / "everything.csv", work / "everything"
    sets = rows.centre + (rows.groupby("centre").cumcount() // 4).astype(str)
    rows = rows.assign(
        probability=rows.score, earlier_csccs=rows.index % 2, w=3 - 2 * rows.metastasis, s=sets
    )
    rows.to_csv(table, index=False)
    words = ("compare", table, "--adjust", "age,sex", "--overwrite", "--out")
    options = ("--weights", "w", "--horizon", 24, "--horizon", 60)
    found = [
        cli(f"cscc compare, {n:,} tumours, default settings", *words, out),
        cli("The same with weights and two horizons", *words, out, *options),
        cli("The same with matched sets too", *words, out, *options, "--matched", "s"),
    ]
    if earlier := os.environ.get("CSCC_EARLIER"):
        env = {"PYTHONPATH": earlier, "PYTHONSAFEPATH": "1"}
        base = cli("the earlier version", *words, work / "earlier", env=env)
        found = [base, *(row.versus(base) for row in found)]
    return found


def coverage(sample: Callable, area: float) -> Row:
    name, found = f"4,000 AUC intervals, {sample.__name__.replace('_', ' ')}, true AUC {area}", []
    row = call(name, lambda: found.append(simulation.coverage(sample, area)))
    return row.noting(f"{found[0]:.1%} cover it")


def run(work: Path) -> list[Row]:
    compare(predictions(), out=work / "api", overwrite=True)  # the first call also imports libraries
    rows = at_two_sizes(partial(whole, work), 250, 2_500)
    rows += [row.grown_from(base, 10) for base, row in zip(rows[2:], whole(work, 25_000), strict=True)]
    rows += everything_on(work)
    rows += [row for own in FOR_DESIGNS for row in side_by_side(work, own, own.rows)]
    for statistic in STATISTICS:
        rows += at_two_sizes(partial(side_by_side, work, statistic), statistic.rows, 10 * statistic.rows)
    return [*rows, *(coverage(*case) for case in simulation.CASES)]
