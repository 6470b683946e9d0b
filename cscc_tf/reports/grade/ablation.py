"""The report of `cscc ablate grade`: the paper's three tables, with spread and paired differences."""

from collections.abc import Mapping

import pandas as pd

from analysis import text
from analysis.report import Report
from cohorts.schema import GRADES
from cscc_tf.grading import metrics
from cscc_tf.grading.variants import REFERENCE, TABLES, VARIANTS
from cscc_tf.reports.grade import plots
from cscc_tf.reports.grade.performance import INTERVAL_NOTE, limits

COLUMNS = {"precision": "Precision", "recall": "Recall", **{grade: grade.capitalize() for grade in GRADES}}
COLUMNS |= {"auc": "AUC", "mcc": "MCC", "kappa": "Kappa"}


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
    _add_answers(report, summary.set_index("variant"), reference)
    for name, reason in skipped.items():
        report.warning(f"{VARIANTS[name].label} was left out: {reason}")
    if excluded:
        report.warning(f"{text.count(excluded, 'slide')} could not be used; excluded.csv says why.")
    labels, by_fold = (
        [VARIANTS[name].label for name in summary.variant],
        [own.to_numpy() for _, own in folds.groupby("variant", sort=False).f1],
    )
    report.summary.figure(
        plots.ablation_plot(labels, summary, by_fold),
        "ablation",
        "Mean macro F1 with its 95% interval. Grey ticks are single folds.",
    )
    report.data("ablation", summary)
    report.data("folds", folds)
    for name, (title, variants) in TABLES.items():
        if own := [variant for variant in variants if variant in predictions]:
            table = summary.set_index("variant").loc[own].reset_index()
            caption = (
                f"Means over folds; grades show recall. Differences are from {VARIANTS[reference].label}."
            )
            report.section(title).table(_shown(table), caption, name=name, data=table)
    report.section("How to read this").bullets(
        [
            f"{INTERVAL_NOTE} Differences are paired by patient, and are not adjusted for the number of "
            "models.",
            "Every model has the same sampler, optimiser settings and choice of epoch; none was tuned for "
            "itself.",
            "Picking the best row and quoting its figure is selection on the test patients. To choose a "
            "model and test it honestly, use `cscc validate grade --tune N`.",
        ]
    )


def _add_answers(report: Report, summary: pd.DataFrame, reference: str) -> None:
    own, others = summary.loc[reference], summary.drop(reference)
    report.answer(
        f"{VARIANTS[reference].label} had a macro F1 of {text.interval(own.f1, own.f1_low, own.f1_high, 3)}."
    )
    if len(others):
        worse, better = int((others.difference_high < 0).sum()), int((others.difference_low > 0).sum())
        report.answer(
            f"Of {text.count(len(others), 'other model')}, {worse} did worse and {better} better by their "
            f"paired 95% intervals; {len(others) - worse - better} could not be told apart from it."
        )


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for row in table.to_dict("records"):
        spread = "" if pd.isna(row["f1_sd"]) else f" ({row['f1_sd']:.3f})"
        gain = text.interval(row["difference"], row["difference_low"], row["difference_high"], 3, signed=True)
        rows.append(
            {"Model": VARIANTS[row["variant"]].label, "F1 (SD)": f"{row['f1']:.3f}{spread}"}
            | {"Difference (95% CI)": None if row["variant"] == row["against"] else gain}
            | {
                label: None if pd.isna(row[name]) else text.number(row[name], 3)
                for name, label in COLUMNS.items()
            }
        )
    return pd.DataFrame(rows)
