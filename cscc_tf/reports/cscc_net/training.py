"""The report and the model card of `cscc train risk`. They travel with the model, so they name nobody."""

from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Report
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.methods.cscc_net.inference import SavedCsccNet
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.methods.cscc_net.precision import SAFETY
from cscc_tf.reports.cscc_net.curves import training_curves
from cscc_tf.reports.held_out import add_held_out
from cscc_tf.reports.model_card import describe_cohort, write_model_card
from cscc_tf.reports.naming import training_name
from cscc_tf.reports.risk.words import describe_probability, happened, measure, risk_title
from cscc_tf.study.train import Training

NOT_A_TEST = (
    "These figures come from the training patients, each scored by models that left them out. The cut-offs "
    "were then chosen on the same scores, so they are no test of the model: run `cscc validate risk`."
)


def training_report(training: Training, folder: Path) -> Report:
    assert isinstance(training.model, SavedCsccNet)
    model, cohort = training.model.networks, training.inputs.cohort
    _write_card(model, training, folder)
    report, outcomes = (
        Report(f"{risk_title(cohort.outcome)}: {training_name(training)}", "cscc train risk"),
        cohort.outcomes[cohort.outcome.name],
    )
    report.answer(
        f"The model was trained on {text.count(len(cohort), 'slide')} of "
        f"{text.count(cohort.rows.patient_id.nunique(), 'patient')}; {outcomes.sum()} of the {len(outcomes)} "
        f"eligible tumours with an outcome {happened(cohort.outcome)}."
    )
    add_held_out(report, training)
    parts = {
        "The rule that makes a call": describe_cutoffs(model.cutoffs),
        "Inside the training cohort": internal_figures(training),
        "Shortcuts in prediction": describe_shortcuts(model),
    }
    for title, facts in parts.items():
        report.section(title).table(pd.DataFrame(facts.items(), columns=["Item", "Value"]))
    report.section("Training curves").figure(
        training_curves(training.history, model.record.recipe), None, "Binary cross-entropy of tiles."
    )
    return report


def _write_card(model: CompiledNetworks, training: Training, folder: Path) -> None:
    outcome = training.model.outcome
    used = {"outcome", "time", "recipe", "backbone", "pretrained", "epochs", "seed", "area", "risk"}
    used |= {"finetune"} if training.settings.recipe == "paper" else set()
    write_model_card(
        folder,
        title=f"{risk_title(outcome)}: {training_name(training)}",
        purpose=f"Scores tumours for the risk of “{outcome.name}”, from H&E slides.",
        data=describe_cohort(training.inputs.cohort),
        settings=training.settings.model_dump(mode="json", include=used)
        | {"tiles": model.spec.model_dump(mode="json", include={"size", "mpp", "stain"})},
        cutoffs=describe_cutoffs(model.cutoffs),
        validation=internal_figures(training) | describe_shortcuts(model),
        limits=[describe_probability(model.record.scale, outcome)],
    )


def describe_cutoffs(cutoffs: Cutoffs) -> dict[str, str]:
    return {
        "A tile is selected at an area score of at least": f"{cutoffs.roi:g}",
        "Borderline risk scores set aside": "{:g} to {:g}".format(*cutoffs.band) if cutoffs.band else "none",
        "The tumour's score": f"{cutoffs.aggregate} of the rest",
        "High risk above": f"{cutoffs.risk:.4g}",
        "How these were chosen": cutoffs.method,
    }


def internal_figures(training: Training) -> dict[str, str]:
    if not training.figures:
        return {"Validation": "None was made. Run `cscc validate risk`."}
    calls, labels = (
        training.held_out,
        {"area": "Area tile AUC", "tumours": f"Tumour {measure(training.model.outcome)} within inner folds"},
    )
    labels |= {f"{name}_accuracy": f"Tile accuracy of the {name} model" for name in ("area", "risk")}
    return {
        f"{labels[name]}, out of fold": text.number(value, 3) for name, value in training.figures.items()
    } | {
        "Tumours assessable": f"{calls.score.notna().sum()} of {len(calls)}",
        "Note": NOT_A_TEST,
    }


def describe_shortcuts(model: CompiledNetworks) -> dict[str, str]:
    facts = {
        f"{precision}: error allowed for, in logits": ", ".join(
            f"{name} {error.margin:.2g}" for name, error in reduced.errors.items()
        )
        + f" ({SAFETY:g} times the largest on {reduced.tiles} tiles)"
        for precision, reduced in model.record.precisions.items()
    } or {"Precision": "float32 only"}
    if model.record.precision == "int8":
        facts = {"Precision": "int8, calibrated on painted tiles, in training and in prediction alike."}
    if (screen := model.record.screen) is None:
        return facts | {"Low-resolution screen": "None was made."}
    restored = f" Another {screen.calls_restored} stood only because it is undone for close calls."
    return facts | {
        "Low-resolution screen": (
            f"{'On' if screen.passed else 'Off'}, at {screen.size} px. Out of fold it kept "
            f"{screen.kept:.1%} of selected tiles, skipped {screen.rejected:.0%} of the others and changed "
            f"{screen.calls_changed} of {screen.tumours} calls.{restored if screen.calls_restored else ''}"
        )
    }
