"""Whether a model only recognises the organ, the centre or another grouping of the cohort table."""

from typing import Any

import pandas as pd

from analysis import text
from analysis.report import Report
from analysis.within_groups import MOST
from cohorts.outcome import Outcome
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.evaluation.groupings import CENTRE

TITLE = "Is it only the organ or the centre?"
VERDICTS = {"only": "Explains the signal", "part": "Explains part of it", "settles": "Settles the outcome"}


def add_groupings(report: Report, evaluation: Evaluation) -> list[str]:
    """The section, and its warnings on the first screen, which are also returned."""
    if (table := evaluation.tables.get("groupings")) is None:
        return []
    outcome, warnings = evaluation.outcome, []
    index = "C-index" if outcome.time else "macro AUC" if len(outcome.levels) > 2 else "AUC"
    strongest = table.sort_values("drop", ascending=False)
    found = pd.concat([strongest[strongest.verdict == verdict] for verdict in ("only", "settles", "part")])
    for row in found.drop_duplicates("column").itertuples():
        warnings.append(_sentence(row, outcome, index))
        decisive = row.verdict == "only" or (row.verdict, row.column) == ("settles", CENTRE)
        report.warning(warnings[-1], decisive=decisive, paper=True)
    names = text.listing(map(_called, (found if len(found) else table).column.unique()), "or")
    gist = f"Some or all of the signal goes with {names}."
    gist = gist if len(found) else f"The result was not shown to be due to {names}."
    section = report.section(TITLE, gist, part="Checks")
    section.paragraph(
        "Groups such as organs and hospitals differ both in how their slides look and in their outcomes, "
        "so a model can do well by recognising the group. It gains nothing from that among cases of one "
        "group. Every column of the table that sorts the cases into groups was checked, but for stages, "
        "pathology findings and events after diagnosis."
    )
    rows = list(table.itertuples())
    shown = {
        "Column": [row.column + ", within centres" * bool(row.beside) for row in rows],
        "Groups": table.groups,
        f"{index[0].upper()}{index[1:]} across groups": [_estimate(row, "across") for row in rows],
        "Within groups": [_estimate(row, "within") for row in rows],
        "Drop": [text.interval(row.drop, row.drop_low, row.drop_high, signed=True) for row in rows],
        "p (Holm)": table.p_holm.map(text.p_value),
        "Finding": table.verdict.map(VERDICTS).fillna(""),
    }
    section.table(
        pd.DataFrame(shown),
        "With 95% intervals; chance is 0.5. Cases are always compared within their fold. A column explains "
        "the signal if the drop is significant, is at least half of the lead over chance, and leaves a "
        "result that is not shown to beat chance. It explains part if a significant drop is a quarter of "
        "the lead.",
        name="groupings",
        data=table,
    )
    return warnings


def _called(column: str) -> str:
    return "the centre" if column == CENTRE else f"“{column}”"


def _estimate(row: Any, name: str) -> str:
    return text.interval(*(getattr(row, name + end) for end in ("", "_low", "_high")))


def _sentence(row: Any, outcome: Outcome, index: str) -> str:
    name, same = _called(row.column), f"the same {_called(row.column).removeprefix('the ')}"
    if row.verdict == "settles":
        return (
            f"In this cohort {name} all but settles {outcome.name}, so the model may only be recognising "
            f"{name}." + " That is no fault if the column just restates the outcome." * (row.column != CENTRE)
        )
    falls = (
        f"among cases with {same}{' and centre' * bool(row.beside)}, the {index} falls from "
        f"{text.number(row.across)} to {text.number(row.within)} "
        f"({text.limits(row.within_low, row.within_high)})"
    )
    if row.verdict == "only":
        return f"The signal may be only {name}: {falls}, which is not shown to beat chance."
    return f"{'Most' if row.drop > MOST * (row.across - 0.5) else 'Part'} of the signal is {name}: {falls}."
