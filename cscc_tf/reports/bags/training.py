"""The report and the model card of `cscc train grade`. They are passed on with the model, so name nobody."""

from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Report
from cscc_tf.methods.bags.model import BagModel
from cscc_tf.methods.bags.variants import describe
from cscc_tf.reports.bags.methods import add_history, describe_features, describe_training
from cscc_tf.reports.bags.predictions import model_cautions
from cscc_tf.reports.grade import plots
from cscc_tf.reports.grade.performance import LABELS
from cscc_tf.reports.model_card import describe_cohort, write_model_card
from cscc_tf.study.train import Training

NOT_A_TEST = (
    "These are single networks' results on validation patients of the training centres. For a figure to "
    "publish, use `cscc validate grade`."
)


def training_report(training: Training, folder: Path) -> Report:
    model, scores, settings, data = training.model, training.figures, training.settings, training.inputs
    assert isinstance(model, BagModel)
    _write_card(model, training, folder)
    options = model.options
    report = Report("Grade model", describe(options), png=settings.statistics.png)
    patients = text.count(data.cohort.rows.patient_id.nunique(), "patient")
    trained = f"Trained on {text.count(len(data.cohort), 'slide')} of {patients}"
    report.answer(f"{trained}; validation macro F1 {text.number(scores['f1'])}." if scores else f"{trained}.")
    for name in ("f1", "kappa", "accuracy") if scores else ():
        report.fact(
            LABELS[name],
            text.number(scores[name]),
            f"{text.count(len(training.held_out), 'validation slide')}",
        )
    for caution in _cautions(model):
        report.warning(caution)
    section = report.section("Training")
    section.paragraph(f"{describe_features(data)} {describe_training(options)}")
    section.table(
        pd.DataFrame(describe_cohort(data.cohort).items(), columns=["Item", "Value"]), "Training data."
    )
    add_history(section, training.history)
    if scores:
        section = report.section("Validation patients")
        section.paragraph(NOT_A_TEST)
        section.figure(plots.confusion_plot(training.confusion), "confusion", "Percentages are of each row.")
    return report


def _write_card(model: BagModel, training: Training, folder: Path) -> None:
    record, scores, settings, data = model.record, training.figures, training.settings, training.inputs
    used = {"recipe", "epochs", "seed"} | ({"backbone", "pretrained"} if model.source.encoder else set())
    write_model_card(
        folder,
        title=f"Grade model: {describe(record.options)}",
        purpose=f"Grades a slide as {text.listing(model.outcome.levels, 'or')}. {describe_features(data)}",
        data=describe_cohort(data.cohort),
        settings=settings.model_dump(mode="json", include=used)
        | {"grade": record.options.model_dump(mode="json")},
        cutoffs={
            "Predicted grade": "the most probable",
            "A grade is plausible from probability": record.plausible_from,
            "Coverage aimed at": text.percent(record.options.coverage),
            "Held-out patients in the calibration": record.calibration_patients,
        },
        validation={LABELS[name]: value for name, value in scores.items()},
        limits=[*_cautions(model), *([NOT_A_TEST] if scores else [])],
    )


def _cautions(model: BagModel) -> list[str]:
    few = ["Too few patients trained it to tell which slides are unfamiliar."]
    return model_cautions(model) + ([] if model.familiarity else few)
