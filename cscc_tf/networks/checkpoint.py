"""The whole state of a training run in one file, replaced atomically."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cohorts.files import atomic, remove_partials

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    """`key` names the data and settings: the state of any other run is never resumed."""

    folder: Path
    key: str

    @property
    def path(self) -> Path:
        return self.folder / f"checkpoint-{FORMAT}-{self.key}.npz"

    def save(self, record: Mapping[str, Any], **groups: Sequence[np.ndarray]) -> None:
        arrays: dict[str, Any] = {
            f"{name}.{place}": array for name, group in groups.items() for place, array in enumerate(group)
        }
        with atomic(self.path) as partial:
            np.savez(partial, record=json.dumps(record), **arrays)
        # What a kill during an earlier save left behind can be as large as the checkpoint.
        remove_partials(self.folder)

    def record(self) -> dict[str, Any]:
        """What was saved beside the arrays; empty before the first save."""
        if not self.path.exists():
            return {}
        with np.load(self.path) as stored:
            return json.loads(stored["record"].item())

    def arrays(self, group: str) -> list[np.ndarray]:
        with np.load(self.path) as stored:
            return [stored[name] for name in stored.files if name.startswith(f"{group}.")]


def values_of(variables: Sequence[Any]) -> list[np.ndarray]:
    return [variable.numpy() for variable in variables]


def assign(variables: Sequence[Any], values: Sequence[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
