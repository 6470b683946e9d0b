"""Fixed colour maps, applied exactly at the cost of one look-up per pixel."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageCms

from cscc_tf.slides.pyramid import WHITE, Pixels

# Maps (n, 3) RGB to (n, 3) RGB, each row independently of the others.
ColourMap = Callable[[Pixels], Pixels]
WORD = np.dtype("<u4")
RGB_BITS = 0xFFFFFF


class ColourTable:
    """Remembers what a map made of each colour, as a slide repeats few of the 16 million.

    Threads may share it: two that meet the same new colour store the same answer.
    """

    def __init__(self, colour_map: ColourMap) -> None:
        self._map = colour_map
        self._known = np.zeros(RGB_BITS + 1, WORD)

    def __call__(self, rgbx: Pixels) -> Pixels:
        words = np.ascontiguousarray(rgbx).view(WORD).reshape(-1)
        keys = np.bitwise_and(words, RGB_BITS, out=np.empty(len(words), np.intp))
        mapped = self._known.take(keys, mode="wrap")
        new = np.flatnonzero(mapped == 0)
        if len(new):
            # The spare byte is set, so that black differs from unknown.
            answers = with_spare_byte(self._map(words[new].view(np.uint8).reshape(-1, 4)[:, :3]))
            self._known[keys[new]] = mapped[new] = answers.view(WORD).reshape(-1)
        return mapped.view(np.uint8).reshape(rgbx.shape)


def for_images(colour_map: ColourMap, remember: bool) -> Callable[[Pixels], Pixels]:
    """A map of colours as a map of RGBX images. Remembering is faster, and takes up to 64 MB."""
    if remember:
        return ColourTable(colour_map)
    return lambda rgbx: with_spare_byte(colour_map(rgbx.reshape(-1, 4)[:, :3])).reshape(rgbx.shape)


def with_spare_byte(rgb: Pixels) -> Pixels:
    rgbx = np.full((*rgb.shape[:-1], 4), 255, np.uint8)
    for channel in range(3):
        rgbx[..., channel] = rgb[..., channel]
    return rgbx


def without_spare_byte(rgbx: Pixels) -> Pixels:
    """Contiguous RGB. Copying a channel at a time is several times faster than copying a slice."""
    rgb = np.empty((*rgbx.shape[:-1], 3), np.uint8)
    for channel in range(3):
        rgb[..., channel] = rgbx[..., channel]
    return rgb


def srgb_transform(profile: ImageCms.ImageCmsProfile, mode: str = "RGB") -> ImageCms.ImageCmsTransform:
    """From a profile's colours to sRGB, with its own rendering intent."""
    return ImageCms.buildTransform(
        profile,
        ImageCms.createProfile("sRGB"),
        mode,
        "RGB",
        ImageCms.Intent(ImageCms.getDefaultIntent(profile)),
        flags=ImageCms.Flags.NOCACHE,  # The one-pixel cache is not meant to be shared by threads.
    )


def to_srgb(icc_profile: bytes) -> ColourMap:
    """The map from a scanner's colours to sRGB."""
    transform = srgb_transform(ImageCms.ImageCmsProfile(io.BytesIO(icc_profile)))

    def convert(colours: Pixels) -> Pixels:
        converted = np.array(transform.apply(Image.fromarray(np.ascontiguousarray(colours[None]))))[0]
        # Pure white stands for unscanned areas, which have no colour to convert.
        converted[(colours[:, 0] & colours[:, 1] & colours[:, 2]) == WHITE] = WHITE
        return converted

    return convert
