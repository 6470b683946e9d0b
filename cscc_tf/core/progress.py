"""Progress bars with the time left, on standard error."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")
LOG_EVERY_SECONDS = 30

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`. A terminal gets a bar; a log file gets a line every half minute."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bar = Progress(*columns, TimeRemainingColumn(), console=console, transient=True, refresh_per_second=2)
    task = bar.add_task(label, total=total)
    logged = started = time.monotonic()

    def advance(steps: int = 1) -> None:
        nonlocal logged
        bar.advance(task, steps)
        now, done = time.monotonic(), int(bar.tasks[0].completed)
        if not console.is_terminal and done and now - logged > LOG_EVERY_SECONDS:
            logged = now
            left = timedelta(seconds=round((now - started) * (total - done) / done))
            console.print(f"{label}: {done}/{total}, {left} left")

    if console.is_terminal:
        with bar:
            yield advance
    else:
        yield advance


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Iterate with a progress bar."""
    with progress(label, total) as advance:
        for item in items:
            yield item
            advance()
