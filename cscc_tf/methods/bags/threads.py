"""Working on a few slides at once, for steps in which one slide cannot keep every core busy."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from cscc_tf.core.executor import Executor, Item, ParallelExecutor, Value, available_threads

# Each has its features in memory.
MOST_AT_ONCE = 4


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
    with threadpool_limits(available_threads() // at_once, "blas"), ThreadPoolExecutor(at_once) as pool:
        return _Threads(pool).map(function, items, label)
