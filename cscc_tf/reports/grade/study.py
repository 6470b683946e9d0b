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
from cscc_tf.reports.design import (
    add_balance,
    add_flow,
    add_tuned,
    describe_software,
    methods_section,
    new_study_report,
    warn_of_familiar_centres,
)
from cscc_tf.reports.grade.baseline import add_baseline
from cscc_tf.reports.grade.performance import add_certainty, add_depth, add_performance
from cscc_tf.reports.grade.words import noun, nouns
from cscc_tf.reports.naming import study_name
from cscc_tf.reports.risk.words import DESIGN_TITLE
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen


def study_report(evaluation: Evaluation, out: Path) -> tuple[Report, list[str]]:
    options, method = model_options(evaluation), evaluation.study.method
    doing = "Grading" if evaluation.outcome.name == GRADE.name else f"Predicting {evaluation.outcome.name}"
    report = new_study_report(f"{doing} with {study_name(evaluation)}", evaluation)
    _add_design(report, evaluation)
    add_performance(report, evaluation)
    add_certainty(report, evaluation, options.coverage)
    add_depth(report, evaluation)
    add_examples(report, evaluation)
    add_localisation(report, evaluation)
    _add_methods(report, evaluation, options)
    section = report.section("Training", "How the models learnt.", part="Methods")
    if "history" in evaluation.tables:
        add_history(section, evaluation.tables["history"])
    if evaluation.trials:
        add_tuned(section, evaluation.tables["tuned"])
    warn_of_familiar_centres(report, evaluation.study)
    for warning in graph_warnings(evaluation) + _omissions(evaluation):
        report.warning(warning, paper=True)
    overruled = method.model.overruled(method.settings) if isinstance(method, Frozen) else []
    for warning in _fold_warnings(evaluation) + overruled:
        report.warning(warning)
    return report, [report.answers[0], *report.findings[1:], *report.warnings]


def _add_design(report: Report, evaluation: Evaluation) -> None:
    tested, tables = evaluation.findings["assessed"], evaluation.tables
    report.finding(
        f"{text.count(tested.slide.nunique(), 'slide')} of "
        f"{text.count(tested.patient_id.nunique(), 'patient')} were tested."
    )
    section = report.section(DESIGN_TITLE, "Who was tested, and how.", part="Patients")
    add_flow(section, evaluation)
    add_baseline(section, tables["baseline"], evaluation.outcome)
    add_balance(section.details("Each fold's patients"), evaluation, "slide")


def _add_methods(report: Report, evaluation: Evaluation, options: GradeOptions) -> None:
    one, many = noun(evaluation.outcome), nouns(evaluation.outcome)
    section = methods_section(report)
    section.paragraph(f"{describe_features(evaluation.inputs)} {describe_fitting(evaluation)}")
    section.paragraph(
        f"Each slide was given its most probable {one}, and a set of plausible {many} by conformal "
        f"prediction, calibrated for {text.percent(options.coverage)} coverage on patients held out of "
        f"training. The model was tested by {evaluation.design}. All slides of a patient stayed on one side "
        "of every split."
    )
    section.paragraph(describe_software(evaluation))
    report.section("Statistical methods", part="Methods", paper=True).paragraph(
        f"Macro means are over the {many} that occur among a fold's test slides. In a mean over folds, each "
        "fold counts by its slides. AUCs are not pooled, since each fold has its own model. The 95% interval "
        "of macro F1 comes from a Bayesian bootstrap of the test patients within each fold, and leaves out "
        "the variation that training on other patients would add. Proportions have Clopper-Pearson intervals "
        "at the effective sample size of slides clustered by patient. Agreement beyond chance was judged by "
        "a score test within folds, with its variance taken over patients"
        + ", and doubled since folds learn from each other" * (len(evaluation.study.folds) > 1)
        + "."
    )


def _omissions(evaluation: Evaluation) -> list[str]:
    predictions, found = evaluation.tables["predictions"], []
    name, levels, rows = evaluation.outcome.name, evaluation.outcome.levels, evaluation.study.cohort.rows
    if len(excluded := evaluation.excluded):
        lost = rows[name][rows.slide.isin(excluded.slide)].value_counts()
        listed = text.listing(f"{lost[level]:,} {level}" for level in levels if level in lost)
        found.append(
            f"{text.count(len(excluded), 'slide')} could not be used ({listed}). The figures omit them."
        )
    if withheld := len(predictions) - len(evaluation.findings["assessed"]):
        found.append(
            f"{text.count(withheld, evaluation.unit)} could not be assessed, because too much tissue was not "
            "scored. The figures omit them, and the `note` in predictions.csv says what to rescan."
        )
    return found


def _fold_warnings(evaluation: Evaluation) -> list[str]:
    predictions, calibration, found = evaluation.tables["predictions"], evaluation.tables["calibration"], []
    name, levels = evaluation.outcome.name, evaluation.outcome.levels
    for fold, learnt in zip(calibration.fold, calibration.learnt_grades, strict=True):
        tested = set(predictions[name][predictions.fold == fold])
        if unlearnt := [level for level in levels if level in tested and level not in learnt.split("|")]:
            found.append(
                f"Fold {fold} had no training slide whose {name} is {text.listing(unlearnt, 'or')}, so it "
                "could not learn or predict that."
            )
    if uncalibrated := int((calibration.plausible_from == 0).sum()):
        found.append(
            f"In {text.count(uncalibrated, 'fold')}, too few patients were held out to set the "
            f"shortlists, so each holds all the {nouns(evaluation.outcome)} that were learnt."
        )
    if empty := [fold.name for fold in evaluation.study.folds if not (predictions.fold == fold.name).any()]:
        found.append(f"No usable slide with an outcome was left to test in fold {text.listing(empty)}.")
    return found
