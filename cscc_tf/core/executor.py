"""The interface for running tasks, and the default executor, which runs them in this process."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, as_completed
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from cscc_tf.core.progress import progress, track

Item = TypeVar("Item")
Value = TypeVar("Value")

# Batch systems that do not pin a job to its cores still name the allocation in one of these.
ALLOCATION_VARIABLES = ("CSCC_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS", "LSB_DJOB_NUMPROC")
LOCAL_WORKERS = "CSCC_LOCAL_WORKERS"


def available_threads() -> int:
    """The number of cores for one task: the lower of the job's allocation and the process's CPU affinity."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allocations = (os.environ.get(name, "") for name in ALLOCATION_VARIABLES)
    return max(1, min([usable, *(int(text) for text in allocations if text.isdigit())]))


def workers_on_this_machine() -> int:
    """How many workers of a `local` cluster share this machine's memory and GPUs. Otherwise 1."""
    return int(os.environ.get(LOCAL_WORKERS, 1))


class Executor:
    """Runs tasks in this process, one at a time, because each task already uses every core.

    Functions and items must be picklable, so that the same call also works on a cluster.
    """

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""
        return 1

    def submit(self, function: Callable[[Item], Value], item: Item) -> Future[Value]:
        """Start `function(item)` and return a future with its result or exception."""
        future: Future[Value] = Future()
        try:
            future.set_result(function(item))
        except Exception as error:
            future.set_exception(error)
        return future

    def run(self, function: Callable[[Item], Value], item: Item) -> Value:
        """Return `function(item)`, computed on a worker if there are any."""
        return self.submit(function, item).result()

    def map(
        self, function: Callable[[Item], Value], items: Iterable[Item], label: str = "Working"
    ) -> list[Value]:
        """Return `function(item)` for each item, in order. The first exception stops the work."""
        items = list(items)
        return [function(item) for item in track(items, label, len(items))]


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


current_executor: ContextVar[Executor | None] = ContextVar("executor", default=None)


@contextmanager
def using(executor: Executor) -> Iterator[Executor]:
    """Make `open_executor` return `executor` inside the block."""
    token = current_executor.set(executor)
    try:
        yield executor
    finally:
        current_executor.reset(token)
