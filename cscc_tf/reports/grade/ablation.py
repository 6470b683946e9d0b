"""The report of `cscc ablate grade`: the paper's three tables, with spread and paired differences."""

from collections.abc import Iterable, Mapping

import pandas as pd

from analysis import text
from analysis.report import Report
from cohorts.schema import GRADES
from cscc_tf.grading import metrics
from cscc_tf.grading.variants import REFERENCE, TABLES, VARIANTS
from cscc_tf.reports.grade import plots
from cscc_tf.reports.grade.performance import FEWEST_ERRORS, INTERVAL_NOTE, limits, rounded

OVERALL = {"precision": "Precision", "recall": "Recall", "auc": "AUC", "mcc": "MCC", "kappa": "Kappa"}
BY_GRADE = {grade: grade.capitalize() for grade in GRADES}
NOTES = (
    "Fixed and Learnt are RACR-MIL with the graph's own edge weights, or with attention over its links. "
    "Rank adds the two ranking losses, and depth adds the task of predicting thickness.",
    "F1, precision and recall are macro means over the grades. The AUC is for moderate or poor against the "
    "rest, MCC is Matthews correlation, and kappa has quadratic weights. SD is over folds.",
    f"{INTERVAL_NOTE} Differences are paired by patient, and are not adjusted for the number of models.",
    "Every model has the same sampler, optimiser settings and choice of epoch; none was tuned for itself.",
    "Picking the best row and quoting its figure is selection on the test patients. To choose a model and "
    "test it honestly, use `cscc validate grade --tune N`.",
)


def compare_variants(
    predictions: Mapping[str, pd.DataFrame], reference: str, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One row per variant, with its paired difference from `reference`; and one per variant and fold."""
    folds = {name: metrics.by_group(table, "fold").set_index("fold") for name, table in predictions.items()}
    resampled = {name: metrics.resampled_f1(table, seed) for name, table in predictions.items()}
    rows = []
    for name, own in folds.items():
        values, gain = own.drop(columns="n"), own.f1 - folds[reference].f1
        row = {"variant": name, **values.mean(), **values.std().add_suffix("_sd")}
        row["f1_low"], row["f1_high"] = limits(resampled[name])
        row |= {"against": reference, "difference": gain.mean(), "difference_sd": gain.std()}
        row["difference_low"], row["difference_high"] = limits(resampled[name] - resampled[reference])
        rows.append(row | {"folds_better": int((gain > 1e-12).sum()), "folds": len(gain)})
    return pd.DataFrame(rows), pd.concat(folds, names=["variant"]).reset_index()


def add_ablation(
    report: Report,
    predictions: Mapping[str, pd.DataFrame],
    skipped: Mapping[str, str],
    excluded: int,
    seed: int,
) -> None:
    reference = REFERENCE if REFERENCE in predictions else next(iter(predictions))
    summary, folds = compare_variants(predictions, reference, seed)
    _add_answers(report, summary.set_index("variant"), reference, predictions[reference])
    for name, reason in skipped.items():
        report.warning(f"{VARIANTS[name].label} was left out: {reason}")
    if excluded:
        report.warning(f"{text.count(excluded, 'slide')} could not be used; excluded.csv says why.")
    if few := [
        name for name, own in predictions.items() if (own.grade != own.predicted).sum() < FEWEST_ERRORS
    ]:
        report.warning(
            f"{_named(few)} made fewer than {FEWEST_ERRORS} errors to resample, which gives too narrow an "
            "interval."
        )
    report.summary.figure(
        plots.ablation_plot(summary, folds),
        "ablation",
        f"Mean macro F1 with its 95% interval. Grey ticks are single folds; the dashed line is at "
        f"{VARIANTS[reference].label}.",
    )
    report.data("ablation", summary)
    report.data("folds", folds)
    _add_tables(report, summary.set_index("variant"), reference)
    report.section("How to read this").bullets(NOTES)


def _add_answers(report: Report, summary: pd.DataFrame, reference: str, tested: pd.DataFrame) -> None:
    own, others = summary.loc[reference], summary.drop(reference)
    report.answer(
        f"{VARIANTS[reference].label} had a macro F1 of {text.number(own.f1, 3)} ("
        f"{text.limits(own.f1_low, own.f1_high, digits=3)}) on {text.count(len(tested), 'slide')} of "
        f"{text.count(tested.patient_id.nunique(), 'patient')}."
    )
    sides = {
        "better": others.index[others.difference_low > 0],
        "worse": others.index[others.difference_high < 0],
    }
    for side, names in sides.items():
        if len(names):
            report.answer(f"{_named(names)} did {side}, by the paired 95% interval.")
    if alike := len(others) - sum(map(len, sides.values())):
        report.answer(
            f"{alike} of {text.count(len(others), 'other model')} could not be told apart from "
            f"{VARIANTS[reference].label}."
        )


def _add_tables(report: Report, summary: pd.DataFrame, reference: str) -> None:
    shown: set[str] = set()
    for name, (title, variants) in TABLES.items():
        if not (own := [variant for variant in variants if variant in summary.index]):
            continue
        table = summary.loc[own].reset_index()
        if len(own) == 1 and own[0] in shown:  # `--only` has left nothing to compare here
            report.data(name, table)
            continue
        shown.update(own)
        section, models = report.section(title), table.variant.map(lambda key: VARIANTS[key].label)
        section.table(
            pd.concat([models.rename("Model"), _f1_columns(table), rounded(table, OVERALL)], axis=1),
            f"Means over folds. Differences in F1 are from {VARIANTS[reference].label}.",
            name=name,
            data=table,
        )
        by_grade = pd.concat([models.rename("Model"), rounded(table, BY_GRADE)], axis=1)
        section.details("Recall of each grade").table(by_grade, "Means over the folds that have the grade.")


def _f1_columns(table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for row in table.itertuples():
        spread = "" if pd.isna(row.f1_sd) else f" ({row.f1_sd:.3f})"
        gain = text.interval(row.difference, row.difference_low, row.difference_high, 3, signed=True)
        rows.append((f"{row.f1:.3f}{spread}", None if row.variant == row.against else gain))
    return pd.DataFrame(
        rows, columns=["F1 (SD)" if table.f1_sd.notna().any() else "F1", "Difference (95% CI)"]
    )


def _named(variants: Iterable[str]) -> str:
    return text.listing(VARIANTS[name].label for name in variants)
