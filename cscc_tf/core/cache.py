"""Reading the cache. An entry that is missing, cut short or damaged reads as None, and is computed again."""

import threading
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

UNREADABLE = (FileNotFoundError, EOFError, ValueError, BadZipFile)
# NumPy parses a file's header with `ast`, which in Python 3.11 fails now and then if two threads use it.
_one_at_a_time = threading.Lock()


def mapped_array(path: Path) -> np.memmap:
    """A .npy file that is known to be whole, mapped read-only."""
    with _one_at_a_time:
        return np.load(path, mmap_mode="r")


def cached_array(path: Path) -> np.memmap | None:
    """A .npy file, mapped read-only."""
    try:
        return mapped_array(path)
    except UNREADABLE:
        return None


def cached_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """The arrays of a .npz file."""
    try:
        with _one_at_a_time, path.open("rb") as file, np.load(file) as stored:
            return dict(stored)
    except UNREADABLE:
        return None
