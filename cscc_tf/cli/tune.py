from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated

import typer

from cscc_tf.cli import common

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

    from tuning.trials import Plan, Trial

ROWS_SHOWN = 12
# For the progress bars of the running trial.
SPARE_LINES = 3
Watcher = Callable[["Plan", Sequence["Trial"]], None]


class Target(StrEnum):
    roi = "roi"
    risk = "risk"
    grade = "grade"


class OracleChoice(StrEnum):
    bayesian = "bayesian"
    hyperband = "hyperband"
    random = "random"
    grid = "grid"


def command(
    target: Annotated[Target, typer.Argument(help="roi: the area model. risk or grade: that task's model.")],
    cohort: common.CohortFile,
    out: common.Out,
    trials: Annotated[int, typer.Option("--trials", help="Most trials to run. Raise it to search on.")] = 30,
    method: Annotated[
        OracleChoice | None, typer.Option("--method", help="The oracle: sets tune.method.")
    ] = None,
    space: Annotated[
        Path | None, typer.Option("--space", help="A YAML search space: sets tune.space.")
    ] = None,
    test_centre: common.TestCentre = None,
    splits: common.Splits = None,
    fold: common.FoldName = None,
    outcome: common.OutcomeColumn = None,
    time: common.TimeColumn = None,
    levels: common.LevelNames = None,
    classes: common.ClassNames = None,
    config: common.Config = None,
    overrides: common.Set = None,
    cluster: common.Cluster = None,
    overwrite: common.Overwrite = False,
) -> None:
    """Search for settings with KerasTuner, and write the best as a file for --config."""
    from cscc_tf.commands.tune import tune

    given = {"tune.method": method and method.value, "tune.space": space}
    settings = common.settings_from(
        config, overrides, cluster, outcome=outcome, time=time, levels=levels, classes=classes
    )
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
def live_trials() -> Iterator[Watcher]:
    """Yield a watcher that keeps a table up to date on a terminal, and gives a log one line per trial."""
    from rich.live import Live

    from cscc_tf.core.progress import console

    if not console.is_terminal:
        yield _logger(console)
        return
    live = Live(console=console, refresh_per_second=2)

    def watch(plan: "Plan", trials: Sequence["Trial"]) -> None:
        live.update(trial_table(plan, trials, console), refresh=live.is_started)
        live.start()  # only now, so that the bars of the encoding do not hang under an empty table

    try:
        yield watch
    finally:
        live.stop()


def _logger(console: "Console") -> Watcher:
    logged: set[int] | None = None

    def watch(plan: "Plan", trials: Sequence["Trial"]) -> None:
        nonlocal logged
        ended = {trial.number: trial for trial in trials if trial.status != "running"}
        if logged is not None:
            for trial in map(ended.__getitem__, sorted(ended.keys() - logged)):
                outcome = f"{_outcome(trial)} ({_error(trial)})" if trial.error else _outcome(trial)
                console.print(f"Trial {trial.number}: {outcome}; {_values(trial)}. {_tally(plan, trials)}")
        elif ended:
            console.print(f"Resuming after {len(ended)} finished trial(s).")
        logged = set(ended)

    return watch


def trial_table(plan: "Plan", trials: Sequence["Trial"], console: "Console") -> "Table":
    """As many of the latest trials as fit the terminal, and the best one wherever it is."""
    from rich.table import Table
    from rich.text import Text

    from tuning.trials import ranked

    best = ranked(trials, plan.direction)[:1]
    # With no trial running the search may have used up its space, and then no time is left.
    tally = _tally(plan, trials, with_time=any(trial.status == "running" for trial in trials))
    for count in range(ROWS_SHOWN, 0, -1):
        table = Table("Trial", "Objective", "Settings", caption=Text(tally), caption_justify="left", box=None)
        for trial in [*(old for old in best if old not in trials[-count:]), *trials[-count:]]:
            look = "bold green" if trial in best else {"running": "cyan", "failed": "red"}.get(trial.status)
            details = Text(f"{_values(trial)}\n{_error(trial)[:120]}".strip())
            table.add_row(str(trial.number), _outcome(trial), details, style=look)
        if len(console.render_lines(table)) <= console.height - SPARE_LINES:
            break
    return table


def _outcome(trial: "Trial") -> str:
    return trial.status if trial.objective is None else f"{trial.objective:.4f}"


def _error(trial: "Trial") -> str:
    return trial.error.partition("\n")[0]


def _values(trial: "Trial") -> str:
    from tuning.trials import value_text

    values = trial.values | ({} if trial.budget is None else {"budget": trial.budget})
    return " ".join(f"{name}={value_text(value)}" for name, value in values.items())


def _tally(plan: "Plan", trials: Sequence["Trial"], with_time: bool = True) -> str:
    times = [trial.seconds for trial in trials if trial.seconds is not None]
    running = sum(trial.status == "running" for trial in trials)
    left = plan.trials - len(trials) + running
    tally = f"{plan.trials - left}/{plan.trials} done"
    if not (with_time and times and left):
        return tally
    return f"{tally}, about {timedelta(seconds=round(fmean(times) * left / max(1, running)))} left"
