"""Choosing the library that opens a slide, and naming the formats that none can."""

import logging
import struct
from pathlib import Path

import openslide
from PIL.ImageCms import PyCMSError
from tifffile import TiffFile

from cscc_tf.slides.openslide_format import open_with_openslide
from cscc_tf.slides.pyramid import Pyramid
from cscc_tf.slides.source import SlideError, unreadable
from cscc_tf.slides.tiff_format import open_with_tifffile

SLIDE_SUFFIXES = frozenset(
    {".svs", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".ndpi", ".vms", ".vmu", ".mrxs", ".scn", ".bif"}
    | {".svslide", ".avs", ".dcm", ".czi", ".qptiff"}
)
OTHER_FORMATS = {
    ".isyntax": "Philips iSyntax",
    ".i2syntax": "Philips iSyntax",
    ".czi": "Zeiss CZI",
    ".vsi": "Olympus VSI",
    ".kfb": "KFBio KFB",
    ".sdpc": "Sqray SDPC",
    ".nd2": "Nikon ND2",
    ".lif": "Leica LIF",
    ".jp2": "JPEG 2000",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".png": "PNG",
}
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# What the libraries raise on a malformed header.
MALFORMED = (
    *(openslide.OpenSlideError, struct.error, ValueError, LookupError, TypeError),
    *(SyntaxError, RuntimeError, ArithmeticError, AttributeError),
)

# tifffile logs the faults that are reported here as errors.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_pyramid(path: Path) -> Pyramid:
    try:
        return open_with_tifffile(path) if needs_tifffile(path) else open_with_openslide(path)
    except FileNotFoundError:
        raise SlideError(f"{path}: the file does not exist. Correct its path.") from None
    except OSError as error:
        raise unreadable(path, error) from None
    except PyCMSError as error:
        raise bad_profile(path, error) from None
    except MALFORMED as error:
        if name := OTHER_FORMATS.get(path.suffix.lower()):
            raise SlideError(
                f"{path}: this {name} file cannot be read as a slide. Convert it to a pyramidal "
                "OME-TIFF, with the scanner's software, QuPath or bioformats2raw and raw2ometiff."
            ) from None
        raise SlideError(
            f"{path}: the file is damaged, truncated or not a slide ({error}). "
            "Copy it again from the scanner or archive."
        ) from None


def bad_profile(path: Path, error: Exception) -> SlideError:
    return SlideError(
        f"{path}: its ICC colour profile cannot be applied ({error}). Export it again, in sRGB."
    )


def needs_tifffile(path: Path) -> bool:
    """True for a TIFF in strips, and for OME-TIFF, whose pyramid and scale OpenSlide misses."""
    with path.open("rb") as file:
        if file.read(4) not in TIFF_SIGNATURES:
            return False
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor not in (None, "generic-tiff"):
        return False
    with TiffFile(path) as tiff:
        # OpenSlide knows every sound tiled TIFF, so one that it does not know is left for it to refuse.
        return tiff.is_ome or not (tiff.pages.first.is_tiled or tiff.is_ndpi)
