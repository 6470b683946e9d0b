"""Blocks of a TIFF whose samples are not RGB, such as YCbCr or CIELab, converted by libtiff."""

import io
from collections.abc import Sequence

import imagecodecs
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from PIL.TiffTags import RATIONAL
from tifffile import COMPRESSION, PHOTOMETRIC, TiffPage

from cscc_tf.slides.pyramid import Pixels

# Image codecs such as JPEG convert colours themselves. These give back the samples as they were stored.
LOSSLESS_CODECS = {
    COMPRESSION[name] for name in ("NONE", "LZW", "DEFLATE", "ADOBE_DEFLATE", "ZSTD", "PACKBITS", "LZMA")
}
WIDTH, HEIGHT, STRIP_OFFSETS, ROWS_PER_STRIP, STRIP_BYTE_COUNTS = 256, 257, 273, 278, 279
# Bits, compression, colour space, fill order, samples, planes, predictor, white point, and YCbCr's four.
COPIED_TAGS = (258, 259, 262, 266, 277, 284, 317, 318, 529, 530, 531, 532)


def needs_libtiff(page: TiffPage) -> bool:
    is_rgb = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK)
    return not is_rgb and page.compression in LOSSLESS_CODECS


def decode_with_libtiff(page: TiffPage, planes: Sequence[bytes], width: int, height: int) -> Pixels:
    """One block as RGBA. libtiff decodes only whole files, so the block is given a header of its own."""
    header = ImageFileDirectory_v2()
    for tag in filter(None, map(page.tags.get, COPIED_TAGS)):
        value = tag.value
        if tag.dtype == RATIONAL:
            value = tuple(above / below for above, below in zip(value[::2], value[1::2], strict=True))
        header[tag.code] = value
    counts = [len(plane) for plane in planes]
    header.update({WIDTH: width, HEIGHT: height, ROWS_PER_STRIP: height, STRIP_BYTE_COUNTS: tuple(counts)})
    # Pillow counts these from the end of the header.
    header[STRIP_OFFSETS] = tuple(sum(counts[:number]) for number in range(len(counts)))
    header.save(file := io.BytesIO())
    return imagecodecs.tiff_decode(file.getvalue() + b"".join(planes), asrgb=True)
