"""The report and the card of `cscc pretrain`. They travel with the encoder, so they name nobody."""

import math
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis import text
from analysis.report import Report
from analysis.style import COLUMN, new_figure, styled
from cohorts.cases import Cohort
from cscc_tf.core.options.pretrain import PretrainOptions
from cscc_tf.core.settings import Settings
from cscc_tf.reports.model_card import describe_cohort, write_model_card
from cscc_tf.slides.tiles import TileSpec
from cscc_tf.study.evaluation.base import Evaluation

COLLAPSED_BELOW = 0.05  # nats: one even split of the tiles into two kinds would give 0.69
UNIFORM_ABOVE = 0.95  # of the largest entropy that a target can have
CURVES = {"loss": "Loss", "entropy": "Entropy of a target", "information": "Information"}
NO_PROOF = "These figures show that it trained, not that it helps: compare encoders with `cscc validate`."
EXPLANATION = (
    "Information is how much the teacher's output says about which tile it saw, in nats: the entropy of a "
    "batch's mean target less the mean entropy of its targets. It is near 0 if all tiles get one output."
)
COLLAPSED = (
    "Training has collapsed or not yet begun: all tiles get nearly the same output. This "
    "encoder may be no better than random. Train for more epochs; a short run needs "
    "`pretrain.centring=sinkhorn` and `pretrain.head_norm=true`."
)


def _has_collapsed(epoch: pd.Series, options: PretrainOptions) -> bool:
    uniform = epoch.entropy > UNIFORM_ABOVE * math.log(options.head_outputs)
    return uniform or epoch.information < COLLAPSED_BELOW


def add_pretraining(report: Report, evaluation: Evaluation) -> list[str]:
    """The section on a study's encoders, if it trained them. Returns its warnings."""
    if (history := evaluation.tables.get("pretraining")) is None:
        return []
    options, last = evaluation.settings.pretrain, history.groupby("fold", sort=False).last()
    section = report.section(
        "Pre-training", "Each fold trained its own tile encoder.", part="Methods", paper=True
    )
    section.paragraph(
        f"In each fold, a NesT encoder ({options.network}) was pre-trained from random weights with DINO "
        f"(Caron et al., ICCV 2021) for {text.count(int(last.epoch.max()), 'epoch')}, without labels, on the "
        "tiles of that fold's training patients alone. It was then that fold's backbone."
    )
    section.figure(_curves(history, list(CURVES)), "pretraining", f"One line for each fold. {EXPLANATION}")
    collapsed = [str(fold) for fold, epoch in last.iterrows() if _has_collapsed(epoch, options)]
    return [f"Pre-training in fold {text.listing(collapsed)}: {COLLAPSED}"] if collapsed else []


def pretraining_report(
    cohort: pd.DataFrame, history: pd.DataFrame, settings: Settings, *, held_out: int
) -> Report:
    report, last = (
        Report("Pre-trained tile encoder", f"The network {settings.pretrain.network}"),
        history.iloc[-1],
    )
    report.answer(
        f"An encoder was trained for {text.count(len(history), 'epoch')} of "
        f"{text.count(int(last.tiles), 'tile')}, from {text.count(len(cohort), 'slide')} of "
        f"{text.count(cohort.patient_id.nunique(), 'patient')}."
    )
    report.answer(
        f"It has not seen the {text.count(held_out, 'patient')} left out, who can test models that use it."
        if held_out
        else "It has seen every patient of this cohort, so models that use it can be tested only on others."
    )
    if _has_collapsed(last, settings.pretrain):
        report.warning(COLLAPSED, decisive=True)
    report.warning(NO_PROOF)
    report.term("Information", "How much the output differs from tile to tile. Near 0, nothing was learnt.")
    report.fact("Loss", text.number(last.loss), f"{text.number(history.loss.iloc[0])} in the first epoch")
    report.fact(
        "Information",
        text.number(last.information),
        f"{text.number(history.information.iloc[0])} in the first epoch",
    )
    report.summary.figure(_curves(history, ["information"]), "information", "Information in each epoch.")
    section = report.section("Training curves")
    section.figure(_curves(history, ["loss", "entropy"]), "pretraining", EXPLANATION)
    return report


def write_encoder_card(
    folder: Path, cohort: Cohort, history: pd.DataFrame, spec: TileSpec, settings: Settings
) -> None:
    write_model_card(
        folder,
        title="NesT tile encoder, pre-trained with DINO",
        purpose="Turns an H&E tile into features. Name this folder as the `backbone` of a study.",
        data=describe_cohort(cohort),
        settings=settings.model_dump(mode="json", include={"pretrain", "seed"})
        | {"epochs": len(history), "tiles": spec.model_dump(mode="json", include={"size", "mpp", "stain"})},
        cutoffs={},
        validation={f"{label} in the last epoch": history[name].iloc[-1] for name, label in CURVES.items()},
        limits=[NO_PROOF],
    )


@styled
def _curves(history: pd.DataFrame, names: list[str]) -> Figure:
    figure, axes = new_figure(COLUMN * len(names), 2.2, ncols=len(names), squeeze=False)
    for panel, name in zip(axes[0], names, strict=True):
        for _, curve in history.assign(fold=history.get("fold", "")).groupby("fold", sort=False):
            panel.plot(curve.epoch, curve[name], marker=".")
        panel.set(ylabel=CURVES[name], xlabel="Epoch")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure
