"""Any bag model as a method of a study."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags import data
from cscc_tf.methods.bags.bag import with_graphs
from cscc_tf.methods.bags.model import BagModel
from cscc_tf.methods.bags.variants import VARIANTS
from cscc_tf.methods.base import Inputs, Method, Variant, choose_names
from cscc_tf.methods.catalogue import BAG_MODELS
from cscc_tf.methods.mil.training import train_networks
from cscc_tf.slides.tiles import TileSpec
from tuning.space import Dimension, Space, read_space

MEMBERS, PATIENCE = 5, 10
HERE = Path(__file__).parent


class BagMethod(Method):
    takes_bags = True

    @property
    def spec(self) -> TileSpec:
        return data.tile_spec(self.settings)

    @property
    def options(self) -> GradeOptions:
        """The `grade` settings, with the recipe's value for each that was left empty."""
        fast = {"standardise": True, "members": MEMBERS, "patience": PATIENCE}
        paper = {"standardise": False, "members": 1, "patience": None}
        recipe, given = paper if self.settings.recipe == "paper" else fast, self.settings.grade
        return given.model_copy(update={k: value for k, value in recipe.items() if getattr(given, k) is None})

    def check(self, learners: Cohort) -> None:
        outcome, options, learnt = self.outcome, self.options, learners.cases.codes.unique()
        if len(learnt) < 2:
            found = f"are all {outcome.levels[learnt[0]]}" if len(learnt) else f"have no {outcome.name}"
            raise InputError(
                f"The usable training slides {found}. Fill in the {outcome.name} column, with at least two "
                "different values."
            )
        if options.depth and options.model != "racr":
            raise InputError(
                f"grade.depth is RACR-MIL's second task, and {options.model} has none. Leave it out."
            )
        if options.depth and data.tumour_depths(learners)[learners.cases.rows.index].isna().all():
            raise InputError(
                "grade.depth needs thickness_mm, and no training tumour has one. Fill it in, or leave out "
                "grade.depth."
            )

    def prepare(self, cohort: Cohort, folds: Sequence[Fold], executor: Executor, work: Path) -> Inputs:
        return data.prepare_cases(cohort, self.settings, executor)

    def precompute(self, inputs: data.BagInputs, executor: Executor) -> None:
        with_graphs(inputs.bags, self.options, inputs.cache, executor)

    def fit(self, inputs: data.BagInputs, fold: Fold, work: Path) -> BagModel:
        learners, options, settings = inputs.cohort.of(fold.learning), self.options, self.settings
        self.check(learners)
        bags = inputs.of(learners, options)
        trained = train_networks(bags, learners, fold, options, settings.epochs, settings.seed, work)
        return BagModel.calibrated(self.outcome, options, inputs.source, bags, *trained)

    def score_out_of_fold(self, inputs: data.BagInputs, folds: Sequence[Fold], work: Path) -> pd.DataFrame:
        tested = (self.fit(inputs, fold, work).predict(inputs, inputs.cohort.of(fold.test)) for fold in folds)
        return pd.concat([tables["predictions"] for tables in tested])

    def variants(self, only: Sequence[str]) -> list[Variant]:
        chosen = ((name, *VARIANTS[name]) for name in choose_names(VARIANTS, only))
        return [
            Variant(name, name, label, self.settings.updated({"grade": own})) for name, label, own in chosen
        ]

    def search_space(self, target: str) -> Space:
        shared = read_space(HERE / "space.yaml")
        settings = {"grade.model": Dimension(values=list(BAG_MODELS)), **shared.settings}
        for name, entry in BAG_MODELS.items():
            if (path := HERE.parent / entry.folder / "space.yaml").exists():
                for key, own in read_space(path).settings.items():
                    settings[key] = own.model_copy(update={"when": own.when or {"grade.model": [name]}})
        return shared.model_copy(update={"settings": settings})

    def searchable(self, target: str) -> tuple[str, ...]:
        return "grade", "epochs"
