"""The report of `cscc validate grade`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Report
from cohorts.schema import GRADES
from cohorts.splits import Fold
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.settings import Settings
from cscc_tf.grading.data import GradeData
from cscc_tf.grading.variants import describe
from cscc_tf.reports.design import Step, add_balance, add_flow, new_study_report
from cscc_tf.reports.grade.maps import add_examples, add_localisation
from cscc_tf.reports.grade.performance import add_certainty, add_depth, add_performance
from cscc_tf.reports.grade.training import add_history, describe_features, describe_training
from cscc_tf.reports.tripod import add_tripod


@dataclass(frozen=True, eq=False)
class GradeStudy:
    table: Path
    cohort: pd.DataFrame
    data: GradeData
    folds: Sequence[Fold]
    tables: Mapping[str, pd.DataFrame]
    """predictions, tiles and calibration; history if models were trained, and trials if they were tuned."""
    options: GradeOptions
    design: str
    """A phrase that can follow "tested by"."""


def study_report(study: GradeStudy, settings: Settings, excluded: pd.DataFrame) -> Report:
    predictions, tiles = study.tables["predictions"], study.tables["tiles"]
    model = "a model tuned inside each fold" if "trials" in study.tables else describe(study.options)
    report = new_study_report(f"Grading with {model}", study.table, study.design, settings)
    add_performance(report, predictions, settings.seed)
    add_certainty(report, predictions, study.options.coverage)
    add_depth(report, predictions)
    add_examples(report, predictions, tiles, study.data.cohort, settings.report)
    add_localisation(report, tiles, study.data.cohort, settings)
    _add_design(report, study, excluded)
    for warning in _warnings(study, excluded):
        report.warning(warning)
    add_tripod(report, _tripod_answers(study, report))
    return report


def _methods(study: GradeStudy) -> str:
    if "trials" in study.tables:
        return "Each fold searched for its settings without its test patients; trials.csv has every trial."
    return describe_training(study.options)


def _add_design(report: Report, study: GradeStudy, excluded: pd.DataFrame) -> None:
    section, cohort = report.section("Design"), study.cohort
    section.paragraph(f"{describe_features(study.data.source)} {_methods(study)}")
    graded = cohort[cohort.grade.notna()]
    usable = graded[~graded.slide.isin(excluded.slide)]
    steps = [
        Step("In the table", cohort),
        Step("With a grade", graded, "No grade"),
        Step("Usable", usable, "Could not be used"),
        Step("Tested", usable[usable.slide.isin(study.tables["predictions"].slide)], "In no test set"),
    ]
    add_flow(section, steps, excluded)
    add_balance(
        section,
        usable,
        study.folds,
        outcome="grade",
        classes={grade: grade for grade in GRADES},
        unit="slide",
    )
    if "history" in study.tables:
        add_history(section, study.tables["history"])


def _warnings(study: GradeStudy, excluded: pd.DataFrame) -> list[str]:
    predictions, calibration, found = study.tables["predictions"], study.tables["calibration"], []
    if len(excluded):
        grades = study.cohort.grade[study.cohort.slide.isin(excluded.slide)].value_counts()
        listed = text.listing(f"{grades[grade]:,} {grade}" for grade in GRADES if grade in grades)
        found.append(
            f"{text.count(len(excluded), 'slide')} could not be used ({listed}), and the figures leave them "
            "out."
        )
    for fold, learnt in zip(calibration.fold, calibration.learnt_grades, strict=True):
        tested = set(predictions.grade[predictions.fold == fold])
        if unlearnt := [grade for grade in GRADES if grade in tested and grade not in learnt.split("|")]:
            found.append(
                f"Fold {fold} had no training slide graded {text.listing(unlearnt, 'or')}, so it could not "
                "learn that grade."
            )
    if uncalibrated := int((calibration.plausible_from == 0).sum()):
        found.append(
            f"In {text.count(uncalibrated, 'fold')}, too few patients were held out to calibrate the grade "
            "sets, so each set holds all four grades."
        )
    if empty := [fold.name for fold in study.folds if not (predictions.fold == fold.name).any()]:
        found.append(f"No usable slide with a grade was left to test in fold {text.listing(empty)}.")
    return found


def _tripod_answers(study: GradeStudy, report: Report) -> dict[str, str]:
    answers = {
        "7": describe_features(study.data.source),
        "9a": "The image alone: no clinical variable was a predictor.",
        "11": "Slides without a grade, and unreadable ones, were left out and are counted in the flow.",
        "12a": f"The model was tested by {study.design}; splits.csv gives each patient's side.",
        "12b": "Features were standardised on the training slides."
        if study.options.standardise
        else "Features were used unscaled.",
        "12c": _methods(study),
        "12e": "Macro F1, precision and recall; recall by grade; weighted kappa, Matthews correlation, AUC.",
        "12f": "The model was not updated.",
        "12g": "Tile features were pooled into one probability per grade and slide.",
        "13": "Slides were drawn with class balancing, so the probabilities do not reflect prevalence."
        if study.options.balance
        else "No correction was made.",
        "15": "The most probable grade, and a conformal set of plausible grades.",
        "20a": "See the flow under Design.",
        "21": "See the class balance under Design.",
        "23a": " ".join(report.answers),
    }
    if study.tables["predictions"].centre.nunique() > 1:
        answers |= {"12d": "Every metric was computed for each centre.", "23b": "See centres.csv."}
    return answers
