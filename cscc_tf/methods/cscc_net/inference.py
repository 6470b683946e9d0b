"""A saved cSCCNet applied to a cohort: one resumable task per tumour, then the tables."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import Outcome
from cohorts.seen import Seen
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings, flatten
from cscc_tf.core.threads import map_slides
from cscc_tf.methods.base import Inputs, Tables
from cscc_tf.methods.calls import with_probability
from cscc_tf.methods.cscc_net.aggregate import NONE_SELECTED, call_cohort
from cscc_tf.methods.cscc_net.data import outline_labels
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.methods.cscc_net.scored import ScoredSlide, Selector
from cscc_tf.methods.cscc_net.tumour_task import SlideJob, score_tumour
from cscc_tf.methods.cscc_net.unseen import account_for_unseen
from cscc_tf.methods.overruled import overruled_settings
from cscc_tf.networks.familiarity import TOO_FEW
from cscc_tf.networks.survey import slide_sources, unpack_grid
from cscc_tf.slides.tiles import TILING_VERSION
from cscc_tf.slides.unseen import UnseenTissue

TILE_COLUMNS = (
    *("slide", "tumour_id", "x", "y", "size"),
    *("roi_score", "risk_score", "status", "precision", "rescored"),
)
NONE_OUTLINED = "No usable tile lies inside the outlines."
OUTLINES_UNUSED = (
    "The table's outlines did not select the tiles. To score the outlined tiles instead, add "
    "--set risk.region=outline."
)
NOT_INT8 = (
    "This model learnt from int8 features, and precision=float32 gave it others. Its scores were put on the "
    "model's scale, but a close call may differ from the one that the model makes without that setting."
)
ONLY_IN_PREDICT = "risk.region=outline applies to `predict`. In a test the model selects the tiles."


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredInputs(Inputs):
    """A saved model scores tiles as it reads them, since the scores decide which tiles it reads again."""

    tiles: pd.DataFrame
    slides: list[ScoredSlide]
    selected_by: Selector

    def rejected(self) -> dict[str, UnseenTissue]:
        return {slide.name: slide.grid.unseen() for slide in self.slides}

    def scored_slides(self, tiles: pd.DataFrame) -> list[ScoredSlide]:
        return self.slides


@dataclass(frozen=True, eq=False)
class SavedCsccNet:
    """The `SavedModel` of a cSCCNet folder."""

    takes_bags: ClassVar = False
    networks: CompiledNetworks

    @property
    def outcome(self) -> Outcome:
        return self.networks.record.outcome

    @property
    def seen(self) -> Seen:
        return Seen.from_json(self.networks.record.seen)

    @property
    def learnt(self) -> Tables:
        return {"cutoffs": self.networks.cutoffs.table()}

    def overruled(self, settings: Settings) -> list[str]:
        rule = self.networks.cutoffs
        risk = {"area_model": "area" in self.networks.heads, "band": rule.band or "none", "cutoff": rule.risk}
        made_with = flatten({"area.cutoff": rule.roi, "risk": risk, "risk.aggregate": rule.aggregate})
        other_features = settings.precision == "float32" and self.networks.record.precision == "int8"
        return overruled_settings(settings, self.networks.spec, made_with) + [NOT_INT8] * other_features

    def prepare(
        self, cohort: Cohort, settings: Settings, executor: Executor, work: Path, test: bool
    ) -> Inputs:
        by_outline, has_outlines = (
            settings.risk.region == "outline",
            cohort.rows.annotation_path.notna().any(),
        )
        notes = [] if self.networks.familiarity else [TOO_FEW]
        if test:
            # The area model is judged on every tile, so the screen must skip none.
            whole = settings.updated({"risk.screen": False, "risk.region": "model"})
            scored = _score_cohort(self.networks, cohort, whole, executor, work)
            return _with_labels(
                replace(scored, notes=notes + [ONLY_IN_PREDICT] * by_outline).require_slides(), settings
            )
        if by_outline and not has_outlines:
            raise InputError(
                "risk.region=outline needs outlines. Name a cohort table with an `annotation` column, or "
                "leave the setting out."
            )
        if has_outlines and not by_outline:
            notes.append(OUTLINES_UNUSED)
        return replace(_score_cohort(self.networks, cohort, settings, executor, work), notes=notes)

    def predict(self, inputs: ScoredInputs, cohort: Cohort) -> Tables:
        tiles, tumours = inputs.tiles, call_cohort(inputs.tiles, self.networks.cutoffs, cohort)

        def count(ids: pd.Series) -> pd.Series:
            return tumours.tumour_id.map(ids.value_counts()).fillna(0).astype(int)

        reasons = {slide.tumour_id: slide.unfamiliar for slide in inputs.slides if slide.unfamiliar}
        tumours["n_screened"] = count(tiles.tumour_id[tiles.status == "screened"])
        tumours["n_rescored"] = count(tiles.tumour_id[tiles.rescored.astype(bool)])
        tumours["unfamiliar"] = [reasons.get(tumour, "") for tumour in tumours.tumour_id]
        tumours["selected_by"] = inputs.selected_by
        if inputs.selected_by == "outline":
            tumours["note"] = tumours.note.str.replace(NONE_SELECTED, NONE_OUTLINED)
        tumours = account_for_unseen(tumours, tiles, inputs.slides, self.networks.cutoffs, cohort, inputs)
        return {"predictions": with_probability(tumours, self.networks.record.scale), "tiles": tiles}


def _with_labels(scored: ScoredInputs, settings: Settings) -> ScoredInputs:
    """With each tile's outline `label`. A misplaced outline costs its labels, not the call."""
    rows, labels, notes = scored.cohort.rows.set_index("slide").to_dict("index"), [], list(scored.notes)
    for slide in scored.slides:
        found = outline_labels(
            (rows[slide.name], slide.source, slide.grid), scored.cohort.outcome.name, settings
        )
        if isinstance(found, InputError):
            notes.append(f"{slide.name} is left out of the area model's results. {found}")
        labels.append(np.full(len(slide.grid), np.nan) if isinstance(found, InputError) else found)
    return replace(scored, tiles=scored.tiles.assign(label=np.concatenate(labels)), notes=notes)


def _score_cohort(
    model: CompiledNetworks, cohort: Cohort, settings: Settings, executor: Executor, work: Path
) -> ScoredInputs:
    rows = cohort.rows[cohort.eligible]  # any other slide is in no tumour's score
    jobs = {
        name: SlideJob(source, outline, work / "scores" / f"{digest(TILING_VERSION, name)}.npz")
        for name, source, outline in zip(rows.slide, slide_sources(rows), rows.annotation_path, strict=True)
    }
    tasks = [[jobs[name] for name in own] for own in rows.groupby("tumour_id", sort=False).slide.agg(list)]
    # Several at once, so that one is opened while another is encoded.
    map_slides(executor, partial(score_tumour, model=model, settings=settings), tasks, "Scoring tumours")
    slides, tables, excluded, without_tissue = [], [], {}, []
    for name, tumour in zip(rows.slide, rows.tumour_id, strict=True):
        with np.load(jobs[name].result) as stored:
            if "error" in stored:
                excluded[name] = str(stored["error"])
                without_tissue += [name] * bool(stored["without_tissue"])
                continue
            grid, unfamiliar = unpack_grid(stored), str(stored["unfamiliar"])
            slides.append(
                ScoredSlide(name, tumour, jobs[name].source, grid, unfamiliar, stored.get("outlined"))
            )
            tables.append(_tile_rows(slides[-1], stored))
    tiles = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=TILE_COLUMNS)
    key = digest(sorted(excluded))
    return ScoredInputs(
        cohort=cohort.without(excluded),
        excluded=excluded,
        without_tissue=without_tissue,
        key=key,
        selected_by=_selector(model, settings),
        tiles=tiles,
        slides=slides,
    )


def _selector(model: CompiledNetworks, settings: Settings) -> Selector:
    if settings.risk.region == "outline":
        return "outline"
    return "model" if "area" in model.heads else "tissue"


def _tile_rows(slide: ScoredSlide, stored: Mapping[str, np.ndarray]) -> pd.DataFrame:
    place = slide.name, slide.tumour_id, *slide.grid.xy.T, slide.grid.extent
    return pd.DataFrame(
        dict(zip(TILE_COLUMNS, (*place, *(stored[name] for name in TILE_COLUMNS[5:])), strict=True))
    )
