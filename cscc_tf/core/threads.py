"""Working on a few slides at once, for steps in which one slide cannot keep every core busy."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from cscc_tf.core.executor import Executor, Item, ParallelExecutor, Value, available_threads

# Each has its features in memory.
MOST_AT_ONCE = 4

_own = threading.local()


class _Threads(ParallelExecutor):
    def __init__(self, pool: ThreadPoolExecutor) -> None:
        self.pool = pool

    def submit(self, function: Callable[[Item], Value], item: Item) -> Future[Value]:
        return self.pool.submit(function, item)


def map_slides(
    executor: Executor | None, function: Callable[[Item], Value], items: Iterable[Item], label: str
) -> list[Value]:
    """`executor.map`, on this process's threads unless the executor has workers of its own."""
    if isinstance(executor, ParallelExecutor):
        return executor.map(function, items, label)
    at_once = min(available_threads(), MOST_AT_ONCE)
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(at_once, initializer=setattr, initargs=(_own, "abandoned", abandoned))
    with threadpool_limits(available_threads() // at_once, "blas"), pool:
        try:
            return _Threads(pool).map(function, items, label)
        finally:
            abandoned.set()


def stop_if_abandoned() -> None:
    """End a task of `map_slides` whose caller has stopped. Ctrl-C would otherwise wait for whole slides."""
    if hasattr(_own, "abandoned") and _own.abandoned.is_set():
        raise CancelledError
