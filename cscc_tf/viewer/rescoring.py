"""A tumour's call from its saved outlines, with the model or the fold that made the run's own call."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cscc_tf.core.executor import Executor
from cscc_tf.methods.base import Inputs
from cscc_tf.methods.cscc_net.heads import RISK_HEAD, Head, head_of_row
from cscc_tf.methods.cscc_net.inference import SavedCsccNet
from cscc_tf.methods.cscc_net.outlined import (
    FoldScorer,
    ModelScorer,
    Progress,
    RunSlide,
    Scorer,
    call_outlined,
)
from cscc_tf.methods.cscc_net.precision import choose_precision
from cscc_tf.networks.features import FeatureStore
from cscc_tf.slides.outlines.labels import outlined_tissue
from cscc_tf.slides.source import NoTissue
from cscc_tf.slides.tiles import TILING_VERSION
from cscc_tf.viewer.cases import Case
from cscc_tf.viewer.tables import read_rows
from cscc_tf.viewer.workspace import Workspace

USE_PREDICT = "Keep to the tiles that the fold selected, or correct the output of cscc predict."


class Rescorer:
    """Calls one tumour again and again. It keeps that tumour's slides open, and the scores of their tiles."""

    def __init__(self, workspace: Workspace, case: Case) -> None:
        self._workspace, self.case = workspace, case
        self._scorer = _scorer(workspace, case)
        self._slide = cache(self._run_slide)

    def call(
        self, outline_of: Callable[[str], Path], progress: Progress
    ) -> tuple[dict[str, Any], pd.DataFrame]:
        """The tumour's row of tumours.csv and its tiles, as `predict` gives them with risk.region=outline."""
        workspace, outlined, excluded, without_tissue = self._workspace, {}, {}, []
        results, used = workspace.results, workspace.used_slides(self.case)
        rows = {number: results.slides[number] for number in self.case.slides}
        for number, name in ((number, row["slide"]) for number, row in rows.items() if row["eligible"]):
            try:
                slide, image = self._slide(number), workspace.image(number)
                where = image.slide, slide.survey.grid, results.settings.outlines
                outlined[slide] = outlined_tissue(outline_of(name), *where)
            except InputError as error:
                if number in used:
                    raise
                excluded[name] = str(error)
                without_tissue += [name] * isinstance(error, NoTissue)
        if not outlined:
            raise InputError("None of this tumour's slides can be scored.")
        cohort = Cohort(pd.DataFrame(rows.values()), results.outcome)
        usable = cohort.where(~cohort.rows.slide.isin(list(excluded)))
        inputs = Inputs(cohort=usable, excluded=excluded, without_tissue=without_tissue)
        scores = self._scorer.scores(outlined, progress)
        return call_outlined(cohort, inputs, outlined, scores, workspace.cutoffs(self.case))

    def prepare(self) -> None:
        """Do what the first call would have to wait for."""
        for number in self._workspace.used_slides(self.case):
            self._slide(number)

    def close(self) -> None:
        self._scorer.close()

    def _run_slide(self, number: int) -> RunSlide:
        results, stored = self._workspace.results, self._workspace.tiles(number)
        # Today's `predict` reads other pixels than an earlier version did, so those scores are made again.
        if results.model_hash and results.sources.get("tiling_version") != TILING_VERSION:
            stored = stored.iloc[:0]
        return RunSlide(results.slides[number]["slide"], self._workspace.survey(number), stored)


def _scorer(workspace: Workspace, case: Case) -> Scorer:
    if not workspace.results.model_hash:
        return FoldScorer(cache(partial(_fold_classifier, workspace, case.fold)))
    model = workspace.model
    assert isinstance(model, SavedCsccNet)
    return ModelScorer(model.networks, choose_precision(model.networks, workspace.results.settings.precision))


def _fold_classifier(workspace: Workspace, fold: str) -> tuple[FeatureStore, Head]:
    settings, rows = workspace.results.settings, read_rows(workspace.results.folder / f"{RISK_HEAD}.csv")
    row = next((row for row in rows if row["fold"] == fold), None)
    if row is None or workspace.spec is None:
        raise InputError(f"This study did not keep the fold's model. {USE_PREDICT}")
    best = FeatureStore.of_backbone(workspace.spec, settings, Executor())
    for store in (best, replace(best, precision="float32")):
        if store.name == row["features"]:
            return store, head_of_row(row)
    raise InputError(f"This machine cannot make the fold's features again. {USE_PREDICT}")
