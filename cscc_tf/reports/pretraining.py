"""The report and the card of `cscc pretrain`. They travel with the encoder, so they name nobody."""

import math
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from analysis import text
from analysis.report import Report
from analysis.style import new_figure, styled
from cohorts.cases import Cohort
from cscc_tf.core.settings import Settings
from cscc_tf.reports.model_card import describe_cohort, write_model_card
from cscc_tf.slides.tiles import TileSpec

COLLAPSED_BELOW = 0.05  # nats: one even split of the tiles into two kinds would give 0.69
UNIFORM_ABOVE = 0.95  # of the largest entropy that a target can have
CURVES = {"loss": "Loss", "entropy": "Entropy of a target", "information": "Information"}
EXPLANATION = (
    "Information is how much the teacher's output says about which tile it saw, in nats: the entropy of a "
    "batch's mean target less the mean entropy of its targets. It is near 0 if all tiles get one output."
)


def pretraining_report(
    cohort: pd.DataFrame, history: pd.DataFrame, settings: Settings, *, held_out: int
) -> Report:
    report, last = Report("Pre-trained tile encoder", "cscc pretrain"), history.iloc[-1]
    report.answer(
        f"{settings.pretrain.network} was trained for {text.count(len(history), 'epoch')} of "
        f"{text.count(int(last.tiles), 'tile')}, from {text.count(len(cohort), 'slide')} of "
        f"{text.count(cohort.patient_id.nunique(), 'patient')}."
    )
    report.answer(
        f"It has not seen the {text.count(held_out, 'patient')} left out, who can test models that use it."
        if held_out
        else "It has seen every patient of this cohort, so models that use it can be tested only on others."
    )
    uniform = last.entropy > UNIFORM_ABOVE * math.log(settings.pretrain.head_outputs)
    if uniform or last.information < COLLAPSED_BELOW:
        report.warning(
            "Training has collapsed or not yet begun: the teacher gives all tiles nearly the same output. "
            "This encoder may be no better than random. Train for more epochs; a short run needs "
            "`pretrain.centring=sinkhorn` and `pretrain.head_norm=true`."
        )
    report.fact("Loss", text.number(last.loss), f"{text.number(history.loss.iloc[0])} in the first epoch")
    report.fact("Information", text.number(last.information), "nats; near 0 is a collapse")
    report.section("Training curves").figure(_curves(history), "pretraining", EXPLANATION)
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
        limits=[
            "These figures show that it trained, not that it helps: compare backbones with `cscc validate`."
        ],
    )


@styled
def _curves(history: pd.DataFrame) -> Figure:
    figure, axes = new_figure(7.0, 2.3, ncols=len(CURVES))
    for panel, (name, label) in zip(axes, CURVES.items(), strict=True):
        panel.plot(history.epoch, history[name], marker=".")
        panel.set(title=label, xlabel="Epoch")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure
