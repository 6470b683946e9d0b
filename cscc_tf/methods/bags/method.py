"""Any bag model as a method of a study."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.options.grade import BlendOptions, GradeOptions
from cscc_tf.methods.bags import data
from cscc_tf.methods.bags.bag import with_graphs
from cscc_tf.methods.bags.examples import training_examples
from cscc_tf.methods.bags.learner import learner_of
from cscc_tf.methods.bags.model import BagModel
from cscc_tf.methods.bags.variants import VARIANTS, describe
from cscc_tf.methods.base import REFERENCE, Inputs, Method, Variant, choose_names
from cscc_tf.methods.catalogue import BAG_MODELS
from cscc_tf.methods.mil.recipes import RECIPES
from cscc_tf.slides.tiles import TileSpec
from tuning.space import Dimension, Space, read_space

MEMBERS, PATIENCE = 5, 10
AUTO, BLEND, RACR = "auto", "blend", "racr"
READ_BY_BLEND = {"blend", "balance", "standardise", "coverage", "export_bags"}
RANKING_WEIGHTS = ("grade.inter_weight", "grade.intra_weight")
HERE = Path(__file__).parent


class BagMethod(Method):
    takes_bags = True

    @property
    def spec(self) -> TileSpec:
        return data.tile_spec(self.settings)

    @property
    def options(self) -> GradeOptions:
        """`options_for` bags that have coordinates."""
        return self._options(placed=True)

    def _options(self, placed: bool) -> GradeOptions:
        """The `grade` settings for this task's model, with the recipe's value for each empty one."""
        fast = {"standardise": True, "members": MEMBERS, "patience": PATIENCE}
        paper = {"standardise": False, "members": 1, "patience": None}
        recipe, given = paper if self.settings.recipe == "paper" else fast, self.settings.grade
        model = self._model(placed)
        if model in BAG_MODELS and BAG_MODELS[model].network:
            recipe = recipe | RECIPES[self.settings.recipe]
        changes: dict[str, Any] = {key: value for key, value in recipe.items() if getattr(given, key) is None}
        changes["model"] = model
        return given.model_copy(update=changes | {"ranking": given.ranking and self.outcome.kind == "levels"})

    def _model(self, placed: bool) -> str:
        """Unless one is set: RACR-MIL where its ranking and its spatial graph both apply, else the blend.

        A recipe or a setting that the blend would ignore also asks for RACR-MIL.
        """
        given = self.settings.grade
        if self.outcome.task == "risk":
            return self.settings.risk.model or BLEND
        if given.model != AUTO:
            return given.model
        asked = self.settings.recipe == "paper" or given.model_dump(
            exclude_defaults=True, exclude=READ_BY_BLEND
        )
        return (
            RACR
            if asked or (placed and self.outcome.kind == "levels" and given.blend == BlendOptions())
            else BLEND
        )

    @property
    def chooses_epoch(self) -> bool:
        return BAG_MODELS[self.options.model].network is not None

    def options_for(self, inputs: Inputs) -> GradeOptions:
        """A model that learns from any bag without coordinates never uses spatial links."""
        options = self._options(placed=not inputs.unplaced)
        if not inputs.unplaced:
            return options
        return options.model_copy(update={"graph": options.graph.model_copy(update={"links": "semantic"})})

    def settled(self, inputs: Inputs) -> Self:
        return self.with_settings(
            self.settings.updated({f"{self.outcome.task}.model": self.options_for(inputs).model})
        )

    def check(self, learners: Cohort) -> None:
        outcome, options, learnt = self.outcome, self.options, learners.cases.codes.unique()
        if options.model not in BAG_MODELS:
            raise InputError(f"There is no bag model {options.model!r}. Choose from {', '.join(BAG_MODELS)}.")
        asked = self.settings.grade
        if (
            asked.model_copy(update={"model": RACR if options.model == BLEND else options.model}).ranks
            and "ranking" in asked.model_fields_set
            and not options.ranking
        ):
            raise InputError(
                f"The ranking losses need ordered levels, and {outcome.name} has none. Leave out "
                "grade.ranking, or give the levels of a grade with --levels."
            )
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
        with_graphs(inputs.bags, self.options_for(inputs), inputs.cache, executor)

    def fit(self, inputs: data.BagInputs, fold: Fold, work: Path) -> BagModel:
        learners, settings, patients = inputs.cohort.of(fold.learning), self.settings, set(fold.learning)
        self.check(learners)
        options = self.options_for(
            replace(inputs, bags=[bag for bag in inputs.bags if bag.patient in patients])
        )
        bags = inputs.of(learners, options)
        examples = training_examples(bags, learners)
        trained = learner_of(options).train(
            examples, learners, fold, options, settings.epochs, settings.seed, work
        )
        return BagModel.calibrated(trained, bags, learners, inputs.source, options, settings)

    def score_out_of_fold(self, inputs: data.BagInputs, folds: Sequence[Fold], work: Path) -> pd.DataFrame:
        tested = (self.fit(inputs, fold, work).predict(inputs, inputs.cohort.of(fold.test)) for fold in folds)
        return pd.concat([tables["predictions"] for tables in tested])

    def variants(self, only: Sequence[str]) -> list[Variant]:
        """The RACR-MIL paper's models and the ridge model. For risk, the model as set comes first."""
        task, found = self.outcome.task, []
        for name in choose_names(VARIANTS, only):
            label, changes = VARIANTS[name]
            if only or self.outcome.kind == "levels" or not changes.get("ranking"):
                own = {
                    f"{task if key == 'model' else 'grade'}.{key}": value for key, value in changes.items()
                }
                spatial = changes.get("graph.links") == "spatial"
                found.append(Variant(name, name, label, self.settings.updated(own), needs_positions=spatial))
        if task == "grade":
            return found
        others = [
            variant for variant in found if self.with_settings(variant.settings).options != self.options
        ]
        return [Variant(REFERENCE, REFERENCE, f"{describe(self.options)}, as set", self.settings), *others]

    def search_space(self, target: str) -> Space:
        """The networks and any other default or set model, with what they share and each folder adds."""
        shared, key, first = read_space(HERE / "space.yaml"), f"{self.outcome.task}.model", self.options.model
        networks = [name for name, entry in BAG_MODELS.items() if entry.network]
        models = networks if first in networks else [first, *networks]
        models = list(dict.fromkeys([*models, self._model(placed=False)]))
        when = {} if models == networks else {key: networks}
        settings = {key: Dimension.model_validate(models)}
        settings |= {name: own.model_copy(update={"when": when}) for name, own in shared.settings.items()}
        start = {"start": RECIPES[self.settings.recipe]["learning_rate"]}
        settings["grade.learning_rate"] = settings["grade.learning_rate"].model_copy(update=start)
        for name in models:
            if (path := HERE.parent / BAG_MODELS[name].folder / "space.yaml").exists():
                for setting, own in read_space(path).settings.items():
                    if self.outcome.kind == "levels" or setting not in RANKING_WEIGHTS:
                        settings[setting] = own.model_copy(update={"when": own.when or {key: [name]}})
        return shared.model_copy(update={"settings": settings})

    def searchable(self, target: str) -> tuple[str, ...]:
        return "grade", "epochs", f"{self.outcome.task}.model"
