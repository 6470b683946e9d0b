"""What a search asks for and what it learns."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

OracleName = Literal["bayesian", "hyperband", "random", "grid"]
Direction = Literal["max", "min"]
Status = Literal["running", "completed", "failed"]

MAX_TRIALS = 5000


@dataclass(frozen=True)
class Plan:
    """How to search. `trials` caps every method; a Hyperband promotion counts as a trial."""

    method: OracleName = "bayesian"
    trials: int = 30
    direction: Direction = "max"
    seed: int = 0


@dataclass(frozen=True)
class Score:
    """What an objective returns when it has more to record than the one number."""

    objective: float
    metrics: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """One combination of settings. Numbers count from 1; `budget` is Hyperband's ration, else None."""

    number: int
    values: dict[str, Any]
    budget: int | None = None
    status: Status = "running"
    objective: float | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    seconds: float | None = None
    error: str = ""


def ranked(trials: Iterable[Trial], direction: Direction) -> list[Trial]:
    """The completed trials, best first. Ties go to the larger budget, then to the earlier trial."""
    sign = -1 if direction == "max" else 1
    completed = (trial for trial in trials if trial.objective is not None)
    return sorted(completed, key=lambda t: (sign * (t.objective or 0.0), -(t.budget or 0), t.number))


def value_text(value: Any) -> str:
    """A setting's value as it is written in YAML."""
    return value if isinstance(value, str) else json.dumps(value)


def trials_table(trials: Sequence[Trial], settings: Iterable[str]) -> pd.DataFrame:
    """One row per trial and one column per setting, empty where the setting did not apply."""
    table = pd.DataFrame(
        {
            "trial": [trial.number for trial in trials],
            "status": [trial.status for trial in trials],
            "objective": pd.Series([trial.objective for trial in trials], dtype=float),
        }
    )
    for name in settings:
        table[name] = pd.Series([_cell(trial.values, name) for trial in trials], dtype=object)
    if any(trial.budget is not None for trial in trials):
        table["budget"] = [trial.budget for trial in trials]
    table = table.join(pd.DataFrame([trial.metrics for trial in trials]))
    return table.assign(seconds=[t.seconds for t in trials], error=[t.error for t in trials])


def _cell(values: dict[str, Any], name: str) -> Any:
    if name not in values:
        return None
    value = values[name]
    return value if type(value) in (int, float) else value_text(value)
