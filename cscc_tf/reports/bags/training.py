"""The report and the model card of `cscc train` for a bag model. They travel with it, so they name nobody."""

from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Report
from cscc_tf.methods.bags.bag import graph_of
from cscc_tf.methods.bags.model import BagModel
from cscc_tf.reports.bags.methods import add_history, describe_features, describe_training, unplaced_warnings
from cscc_tf.reports.bags.predictions import model_cautions
from cscc_tf.reports.grade.words import metric_labels, noun
from cscc_tf.reports.held_out import add_held_out
from cscc_tf.reports.model_card import describe_cohort, write_model_card
from cscc_tf.reports.naming import training_name
from cscc_tf.reports.risk.words import describe_probability, measure, risk_title
from cscc_tf.study.train import Training

NOT_A_TEST = (
    "These are results on held-out patients of the training centres, who also shaped the model's settings. "
    "For a figure to publish, use `cscc validate`."
)


def training_report(training: Training, folder: Path) -> Report:
    model, inputs, scores = training.model, training.inputs, training.figures
    assert isinstance(model, BagModel)
    outcome, cautions = model.outcome, _cautions(model, training)
    labels = metric_labels(outcome) | {"tumours": f"Tumour {measure(outcome)} within inner folds"}
    title = risk_title(outcome) if outcome.task == "risk" else f"Model of {outcome.name}"
    _write_card(
        model, training, folder, title, {labels[name]: value for name, value in scores.items()}, cautions
    )
    report = Report(title, f"By {training_name(training)}", png=training.settings.statistics.png)
    patients = text.count(inputs.cohort.rows.patient_id.nunique(), "patient")
    report.answer(f"A model was trained on {text.count(len(inputs.cohort), 'slide')} of {patients}.")
    add_held_out(report, training)
    for caution in cautions:
        report.warning(caution)
    section = report.section("Training", "The data, the method and the rule that makes a call.")
    section.paragraph(f"{describe_features(inputs)} {describe_training(model.options, outcome)}")
    section.table(
        pd.DataFrame(describe_cohort(inputs.cohort).items(), columns=["Item", "Value"]), "Training data."
    )
    section.table(pd.DataFrame(_rule(model).items(), columns=["Item", "Value"]), "How a call is made.")
    add_history(section, training.history)
    if scores:
        shown = pd.DataFrame({"Measure": map(labels.get, scores), "Value": scores.values()})
        report.section("Held-out patients", "Every measure.").table(shown)
    return report


def _write_card(
    model: BagModel,
    training: Training,
    folder: Path,
    title: str,
    scores: dict[str, float],
    cautions: list[str],
) -> None:
    outcome = model.outcome
    used = {"recipe", "epochs", "seed"} | ({"backbone", "pretrained"} if model.source.encoder else set())
    purpose = f"Predicts a slide's {outcome.name}: {text.listing(outcome.levels, 'or')}."
    if outcome.task == "risk":
        purpose = f"Scores tumours for the risk of “{outcome.name}”."
    write_model_card(
        folder,
        title=f"{title}: {training_name(training)}",
        purpose=f"{purpose} {describe_features(training.inputs)}",
        data=describe_cohort(training.inputs.cohort),
        settings=training.settings.model_dump(
            mode="json", include=used | ({"time"} if outcome.time else set())
        )
        | {"grade": model.options.model_dump(mode="json")},
        cutoffs=_rule(model),
        validation=scores,
        limits=[*cautions, *([NOT_A_TEST] if scores else [])],
    )


def _rule(model: BagModel) -> dict[str, object]:
    record, outcome = model.record, model.outcome
    if outcome.task == "risk":
        meaning = describe_probability(record.scale, outcome)
        return {
            "High risk above": record.cutoff,
            "How it was chosen": record.cutoff_method,
            "Probability": meaning,
        }
    return {
        f"Predicted {noun(outcome)}": "the most probable",
        "Plausible from probability": record.plausible_from,
        "Coverage aimed at": text.percent(record.options.coverage),
        "Held-out patients in the calibration": record.calibration_patients,
    }


def _cautions(model: BagModel, training: Training) -> list[str]:
    few = [] if model.familiarity else ["Too few patients trained it to tell which slides are unfamiliar."]
    return (
        model_cautions(model) + few + (unplaced_warnings(training.inputs) if graph_of(model.options) else [])
    )
