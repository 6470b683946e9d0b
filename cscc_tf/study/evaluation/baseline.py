"""Who was tested in a grading study: the characteristics of its slides, by their level."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import pandas as pd

from analysis.regression import MAX_LEVELS
from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.values import parse_covariate

_DESCRIBED = ("centre", "age", "sex", "site", "diameter_mm", "thickness_mm", "immunosuppression")


def slides_by_level(tested: Cohort, named: Sequence[str]) -> pd.DataFrame:
    """A row for each variable, `value` and `level`: a count `n`, with the quartiles of a measurement.

    Of the user's own columns, which may hold ids, only those `named` are described.
    """
    rows, name = tested.rows, tested.outcome.name
    columns = rows[[column for column in _DESCRIBED if column in rows]].copy()
    for column in rows.columns.intersection(named):
        with suppress(InputError):
            columns[column] = parse_covariate(rows[column])
    described = columns.drop(columns=name, errors="ignore").dropna(axis=1, how="all")
    patients = rows.patient_id.groupby(rows[name], observed=True)
    found: list[dict[str, Any]] = [
        {"variable": variable, "value": "", "level": level, "n": n}
        for variable, counts in (("slides", patients.size()), ("patients", patients.nunique()))
        for level, n in counts.items()
    ]
    found += [row for _, column in described.items() for row in _described(column, rows[name])]
    return pd.DataFrame(found, columns=["variable", "value", "level", "n", "median", "q1", "q3"])


def _described(column: pd.Series, levels: pd.Series) -> Iterator[dict[str, Any]]:
    """Nothing for labels that are too many to list."""
    if pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
        for level, own in column.astype(float).groupby(levels, observed=True):
            quartiles = dict(zip(("median", "q1", "q3"), own.quantile([0.5, 0.25, 0.75]), strict=True))
            yield {"variable": column.name, "value": "", "level": level, "n": own.count(), **quartiles}
    elif column.nunique() <= MAX_LEVELS:
        values = column.astype(object).map(str, na_action="ignore").fillna("unknown")
        for (value, level), n in pd.crosstab(values, levels.astype(object)).stack().items():
            yield {"variable": column.name, "value": value, "level": level, "n": n}
