"""Who is in a study of either method, and on which side: the flow of patients and each fold's balance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from analysis import text
from analysis.report import Report, Section
from analysis.style import BLUE, GREY, INK, new_figure, styled
from cohorts.splits import Fold
from cscc_tf.core.settings import Settings

ROLES = {"train": "training", "validation": "validation", "test": "test"}
CENTRES_NAMED = 6
SYNTHETIC_MARK = "SYNTHETIC.txt"


@dataclass(frozen=True)
class Step:
    """The cohort's rows that remain at one step of the flow, and why the others have left."""

    label: str
    slides: pd.DataFrame
    reason: str = ""


def new_study_report(title: str, table: Path, design: str, settings: Settings) -> Report:
    """An empty report that names its cohort and design, and says so if the cohort is the invented one."""
    report = Report(
        title, f"{settings.table.name or table.name}, tested by {design}", png=settings.statistics.png
    )
    if table.with_name(SYNTHETIC_MARK).exists():
        report.warning(
            "This cohort is synthetic: every slide, patient and outcome is invented. The results show how "
            "the software works, and say nothing about real tumours."
        )
    return report


def flow_table(steps: Sequence[Step]) -> pd.DataFrame:
    """Counts at each step. A step that loses no slide is dropped, unless it is the last."""
    rows = [
        (step.label, step.slides.patient_id.nunique(), step.slides.tumour_id.nunique(), len(step.slides))
        for step in steps
    ]
    table = pd.DataFrame(rows, columns=["step", "patients", "tumours", "slides"])
    table["reason_for_loss"] = [step.reason for step in steps]
    changed = table.slides.diff() != 0
    table.loc[~changed, "reason_for_loss"] = ""
    return table[changed | (table.index == len(table) - 1)].reset_index(drop=True)


def add_flow(section: Section, steps: Sequence[Step], excluded: pd.DataFrame) -> None:
    """The flow diagram with its table, and the slides that could not be used (`slide`, `reason`)."""
    table = flow_table(steps)
    section.figure(_flow_figure(table), "flow", "Flow of patients, tumours and slides through the study.")
    shown = table.rename(columns=lambda name: name.replace("_", " ").capitalize())
    section.details("The flow as a table").table(shown, "Counts at each step.", name="flow", data=table)
    if len(excluded):
        section.details(f"{text.count(len(excluded), 'slide')} could not be used", open=True).table(
            excluded.rename(columns=str.capitalize), "Excluded slides. All are in excluded.csv.", max_rows=20
        )
    else:
        section.paragraph("Every slide could be read and used.")


def _counts(patients: int, tumours: int, slides: int) -> str:
    named = {"patient": patients, "tumour": tumours, "slide": slides}
    return ", ".join(text.count(int(n), noun) for noun, n in named.items() if n) or "none"


@styled
def _flow_figure(table: pd.DataFrame) -> Figure:
    figure, axes = new_figure(6.8, 0.95 * len(table) - 0.3)
    axes.set(xlim=(0, 1), ylim=(len(table) - 0.68, -0.32))
    axes.set_axis_off()
    counts = table[["patients", "tumours", "slides"]].to_numpy()
    for row, step in enumerate(table.itertuples()):
        box = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": BLUE}
        axes.text(0.24, row, f"{step.step}\n{_counts(*counts[row])}", ha="center", va="center", bbox=box)
        if row:
            _arrow(axes, (0.24, row - 0.74), (0.24, row - 0.26))
        if step.reason_for_loss:
            _arrow(axes, (0.24, row - 0.5), (0.52, row - 0.5))
            words = f"{step.reason_for_loss}\n{_counts(*counts[row - 1] - counts[row])}"
            axes.text(0.535, row - 0.5, words, va="center", bbox=box | {"edgecolor": GREY})
    return figure


def _arrow(axes: Any, start: tuple[float, float], end: tuple[float, float]) -> None:
    axes.annotate("", end, start, arrowprops={"arrowstyle": "->", "color": INK, "shrinkA": 0, "shrinkB": 0})


def _balance_table(
    learnt: pd.DataFrame,
    tested: pd.DataFrame,
    folds: Sequence[Fold],
    outcome: str,
    classes: Mapping[Any, str],
) -> pd.DataFrame:
    """For each fold and role: its centres, its patients and how many of their cases are in each class."""
    rows = []
    for fold in folds:
        for role in ROLES:
            if patients := getattr(fold, role):
                cases = tested if role == "test" else learnt
                own = cases[cases.patient_id.isin(patients)]
                counts = {name: int((own[outcome] == value).sum()) for value, name in classes.items()}
                centres = sorted(own.centre.dropna().unique())
                named = ", ".join(centres) if len(centres) <= CENTRES_NAMED else f"{len(centres)} centres"
                rows.append(
                    {"fold": fold.name, "role": role, "centres": named, "patients": own.patient_id.nunique()}
                    | counts
                )
    return pd.DataFrame(rows)


def add_balance(
    section: Section,
    cases: pd.DataFrame,
    folds: Sequence[Fold],
    *,
    outcome: str,
    classes: Mapping[Any, str],
    unit: str,
    tested: pd.DataFrame | None = None,
) -> None:
    """Class balance on each side of each fold. `cases` has one row per `unit` ("tumour" or "slide").

    `tested` takes its place on the test side, if some cases can be scored but not learnt from.
    """
    table = _balance_table(cases, cases if tested is None else tested, folds, outcome, classes)
    shown = table.assign(role=table.role.map(ROLES))
    totals = table[list(classes.values())].sum(axis=1)
    for name in classes.values():
        shown[name] = [
            f"{n:,} ({text.percent(n / total)})" if total else "0"
            for n, total in zip(table[name], totals, strict=True)
        ]
    if not table.centres.any():
        shown = shown.drop(columns="centres")
    section.table(
        shown.rename(columns=str.capitalize),
        f"Class balance on each side of each fold, in {unit}s. No patient is on two sides of a fold; "
        "splits.csv lists every patient's side.",
        name="balance",
        data=table.rename(columns=lambda name: name.replace(" ", "_")),
    )
