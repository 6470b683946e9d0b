"""How results read in the pages of a study."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from analysis import text
from cscc_tf.core.settings import Settings

DESIGN_TITLE = "Patients and design"
METHODS_TITLE = "Methods: slides and models"


def auc_text(result: Any, digits: int = 2) -> str:
    """Of an `Auc`, or of a table's row with the same fields."""
    return text.interval(result.auc, result.low, result.high, digits)


def rate_text(row: Mapping[str, Any], name: str) -> str:
    """A rate of `Confusion.row`, with its interval."""
    return text.percent_interval(row[name], row[f"{name}_low"], row[f"{name}_high"])


def rate_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    """Accuracy, sensitivity and specificity of a table of `Confusion.row`s, to show."""
    rows = table.to_dict("records")
    names = ("accuracy", "sensitivity", "specificity")
    return {f"{name.capitalize()} (95% CI)": [rate_text(row, name) for row in rows] for name in names}


def cutoff_aim(settings: Settings) -> str:
    wanted = settings.risk.sensitivity
    return "the highest Youden index" if wanted is None else f"a sensitivity of {text.percent(wanted)}"


def span(values: pd.Series, digits: int = 2) -> str:
    """One value, or the range that the folds cover."""
    low, high = (text.number(value, digits) for value in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"
