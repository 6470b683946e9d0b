"""The search loop: keep the executor busy, record every step, and carry on where a killed run stopped."""

from __future__ import annotations

import errno
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from cohorts.errors import InputError
from tuning.journal import START_AFRESH, Journal, open_journal
from tuning.space import Space
from tuning.trials import MAX_TRIALS, Plan, Score, Trial, ranked, trials_table

log = logging.getLogger(__name__)

Objective = Callable[[Trial], float | Score]
Watcher = Callable[[Plan, Sequence[Trial]], None]


class Executor(Protocol):
    """What a search needs of the place where its trials run."""

    @property
    def slots(self) -> int: ...

    def submit(self, function: Callable[[Trial], Trial], item: Trial, /) -> Future[Trial]: ...


@dataclass(frozen=True)
class Search:
    """A search that has ended. It has fewer trials than planned when the space was used up."""

    space: Space
    plan: Plan
    trials: tuple[Trial, ...]

    @property
    def best(self) -> Trial:
        """The best completed trial. Raises `InputError` when every trial failed."""
        if completed := ranked(self.trials, self.plan.direction):
            return completed[0]
        raise InputError(
            f"All {len(self.trials)} trials failed, so there are no best settings. "
            f"The first failed with: {self.trials[0].error.rstrip('.')}. {START_AFRESH}"
        )

    @property
    def best_settings(self) -> dict[str, Any]:
        """The best trial's values and the fixed settings, without the search-only ones or the budget."""
        return {**self.space.fixed, **self.best.values}

    def table(self) -> pd.DataFrame:
        return trials_table(self.trials, self.space.settings)


def trial_settings(space: Space, trial: Trial) -> dict[str, Any]:
    """Every setting that holds during `trial`."""
    budget = {} if trial.budget is None else {space.budget.setting: trial.budget}
    return {**space.fixed, **space.search_only, **trial.values, **budget}


def check_plan(space: Space, plan: Plan) -> None:
    if not 1 <= plan.trials <= MAX_TRIALS:
        raise InputError(f"The number of trials must be from 1 to {MAX_TRIALS:,}, not {plan.trials:,}.")
    if plan.method == "hyperband" and space.budget.setting in space.settings:
        raise InputError(f"Hyperband rations {space.budget.setting} itself. Take it out of the search space.")


def search(
    objective: Objective,
    space: Space,
    plan: Plan,
    folder: Path,
    *,
    executor: Executor | None = None,
    identity: Mapping[str, Any] | None = None,
    watch: Watcher | None = None,
) -> Search:
    """Run, resume or extend the search kept in `folder`.

    `identity` is whatever else the scores depend on, such as hashes of the data: a resume is refused when it,
    the space or the plan (other than a higher cap) has changed. A trial that raises or gives no finite number
    is recorded as failed. `watch` is given the plan and all trials whenever one starts or ends.
    """
    check_plan(space, plan)
    described = {
        "method": plan.method,
        "direction": plan.direction,
        "seed": plan.seed,
        "space": space.model_dump(mode="json"),
        "order of settings": list(space.settings),
        **(identity or {}),
    }
    with open_journal(folder, described, plan.trials) as journal:
        show = partial(watch, plan) if watch else lambda _: None
        state = _State(space, replace(plan, trials=journal.first_cap), journal, show)
        if len(state.trials) > plan.trials:
            raise InputError(
                f"The search in {folder} already has {len(state.trials)} trials, more than the "
                f"{plan.trials} asked for. {START_AFRESH}"
            )
        _run(state, partial(_evaluate, objective), plan.trials, executor or _InProcess())
        return Search(space, plan, tuple(state.trials))


class _InProcess:
    slots = 1

    def submit(self, function: Callable[[Trial], Trial], item: Trial, /) -> Future[Trial]:
        future: Future[Trial] = Future()
        future.set_result(function(item))
        return future


class _State:
    """The trials so far. Each step is in the journal before anything acts on it."""

    def __init__(
        self, space: Space, plan: Plan, journal: Journal, watch: Callable[[list[Trial]], None]
    ) -> None:
        # Importing KerasTuner starts TensorFlow, which a refused search should not wait for.
        from tuning.oracles import Proposer

        self.trials: list[Trial] = []
        self._proposer, self._journal, self._watch = Proposer(space, plan), journal, watch
        for event in journal.events():
            self._replay(event)
        watch(self.trials)

    def ask(self) -> Trial | None:
        proposal = self._proposer.ask()
        # An ask that gave nothing is recorded too: it can move Hyperband on to its next bracket.
        self._journal.append({"asked": proposal.point if proposal else None})
        if proposal is None:
            return None
        self.trials.append(proposal.trial)
        self._watch(self.trials)
        return proposal.trial

    def tell(self, trial: Trial) -> None:
        self._journal.append({"ended": asdict(trial)})
        self._take(trial)
        self._watch(self.trials)

    def _take(self, trial: Trial) -> None:
        self._proposer.tell(trial)
        self.trials[trial.number - 1] = trial

    def _replay(self, event: dict[str, Any]) -> None:
        if "ended" in event:
            return self._take(Trial(**event["ended"]))
        proposal = self._proposer.ask(recorded=event["asked"])
        if (proposal.point if proposal else None) != event["asked"]:
            raise InputError(
                f"The search in {self._journal.folder} was started with a KerasTuner that proposes "
                f"other trials than this one. {START_AFRESH}"
            )
        if proposal:
            self.trials.append(proposal.trial)


def _run(state: _State, evaluate: Callable[[Trial], Trial], cap: int, executor: Executor) -> None:
    interrupted = [trial for trial in state.trials if trial.status == "running"]
    running: dict[Future[Trial], Trial] = {}
    has_more = True
    try:
        while True:
            while len(running) < executor.slots and (interrupted or (has_more and len(state.trials) < cap)):
                if trial := interrupted.pop(0) if interrupted else state.ask():
                    running[executor.submit(evaluate, trial)] = trial
                else:
                    has_more = False
            if not running:
                return
            # The timeout puts workers to use that join while the others are busy with long trials.
            done, _ = wait(running, timeout=1, return_when=FIRST_COMPLETED)
            for future in sorted(done, key=lambda each: running[each].number):
                state.tell(_outcome(future, running.pop(future)))
                has_more = True
    finally:
        for future in running:
            future.cancel()


def _evaluate(objective: Objective, trial: Trial) -> Trial:
    started = time.perf_counter()
    try:
        result = objective(trial)
        score = result if isinstance(result, Score) else Score(result)
        if not math.isfinite(score.objective):
            raise ValueError(f"the objective is {score.objective}")
        metrics = {name: float(value) for name, value in score.metrics.items()}
        trial = replace(trial, status="completed", objective=float(score.objective), metrics=metrics)
    except Exception as error:
        trial = _failed(trial, error)
    return replace(trial, seconds=round(time.perf_counter() - started, 3))


def _outcome(future: Future[Trial], trial: Trial) -> Trial:
    """The ended trial. The future itself fails when, for one, the trial keeps killing its worker."""
    error = future.exception()
    return _failed(trial, error) if error else future.result()


def _failed(trial: Trial, error: BaseException) -> Trial:
    """Record `error` against the trial, unless the machine is at fault: then a resume runs it again."""
    disk_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    if disk_full or isinstance(error, ConnectionError):
        raise error
    log.debug("Trial %d failed", trial.number, exc_info=error)
    return replace(trial, status="failed", error=f"{type(error).__name__}: {error}")
