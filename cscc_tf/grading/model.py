"""A grade model's folder: its networks, the tile encoder and model.json."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from cohorts.files import atomic, write_json
from cohorts.seen import Seen
from cscc_tf.core.hashes import file_hash
from cscc_tf.core.models import RECORD, verified_record
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.grading.data import FeatureSource
from cscc_tf.grading.grader import Grader
from cscc_tf.networks.encoder import FILES, Encoder
from cscc_tf.networks.familiarity import Familiarity
from cscc_tf.slides.tiles import TileSpec

FORMAT = 1
ENCODER, FAMILIARITY = "encoder", "familiarity.npz"
CALIBRATION = ("plausible_from", "calibration_patients", "learnt_grades", "median_depth")


class Record(BaseModel, frozen=True):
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
    seen: dict[str, Any]
    encoder_seen: dict[str, Any] | None = None
    """The part of `seen` that the encoder learnt from, which exported bags pass on."""
    files: dict[str, str]
    """SHA-256 of each file of the model."""


@dataclass(frozen=True, eq=False)
class GradeModel:
    grader: Grader
    source: FeatureSource
    familiarity: Familiarity | None
    seen: Seen

    def save(self, folder: Path) -> None:
        from cscc_tf.grading.engine import build_network

        grader, source = self.grader, self.source
        names = _member_files(len(grader.members))
        network = build_network(source.width, grader.options)
        for name, weights in zip(names, grader.members, strict=True):
            network.set_weights(weights)
            with atomic(folder / name) as partial:
                network.save(partial)
        if source.encoder:
            source.encoder.copy_to(folder / ENCODER)
            names += [f"{ENCODER}/{name}" for name in FILES]
        if self.familiarity:
            self.familiarity.save(folder / FAMILIARITY)
            names.append(FAMILIARITY)
        record = Record(
            tiles=source.spec,
            encoder=source.name,
            features=source.width,
            options=grader.options,
            members=len(grader.members),
            seen=self.seen.to_json(),
            encoder_seen=source.seen.to_json(),
            files={name: file_hash(folder / name) for name in names},
            **{name: getattr(grader, name) for name in CALIBRATION},
        )
        write_json(folder / RECORD, record.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> "GradeModel":
        """Read a model folder and check that it is whole. No code in it is run."""
        folder = Path(folder).absolute()
        record = verified_record(folder, Record, "grade", FORMAT)
        from cscc_tf.grading.engine import build_network

        # Only weights are read: the architecture comes from model.json, and never from the archive.
        network, members = build_network(record.features, record.options), []
        for name in _member_files(record.members):
            network.load_weights(folder / name)
            members.append(network.get_weights())
        return cls(
            Grader(record.options, members, **{name: getattr(record, name) for name in CALIBRATION}),
            FeatureSource(
                record.encoder,
                record.features,
                record.tiles,
                Encoder(folder / ENCODER) if record.tiles else None,
                Seen.from_json(record.encoder_seen),
            ),
            Familiarity.load(folder / FAMILIARITY) if FAMILIARITY in record.files else None,
            Seen.from_json(record.seen),
        )


def _member_files(count: int) -> list[str]:
    return [f"grader-{number}.keras" for number in range(1, count + 1)]
