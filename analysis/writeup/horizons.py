"""The section on the score as a prediction of the event by a fixed time."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from analysis import plots, text
from analysis.comparison import Comparison
from analysis.report import Section
from analysis.sample import Sample
from analysis.tables.calls import risk_column
from analysis.writeup import cells
from analysis.writeup.ranking import CALIBRATION

_MOST_PANELS = 3


def _horizon(row: Any) -> str:
    return f"{row.horizon:g}"


def _discrimination(section: Section, sample: Sample, tables: dict[str, pd.DataFrame]) -> None:
    uno = {(row.horizon, row.predictor, row.against): row for row in tables["uno"].itertuples()}
    columns: dict[str, cells.Cell] = {
        "By": _horizon,
        "Predictor": cells.labelled(sample),
        "Events/n": cells.counts,
        "AUC (95% CI)": cells.area,
        "Uno's C (95% CI)": lambda row: cells.estimate(uno[row.horizon, row.predictor, ""]),
    }
    areas, basis = tables["time_auc"], cells.within(sample)
    if banded := "banded_auc" in areas:
        columns["AUC (95% CI)"] = partial(cells.area, prefix="banded_")
        columns["AUC with one curve of censoring"] = cells.area
        basis += ", with a curve of censoring for each band of the score"
    cells.show(
        section, areas, columns, f"Ranking by each time{basis}.", "time_auc", "Discrimination at fixed times"
    )
    if (changes := tables.get("time_auc_differences")) is not None:
        columns = {
            "By": _horizon,
            "Against": cells.labelled(sample, "against"),
            "Events/n": cells.counts,
            "Difference in AUC (95% CI)": cells.difference,
            "p": cells.p(),
            "Difference in Uno's C (95% CI)": lambda row: cells.estimate(
                uno[row.horizon, row.predictor, row.against]
            ),
        }
        if banded:
            names = {"difference": "difference", "ci_low": "low", "ci_high": "high", "p": "p"}
            changes = changes.assign(**{shown: changes[f"banded_{name}"] for shown, name in names.items()})
        caption = "The score's paired differences, not adjusted for their number."
        cells.show(section, changes, columns, caption, "time_auc_differences")


def _calibration(section: Section, sample: Sample, tables: dict[str, pd.DataFrame]) -> None:
    columns: dict[str, cells.Cell] = {
        "By": _horizon,
        "Observed": lambda row: text.percent(row.observed, 1),
        "Predicted": lambda row: text.percent(row.expected, 1),
    }
    caption = "The score read as the risk by each time. It can be right for one time at most."
    if "banded_auc" in tables["time_auc"]:
        caption += " Censoring depends on the score, which can bias this table. Trust the plot more."
    cells.show(section, tables["time_calibration"], columns | CALIBRATION, caption, "time_calibration")
    # One plot, at the time for which the score comes nearest to being a risk.
    lines, bins, rows = tables["time_calibration"], tables["time_calibration_bins"], sample.scored
    horizon = lines["horizon"][(lines["observed"] - lines["expected"]).abs().idxmin()]
    case = (rows[sample.plan.outcome] == 1) & (rows[sample.plan.time] <= horizon)
    risk = rows[risk_column(sample)]
    figure = plots.calibration_plot(
        bins[bins["horizon"] == horizon], np.array(risk[case]), np.array(risk[~case])
    )
    caption = f"Cumulative incidence by {horizon:g} in groups of about equal size, with 95% intervals."
    section.figure(figure, "time_calibration", caption, paper="Calibration")


def add_horizons(section: Section, comparison: Comparison) -> None:
    sample, tables = comparison.sample.population, comparison.tables
    if "time_auc" not in tables:
        return
    section.paragraph(
        f"The AUC by a time is the chance that a {sample.plan.unit} with the event by then ranks above one "
        "without it. Uno's C covers all the events up to that time. Both allow for censoring, and for any "
        "competing deaths that the table records."
    )
    _discrimination(section, sample, tables)
    if "time_calibration" in tables:
        _calibration(section, sample, tables)
    if (benefit := tables.get("time_net_benefit")) is not None:
        titles = {
            f"{horizon:g}": f"By {horizon:g}" for horizon in benefit["horizon"].unique()[-_MOST_PANELS:]
        }
        benefit = benefit.assign(setting=benefit["horizon"].map("{:g}".format))
        shown = benefit[benefit["setting"].isin(titles)]
        caption = "Net benefit for the event by each time. The highest line is the best rule at that risk."
        section.figure(
            plots.decision_plot(shown, sample.labels, titles),
            "time_decision",
            caption,
            paper="Decision curves",
        )
