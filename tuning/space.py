"""Search spaces: which settings a search varies, and over which values."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError, model_validator
from ruamel.yaml import YAML, AliasEvent, YAMLError

from cohorts.errors import InputError

SIGNIFICANT_DIGITS = 3
MAX_SPACE_BYTES = 100_000


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Dimension(_Strict):
    """One setting: a list of `values`, or a range from `min` to `max`.

    The first trial takes the first listed value, or `start` (else the middle) of a range.
    `when` names one earlier setting and those of its values with which this one applies.
    """

    values: list[JsonValue] | None = Field(default=None, min_length=1)
    min: float | None = None
    max: float | None = None
    start: float | None = None
    scale: Literal["linear", "log"] = "linear"
    integer: bool = False
    points: int = Field(default=3, ge=2, le=1000, description="Values of a range that a grid search tries")
    when: dict[str, list[JsonValue]] = Field(default_factory=dict, max_length=1)

    @model_validator(mode="before")
    @classmethod
    def _accept_a_bare_list(cls, given: Any) -> Any:
        return {"values": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.values is not None:
            if (self.min, self.max, self.start) != (None, None, None):
                raise ValueError("give `values` or a range, not both")
            if len(set(map(repr, self.values))) < len(self.values):
                raise ValueError("a value is listed twice")
        elif self.min is None or self.max is None or self.min >= self.max:
            raise ValueError("give a list of values, or `min` and a larger `max`")
        elif self.scale == "log" and self.min <= 0:
            raise ValueError("a log scale needs `min` above 0")
        elif self.start is not None and not self.min <= self.start <= self.max:
            raise ValueError("`start` must lie between `min` and `max`")
        return self

    def at(self, position: float) -> float | int:
        """The value `position` (0 to 1) of the way along a range, rounded so that it reads well."""
        assert self.min is not None and self.max is not None
        if self.scale == "log":
            value = self.min * (self.max / self.min) ** position
        else:
            value = self.min + (self.max - self.min) * position
        if self.integer:
            return round(value)
        return float(np.clip(float(f"{value:.{SIGNIFICANT_DIGITS}g}"), self.min, self.max))

    def start_position(self) -> float:
        if self.start is None or self.min is None or self.max is None:
            return 0.5
        low, high, start = (
            math.log(x) if self.scale == "log" else x for x in (self.min, self.max, self.start)
        )
        return (start - low) / (high - low)

    def examples(self) -> list[JsonValue]:
        """Every listed value, or `points` evenly spread values of a range, both ends included."""
        if self.values is not None:
            return self.values
        return list(dict.fromkeys(self.at(position) for position in np.linspace(0, 1, self.points)))


class Budget(_Strict):
    """The setting that Hyperband rations, and its value in a full trial."""

    setting: str = "epochs"
    max: int = Field(default=20, ge=1)


class Space(_Strict):
    """`settings` vary between trials. `fixed` ones hold in every trial and in the result; `search_only`
    ones, such as a smaller input, hold in every trial and never reach the result."""

    settings: dict[str, Dimension] = Field(min_length=1)
    fixed: dict[str, JsonValue] = Field(default_factory=dict)
    search_only: dict[str, JsonValue] = Field(default_factory=dict)
    budget: Budget = Field(default_factory=Budget)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if twice := sorted(self.settings.keys() & {*self.fixed, *self.search_only}):
            raise ValueError(f"{', '.join(twice)} cannot be both searched and held at one value")
        earlier: dict[str, list[JsonValue]] = {}
        for name, dimension in self.settings.items():
            for parent, values in dimension.when.items():
                if not values or any(value not in earlier.get(parent, []) for value in values):
                    raise ValueError(f"`when` of {name} must name listed values of a setting above it")
            earlier[name] = dimension.values or []
        return self

    def size(self) -> float:
        """The number of different combinations; infinite when a setting is a range."""
        return math.prod(self._branches(name) for name, each in self.settings.items() if not each.when)

    def _branches(self, name: str) -> float:
        if (values := self.settings[name].values) is None:
            return math.inf
        children = {child: each.when[name] for child, each in self.settings.items() if name in each.when}
        return sum(
            math.prod(self._branches(child) for child, active in children.items() if value in active)
            for value in values
        )

    def on_grid(self) -> Space:
        """The same space with each range replaced by its `points` values."""
        listed = {name: Dimension(values=d.examples(), when=d.when) for name, d in self.settings.items()}
        return self.model_copy(update={"settings": listed})


def read_space(path: Path) -> Space:
    """The search space in a YAML file."""
    try:
        if path.stat().st_size > MAX_SPACE_BYTES:
            raise InputError(f"{path} is too large for a search space (limit: {MAX_SPACE_BYTES:,} bytes).")
        text = path.read_bytes()
        # A few nested aliases expand to billions of values.
        if any(isinstance(event, AliasEvent) for event in YAML(typ="safe", pure=True).parse(text)):
            raise InputError(f"{path} uses YAML aliases (*name). Write the values out.")
        return Space.model_validate(YAML(typ="safe", pure=True).load(text))
    except (OSError, YAMLError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as a YAML search space: {error}") from error
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, e['loc'])) or 'the file'}: {e['msg']}" for e in error.errors())
        raise InputError(f"{path} is not a valid search space. " + "; ".join(problems)) from error
