"""Naming a slide, and saying why it cannot be used."""

from dataclasses import dataclass
from pathlib import Path

from cohorts.errors import InputError


class SlideError(InputError):
    """One slide cannot be used. The others can go on."""


class DamagedRegion(SlideError):
    """Part of a slide cannot be decoded. The rest of it may be sound."""


@dataclass(frozen=True)
class SlideSource:
    """A slide file and, optionally, the microns per pixel that override those in it."""

    path: Path
    mpp: float | None = None


def unreadable(path: Path, error: Exception) -> SlideError:
    """Not a damaged region: a network drive that drops out must not leave holes in a result."""
    cause = getattr(error, "strerror", None) or error
    return SlideError(f"{path}: the file cannot be read ({cause}). Check its drive and permissions.")


def undecodable(path: Path, error: Exception) -> DamagedRegion:
    return DamagedRegion(f"{path}: an image block cannot be decoded ({error}).")
