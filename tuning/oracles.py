"""KerasTuner's oracles as in-memory proposers: ask for a trial, tell its result.

The oracles write nothing and open no port. Their own resume reruns finished trials and is not atomic, so the
journal rebuilds one by repeating the same asks and tells.

KerasTuner has no public way to skip a trial's file, to steer its random draws, or to learn the size of a
bracket. Only those use its private names, which is why its version is held to one minor release.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from keras_tuner import HyperParameters, Objective, Oracle, oracles
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from tuning.space import Space
from tuning.trials import Plan, Trial

OBJECTIVE = "objective"
HYPERBAND_FACTOR = 3
# With a larger budget Hyperband would open with hundreds of trials, so such a budget is cut in 20ths.
HYPERBAND_STEPS = 20
# KerasTuner gives up after 20 repeated draws, well before a small space is used up.
REPEATED_DRAWS = 500
BAYESIAN_CANDIDATES = 2000
# A fit takes the cube of its trials in time, so it sees this many of the best and as many of the latest.
BAYESIAN_MEMORY = 40
# Scores from a few inner folds are noisy; KerasTuner's default of 1e-4 would treat them as exact.
BAYESIAN_NOISE = 1e-2


class _InMemory:
    def save(self) -> None:
        """The journal holds the state."""

    def _save_trial(self, trial: Any) -> None:
        """The journal holds the trials."""

    def _random_values(self: Any) -> dict[str, Any] | None:
        """The first trial takes the starting values, which shows what the others have to beat."""
        if self.trials:
            return Oracle._random_values(self)
        space = self.get_space()
        return {hp.name: hp.default for hp in space.space if space.is_active(hp)}


class _Random(_InMemory, oracles.RandomSearchOracle):
    pass


class _Grid(_InMemory, oracles.GridSearchOracle):
    pass


class _Hyperband(_InMemory, oracles.HyperbandOracle):
    def open_with_a_bracket_that_fits(self, trials: int, combinations: float) -> None:
        """Skip brackets too wide to finish: a capped search would end with no trial at the full budget."""
        fitting = [
            bracket
            for bracket in range(self._get_num_brackets())
            if sum(self._get_size(bracket, step) for step in range(bracket + 1)) <= trials
            and self._get_size(bracket, 0) <= combinations
        ]
        first = max(fitting, default=0)
        opened = {"bracket_num": first, "rounds": [[] for _ in range(first + 1)]}
        self.set_state(self.get_state() | {"current_bracket": first, "brackets": [opened]})


class _Bayesian(_InMemory, oracles.BayesianOptimizationOracle):
    """KerasTuner's Gaussian process and confidence bound, searched over untried combinations only.

    Its own optimiser takes seconds per trial, and proposes one combination of listed values again and again.
    """

    recorded: dict[str, Any] | None = None

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        values = self.recorded
        if values is None:
            # Seeded by the trial, so that a replay needs no fit to arrive at the same next proposal.
            generator = np.random.default_rng([self.seed, int(trial_id)])
            self._seed_state = int(generator.integers(1, 2**31))
            completed = sum(trial.status == "COMPLETED" for trial in self.trials.values())
            values = self._promising(generator) if completed >= self.num_initial_points else None
            values = values or self._random_values()
        return {"status": "RUNNING" if values else "STOPPED", "values": values}

    def _promising(self, generator: np.random.Generator) -> dict[str, Any] | None:
        remembered = self._remembered()
        finished = [trial for trial in remembered if trial.status == "COMPLETED"]
        scores = np.array([trial.score for trial in finished])
        places = [self._place(trial.hyperparameters.values) for trial in finished]
        # Failed trials take the worst score, and running ones the mean, to send the next trial elsewhere.
        others = [trial for trial in remembered if trial.status != "COMPLETED"]
        places += [self._place(trial.hyperparameters.values) for trial in others]
        guesses = [scores.max() if trial.status == "FAILED" else scores.mean() for trial in others]
        # On matrices this small, BLAS threads only wait for each other.
        with warnings.catch_warnings(), threadpool_limits(1):
            warnings.simplefilter("ignore", ConvergenceWarning)
            self.gpr.set_params(n_restarts_optimizer=2).fit(places, [*scores, *guesses])
        draws = generator.random((BAYESIAN_CANDIDATES, len(self.hyperparameters.space)))
        candidates = [self._values_at(positions) for positions in draws.tolist()]
        mean, deviation = self.gpr.predict(list(map(self._place, candidates)), return_std=True)
        tried = {frozenset(trial.hyperparameters.values.items()) for trial in self.trials.values()}
        proposals = (candidates[index] for index in np.argsort(mean - self.beta * deviation, kind="stable"))
        return next((values for values in proposals if frozenset(values.items()) not in tried), None)

    def _remembered(self) -> list[Any]:
        trials = list(self.trials.values())
        earlier, latest = trials[:-BAYESIAN_MEMORY], trials[-BAYESIAN_MEMORY:]
        if len(earlier) > BAYESIAN_MEMORY:
            completed = (trial for trial in earlier if trial.status == "COMPLETED")
            earlier = sorted(completed, key=lambda trial: trial.score)[:BAYESIAN_MEMORY]
        return earlier + latest

    def _place(self, values: dict[str, Any]) -> list[float]:
        return [hp.value_to_prob(values.get(hp.name, hp.default)) for hp in self.hyperparameters.space]

    def _values_at(self, positions: list[float]) -> dict[str, Any]:
        """The trial that a point of the unit cube stands for."""
        values: dict[str, Any] = {}
        for hp, position in zip(self.hyperparameters.space, positions, strict=True):
            if all(condition.is_active(values) for condition in hp.conditions):
                values[hp.name] = hp.prob_to_value(position)
        return values


@dataclass(frozen=True)
class Proposal:
    """A trial, and its `point` in the oracle's own terms: positions in lists and along ranges."""

    trial: Trial
    point: dict[str, Any]


class Proposer:
    """An oracle for `space`. Several trials may be open at once."""

    def __init__(self, space: Space, plan: Plan) -> None:
        self._space = space.on_grid() if plan.method == "grid" else space
        self._plan = plan
        self._oracle = _make_oracle(self._space, plan)
        self._oracle.verbose = 0
        self._oracle._max_collisions = REPEATED_DRAWS
        self._open: dict[int, Any] = {}

    def ask(self, recorded: dict[str, Any] | None = None) -> Proposal | None:
        """The next trial, or None while there is none. A replay passes the `recorded` point."""
        number = len(self._oracle.trials) + 1
        self._oracle.recorded = recorded
        proposed = self._oracle.create_trial(str(number))
        if proposed.status != "RUNNING":
            return None
        self._open[number] = proposed
        point = dict(proposed.hyperparameters.values)
        if self._plan.method == "grid":
            # A grid ignores scores, and waits for a trial to end before it moves on.
            self._end(number, 0.0)
        return Proposal(Trial(number, self._values(point), self._budget(point)), point)

    def tell(self, trial: Trial) -> None:
        """Report a completed or failed trial."""
        if self._plan.method == "grid":
            return
        if trial.objective is not None:
            self._end(trial.number, -trial.objective if self._plan.direction == "max" else trial.objective)
        else:
            # Hyperband promotes only from a full round of completed trials, so a failure ranks last instead.
            self._end(trial.number, math.inf if self._plan.method == "hyperband" else None)

    def _end(self, number: int, loss: float | None) -> None:
        proposed = self._open.pop(number)
        if loss is not None:
            self._oracle.update_trial(proposed.trial_id, {OBJECTIVE: loss})
        proposed.status = "FAILED" if loss is None else "COMPLETED"
        self._oracle.end_trial(proposed)

    def _values(self, point: dict[str, Any]) -> dict[str, Any]:
        return {
            name: dimension.values[point[name]] if dimension.values else dimension.at(point[name])
            for name, dimension in self._space.settings.items()
            if name in point
        }

    def _budget(self, point: dict[str, Any]) -> int | None:
        if self._plan.method != "hyperband":
            return None
        return int(math.ceil(self._space.budget.max * point["tuner/epochs"] / self._oracle.max_epochs))


def _hyperparameters(space: Space) -> HyperParameters:
    """Lists become choices of a position, since KerasTuner's own choices cannot mix types or hold null."""
    declared = HyperParameters()
    for name, dimension in space.settings.items():
        with ExitStack() as scopes:
            for parent, positions in _conditions(space, name):
                scopes.enter_context(declared.conditional_scope(parent, positions))
            if dimension.values:
                declared.Choice(name, list(range(len(dimension.values))))
            else:
                declared.Float(name, 0.0, 1.0, default=dimension.start_position())
    return declared


def _conditions(space: Space, name: str) -> Iterator[tuple[str, list[int]]]:
    """Every condition that `name` hangs on, outermost first."""
    for parent, values in space.settings[name].when.items():
        yield from _conditions(space, parent)
        yield parent, [space.settings[parent].examples().index(value) for value in values]


def _make_oracle(space: Space, plan: Plan) -> Any:
    common = {
        "objective": Objective(OBJECTIVE, "min"),
        "hyperparameters": _hyperparameters(space),
        "max_consecutive_failed_trials": math.inf,
        # KerasTuner takes 0 for "unseeded", and seeds that lie close together draw the same values.
        "seed": int(np.random.default_rng(plan.seed).integers(1, 2**31)),
    }
    if plan.method == "hyperband":
        steps = min(space.budget.max, HYPERBAND_STEPS)
        oracle = _Hyperband(max_epochs=steps, factor=HYPERBAND_FACTOR, hyperband_iterations=None, **common)
        oracle.open_with_a_bracket_that_fits(plan.trials, space.size())
        return oracle
    if plan.method == "bayesian":
        # KerasTuner's three random trials per setting would use up a short search.
        opening = max(3, min(3 * len(space.settings), plan.trials // 3))
        return _Bayesian(max_trials=None, num_initial_points=opening, alpha=BAYESIAN_NOISE, **common)
    return {"random": _Random, "grid": _Grid}[plan.method](max_trials=None, **common)
