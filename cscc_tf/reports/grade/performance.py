"""Report sections on how well slides were graded, and on how sure the model was."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from analysis import text
from analysis.auc import auc
from analysis.groups import kruskal_dunn
from analysis.proportions import share
from analysis.report import Report, Section
from cohorts.schema import GRADES
from cscc_tf.grading import metrics
from cscc_tf.reports.grade import plots

LABELS = {
    "f1": "Macro F1",
    "precision": "Macro precision",
    "recall": "Macro recall",
    **{grade: f"Recall, {grade}" for grade in GRADES},
    "accuracy": "Accuracy",
    "auc": "AUC, moderate or poor against the rest",
    "auc_tumours": "AUC, among tumour slides",
    "mcc": "Matthews correlation",
    "kappa": "Weighted kappa (quadratic)",
    "coverage": "Grade sets that hold the true grade",
    "set_size": "Grades per set",
    "depth_mae": "Depth error (mean absolute, mm)",
    "depth_mae_of_median": "The same, for the training median",
}
SHORT = {
    "n": "Slides",
    "f1": "Macro F1",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "mcc": "MCC",
    "kappa": "Kappa",
}
SHORT |= {"coverage": "Set coverage", "set_size": "Set size"}
FEWEST_ERRORS = 5
INTERVAL_NOTE = (
    "The 95% interval comes from resampling the test patients within each fold. It leaves out the variation "
    "that training on other patients would add."
)


def limits(resampled: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)


def rounded(table: pd.DataFrame, headers: Mapping[str, str]) -> pd.DataFrame:
    """The columns that `headers` renames, as text with three decimals."""
    return (
        table[list(headers)].map(partial(text.number, digits=3), na_action="ignore").rename(columns=headers)
    )


def add_performance(report: Report, predictions: pd.DataFrame, seed: int) -> None:
    """The first screen's figures and their section."""
    folds = metrics.by_group(predictions, "fold")
    values = folds.drop(columns=["fold", "n"])
    summary = pd.DataFrame({"mean": values.mean(), "sd": values.std(), "folds": values.count()})
    summary["pooled"] = pd.Series(metrics.summarise(predictions)).drop(["auc", "auc_tumours"])
    _add_headline(report, predictions, summary["mean"], seed)
    section = report.section("Grading performance")
    counts = metrics.confusion(metrics.codes(predictions.grade), metrics.codes(predictions.predicted))
    section.figure(plots.confusion_plot(counts), "confusion", "All test slides. Percentages are of each row.")
    named = pd.DataFrame(counts, pd.Index(GRADES, name="grade"), GRADES).add_prefix("predicted_")
    report.data("confusion", named.reset_index())
    _add_metrics(section, summary, several_folds=len(folds) > 1)
    _by_group(section, folds, "fold", "folds")
    if predictions.centre.nunique() > 1:
        _by_group(section, _by_centre(predictions), "centre", "centres")
    lacking = folds[[grade for grade in GRADES if (predictions.grade == grade).any()]].isna()
    if lacking.any(axis=None):
        report.warning(
            f"{text.count(int(lacking.any(axis=1).sum()), 'fold')} had no test slide graded "
            f"{text.listing(lacking.columns[lacking.any()], 'or')}. Their macro means cover fewer grades: "
            f"compare the pooled macro F1, {text.number(summary.pooled.f1)}."
        )


def _add_headline(report: Report, predictions: pd.DataFrame, mean: pd.Series, seed: int) -> None:
    folds = predictions.fold.nunique()
    over = f"mean of {folds} folds" if folds > 1 else "on the test slides"
    interval = text.limits(*limits(metrics.resampled_f1(predictions, seed)))
    right = share(predictions.grade == predictions.predicted, cluster=predictions.patient_id)
    report.answer(
        f"Macro F1 was {text.number(mean.f1)} ({interval}; {over}), "
        f"and {right.x:,} of {text.count(right.n, 'slide')} ({text.percent(right.estimate)}) got the right "
        "grade."
    )
    report.fact("Macro F1", text.number(mean.f1), interval)
    report.fact("Weighted kappa", text.number(mean.kappa), over)
    report.fact("AUC, moderate or poor", text.number(mean.auc), over)
    if (errors := right.n - right.x) < FEWEST_ERRORS:
        report.warning(
            f"With {text.count(errors, 'error')} to resample, the interval of macro F1 is too narrow. Go by "
            f"accuracy: {text.percent_interval(right.estimate, right.low, right.high)}."
        )


def _add_metrics(section: Section, summary: pd.DataFrame, several_folds: bool) -> None:
    headers = (
        {"mean": "Mean over folds", "sd": "SD", "pooled": "Pooled"} if several_folds else {"mean": "Value"}
    )
    shown = rounded(summary, headers).assign(**({"Folds": summary.folds} if several_folds else {}))
    section.table(
        shown.rename(index=LABELS).reset_index(names="Metric"),
        "Metrics on the test slides.",
        name="metrics",
        data=summary.reset_index(names="metric"),
    )
    section.note(
        "Macro means are over the grades that occur among a fold's test slides. AUCs are not pooled, since "
        f"each fold has its own model. {INTERVAL_NOTE}"
    )


def _by_centre(predictions: pd.DataFrame) -> pd.DataFrame:
    table = metrics.by_group(predictions, "centre").drop(columns="auc_tumours")
    centres = (rows for _, rows in predictions.groupby("centre", sort=False))
    table["auc"] = [
        auc(
            metrics.codes(rows.grade) >= metrics.FIRST_HIGH_RISK,
            rows.p_moderate + rows.p_poor,
            fold=rows.fold,
        ).auc
        for rows in centres
    ]
    return table.sort_values("centre", ignore_index=True)


def _by_group(section: Section, table: pd.DataFrame, column: str, name: str) -> None:
    shown = table[[column, *(key for key in SHORT if key in table)]].sort_values(column)
    section.details(f"By {column}").table(
        shown.rename(columns=SHORT | {column: column.capitalize()}),
        f"Metrics of each {column}.",
        name=name,
        data=table,
    )


def add_certainty(report: Report, predictions: pd.DataFrame, coverage: float) -> None:
    covered = share(metrics.covered(predictions), cluster=predictions.patient_id)
    size = predictions.set_size.mean()
    report.answer(
        f"The {text.percent(coverage)} sets of plausible grades held the true one for "
        f"{text.percent(covered.estimate)} of slides, with {size:.2f} grades on average."
    )
    report.fact(
        "Grade sets' coverage",
        text.percent(covered.estimate),
        f"aim {text.percent(coverage)}; mean size {size:.2f}",
    )
    section = report.section("Certainty")
    section.paragraph(
        "Each slide has a set of plausible grades, calibrated on patients held out of training. The stated "
        "rate holds on average, for patients like those. It need not hold for each grade, or at a new centre."
    )
    _add_sets_by_grade(report, section, predictions, coverage)
    _add_referral(report, section, predictions)


def _add_sets_by_grade(report: Report, section: Section, predictions: pd.DataFrame, coverage: float) -> None:
    held = metrics.covered(predictions)
    groups = {"all": np.ones(len(held), bool)} | {g: (predictions.grade == g).to_numpy() for g in GRADES}
    shares = {
        name: share(held[own], cluster=predictions.patient_id[own])
        for name, own in groups.items()
        if own.any()
    }
    if short := [
        f"{name} slides ({text.percent(p.estimate)})" for name, p in shares.items() if p.high < coverage
    ]:
        report.warning(
            f"The grade sets held the true grade clearly less often than {text.percent(coverage)} of the "
            f"time for {text.listing(short)}."
        )
    sets = pd.DataFrame(
        [
            (name, p.n, p.estimate, p.low, p.high, predictions.set_size[groups[name]].mean())
            for name, p in shares.items()
        ],
        columns=["grade", "n", "coverage", "ci_low", "ci_high", "set_size"],
    )
    shown = pd.DataFrame({"True grade": sets.grade, "Slides": sets.n, "Mean size": sets.set_size})
    shown.insert(
        2, "Coverage (95% CI)", [text.percent_interval(p.estimate, p.low, p.high) for p in shares.values()]
    )
    section.table(shown, "Coverage and size of the grade sets.", name="grade_sets", data=sets)


def _add_referral(report: Report, section: Section, predictions: pd.DataFrame) -> None:
    """How much better the model does without its least certain slides, and without unfamiliar ones."""
    aside = metrics.accuracy_when_setting_aside(predictions)
    caption = "Accuracy, with its 95% interval, as the slides with the lowest top probability are set aside."
    section.figure(plots.set_aside_plot(aside), "set_aside", caption)
    report.data("set_aside", aside)
    if (flagged := predictions.unfamiliar != "").any():
        right = predictions.grade == predictions.predicted
        rest = "" if flagged.all() else f" and {text.percent(right[~flagged].mean())} on the rest"
        section.paragraph(
            f"{text.count(int(flagged.sum()), 'slide')} ({text.percent(flagged.mean())}) looked unlike the "
            f"training slides; predictions.csv says why. Accuracy was {text.percent(right[flagged].mean())} "
            f"on these{rest}."
        )


def add_depth(report: Report, predictions: pd.DataFrame) -> None:
    """The depth head's error, and whether thicker tumours have worse grades."""
    measured = predictions[predictions.thickness_mm.notna()]
    if measured.empty:
        return
    section = report.section("Depth")
    if "predicted_thickness_mm" in measured and len(both := measured.dropna(subset="predicted_thickness_mm")):
        found = metrics.summarise(both)
        section.paragraph(
            f"On {text.count(len(both), 'tumour slide')}, the predicted thickness was off by "
            f"{found['depth_mae']:.2f} mm on average. Always predicting the training median was off by "
            f"{found['depth_mae_of_median']:.2f} mm."
        )
        section.figure(
            plots.depth_error_plot(both.thickness_mm, both.predicted_thickness_mm),
            "depth_error",
            "Predicted against stated thickness.",
        )
    # A tumour has one thickness, so counting each of its slides would overstate the evidence.
    tumours = measured.iloc[np.argsort(metrics.codes(measured.grade), kind="stable")].drop_duplicates(
        "tumour_id", keep="last"
    )
    test = kruskal_dunn(
        tumours.thickness_mm, tumours.grade, [g for g in GRADES[1:] if (tumours.grade == g).any()]
    )
    caption = (
        f"Stated thickness by the worst stated grade of each tumour. Kruskal-Wallis {text.p_phrase(test.p)}."
    )
    section.figure(plots.depth_by_grade_plot(tumours), "depth_by_grade", caption)
    shown = test.pairs.assign(p=test.pairs.p.map(text.p_value), p_holm=test.pairs.p_holm.map(text.p_value))
    headers = {"first": "Grade", "second": "Against", "p_holm": "p, Holm-adjusted"}
    section.table(
        shown.rename(columns=headers),
        "Dunn's tests of thickness between grades.",
        name="depth_by_grade",
        data=test.pairs,
    )
