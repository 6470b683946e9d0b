"""The statistical methods that a comparison used, in words that can go into a paper."""

from __future__ import annotations

from collections.abc import Iterator

from analysis import text
from analysis.comparison import Comparison
from analysis.writeup import cells


def methods(comparison: Comparison) -> Iterator[str]:
    sample, plan = comparison.sample, comparison.sample.plan
    yield (
        "A higher value was always taken to mean a higher risk. Tests are two-sided, and intervals are 95%. "
        "Each analysis uses the rows that have its values; nothing is imputed."
    )
    yield "AUC intervals use DeLong's variance on the logit scale. auc.csv also has pROC's plain limits."
    if plan.fold:
        yield (
            f"Each {plan.fold} had its own model, so rows were compared only within a fold. The folds' AUCs "
            "and paired differences were averaged with weights m n / (m + n), for m events and n other rows. "
            "The intervals describe these fitted models, and leave out the variation from training again."
        )
    if plan.patient:
        yield (
            f"Rows that share a {plan.patient} form a cluster: Obuchowski's variance for AUCs, effective "
            "sample sizes for proportions, and sandwich variances and Rao-Scott corrections in regressions."
        )
    if primaries := text.listing(sample.label(p.name) for p in sample.primaries):
        yield (
            f"The primary tests are the paired DeLong tests of the score against {primaries}, with Holm's "
            "adjustment. All other tests are exploratory."
        )
    if plan.cutoff is not None and not plan.call:
        yield f"A score above {plan.cutoff} counts as high risk."
    if len(comparison.tables["performance"]):
        yield "Proportions have Clopper-Pearson intervals. Predictive values at a prevalence have Mercaldo's."
    yield (
        f"Regressions are logistic{cells.adjustment(sample)}, with the lowest stage as the reference. Where "
        "the outcomes were separated, Firth's method was used, with profile-likelihood intervals."
    )
    if plan.centre:
        yield (
            "Centres' logit AUCs were pooled by restricted maximum likelihood, with the wider of the normal "
            "and the Hartung-Knapp interval."
        )
    if comparison.follow_up:
        yield (
            "Survival curves have log-log intervals, and Cox models use Efron's method for ties. Only these "
            "analyses of time allow for censoring: the others take the outcome as recorded."
        )
    yield from plan.notes
