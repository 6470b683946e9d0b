"""Report sections on how well slides were graded, and on how sure the model was."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from analysis import text
from analysis.report import Report, Section
from cohorts.outcome import GRADE, Outcome
from cscc_tf.reports.grade import plots
from cscc_tf.reports.grade.words import metric_labels, noun, nouns
from cscc_tf.study.evaluation.base import Evaluation

SHORT = {"n": "Slides", "f1": "Macro F1", "accuracy": "Accuracy", "auc": "AUC", "macro_auc": "Macro AUC"}
SHORT |= {"mcc": "MCC", "kappa": "Kappa", "coverage": "Set coverage", "set_size": "Set size"}
FEWEST_ERRORS = 5
INTERVAL_NOTE = (
    "The 95% interval comes from resampling the test patients within each fold. It leaves out the variation "
    "that training on other patients would add."
)


def rounded(table: pd.DataFrame, headers: Mapping[str, str]) -> pd.DataFrame:
    """The columns that `headers` renames, as text with three decimals."""
    return (
        table[list(headers)].map(partial(text.number, digits=3), na_action="ignore").rename(columns=headers)
    )


def add_performance(report: Report, evaluation: Evaluation) -> None:
    """The first screen's figures and their section."""
    tables, outcome = evaluation.tables, evaluation.outcome
    folds, summary = tables["folds"], tables["metrics"].set_index("metric")
    _add_headline(report, evaluation, summary["mean"])
    section = report.section("Performance")
    section.figure(
        plots.confusion_plot(tables["confusion"]),
        "confusion",
        "All test slides. Percentages are of each row.",
    )
    _add_metrics(section, summary, outcome, several_folds=len(folds) > 1)
    _by_group(section, folds, "fold", "folds")
    if "centres" in tables:
        _by_group(section, tables["centres"], "centre", "centres")
    lacking = folds[outcome.recall_columns].set_axis(outcome.levels, axis=1).dropna(axis=1, how="all").isna()
    if lacking.any(axis=None):
        report.warning(
            f"{text.count(int(lacking.any(axis=1).sum()), 'fold')} had no test slide whose {outcome.name} is "
            f"{text.listing(lacking.columns[lacking.any()], 'or')}. Their macro means cover fewer: "
            f"compare the pooled macro F1, {text.number(summary.pooled.f1)}."
        )


def _add_headline(report: Report, evaluation: Evaluation, mean: pd.Series) -> None:
    folds, outcome = len(evaluation.tables["folds"]), evaluation.outcome
    over = f"mean of {folds} folds" if folds > 1 else "on the test slides"
    interval, right = text.limits(*evaluation.findings["f1"]), evaluation.findings["right"]
    report.answer(
        f"Macro F1 was {text.number(mean.f1)} ({interval}; {over}), "
        f"and {right.x:,} of {text.count(right.n, 'slide')} ({text.percent(right.estimate)}) got the right "
        f"{noun(outcome)}."
    )
    report.fact("Macro F1", text.number(mean.f1), interval)
    labels = metric_labels(outcome) | {"kappa": "Weighted kappa", "macro_auc": "Macro AUC"}
    for name in mean.index.intersection(["kappa", "macro_auc"] + ["auc"] * (outcome != GRADE)):
        report.fact(labels[name], text.number(mean[name]), over)
    area = "macro_auc" if "macro_auc" in mean else "auc"
    report.answer(
        f"The {labels[area].replace('Macro', 'macro')} was {text.number(mean[area])}, where 0.5 is chance."
    )
    if (errors := right.n - right.x) < FEWEST_ERRORS:
        report.warning(
            f"With {text.count(errors, 'error')} to resample, the interval of macro F1 is too narrow. Go by "
            f"accuracy: {text.percent_interval(right.estimate, right.low, right.high)}."
        )


def _add_metrics(section: Section, summary: pd.DataFrame, outcome: Outcome, several_folds: bool) -> None:
    headers = (
        {"mean": "Mean over folds", "sd": "SD", "pooled": "Pooled"} if several_folds else {"mean": "Value"}
    )
    shown = rounded(summary, headers).assign(**({"Folds": summary.folds} if several_folds else {}))
    section.table(
        shown.rename(index=metric_labels(outcome)).reset_index(names="Metric"),
        "Metrics on the test slides.",
        name="metrics",
        data=summary.reset_index(names="metric"),
    )
    section.note(
        f"Macro means are over the {nouns(outcome)} that occur among a fold's test slides. In the mean over "
        "folds, each counts by its slides. AUCs are not pooled, since each fold has its own model. "
        f"{INTERVAL_NOTE}"
    )


def _by_group(section: Section, table: pd.DataFrame, column: str, name: str) -> None:
    shown = table[[column, *(key for key in SHORT if key in table)]].sort_values(column)
    section.details(f"By {column}").table(
        shown.rename(columns=SHORT | {column: column.capitalize()}),
        f"Metrics of each {column}.",
        name=name,
        data=table,
    )


def add_certainty(report: Report, evaluation: Evaluation, coverage: float) -> None:
    covered, size = evaluation.tables["grade_sets"].iloc[0][["coverage", "set_size"]]
    one, many = noun(evaluation.outcome), nouns(evaluation.outcome)
    report.answer(
        f"The {text.percent(coverage)} sets of plausible {many} held the true one for "
        f"{text.percent(covered)} of slides, with {size:.2f} {many} on average."
    )
    report.fact(
        "Coverage of the sets",
        text.percent(covered),
        f"aim {text.percent(coverage)}; mean size {size:.2f}",
    )
    section = report.section("Certainty")
    section.paragraph(
        f"Each slide has a set of plausible {many}, calibrated on patients held out of training. The stated "
        f"rate holds on average, for patients like those. It need not hold for each {one}, or at a new "
        "centre."
    )
    _add_sets_by_grade(report, section, evaluation.tables["grade_sets"], coverage)
    _add_referral(section, evaluation)


def _add_sets_by_grade(report: Report, section: Section, sets: pd.DataFrame, coverage: float) -> None:
    rows = sets.set_index(sets.columns[0])
    if short := [
        f"{row.Index} slides ({text.percent(row.coverage)})"
        for row in rows.itertuples()
        if row.ci_high < coverage
    ]:
        report.warning(
            f"The sets held the truth clearly less often than {text.percent(coverage)} of the "
            f"time for {text.listing(short)}."
        )
    held = [text.percent_interval(row.coverage, row.ci_low, row.ci_high) for row in rows.itertuples()]
    shown = pd.DataFrame(
        {"In the table": rows.index, "Slides": rows.n, "Coverage (95% CI)": held, "Mean size": rows.set_size}
    )
    section.table(shown, "Coverage and size of the sets.", name="grade_sets", data=sets)


def _add_referral(section: Section, evaluation: Evaluation) -> None:
    """How much better the model does without its least certain slides, and without unfamiliar ones."""
    aside = evaluation.tables["set_aside"]
    caption = "Accuracy, with its 95% interval, as the slides with the lowest top probability are set aside."
    section.figure(plots.set_aside_plot(aside), "set_aside", caption)
    if (flagged := evaluation.findings["assessed"].unfamiliar != "").any():
        accuracy = evaluation.findings["accuracy_if_unfamiliar"]
        rest = "" if flagged.all() else f" and {text.percent(accuracy[False])} on the rest"
        section.paragraph(
            f"{text.count(int(flagged.sum()), 'slide')} ({text.percent(flagged.mean())}) looked unlike the "
            f"training slides; predictions.csv says why. Accuracy was {text.percent(accuracy[True])} "
            f"on these{rest}."
        )


def add_depth(report: Report, evaluation: Evaluation) -> None:
    """The depth head's error, and whether thicker tumours have worse grades."""
    if "depth_by_grade" not in evaluation.tables:
        return
    section = report.section("Depth")
    if "depth_error" in evaluation.findings:
        both, found = evaluation.findings["depth_error"]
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
    (groups, p), pairs = evaluation.findings["depth_by_level"], evaluation.tables["depth_by_grade"]
    name = evaluation.outcome.name
    caption = (
        f"Stated thickness by each tumour's {name} (the last listed, if several). Kruskal-Wallis "
        f"{text.p_phrase(p)}."
    )
    section.figure(plots.depth_by_grade_plot(groups), "depth_by_grade", caption)
    shown = pairs.assign(p=pairs.p.map(text.p_value), p_holm=pairs.p_holm.map(text.p_value))
    headers = {"first": name, "second": "Against", "p_holm": "p, Holm-adjusted"}
    section.table(
        shown.rename(columns=headers),
        "Dunn's tests of thickness.",
        name="depth_by_grade",
        data=pairs,
    )
