"""Tells a run which processors its networks ran on, in this process or on a worker."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[str], object]] = []


def note_device(name: str) -> None:
    """Report that a network is about to run on the device `name`."""
    for listener in tuple(_listeners):
        listener(name)


@contextmanager
def on_device_used(listener: Callable[[str], object]) -> Iterator[None]:
    """Call `listener` for every `note_device` inside the block, from any thread."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
