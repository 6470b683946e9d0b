"""How a first screen says that a model is at chance."""

from pathlib import Path
from typing import Any

import pandas as pd

from analysis import text
from analysis.report import Report

AREA_AT_CHANCE = (
    "At finding the outlined tumour, the area model cannot be told from chance ({}). So the scores may come "
    "from any part of a slide. Check the outlines."
)


def found_in(check: Any) -> str:
    """The figures of a `ChanceCheck`."""
    if check.model == "grade":
        return f"{text.percent(check.estimate)} right, where luck gives {text.percent(check.chance)}"
    found = f"{check.measure} {text.number(check.estimate)}, {text.limits(check.ci_low, check.ci_high)}"
    is_narrow = check.ci_low > 0.5 and not check.above_chance
    return found + "; folds that learn from each other often get that far by luck" * bool(is_narrow)


def warn_of_chance(report: Report, checks: pd.DataFrame) -> None:
    """`checks` is a trained model's chance.csv."""
    for check in (check for check in checks.itertuples() if not check.above_chance):
        found = found_in(check)
        if check.model != "grade" and pd.isna(check.ci_low):
            report.warning(f"Too few held-out cases were scored to check the {check.model} model.")
        elif check.model == "area":
            report.warning(AREA_AT_CHANCE.format(found), decisive=True)
        else:
            report.warning(
                "When it was trained, this model could not be told from chance on held-out patients "
                f"({found}). Do not rely on its calls.",
                decisive=True,
            )


def add_saved_checks(report: Report, model: Path) -> None:
    """From a model folder. An imported model, or one without held-out patients, has no such table."""
    if (table := model / "chance.csv").is_file():
        warn_of_chance(report, checks := pd.read_csv(table))
        if (main := next(checks.itertuples())).above_chance:
            report.answer(
                f"When it was trained, the model beat chance on held-out patients ({found_in(main)}). It may "
                "do worse at another laboratory."
            )
