"""The report of `cscc validate grade`."""

from pathlib import Path

from analysis import text
from analysis.report import Report
from cohorts.outcome import GRADE
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.reports.bags.maps import add_examples, add_localisation
from cscc_tf.reports.bags.methods import (
    add_history,
    describe_features,
    describe_fitting,
    graph_warnings,
    model_options,
)
from cscc_tf.reports.design import add_balance, add_flow, add_tuned, new_study_report
from cscc_tf.reports.grade.performance import add_certainty, add_depth, add_performance
from cscc_tf.reports.grade.words import noun, nouns
from cscc_tf.reports.naming import study_name
from cscc_tf.reports.tripod import add_tripod
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen


def study_report(evaluation: Evaluation, out: Path) -> tuple[Report, list[str]]:
    options, method = model_options(evaluation), evaluation.study.method
    doing = "Grading" if evaluation.outcome.name == GRADE.name else f"Predicting {evaluation.outcome.name}"
    report = new_study_report(f"{doing} with {study_name(evaluation)}", evaluation)
    add_performance(report, evaluation)
    add_certainty(report, evaluation, options.coverage)
    add_depth(report, evaluation)
    add_examples(report, evaluation)
    add_localisation(report, evaluation)
    section = report.section("Design")
    section.paragraph(f"{describe_features(evaluation.inputs)} {describe_fitting(evaluation)}")
    add_flow(section, evaluation)
    add_balance(section, evaluation, "slide")
    if "history" in evaluation.tables:
        add_history(section, evaluation.tables["history"])
    if evaluation.trials:
        add_tuned(section, evaluation.tables["tuned"])
    for warning in (
        graph_warnings(evaluation)
        + _warnings(evaluation)
        + (method.model.overruled(method.settings) if isinstance(method, Frozen) else [])
    ):
        report.warning(warning)
    add_tripod(report, _tripod_answers(evaluation, options, report))
    return report, [*report.answers, *report.warnings]


def _warnings(evaluation: Evaluation) -> list[str]:
    predictions, calibration, found = evaluation.tables["predictions"], evaluation.tables["calibration"], []
    name, levels, rows = evaluation.outcome.name, evaluation.outcome.levels, evaluation.study.cohort.rows
    if len(excluded := evaluation.excluded):
        lost = rows[name][rows.slide.isin(excluded.slide)].value_counts()
        listed = text.listing(f"{lost[level]:,} {level}" for level in levels if level in lost)
        found.append(
            f"{text.count(len(excluded), 'slide')} could not be used ({listed}). The figures omit them."
        )
    if withheld := len(predictions) - len(evaluation.findings["assessed"]):
        found.append(
            f"{text.count(withheld, 'slide')} could not be assessed, because too much tissue was not "
            "scored. The figures omit them, and the `note` in predictions.csv says what to rescan."
        )
    for fold, learnt in zip(calibration.fold, calibration.learnt_grades, strict=True):
        tested = set(predictions[name][predictions.fold == fold])
        if unlearnt := [level for level in levels if level in tested and level not in learnt.split("|")]:
            found.append(
                f"Fold {fold} had no training slide whose {name} is {text.listing(unlearnt, 'or')}, so it "
                "could not learn or predict that."
            )
    if uncalibrated := int((calibration.plausible_from == 0).sum()):
        found.append(
            f"In {text.count(uncalibrated, 'fold')}, too few patients were held out to calibrate the "
            f"sets, so each holds all the {nouns(evaluation.outcome)} that were learnt."
        )
    if empty := [fold.name for fold in evaluation.study.folds if not (predictions.fold == fold.name).any()]:
        found.append(f"No usable slide with an outcome was left to test in fold {text.listing(empty)}.")
    return found


def _tripod_answers(evaluation: Evaluation, options: GradeOptions, report: Report) -> dict[str, str]:
    answers = {
        "7": describe_features(evaluation.inputs),
        "9a": "The image alone: no clinical variable was a predictor.",
        "11": "Slides without an outcome, and unreadable ones, were left out and are counted in the flow.",
        "12a": f"The model was tested by {evaluation.design}; splits.csv gives each patient's side.",
        "12b": "Features were standardised on the training slides."
        if options.standardise
        else "Features were used unscaled.",
        "12c": describe_fitting(evaluation),
        "12e": "Macro F1, and the other measures in metrics.csv.",
        "12f": "The model was not updated.",
        "12g": f"Tile features were pooled into one probability per {noun(evaluation.outcome)} and slide.",
        "13": (
            "The outcome's values were balanced in training, so the probabilities do not reflect prevalence."
        )
        if options.balance
        else "No correction was made.",
        "15": f"The most probable {noun(evaluation.outcome)}, and a conformal set of plausible ones.",
        "20a": "See the flow under Design.",
        "21": "See the class balance under Design.",
        "23a": " ".join(report.answers),
    }
    if "centres" in evaluation.tables:
        answers |= {"12d": "Every metric was computed for each centre.", "23b": "See centres.csv."}
    return answers
