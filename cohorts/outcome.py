"""What a study predicts: a column of the cohort table, its kind and its levels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from cohorts.schema import GRADES

NO_LEVEL = -1


@dataclass(frozen=True)
class Outcome:
    """`binary` is yes or no, and `time` adds the months to that event or to the last contact.

    `levels` are ordered, best first, and `classes` are not.
    """

    name: str
    kind: Literal["binary", "time", "levels", "classes"] = "binary"
    levels: tuple[str, ...] = ("no", "yes")
    time: str | None = None
    """The column of months."""

    @property
    def task(self) -> str:
        return "risk" if self.kind in ("binary", "time") else "grade"

    @property
    def case_column(self) -> str:
        """The id of what gets a prediction."""
        return "tumour_id" if self.task == "risk" else "slide"

    @property
    def metric(self) -> str:
        """What a model of it is judged by."""
        return {"binary": "auc", "time": "c_index"}.get(self.kind, "f1")

    @property
    def columns(self) -> list[str]:
        """The columns of the cohort table that state it."""
        return [self.name, self.time] if self.time else [self.name]

    @property
    def probability_columns(self) -> list[str]:
        return [f"p_{level}" for level in self.levels]

    @property
    def recall_columns(self) -> list[str]:
        """Each level's recall in a table of metrics. A user's level could be named like another metric."""
        return list(self.levels) if self == GRADE else [f"recall_{level}" for level in self.levels]

    @property
    def labels(self) -> dict[int, str]:
        """Each level's name in a table, by its code, in the order shown."""
        if self.task == "grade":
            return dict(enumerate(self.levels))
        if self.name == METASTASIS.name:
            return {1: "metastasised", 0: "did not metastasise"}
        return {1: f"{self.name} yes", 0: f"{self.name} no"}

    def codes(self, cells: pd.Series) -> np.ndarray:
        """Names of levels as their positions, and `NO_LEVEL` where unknown."""
        return pd.Index(self.levels).get_indexer(cells.astype(object))

    def loss_weights(self, cases: pd.DataFrame) -> np.ndarray:
        """For risk: how much each case counts as a "no" and as a "yes" in a cross-entropy loss.

        With a time, the "no" is the number of events expected in the case's follow-up (Nelson and Aalen).
        The fitted odds are then a hazard ratio, as in case-base sampling (Hanley and Miettinen 2009).
        """
        event = cases[self.name].to_numpy(float)
        if self.time is None:
            return np.column_stack([1 - event, event])
        _, moment, ending = np.unique(
            cases[self.time].to_numpy(float), return_inverse=True, return_counts=True
        )
        at_risk = len(event) - ending.cumsum() + ending
        return np.column_stack([np.cumsum(np.bincount(moment, event) / at_risk)[moment], event])


METASTASIS = Outcome("metastasis")
GRADE = Outcome("grade", "levels", GRADES)
