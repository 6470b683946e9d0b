"""A trained bag model: its members and their calibration, applied to bags, and saved as a folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from cohorts.cases import Cohort
from cohorts.files import atomic, write_json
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
from cscc_tf.methods.base import Inputs, Tables
from cscc_tf.methods.overruled import overruled_settings
from cscc_tf.networks.encoder import FILES, Encoder
from cscc_tf.networks.familiarity import Familiarity
from cscc_tf.slides.tiles import TileSpec

FORMAT = 1
ENCODER, FAMILIARITY = "encoder", "familiarity.npz"


class BagModelFile(BaseModel, frozen=True):
    """The content of model.json."""

    format: int = FORMAT
    kind: Literal["grade"] = "grade"
    tiles: TileSpec | None
    """None for a model of ready-made bags, which has no encoder."""
    encoder: str
    features: int
    options: GradeOptions
    members: int
    plausible_from: float
    calibration_patients: int
    learnt_grades: tuple[str, ...]
    median_depth: float | None
    seen: dict[str, Any] | None = None
    encoder_seen: dict[str, Any] | None = None
    """The part of `seen` that the encoder learnt from, which exported bags pass on."""
    files: dict[str, str] = {}
    """SHA-256 of each file of the model."""


@dataclass(frozen=True, eq=False)
class BagModel:
    """The mean of its `members`, each a list of weights for the network that `record.options` describes."""

    takes_bags: ClassVar = True
    outcome: Outcome
    record: BagModelFile
    members: list[list[np.ndarray]]
    source: FeatureSource
    familiarity: Familiarity | None
    history: pd.DataFrame | None = None
    held_out: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def calibrated(
        cls,
        outcome: Outcome,
        options: GradeOptions,
        source: FeatureSource,
        bags: Sequence[Bag],
        members: list[list[np.ndarray]],
        history: pd.DataFrame,
        held_out: pd.DataFrame,
    ) -> Self:
        """The model of members that were trained on `bags`, calibrated on their `held_out` slides."""
        held_out, names = (
            held_out.drop_duplicates("slide", ignore_index=True),
            np.array(outcome.levels, object),
        )
        probabilities = held_out[outcome.probability_columns].to_numpy()
        true = probabilities[np.arange(len(held_out)), held_out.label]
        record = BagModelFile(
            tiles=source.spec,
            encoder=source.name,
            features=source.width,
            options=options,
            members=len(members),
            plausible_from=plausible_from(true, held_out.patient_id.tolist(), options.coverage),
            calibration_patients=held_out.patient_id.nunique(),
            learnt_grades=tuple(names[np.unique(labels_of(bags))]),
            median_depth=median_depth(bags),
            encoder_seen=source.seen.to_json(),
        )
        held_out = held_out.assign(
            **{outcome.name: names[held_out.label]}, predicted=names[probabilities.argmax(1)]
        )
        return cls(outcome, record, members, source, tables.learn_familiarity(bags), history, held_out)

    @property
    def options(self) -> GradeOptions:
        return self.record.options

    @property
    def seen(self) -> Seen:
        return Seen.from_json(self.record.seen)

    @property
    def learnt(self) -> Tables:
        row = {name: getattr(self.record, name) for name in ("calibration_patients", "plausible_from")}
        calibration = pd.DataFrame([row | {"learnt_grades": "|".join(self.record.learnt_grades)}])
        return {"calibration": calibration} | ({} if self.history is None else {"history": self.history})

    def overruled(self, settings: Settings) -> list[str]:
        made_with = flatten({"grade": self.options.model_dump(exclude={"export_bags"})})
        return overruled_settings(settings, self.source.spec, made_with)

    def prepare(
        self, cohort: Cohort, settings: Settings, executor: Executor, work: Path, test: bool
    ) -> Inputs:
        inputs = (prepare_cases if test else prepare)(cohort, settings, executor, self.source)
        with_graphs(inputs.bags, self.options, inputs.cache, executor)
        return inputs

    def predict(self, inputs: BagInputs, cohort: Cohort) -> Tables:
        bags = inputs.of(cohort, self.options)
        outputs = self._outputs(bags)
        slides = tables.slide_table(bags, outputs, self.outcome, self.record.plausible_from)
        if self.options.depth:
            slides["predicted_thickness_mm"] = [max(0.0, float(found["depth"])) for found in outputs]
        slides["thickness_mm"] = [bag.depth for bag in bags]
        if self.options.depth:
            slides["training_median_mm"] = self.record.median_depth
        slides["unfamiliar"] = pd.Series(tables.unfamiliar(self.familiarity, bags), dtype=object)
        return {"predictions": slides, "tiles": tables.tile_table(bags, outputs, self.outcome)}

    def _outputs(self, bags: Sequence[Bag]) -> list[tables.Outputs]:
        from cscc_tf.methods.mil.runner import runner_for

        means: list[tables.Outputs] = [{} for _ in bags]
        for weights in self.members if bags else ():
            runner = runner_for(self.source.width, len(self.outcome.levels), self.options)
            runner.network.set_weights(weights)
            for mean, found in zip(means, runner.outputs(bags, tiles=True), strict=True):
                mean |= {name: mean.get(name, 0) + value / len(self.members) for name, value in found.items()}
        return means

    def save(self, folder: Path, inputs: BagInputs, seen: Seen, executor: Executor, work: Path) -> Self:
        from cscc_tf.methods.mil.runner import build_network

        names = _member_files(len(self.members))
        network = build_network(self.source.width, len(self.outcome.levels), self.options)
        for name, weights in zip(names, self.members, strict=True):
            network.set_weights(weights)
            with atomic(folder / name) as partial:
                network.save(partial)
        if self.source.encoder:
            self.source.encoder.copy_to(folder / ENCODER)
            names += [f"{ENCODER}/{name}" for name in FILES]
        if self.familiarity:
            self.familiarity.save(folder / FAMILIARITY)
            names.append(FAMILIARITY)
        files = {name: file_hash(folder / name) for name in names}
        record = self.record.model_copy(update={"seen": seen.to_json(), "files": files})
        write_json(folder / RECORD, record.model_dump(mode="json"))
        return replace(self, record=record)

    @classmethod
    def load(cls, folder: Path) -> Self:
        folder = Path(folder).absolute()
        record = verified_record(folder, BagModelFile, "grade", FORMAT)
        from cscc_tf.methods.mil.runner import build_network

        # Only weights are read: the architecture comes from model.json, and never from the archive.
        network, members = build_network(record.features, len(GRADE.levels), record.options), []
        for name in _member_files(record.members):
            network.load_weights(folder / name)
            members.append(network.get_weights())
        encoder, seen = (
            Encoder(folder / ENCODER) if record.tiles else None,
            Seen.from_json(record.encoder_seen),
        )
        source = FeatureSource(record.encoder, record.features, record.tiles, encoder, seen)
        familiarity = Familiarity.load(folder / FAMILIARITY) if FAMILIARITY in record.files else None
        return cls(GRADE, record, members, source, familiarity)


def _member_files(count: int) -> list[str]:
    return [f"grader-{number}.keras" for number in range(1, count + 1)]
