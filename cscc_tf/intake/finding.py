"""Searching a user's folders for slides, images and other files."""

import os
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from cohorts.errors import InputError
from cohorts.labelled import FORMATS
from cohorts.problems import some
from cscc_tf.slides.source import CHECK_DRIVE, printable

MOST_FILES = 1_000_000
# These are listed too, so that `cscc check` names their format and says how to convert them.
UNREADABLE_SLIDES = frozenset({".isyntax", ".i2syntax", ".vsi", ".kfb", ".sdpc"})
BAG = ".h5"
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", *FORMATS)


@dataclass(frozen=True)
class Listing:
    """What a search of a folder found, relative to it."""

    files: list[PurePath]
    unreadable: dict[PurePath, str]
    """The subfolders that could not be searched, and why."""
    are_images: bool = False
    """Whether the files are plain images, and not a scanner's slides."""


def find_files(folder: Path, suffixes: Collection[str]) -> Listing:
    """Visible files in a folder and below it. Links are followed, each folder once."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. Check the path.")
    found: list[PurePath] = []
    errors: list[OSError] = []
    visited, count = set(), 0
    for parent, folders, names in os.walk(folder, onerror=errors.append, followlinks=True):
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if (count := count + len(names)) > MOST_FILES:
            raise InputError(f"{folder} holds more than {MOST_FILES:,} files. Name a smaller folder.")
        for path in (Path(parent, name) for name in names if name[0] != "."):
            if path.suffix.lower() in suffixes:
                found.append(path.relative_to(folder))
            elif not path.suffix:  # A link to a folder whose drive is gone is listed as a file.
                try:
                    path.stat()
                except OSError as error:
                    errors.append(error)
    unreadable = {
        PurePath(error.filename).relative_to(
            folder
        ): f"It cannot be searched ({error.strerror}). {CHECK_DRIVE}"
        for error in errors
    }
    return Listing(sorted(found), unreadable)


def find_slides(folder: Path) -> Listing:
    """One file for each slide. Failing those, the ready-made bags; and failing those, the plain images.

    A PNG or JPEG beside a slide or a bag is taken for its thumbnail or mask.
    """
    from cscc_tf.slides.formats import SLIDE_SUFFIXES, is_plain_image
    from cscc_tf.slides.images import IMAGE_SUFFIXES

    found = find_files(folder, SLIDE_SUFFIXES | UNREADABLE_SLIDES | IMAGE_SUFFIXES | {BAG})
    bags = [file for file in found.files if file.suffix.lower() == BAG]
    slides = [file for file in found.files if file.suffix.lower() not in {BAG, *IMAGE_SUFFIXES}]
    if found.files and not bags and all(is_plain_image(folder / file) for file in slides):
        return replace(found, are_images=True)
    if not (slides := slides or bags):
        why = [f"{printable(folder / name)}: {reason}" for name, reason in found.unreadable.items()]
        remedy = why[0] if why else "Check the path."
        raise InputError(
            f"{folder} holds no slides ({some(sorted(SLIDE_SUFFIXES | IMAGE_SUFFIXES), 30)}). {remedy}"
        )
    return replace(found, files=sorted({_scan(folder / file): file for file in reversed(slides)}.values()))


def for_a_table(found: Listing) -> tuple[list[PurePath], dict[str, str]]:
    """The files that a table can name, and why each of the other files and folders is left out."""
    odd = {file: "Its name is not UTF-8. Rename it." for file in found.files if printable(file) != str(file)}
    left = {printable(name): reason for name, reason in (found.unreadable | odd).items()}
    return [file for file in found.files if file not in odd], left


def _scan(path: Path) -> object:
    """What the files of one scan share: DICOM keeps each level in its own file, and any of them opens all."""
    import openslide

    if path.suffix.lower() != ".dcm":
        return path
    try:
        with openslide.OpenSlide(path) as slide:
            return path.parent, slide.properties.get("dicom.SeriesInstanceUID", path)
    except openslide.OpenSlideError:
        return path
