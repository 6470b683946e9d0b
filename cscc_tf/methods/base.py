"""What a study needs of any method: its prepared inputs, and the model that it fits to them."""

import difflib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import Outcome
from cohorts.seen import Seen
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings
from cscc_tf.networks.weights import backbone_identity
from cscc_tf.slides.tiles import TileSpec
from cscc_tf.slides.unseen import UnseenTissue
from tuning.space import Space

Tables = dict[str, pd.DataFrame]
# The settings that tiles and their cached features depend on.
TILING = {"recipe", "backbone", "pretrained", "seed", "precision", "tile", "tissue", "stain", "outlines"}
REFERENCE = "reference"
UNUSED_BAGS = (
    "The `features` column is not used: this model encodes the slides itself. A bag model that is trained on "
    "the table, such as risk.model=ridge, uses it."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Inputs:
    """A cohort's slides, read and encoded. Nothing here is learnt from the cohort, so all folds share it."""

    cohort: Cohort
    """The usable rows, with their fingerprints."""
    excluded: dict[str, str]
    without_tissue: Collection[str] = ()
    """The excluded slides that were read, and hold no H&E tissue."""
    key: str = ""
    """A digest of what was usable and how it was encoded. Folds are resumed only under the same key."""
    notes: Sequence[str] = ()
    encoder_seen: Seen | None = None
    """For ready-made bags, whom their encoder learnt from. `backbone` then plays no part."""

    @property
    def usable(self) -> set[str]:
        """The slides that can be scored."""
        return set(self.cohort.rows.slide)

    @property
    def warnings(self) -> list[str]:
        """What every report of these inputs must say."""
        unused = self.encoder_seen is None and self.cohort.rows.features_path.notna().any()
        return [UNUSED_BAGS] * bool(unused)

    @property
    def unplaced(self) -> int:
        """How many bags lack the coordinates of their tiles."""
        return 0

    def contents(self, cohort: Cohort) -> list[str]:
        """For each slide of `cohort`, a digest of what was read: the slide itself, or its ready-made bag."""
        return list(cohort.rows.fingerprint)

    def rejected(self) -> dict[str, UnseenTissue]:
        """By slide, the tiles of tissue that were rejected before any model saw them."""
        return {}

    def mean_features(self) -> dict[str, np.ndarray]:
        """Each slide's mean tile features, if a frozen encoder made them."""
        return {}

    def tile_counts(self) -> dict[str, int]:
        """How many tiles of tissue each of those slides has."""
        return {}

    def require_slides(self) -> Self:
        """Refuse a cohort in which no slide can be used."""
        if not len(self.cohort):
            reasons = "\n".join(f"  {name}: {reason}" for name, reason in list(self.excluded.items())[:5])
            raise InputError(
                f"None of the {len(self.excluded)} slides can be used. `cscc check` lists them.\n{reasons}"
            )
        return self


class Model(Protocol):
    """Predicts an outcome from the `Inputs` of its own method."""

    @property
    def learnt(self) -> Tables:
        """How it was fitted: tables such as `history` and `cutoffs`."""

    def predict(self, inputs: Any, cohort: Cohort) -> Tables:
        """`predictions`, a row per tumour (risk) or usable slide (grade) of `cohort`, and their `tiles`."""


class SavedModel(Model, Protocol):
    """A model in a folder. It reads new slides as it read those that trained it."""

    takes_bags: ClassVar[bool]

    @property
    def outcome(self) -> Outcome: ...

    @property
    def seen(self) -> Seen: ...

    def prepare(
        self, cohort: Cohort, settings: Settings, executor: Executor, work: Path, test: bool
    ) -> Inputs:
        """The inputs of `predict`. With `test`, also what is needed to judge the model."""

    def overruled(self, settings: Settings) -> list[str]:
        """A warning for each given setting that contradicts the model."""


class FittedModel(Model, Protocol):
    """A model that has just been trained."""

    @property
    def held_out(self) -> pd.DataFrame:
        """Predictions of training cases with their outcome, each by a fit that left its patient out."""

    def save(self, folder: Path, inputs: Any, seen: Seen, executor: Executor, work: Path) -> SavedModel: ...


@dataclass(frozen=True)
class Variant:
    """A method with one thing changed, for `ablate`. `--only` names its `comparison`."""

    comparison: str
    name: str
    label: str
    settings: Settings
    needs_positions: bool = False
    derive: Callable[[Any, Tables], Tables] | None = None
    """From a fold's model and its test tables, gives the `predictions` of variants that need no refit."""


def choose_names(names: Iterable[str], only: Sequence[str]) -> list[str]:
    """Those of `names` that `--only` asks for, in their own order; all of them if it asks for none."""
    known = list(names)
    for name in only:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            raise InputError(f"--only {name}: did you mean {nearest}? The choices are {', '.join(known)}.")
    return [name for name in known if not only or name in only]


@dataclass(frozen=True)
class Method(ABC):
    """A way to learn an outcome from slides, with its settings."""

    outcome: Outcome
    settings: Settings = field(repr=False)
    takes_bags: ClassVar[bool] = False
    """Whether ready-made features can stand in for a slide."""

    @property
    @abstractmethod
    def spec(self) -> TileSpec:
        """How it cuts slides into tiles."""

    @abstractmethod
    def check(self, learners: Cohort) -> None:
        """Refuse, from the table alone, training patients that cannot give a model."""

    @abstractmethod
    def prepare(self, cohort: Cohort, folds: Sequence[Fold], executor: Executor, work: Path) -> Inputs:
        """Read and encode the slides. An unusable one is excluded, with the reason."""

    def precompute(self, inputs: Any, executor: Executor) -> None:  # noqa: B027
        """Cache, on all workers at once, whatever else every fold will read."""

    @abstractmethod
    def fit(self, inputs: Any, fold: Fold, work: Path) -> FittedModel:
        """Learn from the fold's training and validation patients, and from nobody else."""

    @abstractmethod
    def score_out_of_fold(self, inputs: Any, folds: Sequence[Fold], work: Path) -> pd.DataFrame:
        """The predictions of each fold's test patients, by the training that `fit` runs."""

    @abstractmethod
    def variants(self, only: Sequence[str]) -> list[Variant]:
        """What `ablate` compares: the comparisons named, or all."""

    @abstractmethod
    def search_space(self, target: str) -> Space:
        """The built-in space of `tune`."""

    @abstractmethod
    def searchable(self, target: str) -> tuple[str, ...]:
        """The settings and sections, besides `TILING`, that can change a trial's score."""

    @property
    def search_targets(self) -> list[str]:
        """What `validate --tune` searches, in order."""
        return [self.outcome.task]

    @property
    def trains_all_layers(self) -> bool:
        return False

    @property
    def chooses_epoch(self) -> bool:
        """False if it trains on a fold's validation patients like the others."""
        return True

    @property
    def has_epochs(self) -> bool:
        return self.chooses_epoch or self.trains_all_layers

    @property
    def tiling(self) -> str:
        """Equal for methods that can share their inputs."""
        return self.settings.model_dump_json(include=TILING)

    def settled(self, inputs: Inputs) -> Self:
        """With any choice made that had to wait until the slides were read."""
        return self

    def with_settings(self, settings: Settings) -> Self:
        return replace(self, settings=settings)

    def dependencies(self, cohort: Cohort) -> dict[str, Any]:
        """Digests of the weights and the stain reference, which the settings only name."""
        if self.takes_bags and cohort.cases.rows.features_path.notna().all():
            return {}
        options = self.settings
        backbone = backbone_identity(options.backbone, pretrained=options.pretrained, seed=options.seed)
        return {"backbone": backbone, "tiles": digest(self.spec)}
