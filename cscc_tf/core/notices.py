"""Keeps the notices that TensorFlow prints as it loads off the console.

Its native libraries write them before they read TF_CPP_MIN_LOG_LEVEL, so they can only be filtered out.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

# Abseil's lines of severity I and W. Errors (E and F) and all other text pass.
FILTER = r"""
import re, sys
for line in sys.stdin.buffer:
    if not re.match(rb"[IW]\d{4} \d\d:\d\d:|WARNING: All log messages before absl::", line):
        sys.stderr.buffer.write(line)
        sys.stderr.flush()
"""


def hide_tensorflow_notices() -> None:
    """Filter standard error while TensorFlow is imported, whenever and by whichever library that is."""
    # Python cannot write to a Windows console whose descriptor has been replaced.
    if os.name == "posix" and sys.__stderr__ is not None and _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


@contextmanager
def notices_filtered() -> Iterator[None]:
    """The filter is a process of its own, so that the last words of a crash still arrive."""
    import subprocess

    command = [sys.executable, "-I", "-S", "-c", FILTER]
    sieve = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    assert sieve.stdin
    console = os.dup(2)
    with sieve.stdin as pipe:
        os.dup2(pipe.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(console, 2)
        os.close(console)
        with suppress(subprocess.TimeoutExpired):  # a worker that started meanwhile holds the pipe open
            sieve.wait(2)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with notices_filtered():
            super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec
