"""What a process keeps between trials. It holds a few things at most, so a long search does not grow."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from cachetools import LRUCache

T = TypeVar("T")
# The reference slides, a trial's own, and the area scores that go with either.
KEPT = 4

_kept: LRUCache[Hashable, Any] = LRUCache(KEPT)


def remember(key: Hashable, compute: Callable[[], T]) -> T:
    """`compute()`, unless `key` is among those most recently asked for.

    It lives in the module because a worker receives a new copy of the objective with every trial.
    """
    if key not in _kept:
        _kept[key] = compute()
    return _kept[key]


def forget() -> None:
    _kept.clear()
