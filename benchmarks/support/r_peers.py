"""Statistics timed beside R's, where R and the package are installed."""

import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from analysis.auc import auc, paired_difference
from analysis.competing import cumulative_incidence, fine_gray
from analysis.concordance import concordance
from analysis.conditional import conditional_logistic
from analysis.cox import cox
from analysis.horizon import brier, followed_to, time_auc, uno_concordance
from analysis.imputation import impute
from analysis.logistic import logistic
from analysis.proportions import share
from analysis.sample_size import riley
from benchmarks.harness import Row, call

# Each side first runs on a few rows, so that neither is timed while it loads code.
WARM_UP = 300
R = """
suppressMessages({{library(survival); library({package})}})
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
AT_HORIZON = "Hist(time, cause) ~ 1, d, times = 600, cause = 1, null.model = FALSE"
# These are timed at one size, as R takes minutes over some at ten times that.
FOR_DESIGNS = (
    Statistic(
        "conditional logistic regression with likelihood-ratio tests",
        2_500,
        lambda d: conditional_logistic(d, "y", ["score", "other"], "set").coefficients.coef[0],
        "survival",
        "fits <- lapply(c(y ~ score + other + strata(set), y ~ score + strata(set), y ~ other + strata(set)),"
        "function(f) clogit(f, d)); coef(fits[[1]])[1]",
    ),
    Statistic(
        "concordance within sets",
        2_500,
        lambda d: auc(d.y, d.score, sets=d.set).auc,
        "survival",
        "concordance(y ~ score + strata(set), d)$concordance",
    ),
    Statistic(
        "weighted logistic regression with likelihood-ratio tests",
        2_500,
        lambda d: logistic(d, "y", ["score", "other"], weights="w").coefficients.se[0],
        "survey",
        "fit <- svyglm(y ~ score + other, svydesign(~1, weights = ~w, data = d), family = quasibinomial);"
        'for (term in c(~score, ~other)) regTermTest(fit, term, method = "LRT"); SE(fit)[2]',
    ),
    Statistic(
        "weighted Cox regression",
        2_500,
        lambda d: cox(d, "time", "y", ["score", "other"], weights="w", tests=False).coefficients.se[0],
        "survival",
        "sqrt(coxph(Surv(time, y) ~ score + other, d, weights = w, robust = TRUE)$var[1, 1])",
    ),
    Statistic(
        "weighted AUC",
        2_500,
        lambda d: auc(d.y, d.score, weights=d.w).auc,
        "survival",
        "concordance(y ~ score, d, weights = w)$concordance",
    ),
    Statistic(
        "weighted proportion",
        2_500,
        lambda d: share(d.y, weights=d.w).low,
        "survey",
        'confint(svyciprop(~y, svydesign(~1, weights = ~w, data = d), method = "beta"))[1]',
    ),
    Statistic(
        "weighted cumulative incidence",
        2_500,
        lambda d: cumulative_incidence(d.time, d.cause, weights=d.w).at([600]).se[0],
        "survival",
        "summary(survfit(Surv(time, factor(cause)) ~ 1, d, weights = w), times = 600)$std.err[2]",
    ),
    Statistic(
        "two time-dependent AUCs and their difference",
        2_500,
        lambda d: [
            time_auc(d.time, d.cause, score, 600, minus=minus).se
            for score, minus in ((d.score, d.other), (d.score, None), (d.other, None))
        ][0],
        "riskRegression",
        f'Score(list(d$score, d$other), {AT_HORIZON}, metrics = "auc")$AUC$contrasts$se',
    ),
    Statistic(
        "Brier score at a horizon",
        2_500,
        lambda d: brier(followed_to(d.time, d.cause, 600, [])[0], expit(d.score.to_numpy()))[1],
        "riskRegression",
        f'Score(list(plogis(d$score)), {AT_HORIZON}, metrics = "brier")$Brier$score$se',
    ),
    Statistic(
        "Uno's C",
        2_500,
        lambda d: uno_concordance(d.time, d.y, d.score, 600).estimate,
        "survival",
        'concordance(Surv(time, y) ~ score, d, reverse = TRUE, timewt = "n/G2", ymax = 600)$concordance',
    ),
    Statistic(
        "20 imputations of two columns",
        2_500,
        lambda d: impute(d[["gappy", "patchy"]].to_numpy(), d[["y", "score"]].to_numpy(), 20)[:, :, 0].mean(),
        "mice",
        'mean(complete(mice(d[c("gappy", "patchy", "y", "score")], 20, printFlag = FALSE), "long")$gappy)',
    ),
    Statistic(
        "Riley's minimum size",
        2_500,
        lambda d: riley(4, 0.05, 0.1).rows,
        "pmsampsize",
        'pmsampsize("b", csrsquared = 0.05, parameters = 4, prevalence = 0.1)$sample_size',
    ),
)


def numbers(n: int) -> pd.DataFrame:
    rng, patient = np.random.default_rng(1), np.arange(n) // 2
    cause = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    score = (cause == 1) + rng.normal(size=n)
    columns = {"y": cause == 1, "cause": cause, "score": score, "other": score / 2 + rng.normal(size=n)}
    columns |= {"time": np.ceil(rng.exponential(900, n)), "id": patient, "centre": patient % 4}
    columns |= {"set": np.arange(n) // 4, "w": np.where(cause == 1, 1, 4.5)}
    for name in ("gappy", "patchy"):
        columns[name] = np.where(rng.random(n) < 0.2, np.nan, score + rng.normal(size=n))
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
