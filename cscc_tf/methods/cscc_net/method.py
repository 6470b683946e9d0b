"""cSCCNet as a method of a study."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cohorts.cases import Cohort
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor, ParallelExecutor
from cscc_tf.methods.base import Inputs, Method, Variant
from cscc_tf.methods.cscc_net import data, training, variants
from cscc_tf.methods.cscc_net.fitted import FittedCsccNet
from cscc_tf.slides.tiles import TileSpec
from tuning.space import Space, read_space

_CALL = ("risk.tiles_per_tumour", "risk.aggregate", "risk.band")
SEARCHABLE = {
    ("roi", "fast"): ("area.l2", "area.steadiness", "area.tiles_per_slide"),
    ("roi", "paper"): ("finetune", "epochs"),
    ("risk", "fast"): ("risk.l2", "risk.steadiness", *_CALL, "risk.area_model", "area"),
    ("risk", "paper"): ("finetune", "epochs", *_CALL),
}


class CsccNet(Method):
    @property
    def spec(self) -> TileSpec:
        return data.tile_spec(self.settings)

    @property
    def trains_all_layers(self) -> bool:
        return self.settings.recipe == "paper"

    @property
    def chooses_epoch(self) -> bool:
        return False

    @property
    def search_targets(self) -> list[str]:
        """The two `fast` heads have settings of their own. Both `paper` networks share theirs."""
        settings = self.settings
        two_heads = settings.recipe == "fast" and settings.risk.area_model and settings.tune.space is None
        area_is_held = {"l2", "tiles_per_slide"} <= settings.area.model_fields_set
        return ["roi", "risk"] if two_heads and not area_is_held else ["risk"]

    def check(self, learners: Cohort) -> None:
        training.check_trainable(learners, self.settings)

    def prepare(self, cohort: Cohort, folds: Sequence[Fold], executor: Executor, work: Path) -> Inputs:
        return data.prepare(cohort, folds, self.settings, executor)

    def precompute(self, inputs: data.TileInputs, executor: Executor) -> None:
        """Left to the folds, a cluster would encode each tile once per fold, on one worker each.

        So a trial fit to everyone guesses which tiles they will need. It fills the cache and is dropped.
        """
        if inputs.store and isinstance(executor, ParallelExecutor):
            everyone = training.Trainer(inputs, inputs.cohort, self.settings, Path(), [], is_trial=False)
            everyone.select().encode_ahead(inputs.store, executor)

    def fit(self, inputs: data.TileInputs, fold: Fold, work: Path) -> FittedCsccNet:
        return training.Trainer.for_fold(inputs, fold, self.settings, work).fit()

    def score_out_of_fold(self, inputs: data.TileInputs, folds: Sequence[Fold], work: Path) -> pd.DataFrame:
        return training.Trainer.for_trial(inputs, folds, self.settings, work).fit().held_out

    def variants(self, only: Sequence[str]) -> list[Variant]:
        return variants.variants(self.settings, only)

    def search_space(self, target: str) -> Space:
        return read_space(Path(__file__).with_name(f"{'paper' if self.trains_all_layers else target}.yaml"))

    def searchable(self, target: str) -> tuple[str, ...]:
        return SEARCHABLE[target, self.settings.recipe]
