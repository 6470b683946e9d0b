"""The statistical methods that a comparison used, in words that can go into a paper."""

from __future__ import annotations

from collections.abc import Iterator

from analysis import text
from analysis.chance import FOLD_ALPHA
from analysis.comparison import Comparison
from analysis.sample import Sample
from analysis.tables.gain import PARTS
from analysis.tables.imputed import MOST_ROWS
from analysis.writeup import cells

# By the table that each describes.
_FURTHER = {
    "time_auc": "At a horizon, rows were weighted by the inverse of their Kaplan-Meier chance of being still "
    "followed. A death without the event counts as no event.",
    "gain": f"The gain from adding the score to a stage was estimated by {PARTS}-fold cross-validation, with "
    "patients kept whole. Its interval takes the fitted models as given.",
    "imputed": "As a sensitivity analysis, missing pathology was imputed by chained equations with "
    "predictive mean matching, given the outcome and the score. Results were pooled by Rubin's rules.",
}


def _design(sample: Sample) -> Iterator[str]:
    plan = sample.plan
    if sample.strata:
        pooling = (
            "Every pair within a set counts alike."
            if plan.matched
            else "Their AUCs were averaged with weights m n / (m + n), for m events and n other rows."
            + " In a C-index every pair counts alike." * sample.timed
        )
        yield f"Rows were compared only{cells.within(sample)}. {pooling}"
    if plan.fold:
        yield (
            f"Each {plan.fold} had its own model. The intervals describe these fitted models, and leave out "
            "the variation from training again. As folds learn from each other, the score was said to differ "
            "from chance, or to add information, only if that held with twice the variance: for a test, at "
            f"p < {FOLD_ALPHA:.4f}."
        )
    if plan.retested:
        yield (
            f"A {plan.retested} that several folds tested is a test case in each. The baseline table, "
            "correlations, rank tests, survival curves and their tests, competing risks, calibration by a "
            "time, imputation and study size take it once, from the first fold that scored it."
        )
    if scale := cells.scale(sample):
        yield f"Wherever folds are taken together, the score is on one scale{scale}."
    if plan.weights:
        yield (
            f"Estimates are weighted by {plan.weights}, with linearised variances, Korn and Graubard's "
            "limits for proportions and Rao-Scott corrections in regressions. Counts are as sampled."
            + " Comparisons within matched sets need no weights."
            * bool(plan.matched)
        )


def methods(comparison: Comparison) -> Iterator[str]:
    sample, plan = comparison.sample, comparison.sample.plan
    yield (
        "A higher value was always taken to mean a higher risk. Tests are two-sided, and intervals are 95%. "
        "Each analysis uses the rows that have its values; the primary ones impute nothing."
    )
    yield "AUC intervals use DeLong's variance on the logit scale. auc.csv also has pROC's plain limits."
    yield from _design(sample)
    if plan.patient:
        yield (
            f"Rows that share a {plan.patient} form a cluster: Obuchowski's variance for AUCs, effective "
            "sample sizes for proportions, and sandwich variances and Rao-Scott corrections in regressions."
        )
    if primaries := text.listing(sample.label(p.name) for p in sample.primaries):
        paired = "differences in Harrell's C-index" if sample.timed else "DeLong tests"
        yield (
            f"The primary tests are the paired {paired} of the score against {primaries}, and the "
            f"likelihood-ratio tests of adding the score to each, in {cells.model(sample, sample.timed)}. "
            "Each of these two families has Holm's adjustment. All other tests are exploratory."
        )
    if plan.cutoff is not None and not plan.call:
        yield f"A score above {plan.cutoff} counts as high risk."
    if len(comparison.tables["performance"]):
        yield "Proportions have Clopper-Pearson intervals. Predictive values at a prevalence have Mercaldo's."
        yield "Where a cell is empty, the limits of predictive values come from Jeffreys's prior."
    yield (
        f"Odds ratios are from {cells.model(sample, False)}, with the lowest stage as the reference. Where "
        "an ordinary model separated the outcomes, Firth's method was used, with profile-likelihood limits."
    )
    if plan.centre:
        yield (
            "Centres' logit AUCs were pooled by restricted maximum likelihood, with the wider of the normal "
            "and the Hartung-Knapp interval."
        )
    if comparison.follow_up:
        yield (
            "Survival curves have log-log intervals, and Cox models use Efron's method for ties. Analyses "
            "of time allow for censoring, and the claims rest on them. The others ignore it."
        )
    yield from (words for name, words in _FURTHER.items() if name in comparison.tables)
    if plan.imputations > 1 and len(sample.scored) > MOST_ROWS:
        yield f"Missing pathology was not imputed: the limit for that is {MOST_ROWS:,} rows."
