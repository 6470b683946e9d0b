"""The report of `cscc validate grade`."""

from pathlib import Path

from analysis import text
from analysis.report import Report
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.variants import describe
from cscc_tf.reports.bags.maps import add_examples, add_localisation
from cscc_tf.reports.bags.methods import add_history, describe_features, describe_training, model_options
from cscc_tf.reports.design import add_balance, add_flow, new_study_report
from cscc_tf.reports.grade.performance import add_certainty, add_depth, add_performance
from cscc_tf.reports.tripod import add_tripod
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen


def study_report(evaluation: Evaluation, out: Path) -> tuple[Report, list[str]]:
    options, method = model_options(evaluation), evaluation.study.method
    model = "a model tuned inside each fold" if evaluation.trials else describe(options)
    report = new_study_report(f"Grading with {model}", evaluation)
    add_performance(report, evaluation)
    add_certainty(report, evaluation, options.coverage)
    add_depth(report, evaluation)
    add_examples(report, evaluation)
    add_localisation(report, evaluation)
    section = report.section("Design")
    section.paragraph(f"{describe_features(evaluation.inputs)} {_methods(evaluation, options)}")
    add_flow(section, evaluation)
    add_balance(section, evaluation, "slide")
    if "history" in evaluation.tables:
        add_history(section, evaluation.tables["history"])
    for warning in _warnings(evaluation) + (
        method.model.overruled(method.settings) if isinstance(method, Frozen) else []
    ):
        report.warning(warning)
    add_tripod(report, _tripod_answers(evaluation, options, report))
    return report, [*report.answers, *report.warnings]


def _methods(evaluation: Evaluation, options: GradeOptions) -> str:
    if evaluation.trials:
        return "Each fold searched for its settings without its test patients; trials.csv has every trial."
    return describe_training(options)


def _warnings(evaluation: Evaluation) -> list[str]:
    predictions, calibration, found = evaluation.tables["predictions"], evaluation.tables["calibration"], []
    name, levels, rows = evaluation.outcome.name, evaluation.outcome.levels, evaluation.study.cohort.rows
    if len(excluded := evaluation.excluded):
        lost = rows[name][rows.slide.isin(excluded.slide)].value_counts()
        listed = text.listing(f"{lost[level]:,} {level}" for level in levels if level in lost)
        found.append(
            f"{text.count(len(excluded), 'slide')} could not be used ({listed}). The figures omit them."
        )
    for fold, learnt in zip(calibration.fold, calibration.learnt_grades, strict=True):
        tested = set(predictions[name][predictions.fold == fold])
        if unlearnt := [level for level in levels if level in tested and level not in learnt.split("|")]:
            found.append(
                f"Fold {fold} had no training slide graded {text.listing(unlearnt, 'or')}, so it could not "
                "learn that grade."
            )
    if uncalibrated := int((calibration.plausible_from == 0).sum()):
        found.append(
            f"In {text.count(uncalibrated, 'fold')}, too few patients were held out to calibrate the grade "
            "sets, so each set holds all four grades."
        )
    if empty := [fold.name for fold in evaluation.study.folds if not (predictions.fold == fold.name).any()]:
        found.append(f"No usable slide with a grade was left to test in fold {text.listing(empty)}.")
    return found


def _tripod_answers(evaluation: Evaluation, options: GradeOptions, report: Report) -> dict[str, str]:
    answers = {
        "7": describe_features(evaluation.inputs),
        "9a": "The image alone: no clinical variable was a predictor.",
        "11": "Slides without a grade, and unreadable ones, were left out and are counted in the flow.",
        "12a": f"The model was tested by {evaluation.design}; splits.csv gives each patient's side.",
        "12b": "Features were standardised on the training slides."
        if options.standardise
        else "Features were used unscaled.",
        "12c": _methods(evaluation, options),
        "12e": "Macro F1, precision and recall; recall by grade; weighted kappa, Matthews correlation, AUC.",
        "12f": "The model was not updated.",
        "12g": "Tile features were pooled into one probability per grade and slide.",
        "13": "Slides were drawn with class balancing, so the probabilities do not reflect prevalence."
        if options.balance
        else "No correction was made.",
        "15": "The most probable grade, and a conformal set of plausible grades.",
        "20a": "See the flow under Design.",
        "21": "See the class balance under Design.",
        "23a": " ".join(report.answers),
    }
    if "centres" in evaluation.tables:
        answers |= {"12d": "Every metric was computed for each centre.", "23b": "See centres.csv."}
    return answers
