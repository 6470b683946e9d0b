"""Naming a slide, and saying why it cannot be used."""

from dataclasses import dataclass
from pathlib import Path, PurePath

from cohorts.errors import InputError

CHECK_DRIVE = "Check its drive and permissions."


class SlideError(InputError):
    """One slide cannot be used. The others can go on."""

    def __str__(self) -> str:
        return printable(super().__str__())


class DamagedRegion(SlideError):
    """Part of a slide cannot be decoded. The rest of it may be sound."""


class EmptyBlock(DamagedRegion):
    """A reduced level lacks pixels that a finer level has."""


class NoScale(SlideError):
    """The slide opens, but its microns per pixel are not known."""


class NoTissue(SlideError):
    """The slide was read, and holds no H&E tissue: it is blank, or has another stain."""


@dataclass(frozen=True)
class SlideSource:
    """A slide's file or folder and, optionally, the microns per pixel that override those in it."""

    path: Path
    mpp: float | None = None


def printable(name: str | PurePath) -> str:
    """A file's name, or text that holds one, with each byte that is not UTF-8 written as \\xNN."""
    return str(name).encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def unreadable(path: Path, error: Exception) -> SlideError:
    """Not a damaged region: a network drive that drops out must not leave holes in a result."""
    cause = getattr(error, "strerror", None) or error
    return SlideError(f"{path}: it cannot be read ({cause}). {CHECK_DRIVE}")


def undecodable(path: Path, error: Exception) -> DamagedRegion:
    return DamagedRegion(f"{path}: an image block cannot be decoded ({error}).")


def bad_profile(path: Path, error: Exception) -> SlideError:
    return SlideError(
        f"{path}: its ICC colour profile cannot be applied ({error}). Export it again, in sRGB."
    )
