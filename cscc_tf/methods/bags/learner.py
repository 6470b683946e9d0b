"""How one kind of bag model is trained, run and stored. The networks share one learner."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple, Protocol, cast

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.outcome import Outcome
from cohorts.splits import Fold
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.bag import Bag
from cscc_tf.methods.catalogue import BAG_MODELS

Members = list[list[np.ndarray]]
Outputs = dict[str, np.ndarray]


class Ensemble(NamedTuple):
    """The weights of each member, and how they were chosen."""

    members: Members
    history: pd.DataFrame
    held_out: pd.DataFrame
    """`slide`, `fold` and each level's probability, from a fit that left out the slide's patient."""


def held_out_table(
    bags: Sequence[Bag], probabilities: np.ndarray, folds: np.ndarray | int, outcome: Outcome
) -> pd.DataFrame:
    """An `Ensemble`'s `held_out`."""
    table = pd.DataFrame(probabilities, columns=outcome.probability_columns)
    return table.assign(slide=[bag.slide for bag in bags], fold=folds)


class Learner(Protocol):
    def train(
        self,
        examples: Sequence[Bag],
        learners: Cohort,
        fold: Fold,
        options: GradeOptions,
        epochs: int | None,
        seed: int,
        work: Path,
    ) -> Ensemble: ...

    def outputs(
        self, members: Members, bags: Sequence[Bag], classes: int, options: GradeOptions
    ) -> list[Outputs]:
        """Each bag's `probabilities`, with any `depth`, `attention` and `tile_probabilities`."""

    def save(
        self, members: Members, features: int, classes: int, options: GradeOptions, folder: Path
    ) -> list[str]:
        """Returns the names of the files written."""

    def load(
        self, count: int, features: int, classes: int, options: GradeOptions, folder: Path
    ) -> Members: ...


def learner_of(options: GradeOptions) -> Learner:
    entry = BAG_MODELS[options.model]
    return cast(Learner, import_module(f"cscc_tf.methods.{'mil' if entry.network else entry.folder}.learner"))
