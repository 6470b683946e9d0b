"""Where a study's models came from: each fold's training and cut-offs, or a frozen model."""

from dataclasses import asdict

import pandas as pd

from analysis import text
from analysis.auc import auc
from analysis.proportions import confusion
from analysis.report import Report, Section
from cscc_tf.core.settings import Settings
from cscc_tf.reports.risk.curves import training_curves
from cscc_tf.reports.risk.training import describe_cutoffs
from cscc_tf.reports.risk_study.findings import Frozen, Training
from cscc_tf.reports.risk_study.words import auc_text, rate_columns

TITLE = "Training and cut-offs"
FROZEN_TITLE = "The model under test"


def add_training(report: Report, training: Training, settings: Settings) -> None:
    section = report.section(TITLE)
    section.paragraph(
        "The curves show each model's error on tiles (its loss; lower is better) as it learns. Solid lines "
        "are for the patients it learns from, and dashed lines for training patients left out of that fit. "
        "A wide gap means that it has learnt things which do not carry over to other patients. Test "
        "patients are in neither line."
    )
    section.figure(
        training_curves(training.history, settings.recipe),
        "training",
        "Binary cross-entropy of tiles in each fold. Always answering 0.5 gives 0.69.",
    )
    report.data("history", training.history)
    _add_cutoffs(section, training.cutoffs, settings)
    if training.trials_per_fold:
        section.heading("Settings chosen inside each fold")
        section.table(
            training.chosen.rename(columns=str.capitalize),
            "What each fold's search changed, from its training patients alone. Every trial is in "
            "trials.csv.",
            name="tuned",
            data=training.chosen,
        )
        report.data("trials", training.trials)


def _add_cutoffs(section: Section, cutoffs: pd.DataFrame, settings: Settings) -> None:
    bands = [
        "none" if pd.isna(low) else f"{low:g} to {high:g}"
        for low, high in zip(cutoffs.band_low, cutoffs.band_high, strict=True)
    ]
    shown = {
        "Fold": cutoffs.fold,
        "Tile selected from": cutoffs.area_cutoff.map(text.number),
        "Borderline tile scores set aside": bands,
        "High risk above": cutoffs.risk_cutoff.map(lambda cutoff: text.number(cutoff, 3)),
    }
    if not settings.risk.area_model:
        del shown["Tile selected from"]
    section.table(
        pd.DataFrame(shown),
        "The rule that makes a call in each fold, fixed before its test patients were scored. The values "
        "differ because each fold has its own models and training patients.",
        name="cutoffs",
        data=cutoffs,
    )


def add_frozen(report: Report, frozen: Frozen, predictions: pd.DataFrame) -> None:
    section = report.section(FROZEN_TITLE)
    section.paragraph(
        f"The model “{frozen.name}” was used as it came, with its own tile size, colour normalisation and "
        "cut-offs. MODEL_CARD.md in its folder describes its training data."
    )
    rule = describe_cutoffs(frozen.record.cutoffs)
    section.table(pd.DataFrame(rule.items(), columns=["Item", "Value"]), "The rule that makes a call.")
    if frozen.record.seen.get("cohorts"):
        section.paragraph(
            "None of the test patients or their slides is in the model's record of whom it has seen."
        )
    else:
        report.warning(
            "This model has no record of its training patients. Only you can tell that none of them is in "
            "this cohort."
        )
    for warning in frozen.ignored:
        report.warning(warning)
    strange = predictions[predictions.unfamiliar != ""]
    if len(strange):
        report.warning(
            f"{len(strange):,} of {text.count(len(predictions), 'tumour')} have a slide unlike those that "
            f"the model learnt from. They count in every result, and are listed in “{FROZEN_TITLE}”."
        )
        section.table(
            strange[["tumour_id", "unfamiliar"]].set_axis(["Tumour", "Why"], axis=1),
            "Tumours with an unfamiliar slide. All are marked in predictions.csv.",
            max_rows=15,
        )


def add_whole_cohort(report: Report, in_sample: pd.DataFrame, predictions: pd.DataFrame) -> None:
    section = report.section("Whole cohort, including training data")
    section.warning(
        "These figures are not a test. They count tumours that the model was trained on, which it scores too "
        "well. They are here only for comparison with papers that report them."
    )
    columns = ["patient_id", "metastasis", "score", "call"]
    parts = {
        "Test patients only": predictions[columns],
        "Training data only": in_sample[columns],
        "Whole cohort, including training data": pd.concat([predictions[columns], in_sample[columns]]),
    }
    rows, areas = [], []
    for name, part in parts.items():
        scored = part.dropna(subset=["score"])
        areas.append(auc(scored.metastasis, scored.score, cluster=scored.patient_id))
        rates = confusion(scored.metastasis, scored.call == "high", cluster=scored.patient_id).row()
        rows.append({"tumours": name} | asdict(areas[-1]) | rates)
    table = pd.DataFrame(rows).drop(columns="variance")
    shown = {"Tumours": table.tumours, "Number": table.n, "AUC (95% CI)": list(map(auc_text, areas))}
    section.table(
        pd.DataFrame(shown | rate_columns(table)),
        "Only the first row says how the model does on new patients.",
        name="including_training_data",
        data=table,
    )
