"""Where slides, folds and trials run: this process by default, or the Dask cluster in `settings.cluster`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, as_completed
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

from cscc_tf.core.progress import progress

if TYPE_CHECKING:
    from cscc_tf.core.settings import Settings

Item = TypeVar("Item")
Value = TypeVar("Value")

# Batch systems that do not pin a job to its cores still name the allocation in one of these.
ALLOCATION_VARIABLES = ("CSCC_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")


def available_threads() -> int:
    """The cores one task may use: the job's allocation, and never more than this process may run on."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allocations = (os.environ.get(name, "") for name in ALLOCATION_VARIABLES)
    return max(1, min([usable, *(int(text) for text in allocations if text.isdigit())]))


class Executor:
    """Runs tasks in this process, one at a time, because each task already uses every core.

    Functions and items must be picklable, so that the same call also works on a cluster.
    """

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return 1

    def submit(self, function: Callable[[Item], Value], item: Item) -> Future[Value]:
        """Start `function(item)`. What it returns or raises is in the future."""
        future: Future[Value] = Future()
        try:
            future.set_result(function(item))
        except Exception as error:
            future.set_exception(error)
        return future

    def map(
        self, function: Callable[[Item], Value], items: Iterable[Item], label: str = "Working"
    ) -> list[Value]:
        """`function` of each item, in the items' order. The first exception ends the work and is raised."""
        items = list(items)
        values = []
        with progress(label, len(items)) as advance:
            for item in items:
                values.append(function(item))
                advance()
        return values


class ParallelExecutor(Executor):
    """Base of executors whose `submit` returns before the task has run."""

    def map(
        self, function: Callable[[Item], Value], items: Iterable[Item], label: str = "Working"
    ) -> list[Value]:
        futures = [self.submit(function, item) for item in items]
        try:
            with progress(label, len(futures)) as advance:
                for future in as_completed(futures):
                    future.result()
                    advance()
        finally:
            for future in futures:
                future.cancel()
        return [future.result() for future in futures]


_current: ContextVar[Executor | None] = ContextVar("executor", default=None)


@contextmanager
def using(executor: Executor) -> Iterator[Executor]:
    """Make every `open_executor` inside the block give `executor`."""
    token = _current.set(executor)
    try:
        yield executor
    finally:
        _current.reset(token)


@contextmanager
def open_executor(settings: Settings) -> Iterator[Executor]:
    """The executor that `settings.cluster` names.

    A nested call shares the outer one, so a command starts one cluster. Inside a worker's task it is local.
    """
    if (current := _current.get()) is not None:
        yield current
    elif not settings.cluster:
        yield Executor()
    else:
        from cscc_tf.core.cluster import open_cluster

        with open_cluster(settings) as executor, using(executor):
            yield executor
