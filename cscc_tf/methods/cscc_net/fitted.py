"""A cSCCNet that has just been trained: testing it on a study's slides, and saving it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.seen import Seen
from cscc_tf.core.executor import Executor
from cscc_tf.methods.base import Tables
from cscc_tf.methods.calls import RiskScale, fit_scale, with_probability
from cscc_tf.methods.cscc_net import export
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, call_cohort, call_tumours
from cscc_tf.methods.cscc_net.data import LabelledSlide, TileInputs
from cscc_tf.methods.cscc_net.heads import RISK_HEAD, head_table
from cscc_tf.methods.cscc_net.inference import SavedCsccNet
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.methods.cscc_net.precision import choose_precision
from cscc_tf.methods.cscc_net.recipes import Classifier
from cscc_tf.methods.cscc_net.screen import TrainedScreen, is_close
from cscc_tf.methods.cscc_net.selection import (
    Scored,
    Selection,
    risk_scores,
    tile_table,
)
from cscc_tf.methods.cscc_net.unseen import account_for_unseen
from cscc_tf.networks.features import FeatureStore

if TYPE_CHECKING:
    from cscc_tf.methods.cscc_net.training import Trainer


@dataclass(frozen=True, eq=False)
class FittedCsccNet:
    """Both classifiers and the rule."""

    selection: Selection
    risk: Classifier
    cutoffs: Cutoffs
    history: pd.DataFrame
    """network, step, loss, validation_loss. A step is an epoch for `paper`, a solver step for `fast`."""
    out_of_fold: pd.DataFrame
    """Training tiles scored by models that did not see their patient. Empty without inner folds."""
    trainer: "Trainer"
    cross_validation: pd.DataFrame
    """For `paper`: the tile accuracy and loss of each network in each inner fold, at the epoch kept."""

    @property
    def area(self) -> Classifier | None:
        """None in the one-model variant."""
        return self.selection.final

    @property
    def learnt(self) -> Tables:
        checked = {"cross_validation": self.cross_validation} if len(self.cross_validation) else {}
        tables = {"history": self.history, "cutoffs": self.cutoffs.table()} | checked
        if store := self.trainer.inputs.store:  # On a frozen backbone, the head alone can score more tiles.
            tables[RISK_HEAD] = head_table(self.risk.head, store.name)
        return tables

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """The training tumours' calls out of fold. Empty without inner folds."""
        tiles, cohort, fold_of = self.out_of_fold, self.trainer.cohort, self.trainer.group_of
        outcomes = cohort.of(fold_of).outcomes
        calls = call_tumours(tiles, self.cutoffs, outcomes.index, intervals=False)
        patients = calls.tumour_id.map(cohort.rows.groupby("tumour_id").patient_id.first())
        return calls.assign(patient_id=patients, fold=patients.map(fold_of)).join(outcomes, on="tumour_id")

    def tiles(self, slides: Sequence[LabelledSlide]) -> pd.DataFrame:
        """One row per tissue tile. Only selected tiles get a risk score. A close call undoes the screen."""
        everything = {slide: np.arange(len(slide.labels)) for slide in slides}
        needed = self.selection.needs_screen(everything)
        area = self.selection.scores(everything, self._checked(self.selection.screen) if needed else None)
        tiles = self._with_risk(area)
        skipped, counted = (
            tiles.status == "screened",
            tiles.slide.isin([s.name for s in slides if s.eligible]),
        )
        at_stake = tiles[counted & tiles.tumour_id.isin(tiles.tumour_id[skipped & counted])]
        close = {
            name
            for name, own in at_stake.groupby("tumour_id")
            if is_close(own, skipped[own.index], self.cutoffs)
        }
        again = {slide: own for slide, own in everything.items() if slide.tumour_id in close}
        return self._with_risk(area | self.selection.scores(again)) if again else tiles

    @cached_property
    def scale(self) -> RiskScale | None:
        return fit_scale(self.held_out, self.trainer.cohort, self.trainer.settings.statistics.horizons)

    def predict(self, inputs: TileInputs, cohort: Cohort) -> Tables:
        tiles = self.tiles(inputs.of(cohort))
        tumours, slides = call_cohort(tiles, self.cutoffs, cohort), inputs.scored_slides(tiles)
        tumours = account_for_unseen(tumours, tiles, slides, self.cutoffs, cohort, inputs)
        return {"predictions": with_probability(tumours, self.scale), "tiles": tiles}

    def save(
        self, folder: Path, inputs: TileInputs, seen: Seen, executor: Executor, work: Path
    ) -> SavedCsccNet:
        """The model folder, with all that makes `predict` fast."""
        classifiers = {name: net for name, net in (("area", self.area), ("risk", self.risk)) if net}
        networks = {name: (net.store.encoder, net.head) for name, net in classifiers.items()}
        trainer, selection, first = self.trainer, self.selection, self.area or self.risk
        model = export.assemble(
            folder.absolute(),
            networks,
            recipe=trainer.settings.recipe,
            precision=first.store.precision,
            spec=inputs.spec,
            cutoffs=self.cutoffs,
            seen=seen,
        )
        model = export.with_record(model, outcome=inputs.cohort.outcome, scale=self.scale)
        tiles = trainer.scored_tiles
        scored = selection.scores(tiles, selection.screen if selection.needs_screen(tiles) else None)
        model = export.learn_familiarity(model, first, scored)
        if trainer.settings.precision == "auto":
            model = export.calibrate(model, [slide.survey for slide in trainer.slides], selection.seed)
            model = self._with_screen(model, executor, work) if trainer.settings.risk.screen else model
        return SavedCsccNet(export.save(model))

    def _with_screen(self, model: CompiledNetworks, executor: Executor, work: Path) -> CompiledNetworks:
        """With a screen that learnt in the precision in which `predict` will run it."""
        if self.area is None:
            return model
        store = self.area.store
        if (precision := choose_precision(model, "auto")) != store.precision:
            store = FeatureStore(model.passes[0][0], model.spec, precision, work / "screen")
        if (screen := self._checked(self.selection.train_screen(store, executor))) is None:
            return model
        return export.with_record(
            replace(model, heads=model.heads | {"screen": screen.head}), screen=screen.record
        )

    def _checked(self, screen: TrainedScreen | None) -> TrainedScreen | None:
        """The screen, checked against the calls of the training tumours."""
        return screen and screen.checked(
            self._with_risk(self.selection.drawn).risk_score.to_numpy(), self.cutoffs
        )

    def _with_risk(self, area: Scored) -> pd.DataFrame:
        return tile_table(area, [risk_scores(self.risk, s, own, self.cutoffs.roi) for s, own in area.items()])
