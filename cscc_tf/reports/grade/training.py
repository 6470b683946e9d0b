"""The report and the model card of `cscc train grade`. They are passed on with the model, so name nobody."""

from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Report, Section
from cohorts.schema import GRADES
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.settings import Settings
from cscc_tf.grading import metrics
from cscc_tf.grading.data import FeatureSource, GradeData
from cscc_tf.grading.model import GradeModel
from cscc_tf.grading.training import Fitted
from cscc_tf.grading.variants import describe
from cscc_tf.reports.grade import plots
from cscc_tf.reports.grade.performance import LABELS
from cscc_tf.reports.grade.predictions import grader_cautions
from cscc_tf.reports.model_card import describe_cohort, write_model_card

NOT_A_TEST = (
    "These are single networks' results on validation patients of the training centres. For a figure to "
    "publish, use `cscc validate grade`."
)


def describe_features(source: FeatureSource) -> str:
    if source.spec is None:
        return f"Ready-made bags gave {source.width:,} features per tile."
    stain = source.spec.stain.method
    return (
        f"Tissue was cut into tiles of {source.spec.size} px at {source.spec.mpp:g} µm per pixel, with "
        f"{'no' if stain == 'none' else stain.capitalize()} stain normalisation. A frozen encoder gave "
        f"{source.width:,} features per tile."
    )


def describe_training(options: GradeOptions) -> str:
    members = options.members or 1
    networks = (
        "One network was trained"
        if members == 1
        else f"{members} networks, each validated on other patients, were averaged. Each was trained"
    )
    return (
        f"{describe(options)}. {networks} with Adam at rate {options.learning_rate:g} on "
        f"{options.batch_size} slides per step, drawn "
        f"{'with class balancing' if options.balance else 'evenly'}, and kept from the epoch with the best "
        "macro F1 on its validation patients."
    )


def add_history(section: Section, history: pd.DataFrame) -> None:
    caption = "One line per network, with a dot at the epoch kept. Any ranking losses start a few epochs in."
    section.figure(plots.history_plot(history), "history", caption)


def training_report(model: GradeModel, fitted: Fitted, data: GradeData, settings: Settings) -> Report:
    options, scores = model.grader.options, _validation(fitted)
    report = Report("Grade model", describe(options), png=settings.statistics.png)
    patients = text.count(data.cohort.patient_id.nunique(), "patient")
    trained = f"Trained on {text.count(len(data.bags), 'slide')} of {patients}"
    report.answer(f"{trained}; validation macro F1 {text.number(scores['f1'])}." if scores else f"{trained}.")
    for name in ("f1", "kappa", "accuracy") if scores else ():
        report.fact(
            LABELS[name], text.number(scores[name]), f"{text.count(len(fitted.held_out), 'validation slide')}"
        )
    for caution in _cautions(model):
        report.warning(caution)
    section = report.section("Training")
    section.paragraph(f"{describe_features(data.source)} {describe_training(options)}")
    section.table(
        pd.DataFrame(describe_cohort(data.cohort).items(), columns=["Item", "Value"]), "Training data."
    )
    add_history(section, fitted.history)
    if scores:
        section = report.section("Validation patients")
        section.paragraph(NOT_A_TEST)
        counts = metrics.confusion(
            metrics.codes(fitted.held_out.grade), metrics.codes(fitted.held_out.predicted)
        )
        section.figure(plots.confusion_plot(counts), "confusion", "Percentages are of each row.")
    return report


def write_grade_card(
    folder: Path, model: GradeModel, fitted: Fitted, data: GradeData, settings: Settings
) -> None:
    grader, scores = model.grader, _validation(fitted)
    used = {"recipe", "epochs", "seed"} | ({"backbone", "pretrained"} if data.source.encoder else set())
    write_model_card(
        folder,
        title=f"Grade model: {describe(grader.options)}",
        purpose=f"Grades a slide as {text.listing(GRADES, 'or')}. {describe_features(data.source)}",
        data=describe_cohort(data.cohort),
        settings=settings.model_dump(mode="json", include=used)
        | {"grade": grader.options.model_dump(mode="json")},
        cutoffs={
            "Predicted grade": "the most probable",
            "A grade is plausible from probability": grader.plausible_from,
            "Coverage aimed at": text.percent(grader.options.coverage),
            "Held-out patients in the calibration": grader.calibration_patients,
        },
        validation={LABELS[name]: value for name, value in scores.items()},
        limits=[*_cautions(model), *([NOT_A_TEST] if scores else [])],
    )


def _validation(fitted: Fitted) -> dict[str, float]:
    """Without the AUCs, which would pool the scales of several networks."""
    scores = metrics.summarise(fitted.held_out) if len(fitted.held_out) else {}
    return {name: value for name, value in scores.items() if not name.startswith("auc")}


def _cautions(model: GradeModel) -> list[str]:
    few = ["Too few patients trained it to tell which slides are unfamiliar."]
    return grader_cautions(model.grader) + ([] if model.familiarity else few)
