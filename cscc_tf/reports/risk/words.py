"""How results read in the pages of a study."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from analysis import text
from cohorts.outcome import METASTASIS, Outcome
from cscc_tf.methods.calls import RiskScale

CALLS = {"high": "High risk", "low": "Low risk", "not_assessable": "Not assessable"}
DESIGN_TITLE = "Patients and design"
METHODS_TITLE = "Slides and models"


def auc_text(result: Any, digits: int = 2) -> str:
    """Of an `Auc`, or of a table's row with the same fields."""
    return text.interval(result.auc, result.low, result.high, digits)


def measure(outcome: Outcome) -> str:
    return "C-index" if outcome.time else "AUC"


def ranking_text(row: Mapping[str, Any], outcome: Outcome, digits: int = 2) -> str:
    """The AUC or C-index of a table's row, with its interval."""
    return text.interval(row[outcome.metric], row["low"], row["high"], digits)


def happened(outcome: Outcome) -> str:
    """What tumours with the event did, as a verb in the past tense."""
    return "metastasised" if outcome.name == METASTASIS.name else f"had the event “{outcome.name}”"


def risk_title(outcome: Outcome) -> str:
    return "Metastatic risk" if outcome.name == METASTASIS.name else f"Risk of “{outcome.name}”"


def describe_probability(scale: RiskScale | None, outcome: Outcome, prevalence: float | None = None) -> str:
    """What a model's `probability` means, as a sentence."""
    if scale is None:
        return "The score ranks tumours. It is not a probability, and this model has none."
    if scale.horizon is None:
        stated = f"where {text.percent(prevalence or scale.overall, 1)} of tumours have it"
    else:
        stated = (
            f"within {scale.horizon:g} months, where {text.percent(scale.overall, 1)} of tumours have it by "
            "then"
        )
    return f"The score only ranks tumours. The probability is that of the outcome “{outcome.name}” {stated}."


def rate_text(row: Mapping[str, Any], name: str) -> str:
    """A rate of `Confusion.row`, with its interval."""
    return text.percent_interval(row[name], row[f"{name}_low"], row[f"{name}_high"])


def rate_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    """Accuracy, sensitivity and specificity of a table of `Confusion.row`s, to show."""
    rows = table.to_dict("records")
    names = [name for name in ("accuracy", "sensitivity", "specificity") if name in table]
    return {f"{name.capitalize()} (95% CI)": [rate_text(row, name) for row in rows] for name in names}


def span(values: pd.Series, digits: int = 2) -> str:
    """One value, or the range that the folds cover."""
    low, high = (text.number(value, digits) for value in (values.min(), values.max()))
    return low if low == high else f"{low} to {high}"
