"""Plain image files as their viewers show them: upright, on white, and in 8-bit sRGB."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from cachetools import LRUCache, cached
from PIL import ExifTags, Image, ImageCms
from tifffile import PHOTOMETRIC, TiffFile

from cscc_tf.slides.colour import srgb_transform
from cscc_tf.slides.pyramid import WHITE, Pixels
from cscc_tf.slides.source import DamagedRegion, SlideError, bad_profile, unreadable
from cscc_tf.slides.tiff_scale import MICRONS_PER_INCH, PLAUSIBLE_MPP, Scale, described_mpp, tag_mpp

TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
IMAGE_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".bmp", ".webp"})
FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "GIF", "TIFF")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_PIXELS = 150_000_000
# Cameras store 10, 12 or 14 bits in 16. Light through a slide always reaches the top of the range in use.
BIT_DEPTHS = (8, 10, 12, 14, 16)
PNG_DEPTH_BYTE = 24
UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
ON_ITS_SIDE = (5, 6, 7, 8)
# Decoded images are kept, since a large one is read again for every tile: this many, or the largest allowed.
KEPT_IMAGES, KEPT_BYTES = 32, 5 * MAX_PIXELS

# MAX_PIXELS is the limit here, and gives an error of its own.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class ImageFile:
    """What a file's header says. `size` is the width and height once it is upright."""

    path: Path
    format: str
    size: tuple[int, int]
    mpp: Scale | None
    orientation: int
    version: tuple[int, ...]
    """Changes whenever the file does."""


def read_header(path: Path) -> ImageFile:
    """Raises DamagedRegion if the file is no image, and SlideError if it cannot be read or is too large."""
    with _reading(path):
        state = path.stat()
        if is_tiff(path):
            with TiffFile(path) as tiff:
                page = tiff.pages.first
                kind, size, mpp = (
                    "TIFF",
                    (page.imagewidth, page.imagelength),
                    described_mpp(tiff) or tag_mpp(page),
                )
                orientation = int(page.tags.valueof("Orientation", 1))
        else:
            with Image.open(path, formats=FORMATS) as image:
                across, down = map(float, image.info.get("dpi", (0, 0)))
                mpp = (
                    (MICRONS_PER_INCH / across, MICRONS_PER_INCH / down) if across > 0 and down > 0 else None
                )
                kind, size = str(image.format), image.size
                # The PNG class's own method would decode the whole image first.
                orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    if size[0] * size[1] > MAX_PIXELS:
        raise _too_large(path)
    size = (size[1], size[0]) if orientation in ON_ITS_SIDE else size
    mpp = mpp if mpp and max(mpp) <= PLAUSIBLE_MPP[1] else None  # Not a size for screen or print.
    version = (state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
    return ImageFile(path, kind.lower(), size, mpp, orientation, version)


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in TIFF_SIGNATURES


def is_plain_tiff(tiff: TiffFile) -> bool:
    """Whether a TIFF holds one picture in strips, with at most a thumbnail, as cameras and editors save."""
    scan, *others = tiff.series
    is_one_picture = len(scan.pages) == len(scan.levels) == 1 and all(o.size < scan.size for o in others)
    return is_one_picture and not (tiff.is_ome or tiff.is_ndpi or tiff.pages.first.is_tiled)


def _weight(pixels: Pixels) -> int:
    return max(pixels.nbytes, KEPT_BYTES // KEPT_IMAGES)


@cached(LRUCache(KEPT_BYTES, _weight), condition=threading.Condition())
def decoded(file: ImageFile) -> Pixels:
    """The image as RGBX. Raises DamagedRegion."""
    with _reading(file.path):
        image, profile, upright = _stored(file)
        if not upright and file.orientation in UPRIGHT:
            image = image.transpose(UPRIGHT[file.orientation])
        alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
        colours = _in_srgb(image, profile)
        if alpha:
            colours = Image.composite(colours, Image.new("RGB", colours.size, (WHITE,) * 3), alpha)
        return np.asarray(colours.convert("RGBX"))


def _stored(file: ImageFile) -> tuple[Image.Image, bytes | None, bool]:
    """The image in 8 bits, its colour profile, and whether its decoder has turned it upright."""
    if file.format == "tiff":
        with TiffFile(file.path) as tiff:
            page = tiff.pages.first
            if page.dtype == np.uint16 and page.photometric != PHOTOMETRIC.PALETTE:
                samples = np.moveaxis(page.asarray(), 0, -1) if page.axes == "SYX" else page.asarray()
                inverted = page.photometric == PHOTOMETRIC.MINISWHITE
                return _in_8_bits(~samples if inverted else samples), page.iccprofile, False
    content = file.path.read_bytes()
    image = Image.open(io.BytesIO(content), formats=FORMATS)
    profile = image.info.get("icc_profile")
    if file.format == "png" and content[PNG_DEPTH_BYTE] == 16:  # Pillow keeps only the high byte of colours.
        from imagecodecs import png_decode

        return _in_8_bits(png_decode(content)), profile, False
    if image.mode in ("F", "I"):
        raise SlideError(f"{file.path}: its pixels are 32-bit numbers, not colours. Export it as 8-bit RGB.")
    image.load()
    return image, profile, file.format == "tiff"


def _in_8_bits(samples: np.ndarray) -> Image.Image:
    channels = np.atleast_3d(samples)
    n_colours = 3 if channels.shape[2] > 2 else 1
    reduced = np.empty(channels.shape, np.uint8)
    for part in (np.s_[..., :n_colours], np.s_[..., n_colours:]):  # Alpha has a range of its own.
        bits = next(depth for depth in BIT_DEPTHS if channels[part].max(initial=0) < 2**depth)
        reduced[part] = channels[part] >> (bits - 8)
    return Image.fromarray(reduced.reshape(samples.shape))


def _in_srgb(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    colours = image if image.mode in ("RGB", "CMYK") else image.convert("RGBA").convert("RGB")
    transform = _to_srgb(icc_profile, colours.mode) if icc_profile else None
    return transform.apply(colours) if transform else colours.convert("RGB")


@lru_cache(maxsize=8)
def _to_srgb(icc_profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for the profile of a greyscale image, which has no colours to correct."""
    profile = ImageCms.ImageCmsProfile(io.BytesIO(icc_profile))
    return srgb_transform(profile, mode) if profile.profile.xcolor_space.strip() == mode else None


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except SlideError:
        raise
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except ImageCms.PyCMSError as error:
        raise bad_profile(path, error) from None
    except (OSError, ValueError, SyntaxError, RuntimeError, LookupError, TypeError) as error:
        if getattr(error, "errno", None):  # The system's errors have a number, and Pillow's do not.
            raise unreadable(path, error) from None
        raise DamagedRegion(f"{path}: the image is damaged or truncated ({error}). Copy it again.") from None


def _too_large(path: Path) -> SlideError:
    return SlideError(
        f"{path}: a plain image may have {MAX_PIXELS // 10**6} megapixels at most. Save it as a tiled TIFF, "
        "as with QuPath or `vips tiffsave --tile --pyramid`."
    )
