"""The training curves of cSCCNet's two models."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from analysis.style import GREY, PALETTE, colour, new_figure, shorten, styled


@styled
def training_curves(history: pd.DataFrame, recipe: str) -> Figure:
    """A panel for each network, and a colour for each `fold` if the history has that column."""
    history = history.assign(fold=history.get("fold", ""))
    steps = "Epoch" if recipe == "paper" else "Solver step"
    figure, axes = new_figure(7.0, 2.7, ncols=history.network.nunique(), squeeze=False)
    folds = list(history.fold.unique())
    for panel, (network, curves) in zip(axes[0], history.groupby("network"), strict=True):
        for fold, curve in curves.groupby("fold", sort=False):
            look = {"color": colour(folds.index(fold)), "marker": "o" if len(curve) == 1 else ""}
            panel.plot(curve.step, curve.loss, **look)
            panel.plot(curve.step, curve.validation_loss, "--", **look)
        panel.set(title=f"The {network} model", xlabel=steps, ylabel="Loss", ylim=(0, None))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    keys = {"Learnt from": Line2D([], [], color=GREY), "Left out": Line2D([], [], color=GREY, ls="--")}
    if 1 < len(folds) <= len(PALETTE):
        keys |= {f"Fold {shorten(fold, 16)}": Line2D([], [], color=colour(n)) for n, fold in enumerate(folds)}
    figure.legend(keys.values(), keys, loc="outside right center")
    return figure
