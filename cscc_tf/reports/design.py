"""Who is in a study of either method, and on which side: the flow of patients and each fold's balance."""

from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from analysis import text
from analysis.report import Report, Section
from analysis.style import BLUE, GREY, INK, PAGE, new_figure, styled
from cscc_tf.core.settings import Settings
from cscc_tf.reports.risk.words import METHODS_TITLE
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen, Study

ROLES = {"train": "training", "validation": "validation", "test": "test"}
SYNTHETIC_MARK = "SYNTHETIC.txt"


def new_study_report(title: str, evaluation: Evaluation) -> Report:
    table = evaluation.study.cohort.file or Path()
    report = cohort_report(title, table, evaluation.design, evaluation.settings)
    tests = Counter(patient for fold in evaluation.study.folds for patient in fold.test)
    # A comparison says this itself.
    if (repeated := sum(count > 1 for count in tests.values())) and "comparison" not in evaluation.findings:
        unit = "tumour" if evaluation.outcome.task == "risk" else "slide"
        report.warning(
            f"{repeated:,} of the {len(tests):,} test patients were tested in several folds. A {unit} is a "
            "test case in each fold that tests it, but the intervals count each patient once.",
            paper=True,
        )
    return report


def cohort_report(title: str, table: Path, design: str, settings: Settings) -> Report:
    """An empty report that names its cohort and design, and says so if the cohort is the invented one."""
    report = Report(
        title,
        f"{settings.table.name or table.name}, tested by {design}",
        png=settings.statistics.png,
        pack=settings.report.manuscript,
    )
    if table.with_name(SYNTHETIC_MARK).exists():
        report.warning(
            "This cohort is synthetic: every slide, patient and outcome is invented. The results show how "
            "the software works, and say nothing about real tumours.",
            decisive=True,
        )
    return report


def methods_section(report: Report) -> Section:
    section = report.section(METHODS_TITLE, "Written from this run's settings.", part="Methods", paper=True)
    section.note("run.json holds every setting, library version and input hash.")
    return section


def describe_software(evaluation: Evaluation) -> str:
    return f"The analysis used cscc-tf {version('cscc-tf')}, with seed {evaluation.settings.seed}."


def warn_of_familiar_centres(report: Report, study: Study) -> None:
    """Unless all test patients are of a centre that is new to their fold. A lone referral may be."""
    if isinstance(study.method, Frozen):
        return
    centres = study.cohort.rows.groupby("patient_id").centre.first().fillna("")
    new = pd.concat(
        ~centres[list(fold.test)].isin({"", *centres[list(fold.learning)]}) for fold in study.folds
    )
    if not (new := new.groupby(level=0).all()).all():
        some = f"Only {new.sum():,} of {len(new):,} test patients are of a held-out centre"
        report.warning(
            f"{some if new.any() else 'No centre was held out'}, so this does not show how the model does at "
            "a hospital that it has not seen.",
            paper=True,
        )


def add_flow(section: Section, evaluation: Evaluation) -> None:
    """The flow diagram, and the slides that could not be used."""
    table, excluded = evaluation.tables["flow"], evaluation.excluded
    caption = "Patients, tumours and slides at each step, with the reasons for any loss."
    section.figure(_flow_figure(table), "flow", caption, paper="Flow through the study")
    if len(excluded):
        section.details(f"{text.count(len(excluded), 'slide')} could not be used").table(
            excluded.rename(columns=str.capitalize), "Excluded slides. All are in excluded.csv.", max_rows=20
        )
    else:
        section.paragraph("Every slide could be read and used.")


def _counts(patients: int, tumours: int, slides: int) -> str:
    named = {"patient": patients, "tumour": tumours, "slide": slides}
    return ", ".join(text.count(int(n), noun) for noun, n in named.items() if n) or "none"


@styled
def _flow_figure(table: pd.DataFrame) -> Figure:
    figure, axes = new_figure(PAGE, 0.85 * len(table) - 0.3)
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


def add_balance(section: Section, evaluation: Evaluation, unit: str) -> None:
    """Class balance on each side of each fold, counted in `unit`s."""
    table = evaluation.tables["balance"]
    shown, counts = (
        table.iloc[:, :4].assign(role=table.role.map(ROLES)).rename(columns=str.capitalize),
        table.iloc[:, 4:],
    )
    for label, column in zip(evaluation.outcome.labels.values(), counts, strict=True):
        pairs = zip(counts[column], counts.sum(axis=1), strict=True)
        shown[label] = [f"{n:,} ({text.percent(n / total)})" if total else "0" for n, total in pairs]
    section.table(
        shown if table.centres.any() else shown.drop(columns="Centres"),
        f"Class balance on each side of each fold, in {unit}s. No patient is on two sides of a fold; "
        "splits.csv lists every patient's side.",
        name="balance",
        data=table,
    )


def add_tuned(section: Section, tuned: pd.DataFrame) -> None:
    section.heading("Settings chosen inside each fold")
    caption = (
        "What each fold's search changed, from its training patients alone. Every trial is in trials.csv."
    )
    section.table(tuned.rename(columns=str.capitalize), caption, name="tuned", data=tuned)
