"""Named columns of the cohort table as numbers, coded and filled from the training patients alone."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from analysis.planning.comparators import clinical_column, named_column
from analysis.planning.covariates import is_later_event
from analysis.regression import MAX_LEVELS
from cohorts.cases import Cohort
from cohorts.cohort import tumour_table
from cohorts.errors import InputError
from cohorts.problems import quoted
from cohorts.scales import scale_key
from cohorts.schema import OUTCOME_COLUMNS
from cohorts.stages import SYSTEMS
from cohorts.staging import INPUTS, Variants, stage_table
from cohorts.texts import as_text

NOT_PREDICTORS = ("patient_id", "tumour_id", "centre", *(column.name for column in OUTCOME_COLUMNS))


def clinical_table(cohort: Cohort, names: Sequence[str], variants: Variants) -> pd.DataFrame:
    """The cells of the columns that `names` mean, by tumour. A stage is worked out where it is not given."""
    tumours = tumour_table(cohort.rows)
    if any(name.lower() in SYSTEMS for name in names):
        tumours = stage_table(tumours, variants)
    tumours.attrs["source"] = str(cohort)
    found = list(dict.fromkeys(named_column(tumours, name) for name in names))
    for name in found:
        if name in (*cohort.outcome.columns, *NOT_PREDICTORS) or (
            is_later_event(name) and name not in INPUTS
        ):
            raise InputError(
                f"{name!r} cannot be one of clinical_predictors: it is an id, the centre, the outcome or, by "
                "its name, an event after diagnosis. If it was known at diagnosis, rename it "
                f"{'baseline ' + name!r}."
            )
    return tumours.set_index("tumour_id")[found]


class Coding(BaseModel, frozen=True):
    """A measurement or the rank of an ordered level is one number. Unordered labels get one number each."""

    name: str
    labels: tuple[str, ...] = ()
    ordered: bool = False
    fill: tuple[float, ...] = ()
    """What an unknown value counts as: the median, or each label's share."""

    @classmethod
    def fit(cls, table: pd.DataFrame, name: str) -> Self:
        column = clinical_column(table, name).dropna()
        if column.empty:
            raise InputError(f"No training tumour has a value of {name!r}. Fill it in, or leave it out.")
        coding = cls(name=name)
        if not pd.api.types.is_numeric_dtype(column):
            ordered = isinstance(column.dtype, pd.CategoricalDtype) and bool(column.cat.ordered)
            labels = column.cat.categories if ordered else sorted(column.unique())
            if len(labels) > MAX_LEVELS:
                raise InputError(
                    f"{name!r} holds {len(labels):,} different labels, such as {quoted(labels[:3])}. A "
                    f"predictor is a number, or has at most {MAX_LEVELS} labels: merge some."
                )
            coding = cls(name=name, labels=tuple(map(str, labels)), ordered=ordered)
        middle = np.nanmean if coding.labels and not coding.ordered else np.nanmedian
        return coding.model_copy(update={"fill": tuple(middle(coding.numbers(table), axis=0).tolist())})

    @property
    def terms(self) -> list[str]:
        return [f"{self.name}: {label}" for label in self.labels if not self.ordered] or [self.name]

    def numbers(self, table: pd.DataFrame) -> np.ndarray:
        """(tumour, term), with NaN where the value is unknown, or is a label that no training tumour had."""
        column = clinical_column(table, self.name)
        numeric = pd.api.types.is_numeric_dtype(column)
        if not self.labels:
            if not numeric and column.notna().any():
                raise InputError(
                    f"The model learnt {self.name!r} as a number, and here it holds "
                    f"{quoted(map(str, column.dropna().unique()))}. Write numbers, or leave such cells empty."
                )
            return column.astype(float).to_numpy()[:, None]
        cells = as_text((table[self.name] if numeric else column).astype(object))
        codes = cells.map(scale_key).map({scale_key(label): code for code, label in enumerate(self.labels)})
        ranks = codes.to_numpy(float)[:, None]
        return (
            ranks if self.ordered else np.where(np.isnan(ranks), np.nan, ranks == np.arange(len(self.labels)))
        )


def design_matrix(codings: Sequence[Coding], table: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Every tumour's terms with the gaps filled, and the names of its columns that had to be."""
    parts = [coding.numbers(table) for coding in codings]
    unknown = np.column_stack([np.isnan(part[:, 0]) for part in parts])
    names = np.array([coding.name for coding in codings])
    filled = [
        np.where(np.isnan(part), coding.fill, part) for part, coding in zip(parts, codings, strict=True)
    ]
    return np.hstack(filled), ["|".join(names[row]) for row in unknown]
