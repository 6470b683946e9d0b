"""What a study predicts: a column of the cohort table, its kind and its levels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from cohorts.schema import GRADES

NO_LEVEL = -1


@dataclass(frozen=True)
class Outcome:
    """`binary` is yes or no, and `levels` are ordered, best first."""

    name: str
    kind: Literal["binary", "levels"] = "binary"
    levels: tuple[str, ...] = ("no", "yes")

    @property
    def task(self) -> str:
        return "risk" if self.kind == "binary" else "grade"

    @property
    def columns(self) -> list[str]:
        """The columns of the cohort table that state it."""
        return [self.name]

    @property
    def probability_columns(self) -> list[str]:
        return [f"p_{level}" for level in self.levels]

    @property
    def labels(self) -> dict[int, str]:
        """Each level's name in a table, by its code, in the order shown."""
        return (
            {1: "metastasised", 0: "did not metastasise"}
            if self.task == "risk"
            else dict(enumerate(self.levels))
        )

    def codes(self, cells: pd.Series) -> np.ndarray:
        """Names of levels as their positions, and `NO_LEVEL` where unknown."""
        return pd.Index(self.levels).get_indexer(cells.astype(object))


METASTASIS = Outcome("metastasis")
GRADE = Outcome("grade", "levels", GRADES)
DEFAULT_OUTCOMES = {"risk": METASTASIS, "grade": GRADE}
