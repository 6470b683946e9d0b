"""Where a study's models came from: each fold's training and cut-offs, or a frozen model."""

import pandas as pd

from analysis import text
from analysis.report import Report, Section
from cscc_tf.reports.bags.methods import add_history
from cscc_tf.reports.cscc_net.accuracy import add_tile_accuracy
from cscc_tf.reports.cscc_net.curves import training_curves
from cscc_tf.reports.design import add_tuned
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen

TITLE = "Training and cut-offs"
FROZEN_TITLE = "The model under test"


def add_training(report: Report, evaluation: Evaluation) -> None:
    section, tables = (
        report.section(TITLE, "How each fold's models learnt.", part="Methods"),
        evaluation.tables,
    )
    if evaluation.study.method.takes_bags:
        add_history(section, tables["history"])
    else:
        _add_curves(section, tables["history"], evaluation.settings.recipe)
    _add_cutoffs(section, tables["cutoffs"])
    add_tile_accuracy(section, tables)
    if evaluation.trials:
        add_tuned(section, tables["tuned"])


def _add_curves(section: Section, history: pd.DataFrame, recipe: str) -> None:
    section.paragraph(
        "The curves show each model's error on tiles (its loss; lower is better) as it learns. Solid lines "
        "are for the patients it learns from, and dashed lines for training patients left out of that fit. "
        "A wide gap means that it has learnt things which do not carry over to other patients. Test "
        "patients are in neither line."
    )
    section.figure(
        training_curves(history, recipe),
        "training",
        "Binary cross-entropy of tiles in each fold. Always answering 0.5 gives 0.69.",
    )


def _add_cutoffs(section: Section, cutoffs: pd.DataFrame) -> None:
    shown = {"Fold": cutoffs.fold}
    if "area_cutoff" in cutoffs:
        bands = zip(cutoffs.band_low, cutoffs.band_high, strict=True)
        shown |= (
            {"Tile selected from": cutoffs.area_cutoff.map(text.number)} if cutoffs.area_cutoff.any() else {}
        )
        shown["Borderline tile scores set aside"] = [
            "none" if pd.isna(a) else f"{a:g} to {b:g}" for a, b in bands
        ]
    shown["High risk above"] = cutoffs.risk_cutoff.map(lambda cutoff: text.number(cutoff, 3))
    section.table(
        pd.DataFrame(shown),
        "The rule that makes a call, fixed before the test patients were scored. Each fold has its own.",
        name="cutoffs",
        data=cutoffs,
    )


def add_frozen(report: Report, frozen: Frozen, evaluation: Evaluation) -> None:
    predictions = evaluation.tables["predictions"]
    section = report.section(FROZEN_TITLE, "Its cut-offs, and whom it has seen.", part="Methods")
    section.paragraph(
        f"The model “{frozen.name}” was used as it came, with its own tile size, colour normalisation and "
        "cut-offs. MODEL_CARD.md in its folder describes its training data."
    )
    _add_cutoffs(section, evaluation.tables["cutoffs"])
    if frozen.model.seen:
        section.paragraph(
            "None of the test patients or their slides is in the model's record of whom it has seen."
        )
    else:
        report.warning(
            "This model has no record of its training patients. Only you can tell that none of them is in "
            "this cohort."
        )
    for warning in frozen.model.overruled(frozen.settings):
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
