"""Choosing the library that opens a slide, and naming the formats that none can."""

import logging
import stat
import struct
from contextlib import suppress
from pathlib import Path

import openslide
from PIL import Image
from PIL.ImageCms import PyCMSError
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from cscc_tf.slides.core_format import core_of
from cscc_tf.slides.descriptions import CORE_SUFFIX, TILES_SUFFIX, Core, beside, read_description
from cscc_tf.slides.image_format import open_folder, open_image, open_list
from cscc_tf.slides.images import IMAGE_SUFFIXES, TIFF_SUFFIXES, is_plain_tiff, is_tiff
from cscc_tf.slides.openslide_format import open_with_openslide
from cscc_tf.slides.pyramid import Pyramid
from cscc_tf.slides.source import CHECK_DRIVE, SlideError, bad_profile, unreadable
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
    ".heic": "HEIF",
    ".jxl": "JPEG XL",
    ".ets": "Olympus VSI",
    ".oir": "Olympus OIR",
    ".zvi": "Zeiss ZVI",
    ".mds": "Motic MDS",
    ".mdsx": "Motic MDS",
    ".tmap": "UNIC TMAP",
}
PLAIN_IMAGES = ("BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "WEBP")
# A TIFF that holds only a preview. The scan lies in a folder beside it.
PREVIEW_SUFFIX = ".vsi"
CONVERT = (
    "Convert it to a pyramidal OME-TIFF, with the scanner's software, QuPath or bioformats2raw and "
    "raw2ometiff."
)
NEWER_CODECS = {
    COMPRESSION[name]
    for name in (
        "JPEG2000",
        "JPEG_2000_LOSSY",
        "APERIO_JP2000_RGB",
        "JPEGXL",
        "JPEGXR",
        "WEBP",
        "PNG",
        "LZMA",
    )
}
READ_IN_BLOCKS = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.CIELAB)
# What the libraries raise on a malformed header.
MALFORMED = (
    *(openslide.OpenSlideError, struct.error, ValueError, LookupError, TypeError),
    *(SyntaxError, RuntimeError, ArithmeticError, AttributeError),
)

# tifffile logs the faults that are reported here as errors.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def open_pyramid(path: Path) -> Pyramid:
    try:
        return _open(path)
    except SlideError:
        raise
    except FileNotFoundError:
        if path.is_symlink():
            raise SlideError(f"{path}: it is a link to something that is not there. {CHECK_DRIVE}") from None
        raise SlideError(f"{path}: the file does not exist. Correct its path.") from None
    except OSError as error:
        raise unreadable(path, error) from None
    except PyCMSError as error:
        raise bad_profile(path, error) from None
    except MALFORMED as error:
        raise _refusal(path, error) from None


def _open(path: Path) -> Pyramid:
    suffix = path.suffix.lower()
    if stat.S_ISDIR(path.stat().st_mode):
        if scans := [
            file for file in path.iterdir() if file.suffix.lower() in SLIDE_SUFFIXES - TIFF_SUFFIXES
        ]:
            raise SlideError(
                f"{path}: a folder cannot be read as one slide. Name a file, such as {scans[0].name}."
            )
        return open_folder(path)
    if suffix == PREVIEW_SUFFIX:
        raise _other_format(path, OTHER_FORMATS[PREVIEW_SUFFIX])
    if suffix == TILES_SUFFIX:
        return open_list(path)
    if suffix == CORE_SUFFIX:
        core, array = read_core(path)
        return core_of(open_pyramid(array), core)
    if suffix in IMAGE_SUFFIXES:
        return open_image(path)
    if not needs_tifffile(path):
        return open_with_openslide(path)
    return open_image(path) if _needs_decoding_whole(path) else open_with_tifffile(path)


def read_core(path: Path) -> tuple[Core, Path]:
    """A core's disc, and the slide of its array."""
    core = read_description(path, Core)
    if (array := beside(path, core.array)).suffix.lower() == CORE_SUFFIX:
        raise SlideError(f"{path}: its array is itself a core. Name the array's slide.")
    return core, array


def is_plain_image(path: Path) -> bool:
    """Whether a file is one picture, and not a scanner's slide. A damaged TIFF is taken for a slide."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return path.suffix.lower() in IMAGE_SUFFIXES
    with suppress(OSError, *MALFORMED), TiffFile(path) as tiff:
        return is_plain_tiff(tiff)
    return False


def _needs_decoding_whole(path: Path) -> bool:
    """True for a plain TIFF that is turned, or whose pixels are anything but three 8-bit colours."""
    with TiffFile(path) as tiff:
        page = tiff.pages.first
        in_colour = page.photometric in READ_IN_BLOCKS and (page.samplesperpixel, page.bitspersample) == (
            3,
            8,
        )
        return is_plain_tiff(tiff) and not (in_colour and page.tags.valueof("Orientation", 1) == 1)


def _refusal(path: Path, error: Exception) -> SlideError:
    """Why a file did not open. Copying it again is the remedy only if it may be damaged."""
    suffix = path.suffix.lower()
    if suffix == ".mrxs" and not path.with_suffix("").is_dir():
        return SlideError(
            f"{path}: its scan lies in the folder {path.stem}, which is not beside it. Copy both."
        )
    if name := OTHER_FORMATS.get(suffix) or _plain_image_format(path):
        return _other_format(path, name)
    # OpenSlide has one error class for what it cannot decode, and says "Unsupported" in each such message.
    if type(error) is openslide.OpenSlideError and "unsupported" in str(error).lower():
        return SlideError(
            f"{path}: the file is stored in a way that OpenSlide cannot read ({error}). {CONVERT}"
        )
    return SlideError(
        f"{path}: the file is damaged, truncated or not a slide ({error}). Copy it again from the scanner "
        f"or archive. If other programs open it: {CONVERT}"
    )


def _plain_image_format(path: Path) -> str | None:
    with (
        suppress(OSError, ValueError, Image.DecompressionBombError),
        Image.open(path, formats=PLAIN_IMAGES) as image,
    ):
        return image.format
    return None


def _other_format(path: Path, name: str) -> SlideError:
    return SlideError(f"{path}: this {name} file cannot be read as a slide. {CONVERT}")


def needs_tifffile(path: Path) -> bool:
    """True for the TIFFs that OpenSlide refuses or misreads.

    It refuses strips and newer codecs, misses the pyramid and scale of an OME-TIFF, and takes the first
    page for the scan even when that is a preview.
    """
    if not is_tiff(path):
        return False
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor not in (None, "generic-tiff"):
        return False
    with TiffFile(path) as tiff:
        first = tiff.pages.first
        if tiff.is_ome or not (first.is_tiled or tiff.is_ndpi):
            return True
        # OpenSlide knows every sound tiled TIFF, so one that it does not know is left for it to refuse.
        if vendor is None:
            return False
        is_preview = any(isinstance(page, TiffPage) and page.size > first.size for page in tiff.pages)
        return is_preview or first.compression in NEWER_CODECS
