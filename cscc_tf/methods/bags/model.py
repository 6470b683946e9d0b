"""A trained bag model: its members and their calibration, applied to bags, and saved as a folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.files import write_json
from cohorts.outcome import GRADE, Outcome
from cohorts.seen import Seen
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import file_hash
from cscc_tf.core.models import RECORD, verified_record
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.settings import Settings, flatten
from cscc_tf.methods.bags import tables
from cscc_tf.methods.bags.bag import Bag, labels_of, median_depth, with_graphs
from cscc_tf.methods.bags.conformal import plausible_from
from cscc_tf.methods.bags.data import BagInputs, FeatureSource, prepare, prepare_cases
from cscc_tf.methods.bags.learner import Ensemble, learner_of
from cscc_tf.methods.bags.unseen import account_for_unseen, with_unseen
from cscc_tf.methods.base import Inputs, Tables
from cscc_tf.methods.calls import RiskScale, choose_cutoff, cutoff_aim, fit_scale, with_probability
from cscc_tf.methods.catalogue import BAG_MODELS
from cscc_tf.methods.overruled import overruled_settings
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.familiarity import TOO_FEW, Familiarity
from cscc_tf.networks.hardware import Precision
from cscc_tf.slides.tiles import TileSpec

FORMAT = 2
# The score of a slide that is as like those with the outcome as those without.
EVEN_SCORE = 0.5
ENCODER, FAMILIARITY = "encoder", "familiarity.npz"


class BagModelFile(BaseModel, frozen=True):
    """The content of model.json. Format 1 has only grade models, and lacks `method` and `outcome`."""

    format: int = FORMAT
    kind: str
    """The outcome's task."""
    method: Literal["bags"] = "bags"
    outcome: Outcome = GRADE
    tiles: TileSpec | None
    """None for a model of ready-made bags, which has no encoder."""
    encoder: str
    precision: Precision = "float32"
    """Of the features that it learnt from, if its own encoder made them."""
    features: int
    options: GradeOptions
    members: int
    median_depth: float | None
    calibration_patients: int
    learnt_grades: tuple[str, ...]
    plausible_from: float = 0.0
    """For levels, the probability from which one is in a slide's set."""
    cutoff: float = EVEN_SCORE
    """For risk, a tumour is called high above this score."""
    cutoff_method: str = "Halfway, since no training tumours of both outcomes were held out."
    scale: RiskScale | None = None
    seen: dict[str, Any] | None = None
    encoder_seen: dict[str, Any] | None = None
    """The part of `seen` that the encoder learnt from, which exported bags pass on."""
    files: dict[str, str] = {}
    """SHA-256 of each file of the model."""


@dataclass(frozen=True, eq=False)
class BagModel:
    """`members` are the weights of the networks, or of the ridge model, that `record.options` describes."""

    takes_bags: ClassVar = True
    record: BagModelFile
    members: list[list[np.ndarray]]
    source: FeatureSource
    familiarity: Familiarity | None
    history: pd.DataFrame | None = None
    held_out: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def calibrated(
        cls,
        trained: Ensemble,
        bags: Sequence[Bag],
        learners: Cohort,
        source: FeatureSource,
        options: GradeOptions,
        settings: Settings,
    ) -> Self:
        """The model of an ensemble that was trained on `bags`, calibrated on its held-out slides."""
        outcome, known = learners.outcome, learners.rows[["slide", "patient_id", *learners.outcome.columns]]
        slides = trained.held_out.drop_duplicates("slide").merge(known, on="slide")
        learnt = tuple(outcome.levels[label] for label in np.unique(labels_of(bags)))
        if outcome.task == "risk":
            slides["n_tiles"] = slides.slide.map({bag.slide: bag.tiles for bag in bags})
            held_out, rule = _risk_rule(slides, learners, settings)
        else:
            probabilities = slides[outcome.probability_columns].to_numpy()
            true = probabilities[np.arange(len(slides)), outcome.codes(slides[outcome.name])]
            rule = {"plausible_from": plausible_from(true, slides.patient_id.tolist(), options.coverage)}
            held_out = tables.with_levels(slides, outcome, learnt, 0).drop(columns=["grade_set", "set_size"])
        record = BagModelFile(
            kind=outcome.task,
            outcome=outcome,
            tiles=source.spec,
            encoder=source.name,
            precision=source.precision,
            features=source.width,
            options=options,
            members=len(trained.members),
            median_depth=median_depth(bags),
            calibration_patients=slides.patient_id.nunique(),
            learnt_grades=learnt,
            encoder_seen=source.seen.to_json(),
            **rule,
        )
        return cls(record, trained.members, source, tables.learn_familiarity(bags), trained.history, held_out)

    @property
    def outcome(self) -> Outcome:
        return self.record.outcome

    @property
    def options(self) -> GradeOptions:
        return self.record.options

    @property
    def seen(self) -> Seen:
        return Seen.from_json(self.record.seen)

    @property
    def learnt(self) -> Tables:
        record, history = self.record, {} if self.history is None else {"history": self.history}
        if self.outcome.task == "risk":
            return {
                "cutoffs": pd.DataFrame([{"risk_cutoff": record.cutoff, "method": record.cutoff_method}])
            } | history
        row = {"calibration_patients": record.calibration_patients, "plausible_from": record.plausible_from}
        return {
            "calibration": pd.DataFrame([row | {"learnt_grades": "|".join(record.learnt_grades)}])
        } | history

    def overruled(self, settings: Settings) -> list[str]:
        made_with = flatten({"grade": self.options.model_dump(exclude={"export_bags", "model"})})
        made_with[f"{self.outcome.task}.model"] = self.options.model
        made_with |= {"risk.cutoff": self.record.cutoff} if self.outcome.task == "risk" else {}
        made_with |= {"precision": "int8"} if self.record.precision == "int8" else {}
        return overruled_settings(settings, self.source.spec, made_with)

    def prepare(
        self, cohort: Cohort, settings: Settings, executor: Executor, work: Path, test: bool
    ) -> Inputs:
        if settings.risk.region == "outline":
            raise InputError(
                "risk.region=outline needs a cSCCNet model. This one scores all tissue: leave it out."
            )
        scored = cohort.where(cohort.eligible) if self.outcome.task == "risk" else cohort
        inputs = (prepare_cases if test else prepare)(scored, settings, executor, self.source)
        with_graphs(inputs.bags, self.options, inputs.cache, executor)
        return inputs if self.familiarity else replace(inputs, notes=[*inputs.notes, TOO_FEW])

    def predict(self, inputs: BagInputs, cohort: Cohort) -> Tables:
        bags, outcome, record = inputs.of(cohort, self.options), self.outcome, self.record
        outputs = learner_of(self.options).outputs(self.members, bags, len(outcome.levels), self.options)
        slides = tables.slide_table(bags, np.array([found["probabilities"] for found in outputs]), outcome)
        if self.options.depth:
            slides["predicted_thickness_mm"] = [max(0.0, float(found["depth"])) for found in outputs]
        slides["thickness_mm"] = [bag.depth for bag in bags]
        if self.options.depth:
            slides["training_median_mm"] = record.median_depth
        slides["unfamiliar"] = pd.Series(tables.unfamiliar(self.familiarity, bags), dtype=object)
        slides = with_unseen(slides, bags)
        if outcome.task == "risk":
            tumours = tables.tumour_table(slides, cohort, record.cutoff)
            predictions = with_probability(account_for_unseen(tumours, slides, cohort, inputs), record.scale)
        else:
            predictions = tables.with_levels(slides, outcome, record.learnt_grades, record.plausible_from)
        return {"predictions": predictions, "tiles": tables.tile_table(bags, outputs, outcome)}

    def save(self, folder: Path, inputs: BagInputs, seen: Seen, executor: Executor, work: Path) -> Self:
        sizes = self.source.width, len(self.outcome.levels)
        names = learner_of(self.options).save(self.members, *sizes, self.options, folder)
        if self.source.encoder:
            copy = self.source.encoder.copy_to(folder / ENCODER, self.source.precision)
            names += [f"{ENCODER}/{path.name}" for path in copy.files]
        if self.familiarity:
            self.familiarity.save(folder / FAMILIARITY)
            names.append(FAMILIARITY)
        files = {name: file_hash(folder / name) for name in names}
        record = self.record.model_copy(update={"seen": seen.to_json(), "files": files})
        write_json(folder / RECORD, record.model_dump(mode="json"))
        return replace(self, record=record)

    @classmethod
    def load(cls, folder: Path, kind: str) -> Self:
        folder = Path(folder).absolute()
        record = verified_record(folder, BagModelFile, kind, FORMAT)
        if record.options.model not in BAG_MODELS:
            raise InputError(
                f"{folder} holds a {record.options.model} model, which this cscc-tf lacks. Upgrade it."
            )
        sizes = record.members, record.features, len(record.outcome.levels)
        members = learner_of(record.options).load(*sizes, record.options, folder)
        encoder, seen = (
            Encoder(folder / ENCODER) if record.tiles else None,
            Seen.from_json(record.encoder_seen),
        )
        source = FeatureSource(record.encoder, record.features, record.tiles, encoder, seen, record.precision)
        familiarity = Familiarity.load(folder / FAMILIARITY) if FAMILIARITY in record.files else None
        return cls(record, members, source, familiarity)


def _risk_rule(
    slides: pd.DataFrame, learners: Cohort, settings: Settings
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The tumours of the held-out `slides`, and the record's cut-off and scale, fitted on them."""
    outcome, options = learners.outcome, settings.risk
    owners = slides.groupby(learners.tumours_of(slides.slide))[["patient_id", "fold"]].first()
    tumours = tables.tumour_scores(slides, learners).join(owners).join(learners.outcomes).reset_index()
    rule: dict[str, Any] = {"scale": fit_scale(tumours, learners, settings.statistics.horizons)}
    if options.cutoff is not None:
        rule |= {"cutoff": options.cutoff, "cutoff_method": "Set in the settings."}
    elif tumours[outcome.name].nunique() > 1:
        aim = cutoff_aim(outcome, options.sensitivity)
        rule["cutoff"] = choose_cutoff(
            tumours.score.to_numpy(), tumours[outcome.name].to_numpy(), outcome, options.sensitivity
        )
        rule["cutoff_method"] = f"Chosen for {aim}, on held-out scores of {len(tumours):,} training tumours."
    return tumours, rule
