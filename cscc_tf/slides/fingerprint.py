"""A slide's identity: a hash of its image data, whatever the file is called."""

import hashlib
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path
from typing import cast

import numpy as np
from tifffile import TiffFile, TiffPage

from cohorts.files import write_text
from cscc_tf.core.settings import Settings
from cscc_tf.slides.core_format import CORE
from cscc_tf.slides.formats import open_pyramid, read_core
from cscc_tf.slides.image_format import TILES
from cscc_tf.slides.images import ImageFile, decoded
from cscc_tf.slides.pyramid import Pyramid
from cscc_tf.slides.source import DamagedRegion, unreadable
from cscc_tf.slides.tiff_format import scan_series

VERSION = "1"
READ_BYTES = 2**20
HASH_CHARACTERS = 2 * hashlib.sha256().digest_size
# A picture whose green varies by no more than this shows nothing.
BLANK_RANGE = 8
REMEMBER_ABOVE_BYTES = 16 * 2**20
# File times tick as slowly as this on some disks, so a younger file could change unnoticed.
SETTLED_NS = 2 * 10**9
DICOM_HEADER_BYTES = 2**16
DICOM_SERIES_TAG = b"\x20\x00\x0e\x00"
DICOM_NOT_THE_SCAN = (b"\\LABEL", b"\\OVERVIEW")


def fingerprint(path: Path, cache: Path | None = None) -> str:
    """SHA-256 of all of a slide's image data, its stated scale and its colour profile.

    That of a large slide is remembered under `cache` for as long as its files are untouched.
    Raises SlideError when the slide cannot be opened.
    """
    return fingerprints(path, cache)[0]


def fingerprints(path: Path, cache: Path | None = None) -> tuple[str, dict[Path, str]]:
    """A slide's fingerprint and, if it is made of cut tiles, the one that each would have alone."""
    path = Path(path)
    with closing(open_pyramid(path)) as pyramid:
        try:
            if pyramid.format == CORE:
                core, array = read_core(path)
                return _joined(fingerprint(array, cache), core.x, core.y, core.radius), {}
            files = slide_files(path, pyramid)
            hashes = _remembered(files, pyramid, cache)
        except OSError as error:
            raise unreadable(path, error) from None
    if pyramid.format != TILES:
        return hashes[0], {}
    return _joined(hashes, np.asarray(pyramid.pictures).tolist()), dict(zip(files, hashes, strict=True))


def _joined(*parts: object) -> str:
    return hashlib.sha256(ascii((VERSION, *parts)).encode()).hexdigest()


def _remembered(files: list[Path], pyramid: Pyramid, cache: Path | None) -> list[str]:
    """The hash of each of a slide's plain images, or else the one of all its files."""
    note = _note_path(files, cache)
    if note and note.is_file() and note.stat().st_size == HASH_CHARACTERS * max(1, len(pyramid.images)):
        return re.findall("." * HASH_CHARACTERS, note.read_text(encoding="ascii"))
    hashes = [_image_hash(image, pyramid.format == TILES) for image in pyramid.images] or [
        _hash(files, pyramid)
    ]
    if note:
        with suppress(OSError):  # A full or read-only cache only costs time.
            write_text(note, "".join(hashes))
    return hashes


@lru_cache(maxsize=16)  # Every core of an array asks for the array's.
def _image_hash(image: ImageFile, may_be_lost: bool) -> str:
    """Of the pixels, so that a lossless copy in another format is the same image.

    Blank and damaged images are nobody's tissue. Each has a hash of its own, so none is another's duplicate.
    """
    with suppress(*[DamagedRegion] * may_be_lost):
        if np.ptp((pixels := decoded(image))[..., 1]) > BLANK_RANGE:
            return _joined(image.size, image.mpp, hashlib.sha256(pixels.data).hexdigest())
    return _joined(str(image.path.resolve()), image.version)


def slide_files(path: Path, pyramid: Pyramid) -> list[Path]:
    """The files that hold a slide's image, in an order that does not depend on its name."""
    properties = pyramid.properties
    if pyramid.images:
        return [image.path for image in pyramid.images]
    if pyramid.format == "mirax":
        parts = path.with_suffix("").iterdir()
        return sorted(part for part in parts if part.suffix.lower() in (".dat", ".ini"))
    if pyramid.format == "dicom":
        return _dicom_series(path, properties.get("dicom.SeriesInstanceUID", ""))
    keys = sorted(key for key in properties if key.startswith(("hamamatsu.ImageFile", "hamamatsu.MapFile")))
    return [path.parent / properties[key] for key in keys] or [path]


def _dicom_series(path: Path, series: str) -> list[Path]:
    """Each level is a file of its own, in the same folder and with the same series id."""
    members = {}
    for sibling in filter(Path.is_file, path.parent.iterdir()):
        with suppress(PermissionError), sibling.open("rb") as file:
            header = file.read(DICOM_HEADER_BYTES)
            if _in_series(header, series) and not any(kind in header for kind in DICOM_NOT_THE_SCAN):
                members[header] = sibling
    return [members[header] for header in sorted(members)] or [path]


def _in_series(header: bytes, uid: str) -> bool:
    """The tag is followed by its type and length, or by a longer length, and a value of even length."""
    value = uid.encode() + b"\0" * (len(uid) % 2)
    lengths = (b"UI" + len(value).to_bytes(2, "little"), len(value).to_bytes(4, "little"))
    return header[128:132] == b"DICM" and any(DICOM_SERIES_TAG + each + value in header for each in lengths)


def _note_path(files: list[Path], cache: Path | None) -> Path | None:
    states = [file.stat() for file in files]
    newest = max(max(state.st_ctime_ns, state.st_mtime_ns) for state in states)
    if sum(state.st_size for state in states) < REMEMBER_ABOVE_BYTES or time.time_ns() - newest < SETTLED_NS:
        return None
    # The change time moves with every write, even when the modification time is set back.
    identity = [
        (str(file.resolve()), state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
        for file, state in zip(files, states, strict=True)
    ]
    name = hashlib.sha256(ascii((VERSION, identity)).encode()).hexdigest()
    return Path(cache or Settings().cache_folder) / "fingerprints" / name


def _hash(files: list[Path], pyramid: Pyramid) -> str:
    digest = hashlib.sha256(ascii((VERSION, pyramid.dimensions, pyramid.mpp)).encode())
    # A profile's header holds its date, which says nothing about colour.
    digest.update((pyramid.icc_profile or b"")[128:])
    for path in files:
        for data in _image_data(path, pyramid.format):
            digest.update(data)
    return digest.hexdigest()


def _image_data(path: Path, slide_format: str) -> Iterator[bytes]:
    """Where the format allows it, only the pyramid, so that a copy without its label is the same slide."""
    if slide_format not in ("aperio", "generic-tiff", "ome-tiff", "tiff"):
        yield from _spans(path, [0], [path.stat().st_size])
        return
    with TiffFile(path) as tiff:
        if slide_format in ("aperio", "generic-tiff"):
            pages = [page for page in tiff.pages if cast(TiffPage, page.keyframe).is_tiled]
        else:
            pages = [page for level in scan_series(tiff, path).levels for page in level.pages if page]
        for page in pages:
            key = cast(TiffPage, page.keyframe)
            yield ascii((key.shape, key.chunks, int(key.compression), int(key.photometric))).encode()
            yield key.jpegtables or b""
            yield np.array(page.databytecounts, "<i8").tobytes()
            yield from _spans(path, page.dataoffsets, page.databytecounts)


def _spans(path: Path, offsets: Sequence[int], counts: Sequence[int]) -> Iterator[bytes]:
    """Blocks that follow one another are read together, which matters most on a network drive."""
    runs: list[list[int]] = []
    for offset, count in zip(offsets, counts, strict=True):
        if runs and runs[-1][1] == offset:
            runs[-1][1] += count
        else:
            runs.append([offset, offset + count])
    with path.open("rb") as file:
        for start, end in runs:
            file.seek(start)
            for position in range(start, end, READ_BYTES):
                yield file.read(min(READ_BYTES, end - position))
