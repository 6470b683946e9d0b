"""What a process keeps between trials. It holds a few things at most, so a long search does not grow."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")
# The reference slides, a trial's own, and the area scores that go with either.
KEPT = 4

_kept: OrderedDict[Hashable, Any] = OrderedDict()


def remember(key: Hashable, compute: Callable[[], T]) -> T:
    """`compute()`, unless `key` is among those most recently asked for.

    It lives in the module because a worker receives a new copy of the objective with every trial.
    """
    if key not in _kept:
        _kept[key] = compute()
    _kept.move_to_end(key)
    while len(_kept) > KEPT:
        _kept.popitem(last=False)
    return _kept[key]


def forget() -> None:
    _kept.clear()
