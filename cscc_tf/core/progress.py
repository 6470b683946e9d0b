"""What a run is doing and how long it has left, on standard error."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

T = TypeVar("T")
LOG_EVERY_SECONDS = 30.0

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@dataclass(eq=False)
class Step:
    """Work under way. Its `total` is None if it cannot be counted."""

    label: str
    total: int | None
    started: float = field(default_factory=time.monotonic)
    done: int = 0
    advanced: float = 0.0

    def advance(self, steps: int = 1) -> None:
        with _lock:
            self.done, self.advanced = self.done + steps, time.monotonic()

    def state(self, now: float) -> str:
        """The count and the time left, at the mean pace so far, which holds for items of any length."""
        elapsed = f"{_clock(now - self.started)} so far"
        if self.total is None:
            return elapsed
        if not self.done:
            return f"0/{self.total}, {elapsed}"
        pace, waiting = (self.advanced - self.started) / self.done, self.total - self.done
        # An overdue item does not shorten those after it.
        left = waiting * pace - min(now - self.advanced, pace)
        return f"{self.done}/{self.total}, " + (f"{_clock(left)} left" if left > 0 else elapsed)


# Outermost first, from all threads. One display shows them all.
_steps: list[Step] = []
_lock = threading.RLock()


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(steps=1)`. A terminal gets a bar; a log file gets a line every half minute."""
    with _lock:
        _steps.append(step := Step(label, total))
        if len(_steps) == 1:
            _display.start()
    try:
        yield step.advance
    finally:
        with _lock:
            _steps.remove(step)
            if not _steps:
                _display.stop()


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Iterate with a progress bar."""
    with progress(label, total) as advance:
        for item in items:
            yield item
            advance()


def _shown() -> list[Step]:
    """The steps that are counted, or else the innermost."""
    steps = _steps.copy()
    return [step for step in steps if step.total is not None] or steps[-1:]


def _bars() -> Table:
    rows = Table.grid(padding=(0, 1))
    for step in _shown():
        rows.add_row(step.label, ProgressBar(step.total, step.done, width=30), step.state(time.monotonic()))
    return rows


def _log_until(stopped: threading.Event) -> None:
    while not stopped.wait(LOG_EVERY_SECONDS):
        if steps := _shown():
            console.print("; ".join(f"{step.label}: {step.state(time.monotonic())}" for step in steps))


class _Display:
    """Bars on a terminal, and lines anywhere else."""

    stop: Callable[[], None]

    def start(self) -> None:
        if console.is_terminal:
            live = Live(console=console, transient=True, refresh_per_second=2, get_renderable=_bars)
            live.start()
            self.stop = live.stop
        else:
            stopped = threading.Event()
            threading.Thread(target=_log_until, args=[stopped], daemon=True).start()
            self.stop = stopped.set


_display = _Display()


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
