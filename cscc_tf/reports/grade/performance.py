"""Report sections on how well slides were graded, and on how sure the model was."""

from collections.abc import Mapping
from functools import partial

import pandas as pd

from analysis import text
from analysis.report import Report, Section
from cohorts.outcome import Outcome
from cscc_tf.reports.grade import plots
from cscc_tf.reports.grade.words import metric_labels, noun, nouns
from cscc_tf.study.evaluation.base import Evaluation

SHORT = {"n": "Slides", "f1": "Macro F1", "accuracy": "Accuracy", "auc": "AUC", "macro_auc": "Macro AUC"}
SHORT |= {"mcc": "MCC", "kappa": "Kappa", "coverage": "Set coverage", "set_size": "Set size"}
FEWEST_ERRORS = 5


def rounded(table: pd.DataFrame, headers: Mapping[str, str]) -> pd.DataFrame:
    """The columns that `headers` renames, as text with three decimals."""
    return (
        table[list(headers)].map(partial(text.number, digits=3), na_action="ignore").rename(columns=headers)
    )


def add_performance(report: Report, evaluation: Evaluation) -> None:
    """The first screen's figures and their section."""
    tables, outcome = evaluation.tables, evaluation.outcome
    folds, summary = tables["folds"], tables["metrics"].set_index("metric")
    _add_first_screen(report, evaluation, summary["mean"])
    _add_findings(report, evaluation, summary["mean"])
    section = report.section("Performance", "Every measure, overall and by fold and centre.", open=True)
    _add_metrics(section, summary, outcome, several_folds=len(folds) > 1)
    _by_group(section, folds, "fold", "folds")
    if "centres" in tables:
        _by_group(section, tables["centres"], "centre", "centres", "Performance by centre")
    lacking = folds[outcome.recall_columns].set_axis(outcome.levels, axis=1).dropna(axis=1, how="all").isna()
    if lacking.any(axis=None):
        report.warning(
            f"{text.count(int(lacking.any(axis=1).sum()), 'fold')} had no test slide whose {outcome.name} is "
            f"{text.listing(lacking.columns[lacking.any()], 'or')}. With all folds taken together, "
            f"macro F1 is {text.number(summary.pooled.f1)}.",
            paper=True,
        )


def _area(mean: pd.Series, outcome: Outcome) -> tuple[str, float]:
    return (
        ("macro AUC", mean["macro_auc"])
        if "macro_auc" in mean
        else (metric_labels(outcome)["auc"], mean["auc"])
    )


def _add_first_screen(report: Report, evaluation: Evaluation, mean: pd.Series) -> None:
    outcome, right, check = evaluation.outcome, evaluation.findings["right"], evaluation.findings["chance"]
    one, confusion = noun(outcome), evaluation.tables["confusion"]
    found = (
        f"gave the right {one} to {right.x:,} of {text.count(right.n, evaluation.unit)} "
        f"({text.percent(right.estimate)}), where luck would give {text.percent(check.chance)}."
    )
    report.answer(
        f"The model {found}" if check.above_chance else f"The model cannot be told from chance: it {found}"
    )
    counts = confusion.iloc[:, 1:].to_numpy()
    sizes = pd.Series(counts.sum(axis=1), confusion.iloc[:, 0])
    found_of = (counts.diagonal() / sizes)[sizes > 0].sort_values(kind="stable")
    if found_of.nunique() > 1:
        report.answer(
            f"By {one}, the share right ran from {text.percent(found_of.iloc[0])} ({found_of.index[0]}) to "
            f"{text.percent(found_of.iloc[-1])} ({found_of.index[-1]})."
        )
    if sizes.max() >= right.x and len(found_of) > 1:
        report.warning(
            f"Calling every slide {sizes.idxmax()} would be right at least as often "
            f"({text.percent(sizes.max() / right.n)}), though it would find no other {one}.",
            paper=True,
        )
    report.fact(
        f"Right {one}", text.percent(right.estimate), text.limits(right.low, right.high, text.percent, 0)
    )
    report.fact("Macro F1", text.number(mean.f1), text.limits(*evaluation.findings["f1"]))
    report.fact("AUC", text.number(_area(mean, outcome)[1]), f"mean over {nouns(outcome)}")
    if "kappa" in mean:
        report.fact("Kappa", text.number(mean.kappa), "near misses count less")
    if (errors := right.n - right.x) < FEWEST_ERRORS:
        report.warning(
            f"With only {text.count(errors, 'error')}, the interval of macro F1 is too narrow. Go by that of "
            "the share right.",
            paper=True,
        )
    caption = f"Each row is a {one} in the table, split by what the model said. The diagonal is right."
    report.summary.figure(plots.confusion_plot(confusion), "confusion", caption, paper="Confusion matrix")


def _add_findings(report: Report, evaluation: Evaluation, mean: pd.Series) -> None:
    folds, outcome = len(evaluation.tables["folds"]), evaluation.outcome
    over = f"mean of {folds} folds" if folds > 1 else "on the test slides"
    right, (area, value) = evaluation.findings["right"], _area(mean, outcome)
    report.finding(
        f"Macro F1 was {text.number(mean.f1)} ({text.limits(*evaluation.findings['f1'])}; {over}), and "
        f"accuracy {text.percent_interval(right.estimate, right.low, right.high)}. The {area} was "
        f"{text.number(value)}, where 0.5 is chance."
    )


def _add_metrics(section: Section, summary: pd.DataFrame, outcome: Outcome, several_folds: bool) -> None:
    headers = (
        {"mean": "Mean over folds", "sd": "SD", "pooled": "Pooled"} if several_folds else {"mean": "Value"}
    )
    shown = rounded(summary, headers).assign(**({"Folds": summary.folds} if several_folds else {}))
    section.table(
        shown.rename(index=metric_labels(outcome)).reset_index(names="Metric"),
        "On the test slides." + " SD is the standard deviation over folds." * several_folds,
        name="metrics",
        data=summary.reset_index(names="metric"),
        paper="Performance",
    )


def _by_group(section: Section, table: pd.DataFrame, column: str, name: str, paper: str = "") -> None:
    measures = rounded(table, {key: label for key, label in SHORT.items() if key in table and key != "n"})
    shown = table[[column, "n"]].join(measures).sort_values(column)
    section.details(f"By {column}").table(
        shown.rename(columns=SHORT | {column: column.capitalize()}),
        "MCC is Matthews correlation.",
        name=name,
        paper=paper,
        data=table,
    )


def add_certainty(report: Report, evaluation: Evaluation, coverage: float) -> None:
    covered, size = evaluation.tables["grade_sets"].iloc[0][["coverage", "set_size"]]
    one, many = noun(evaluation.outcome), nouns(evaluation.outcome)
    report.answer(
        f"It also gives each slide a shortlist of plausible {many}, {size:.1f} on average. That held the "
        f"true one for {text.percent(covered)} of slides."
    )
    report.finding(
        f"The {text.percent(coverage)} conformal sets held the true {one} for {text.percent(covered)} of "
        f"slides, with {size:.2f} {many} on average."
    )
    section = report.section("Certainty", "The shortlists, and accuracy without the least certain slides.")
    section.paragraph(
        f"Each slide has a shortlist (a conformal set) of {many}, calibrated on patients held out of "
        "training. The stated rate holds on average, for patients like those. It need not hold for each "
        f"{one}, or at a new centre."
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
            f"The shortlist held the truth clearly less often than the {text.percent(coverage)} aimed at for "
            f"{text.listing(short)}.",
            paper=True,
        )
    held = [text.percent_interval(row.coverage, row.ci_low, row.ci_high) for row in rows.itertuples()]
    shown = pd.DataFrame(
        {"In the table": rows.index, "Slides": rows.n, "Coverage (95% CI)": held, "Mean size": rows.set_size}
    )
    section.table(
        shown,
        "How often a slide's set held the truth.",
        name="grade_sets",
        data=sets,
        paper="Coverage and size of the conformal sets",
    )


def _add_referral(section: Section, evaluation: Evaluation) -> None:
    """How much better the model does without its least certain slides, and without unfamiliar ones."""
    aside = evaluation.tables["set_aside"]
    caption = "Accuracy, with its 95% interval, as the slides with the lowest top probability are set aside."
    section.figure(plots.set_aside_plot(aside), "set_aside", caption)
    if (flagged := evaluation.findings["assessed"].unfamiliar != "").any():
        accuracy = evaluation.findings["accuracy_if_unfamiliar"]
        rest = "" if flagged.all() else f" and {text.percent(accuracy[False])} on the rest"
        section.paragraph(
            f"{text.count(int(flagged.sum()), evaluation.unit)} ({text.percent(flagged.mean())}) looked "
            "unlike the training slides; predictions.csv says why. Accuracy was "
            f"{text.percent(accuracy[True])} on these{rest}."
        )


def add_depth(report: Report, evaluation: Evaluation) -> None:
    """The depth head's error, and whether thicker tumours have worse grades."""
    if "depth_by_grade" not in evaluation.tables:
        return
    section = report.section("Depth", "Thickness, as predicted and by grade.")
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
