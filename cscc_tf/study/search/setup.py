"""What a search will vary and how, checked against the settings before any slide is read."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from cohorts.errors import InputError
from cscc_tf.core.settings import PLACEMENT, Settings, flatten
from cscc_tf.methods.base import TILING, Method
from cscc_tf.networks.weights import backbone_identity
from cscc_tf.slides.tiles import TileSpec
from tuning.search import check_plan
from tuning.space import Dimension, Space, read_space
from tuning.trials import OracleName, Plan

# Each target's objectives, its default first, with their names in reports.
MEASURES = {
    "roi": {"auc": "area AUC", "log_loss": "area log loss"},
    "risk": {"auc": "tumour AUC", "log_loss": "tumour log loss"},
    "grade": {"f1": "macro F1", "auc": "slide AUC", "log_loss": "slide log loss"},
}
TIMED_MEASURES = {"c_index": "tumour C-index"}
# These decide who is scored, against which labels and how. Trials that differed in one would not compare.
YARDSTICK: tuple[str, ...] = (
    *PLACEMENT,
    "tuned_on",
    "tune",
    "seed",
    "columns",
    "table",
    "outlines",
    "validation",
)
YARDSTICK += ("outcome", "time", "levels", "classes")


@dataclass(frozen=True)
class Setup:
    """One search. `method` has the caller's settings, with the space's fixed ones applied."""

    target: str
    space: Space
    plan: Plan
    objective: str
    method: Method

    @property
    def settings(self) -> Settings:
        return self.method.settings

    @property
    def measure(self) -> str:
        return (MEASURES[self.target] | TIMED_MEASURES)[self.objective]

    @property
    def inputs(self) -> dict[str, Any]:
        """For `open_run`. The cap is left out, so that a higher one searches on in the same folder."""
        plan = {name: value for name, value in asdict(self.plan).items() if name != "trials"}
        files = {
            "backbones": [
                backbone_identity(s.backbone, pretrained=s.pretrained) for s in self.varying("backbone")
            ],
            "stains": [TileSpec.of(s).stain.target for s in self.varying("stain.reference")],
        }
        return {"target": self.target, "space": self.space.model_dump(mode="json"), **plan, **files}

    def varying(self, name: str) -> list[Settings]:
        """The settings with each value that the space gives `name`."""
        return [self.settings.updated({key: value}) for key, value in _assignments(self.space) if key == name]

    @cached_property
    def reference(self) -> Method:
        """A member of the space with its finest tiles. Its slides and labels are every trial's yardstick."""
        first = {name: each.examples()[0] for name, each in self.space.settings.items() if not each.when}
        for name in {"tile.size", "tile.mpp"} & self.space.settings.keys():
            tried = (
                self.settings.updated({name: value}).tile for value in self.space.settings[name].examples()
            )
            first[name] = min(
                filter(None, (getattr(tile, name.removeprefix("tile.")) for tile in tried)), default=None
            )
        return self.method.with_settings(self.settings.updated({**self.space.search_only, **first}))


def set_up(target: str, method: Method, trials: int) -> Setup:
    """The search that the method's settings describe. Raises `InputError` for one that could not work."""
    settings = method.settings
    if target == "roi" and (method.takes_bags or not settings.risk.area_model):
        raise InputError(
            "Only cSCCNet on slides with outlines has an area model to tune. Use `cscc tune risk`."
        )
    options, measures = (
        settings.tune,
        TIMED_MEASURES if target == "risk" and settings.time else MEASURES[target],
    )
    objective = next(iter(measures)) if options.objective == "auto" else options.objective
    if objective not in measures:
        raise InputError(f"tune.objective={objective} is not for this search. Use {' or '.join(measures)}.")
    space = read_space(options.space) if options.space else method.search_space(target)
    _check(space, settings, str(options.space))
    method = method.with_settings(settings := settings.updated(space.fixed))
    _check_effect(space, method.searchable(target), str(options.space))
    oracle: OracleName = "hyperband" if method.trains_all_layers else "bayesian"
    oracle = oracle if options.method == "auto" else options.method
    if options.space is None:
        space = _around(space, settings, oracle, f"{method.outcome.task}.model")
    elif oracle == "hyperband" and space.budget.setting == "epochs" and not method.has_epochs:
        raise InputError(
            f"This model is solved exactly, so Hyperband has no epochs to ration. In {options.space}, "
            "name a budget such as `budget: {setting: risk.tiles_per_tumour, max: 500}`."
        )
    plan = Plan(oracle, trials, "min" if objective == "log_loss" else "max", settings.seed)
    check_plan(space, plan)
    return Setup(target, space, plan, objective, method)


def _around(space: Space, settings: Settings, oracle: OracleName, model_key: str) -> Space:
    """A built-in space without the settings that the user has chosen: those are held, not searched.

    Its first trial has the default settings.
    """
    values = flatten(settings.model_dump(mode="json"))
    held = flatten(settings.model_dump(mode="json", exclude_unset=True))
    if settings.grade.depth:
        held[model_key] = "racr"  # no baseline has a depth task
    budget = space.budget
    if held.get(budget.setting):
        budget = budget.model_copy(update={"max": held[budget.setting]})
    searched: dict[str, Dimension] = {}
    for name, dimension in space.settings.items():
        if name in held or (oracle == "hyperband" and name == budget.setting):
            continue
        if not dimension.values and values[name] is not None:
            dimension = dimension.model_copy(update={"start": values[name]})
        if dimension.when.keys() <= searched.keys():
            searched[name] = dimension
        elif _applies(name, space, held):
            searched[name] = dimension.model_copy(update={"when": _searched_parent(name, space, searched)})
    if not searched:
        raise InputError(
            f"The settings already choose {', '.join(space.settings)}, so nothing is left to search. "
            "Leave some out, or give a space of your own with --space."
        )
    search_only = {name: value for name, value in space.search_only.items() if name not in held}
    return Space(settings=searched, fixed=space.fixed, search_only=search_only, budget=budget)


def _applies(name: str, space: Space, held: Mapping[str, Any]) -> bool:
    """False if a held setting above `name` switches it off."""
    conditions = space.settings[name].when.items()
    return all(
        (up not in held or held[up] in values) and _applies(up, space, held) for up, values in conditions
    )


def _searched_parent(name: str, space: Space, searched: Mapping[str, Dimension]) -> dict[str, Any]:
    """The nearest condition above `name` whose setting is still searched."""
    when = space.settings[name].when
    return when if when.keys() <= searched.keys() else _searched_parent(next(iter(when)), space, searched)


def _check(space: Space, settings: Settings, source: str) -> None:
    for name, value in _assignments(space):
        if isinstance(value, dict):
            raise InputError(f"{source}: name each setting of {name} on its own, such as tile.size.")
        if name.split(".")[0] in YARDSTICK or (name == "recipe" and name not in space.fixed):
            raise InputError(
                f"{source}: trials are compared under one {name}, so the space cannot vary it. "
                "Give it with --set instead."
            )
        try:
            settings.updated({**space.fixed, name: value})
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


def _check_effect(space: Space, read: tuple[str, ...], source: str) -> None:
    """A setting that no trial reads would get a "best" value by chance."""
    for name in space.settings:
        if not any(name == part or name.startswith(f"{part}.") for part in (*TILING, *read)):
            raise InputError(
                f"{source}: {name} has no effect on these trials. Besides the tiles and the backbone, "
                f"they can search {', '.join(read)}."
            )


def _assignments(space: Space) -> Iterator[tuple[str, Any]]:
    yield from {**space.fixed, **space.search_only, space.budget.setting: space.budget.max}.items()
    for name, dimension in space.settings.items():
        yield from ((name, value) for value in dimension.examples())
        if not dimension.values:
            yield (
                name,
                dimension.at(1 / 7),
            )  # a value between the round ones, which an integer setting refuses
