"""`cscc compare` at three sizes, its main statistics against R, and the coverage of the AUC intervals."""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from analysis.auc import paired_difference
from analysis.competing import fine_gray
from analysis.concordance import concordance
from analysis.cox import cox
from analysis.logistic import logistic
from benchmarks.harness import Row, at_two_sizes, call, cli
from benchmarks.support import coverage as simulation
from benchmarks.support.predictions import predictions
from cscc_tf import compare

# Each side first runs on a few rows, so that neither is timed while it loads code.
WARM_UP = 300
R = """
suppressMessages(library({package}))
d <- as.data.frame(matrix(readBin("rows.bin", "double", {size}), nrow = {n}))
names(d) <- c{names}
run <- function(d) {{ {code} }}
invisible(run(head(d, {warm_up})))
start <- Sys.time()
value <- run(d)
cat(difftime(Sys.time(), start, units = "secs"), value)
"""


@dataclass(frozen=True)
class Statistic:
    """`ours` and the R `code` do the same work on the table `d`, and give the same number."""

    name: str
    rows: int
    ours: Callable[[pd.DataFrame], float]
    package: str
    code: str


STATISTICS = (
    Statistic(
        "paired DeLong test",
        100_000,
        lambda d: paired_difference(d.y, d.score, d.other).z,
        "pROC",
        'curve <- function(x) roc(d$y, x, levels = c(0, 1), direction = "<");'
        'roc.test(curve(d$score), curve(d$other), method = "delong", paired = TRUE)$statistic',
    ),
    Statistic(
        "logistic regression with likelihood-ratio tests",
        2_500,
        lambda d: logistic(d, "y", ["score", "other"], strata=["centre"]).terms.likelihood_ratio[0],
        "stats",
        'drop1(glm(y ~ score + other + factor(centre), binomial, d), ~ score + other, test = "LRT")$LRT[2]',
    ),
    Statistic(
        "Firth regression with profile limits",
        2_500,
        lambda d: logistic(d, "y", ["score", "other"], firth=True, intercept=True).coefficients.low[1],
        "logistf",
        "logistf(y ~ score + other, d)$ci.lower[2]",
    ),
    Statistic(
        "clustered Cox regression with its hazards test",
        2_500,
        lambda d: cox(d, "time", "y", ["score", "other"], strata=["centre"], cluster="id").coefficients.se[0],
        "survival",
        "fit <- coxph(Surv(time, y) ~ score + other + strata(centre), d, cluster = id);"
        "cox.zph(fit); sqrt(fit$var[1, 1])",
    ),
    Statistic(
        "C-index with its variance",
        25_000,
        lambda d: concordance(d.time, d.y, d.score).estimate,
        "survival",
        "concordance(Surv(time, y) ~ score, d, reverse = TRUE)$concordance",
    ),
    Statistic(
        "Fine-Gray regression",
        500,
        lambda d: fine_gray(d, "time", "cause", ["score", "other"]).coefficients.coef[0],
        "cmprsk",
        'crr(d$time, d$cause, d[c("score", "other")])$coef[1]',
    ),
)


def numbers(n: int) -> pd.DataFrame:
    rng, patient = np.random.default_rng(1), np.arange(n) // 2
    cause = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    score = (cause == 1) + rng.normal(size=n)
    columns = {"y": cause == 1, "cause": cause, "score": score, "other": score / 2 + rng.normal(size=n)}
    columns |= {"time": np.ceil(rng.exponential(900, n)), "id": patient, "centre": patient % 4}
    return pd.DataFrame(columns, dtype=float)


def in_r(work: Path, statistic: Statistic, table: pd.DataFrame) -> Row | None:
    """None if R or the package is missing."""
    if not shutil.which("Rscript"):
        return None
    table.to_numpy().T.tofile(work / "rows.bin")
    shape = {"size": table.size, "n": len(table), "names": tuple(table), "warm_up": WARM_UP}
    (work / "peer.R").write_text(R.format(package=statistic.package, code=statistic.code, **shape))
    done = subprocess.run(["Rscript", "peer.R"], cwd=work, capture_output=True, text=True)
    if done.returncode:
        return None
    seconds, value = map(float, done.stdout.split())
    return Row(f"R {statistic.package}", seconds, note=f"{value:.5g}")


def side_by_side(work: Path, statistic: Statistic, n: int) -> list[Row]:
    table, found = numbers(n), []
    statistic.ours(table.head(WARM_UP))
    ours = call(f"{statistic.name}, {n:,} rows", lambda: found.append(statistic.ours(table)))
    if peer := in_r(work, statistic, table):
        return [
            ours.versus(peer).noting(f"gives {found[0]:.5g}; R gives {peer.note} in {peer.seconds:.3f} s")
        ]
    return [ours]


def whole(work: Path, n: int) -> list[Row]:
    """Every analysis: four staging systems with ranges, folds, clusters, covariates and follow-up."""
    table, adjust = work / f"predictions_{n}.csv", "age,sex"
    predictions(n).to_csv(table, index=False)
    words = ("compare", table, "--adjust", adjust, "--out", work / "cli", "--overwrite")
    in_python = partial(compare, table, adjust=adjust, out=work / "api", overwrite=True)
    return [cli(f"cscc compare, {n:,} tumours", *words), call(f"compare(), {n:,} tumours", in_python)]


def coverage(sample: Callable, area: float) -> Row:
    name, found = f"4,000 AUC intervals, {sample.__name__.replace('_', ' ')}, true AUC {area}", []
    row = call(name, lambda: found.append(simulation.coverage(sample, area)))
    return row.noting(f"{found[0]:.1%} cover it")


def run(work: Path) -> list[Row]:
    compare(predictions(), out=work / "api", overwrite=True)  # the first call also imports libraries
    rows = at_two_sizes(partial(whole, work), 250, 2_500)
    rows += [row.grown_from(base, 10) for base, row in zip(rows[2:], whole(work, 25_000), strict=True)]
    for statistic in STATISTICS:
        rows += at_two_sizes(partial(side_by_side, work, statistic), statistic.rows, 10 * statistic.rows)
    return [*rows, *(coverage(*case) for case in simulation.CASES)]
