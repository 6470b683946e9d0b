"""Work on threads that stays a bounded distance ahead of its consumer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from cscc_tf.core.threads import stop_if_abandoned

Value = TypeVar("Value")


def read_ahead(
    pool: ThreadPoolExecutor, work: Callable[[int], Value], indices: Iterable[int], ahead: int
) -> Iterator[Value]:
    """`pool.map` with at most `ahead` results waiting, so that memory does not follow the slide's size."""
    pending: deque[Future[Value]] = deque()
    for index in indices:
        stop_if_abandoned()
        pending.append(pool.submit(work, int(index)))
        if len(pending) > ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
