"""cscc tune"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from cscc_tf.cli import common

if TYPE_CHECKING:
    from rich.table import Table

    from tuning.trials import Plan, Trial

ROWS_SHOWN = 12


class Target(StrEnum):
    roi = "roi"
    risk = "risk"
    grade = "grade"


class Method(StrEnum):
    bayesian = "bayesian"
    hyperband = "hyperband"
    random = "random"
    grid = "grid"


def command(
    target: Annotated[
        Target, typer.Argument(help="roi: the area model. risk: the risk model. grade: RACR-MIL.")
    ],
    cohort: common.Cohort,
    out: common.Out,
    trials: Annotated[int, typer.Option("--trials", help="Most trials to run. Raise it to search on.")] = 30,
    method: Annotated[Method | None, typer.Option("--method", help="The oracle: sets tune.method.")] = None,
    space: Annotated[
        Path | None, typer.Option("--space", help="A YAML search space: sets tune.space.")
    ] = None,
    test_centre: common.TestCentre = None,
    splits: common.Splits = None,
    fold: common.FoldName = None,
    config: common.Config = None,
    overrides: common.Set = None,
    cluster: common.Cluster = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Search for settings with KerasTuner, and write the best as a file for --config."""
    from cscc_tf.commands.tune import tune

    given = {"tune.method": method and method.value, "tune.space": space}
    settings = common.settings_from(config, overrides, cluster)
    with live_trials() as watch:
        result = tune(
            target.value,
            cohort,
            trials=trials,
            out=out,
            test_centres=test_centre or (),
            splits=splits,
            fold=fold,
            settings=settings.updated({key: value for key, value in given.items() if value}),
            overwrite=overwrite,
            watch=watch,
        )
    common.conclude(result)


@contextmanager
def live_trials() -> Iterator[Callable[["Plan", Sequence["Trial"]], None]]:
    """Yield a watcher that keeps a table up to date on a terminal, and gives a log one line per trial."""
    from rich.live import Live

    from cscc_tf.core.progress import console

    live = Live(console=console, refresh_per_second=2)
    logged: set[int] | None = None

    def watch(plan: "Plan", trials: Sequence["Trial"]) -> None:
        nonlocal logged
        if console.is_terminal:
            live.update(trial_table(plan, trials), refresh=live.is_started)
            if not live.is_started:
                stack.enter_context(live)
            return
        ended = [trial for trial in trials if trial.status != "running"]
        if logged is None and ended:
            console.print(f"Resuming after {len(ended)} finished trial(s).")
        for trial in ended if logged is not None else ():
            if trial.number not in (logged or ()):
                console.print(
                    f"Trial {trial.number}: {_outcome(trial)}; {_values(trial)}. {_tally(plan, trials)}"
                )
        logged = {trial.number for trial in ended}

    with ExitStack() as stack:
        yield watch


def trial_table(plan: "Plan", trials: Sequence["Trial"]) -> "Table":
    """The latest trials, and the best one wherever it is."""
    from rich.table import Table
    from rich.text import Text

    from tuning.trials import ranked

    best = ranked(trials, plan.direction)[:1]
    table = Table("Trial", "Objective", "Settings", caption=Text(_tally(plan, trials)), box=None)
    table.caption_justify = "left"
    for trial in [*(old for old in best if old not in trials[-ROWS_SHOWN:]), *trials[-ROWS_SHOWN:]]:
        look = "bold green" if trial in best else {"running": "cyan", "failed": "red"}.get(trial.status)
        table.add_row(str(trial.number), Text(_outcome(trial)[:60]), Text(_values(trial)), style=look)
    return table


def _outcome(trial: "Trial") -> str:
    if trial.objective is not None:
        return f"{trial.objective:.4f}"
    return f"failed ({trial.error.splitlines()[0]})" if trial.error else trial.status


def _values(trial: "Trial") -> str:
    from tuning.trials import value_text

    values = trial.values | ({} if trial.budget is None else {"budget": trial.budget})
    return " ".join(f"{name}={value_text(value)}" for name, value in values.items())


def _tally(plan: "Plan", trials: Sequence["Trial"]) -> str:
    times = [trial.seconds for trial in trials if trial.seconds is not None]
    running = sum(trial.status == "running" for trial in trials)
    left = plan.trials - len(trials) + running
    tally = f"{plan.trials - left}/{plan.trials} done"
    if not (times and left):
        return tally
    return f"{tally}, about {timedelta(seconds=round(fmean(times) * left / max(1, running)))} left"
