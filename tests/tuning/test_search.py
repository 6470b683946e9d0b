import errno
import math
from concurrent.futures import Future
from dataclasses import replace

import pytest

from cohorts.errors import InputError
from tuning.effects import effects_table
from tuning.journal import open_journal
from tuning.search import search, trial_settings
from tuning.space import Space
from tuning.trials import Plan, Score

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")

METHODS = ["bayesian", "hyperband", "random", "grid"]
SPACE = Space(
    settings={
        "kind": ["plain", "extra", None],
        "rate": {"min": 1e-4, "max": 1, "scale": "log", "points": 5},
        "width": {"min": 2, "max": 64, "integer": True, "when": {"kind": ["extra"]}},
    },
    fixed={"recipe": "paper"},
    search_only={"input": 128},
    budget={"setting": "epochs", "max": 9},
)
SMALL = Space(
    settings={
        "a": [1, 2, 3],
        "b": {"values": [True, False], "when": {"a": [1, 2]}},
        "c": {"values": ["x", "y"], "when": {"b": [False]}},
    }
)


class Killed(BaseException):
    """Passes through every handler, as a kill does."""


def bowl(trial):
    """Highest at rate 0.01 with kind "extra"."""
    return (trial.values["kind"] == "extra") - (math.log10(trial.values["rate"]) + 2) ** 2


def killed_at(number, calls):
    def objective(trial):
        calls.append(trial.number)
        if trial.number == number and calls.count(number) == 1:
            raise Killed
        return bowl(trial)

    return objective


def untimed(found):
    return [replace(trial, seconds=None) for trial in found.trials]


class Batches:
    """Holds three trials open at once."""

    slots = 3

    def submit(self, function, item):
        future = Future()
        future.set_result(function(item))
        return future


@pytest.mark.parametrize("executor", [None, Batches()], ids=["alone", "three at once"])
@pytest.mark.parametrize("method", METHODS)
def test_a_killed_search_resumes_with_no_trial_lost_or_doubled(tmp_path, method, executor):
    plan, calls = Plan(method, 14), []
    whole = search(bowl, SPACE, plan, tmp_path / "whole", executor=executor)
    with pytest.raises(Killed):
        search(killed_at(10, calls), SPACE, plan, tmp_path / "cut", executor=executor)
    resumed = search(killed_at(10, calls), SPACE, plan, tmp_path / "cut", executor=executor)
    assert sorted(calls) == sorted([*range(1, 15), 10])
    assert untimed(resumed) == untimed(whole)
    assert all(("width" in trial.values) == (trial.values["kind"] == "extra") for trial in whole.trials)


@pytest.mark.parametrize("method", METHODS)
def test_a_higher_cap_extends_a_search(tmp_path, method):
    first = search(bowl, SPACE, Plan(method, 3), tmp_path)
    longer = search(bowl, SPACE, Plan(method, 6), tmp_path)
    assert (longer.trials[:3], len(longer.trials)) == (first.trials, 6)
    assert search(killed_at(1, []), SPACE, Plan(method, 6), tmp_path).trials == longer.trials
    with pytest.raises(InputError, match="already has 6 trials"):
        search(bowl, SPACE, Plan(method, 5), tmp_path)


@pytest.mark.parametrize("method", ["bayesian", "random", "grid"])
def test_a_small_space_is_tried_once_through(tmp_path, method):
    found = search(lambda trial: trial.values["a"], SMALL, Plan(method, 9), tmp_path, executor=Batches())
    assert len({str(trial.values) for trial in found.trials}) == len(found.trials) == SMALL.size() == 7


def test_the_seed_decides_the_trials_even_when_it_is_zero(tmp_path):
    first, again, other = (
        [trial.values for trial in search(bowl, SPACE, Plan("random", 4, seed=seed), tmp_path / name).trials]
        for name, seed in {"a": 0, "b": 0, "c": 1}.items()
    )
    assert first == again
    assert first[0] == other[0] == {"kind": "plain", "rate": 0.01}
    assert not any(values in first for values in other[1:])


@pytest.mark.parametrize(("direction", "sign"), [("max", 1), ("min", -1)])
def test_the_bayesian_oracle_closes_in(tmp_path, direction, sign):
    found = search(lambda trial: sign * bowl(trial), SPACE, Plan("bayesian", 18, direction), tmp_path)
    assert bowl(found.best) > 0.9
    assert sum(bowl(trial) > 0.5 for trial in found.trials[9:]) >= 5


@pytest.mark.parametrize("trials", [1, 3, 8, 13, 20])
def test_a_capped_hyperband_reaches_the_full_budget(tmp_path, trials):
    found = search(bowl, SPACE, Plan("hyperband", trials), tmp_path)
    assert len(found.trials) == trials
    assert max(trial.budget for trial in found.trials) == 9


def test_hyperband_promotes_the_best_despite_failures(tmp_path):
    found = search(lambda t: math.nan if t.number < 7 else bowl(t), SPACE, Plan("hyperband", 13), tmp_path)
    assert [trial.budget for trial in found.trials] == [1] * 9 + [3] * 3 + [9]
    assert found.trials[-1].values == max(found.trials[6:9], key=bowl).values


def test_search_only_settings_and_the_budget_stay_out_of_the_result(tmp_path):
    found = search(bowl, SPACE, Plan("hyperband", 2), tmp_path)
    assert trial_settings(SPACE, found.best) == found.best_settings | {"input": 128, "epochs": 9}
    assert found.best_settings == found.best.values | {"recipe": "paper"}


@pytest.mark.parametrize("method", METHODS)
def test_failures_are_recorded_and_the_search_goes_on(tmp_path, method):
    def objective(trial):
        if trial.number < 4:
            raise MemoryError("too wide")
        return {4: math.nan, 5: math.inf}.get(trial.number, Score(bowl(trial), {"loss": 2}))

    table = search(objective, SPACE, Plan(method, 10), tmp_path).table()
    assert list(table.status) == ["failed"] * 5 + ["completed"] * 5
    assert list(table.objective.isna()) == list(table.loss.isna()) == [True] * 5 + [False] * 5
    assert (table.error[0], table.error[3]) == ("MemoryError: too wide", "ValueError: the objective is nan")


def test_there_is_no_best_when_all_fail(tmp_path):
    found = search(lambda trial: 1 / 0, SPACE, Plan("random", 4), tmp_path)
    with pytest.raises(InputError, match="All 4 trials failed.*ZeroDivisionError"):
        _ = found.best_settings


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), ConnectionError("no workers")])
def test_a_full_disk_or_lost_cluster_is_not_held_against_the_trial(tmp_path, error):
    def objective(trial):
        raise error

    with pytest.raises(OSError, match=str(error.args[-1])):
        search(objective, SPACE, Plan("random", 2), tmp_path)
    assert [t.status for t in search(bowl, SPACE, Plan("random", 2), tmp_path).trials] == ["completed"] * 2


def test_a_resume_with_a_change_is_refused_with_the_difference(tmp_path):
    plan, data = Plan("random", 1), {"slides": {"a.svs": "1"}}
    search(bowl, SPACE, plan, tmp_path, identity=data)
    with pytest.raises(InputError, match='slides: a.svs was "1" and is now "2"; slides: b.svs was added'):
        search(bowl, SPACE, plan, tmp_path, identity={"slides": {"a.svs": "2", "b.svs": "3"}})
    with pytest.raises(InputError, match="space: search_only: input was 128 and is now 64"):
        search(bowl, SPACE.model_copy(update={"search_only": {"input": 64}}), plan, tmp_path, identity=data)
    with pytest.raises(InputError, match="seed was 0 and is now 1"):
        search(bowl, SPACE, replace(plan, seed=1), tmp_path, identity=data)


def test_a_damaged_journal_and_a_second_driver_are_refused(tmp_path):
    search(bowl, SPACE, Plan("random", 2), tmp_path / "a")
    (tmp_path / "a" / "event-000001.json").unlink()
    with pytest.raises(InputError, match="missing or damaged"):
        search(bowl, SPACE, Plan("random", 2), tmp_path / "a")
    with open_journal(tmp_path / "b", {}, 1), pytest.raises(InputError, match="Another process"):
        search(bowl, SPACE, Plan("random", 2), tmp_path / "b")


def test_effects_rank_the_setting_that_matters(tmp_path):
    space = Space(settings={"idle": ["x", "y"], "gain": {"min": 0, "max": 9, "points": 4}})
    effects = effects_table(search(lambda trial: trial.values["gain"], space, Plan("grid", 8), tmp_path))
    assert effects.to_numpy().tolist() == [
        ["gain", "0 to 3", 2, 0, 0, 7.5],
        ["gain", "3 to 6", 2, 3, 3, 7.5],
        ["gain", "6 to 9", 4, 7.5, 9, 7.5],
        ["idle", "x", 4, 4.5, 9, 0],
        ["idle", "y", 4, 4.5, 9, 0],
    ]


def test_a_long_bayesian_search_is_fitted_to_its_best_and_latest_trials(monkeypatch):
    from tuning import oracles

    monkeypatch.setattr(oracles, "BAYESIAN_MEMORY", 2)
    proposer, scores = oracles.Proposer(SPACE, Plan("bayesian", 9, "min")), [5, 1, 6, 2, 7, 8, 9]
    for score in scores:
        proposer.tell(replace(proposer.ask().trial, status="completed", objective=score))
    assert [trial.score for trial in proposer._oracle._remembered()] == [1, 2, 8, 9]
