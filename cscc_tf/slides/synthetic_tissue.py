"""Paint invented H&E tissue and write it as a slide that OpenSlide opens.

Nothing here is real tissue. The pictures exist to exercise the software.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from cohorts.files import atomic
from cscc_tf.slides.pyramid import Pixels

Gain = tuple[float, float, float]

GLASS = 244
_BLOCK = 240  # an Aperio scanner's JPEG block, which does not line up with our tiles
_DYES = np.array([[0.58, 0.72, 0.38], [0.09, 0.86, 0.50]], np.float32)  # haematoxylin, eosin
_INK = 100  # the dye canvases hold concentrations in hundredths


@dataclass(frozen=True)
class Look:
    """One kind of tissue at 20x. Counts are per 10,000 square pixels."""

    haematoxylin: float
    eosin: float
    nuclei: float
    nucleus_radius: float
    pearls: float = 0.0


LOOKS = {
    "normal": Look(haematoxylin=0.08, eosin=0.62, nuclei=7, nucleus_radius=2.6),
    "well": Look(haematoxylin=0.30, eosin=0.55, nuclei=16, nucleus_radius=3.8, pearls=1.6),
    "moderate": Look(haematoxylin=0.46, eosin=0.42, nuclei=27, nucleus_radius=4.4, pearls=0.3),
    "poor": Look(haematoxylin=0.62, eosin=0.30, nuclei=38, nucleus_radius=5.2),
}


def paint_tile(
    kind: str, size: int, *, seed: int = 0, aggression: float = 0.5, gain: Gain = (1, 1, 1)
) -> Pixels:
    """Paint one square of `normal`, `well`, `moderate` or `poor` tissue at 0.5 µm per pixel."""
    everywhere = np.ones((size, size), bool)
    return paint_section({kind: everywhere}, np.random.default_rng(seed), aggression=aggression, gain=gain)


def paint_section(
    masks: Mapping[str, NDArray[np.bool_]],
    rng: np.random.Generator,
    *,
    aggression: float = 0.5,
    gain: Gain = (1, 1, 1),
) -> Pixels:
    """Paint each kind of tissue inside its mask, later masks on top, and glass elsewhere.

    `aggression` (0 to 1) adds clefts between tumour cells, whatever their grade. `gain` scales the
    optical density of red, green and blue, as another laboratory's stain would.
    """
    shape = next(iter(masks.values())).shape
    dyes = np.zeros((*shape, 2), np.float32)
    for kind, mask in masks.items():
        rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
        if len(rows):
            box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
            clefts = 0.0 if kind == "normal" else 26 * aggression
            np.copyto(dyes[box], _dyes(LOOKS[kind], clefts, mask[box].shape, rng), where=mask[box][..., None])
    density = dyes.reshape(-1, 2) @ (_DYES * np.array(gain, np.float32))
    return (GLASS * np.exp(-density)).astype(np.uint8).reshape(*shape, 3)


def _dyes(look: Look, clefts: float, shape: Sequence[int], rng: np.random.Generator) -> NDArray[np.float32]:
    """Haematoxylin and eosin concentration at each pixel."""
    size = shape[1], shape[0]
    canvas = Image.new("LA", size, (round(_INK * look.haematoxylin), round(_INK * look.eosin)))
    draw = ImageDraw.Draw(canvas)
    for box in _scatter(look.nuclei, look.nucleus_radius, size, rng):
        draw.ellipse(box, fill=(int(rng.integers(110, 180)), 18))
    for box in _scatter(look.pearls, 13, size, rng):
        draw.ellipse(box, fill=(4, 105), outline=(45, 60), width=2)
    for box in _scatter(clefts, 4.5, size, rng):
        draw.ellipse(box, fill=(2, 13))
    grain = 1 + 0.10 * _noise(size, (2, 2), rng)
    fibres = 1 + 0.22 * _noise(size, (14, 4), rng)
    texture = np.stack([grain, grain * fibres], axis=-1).clip(0.3)
    return np.asarray(canvas, np.float32) * texture / np.float32(_INK)


def _scatter(
    density: float, radius: float, size: tuple[int, int], rng: np.random.Generator
) -> list[list[float]]:
    """Bounding boxes of randomly placed ellipses."""
    count = rng.poisson(density * size[0] * size[1] / 10_000)
    centres = rng.random((count, 2)) * size
    radii = radius * rng.uniform(0.7, 1.3, (count, 2))
    boxes: list[list[float]] = np.hstack([centres - radii, centres + radii]).tolist()
    return boxes


def _noise(size: tuple[int, int], grain: tuple[int, int], rng: np.random.Generator) -> NDArray[np.float32]:
    coarse = rng.standard_normal((size[1] // grain[1] + 1, size[0] // grain[0] + 1), np.float32)
    return np.asarray(Image.fromarray(coarse).resize(size, Image.Resampling.BILINEAR))


def write_slide(
    path: Path, image: Pixels, *, mpp: float | None = 0.5, downsamples: Sequence[int] = (1, 4, 16)
) -> Path:
    """Write an RGB image as an Aperio-style pyramid. With `mpp=None` the file states no scale."""
    scale = "" if mpp is None else f"|AppMag = {10 / mpp:g}|MPP = {mpp}"
    picture = Image.fromarray(image)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as temporary, tifffile.TiffWriter(temporary) as tiff:
        for downsample in downsamples:
            tiff.write(
                np.asarray(picture.reduce(downsample)),
                tile=(_BLOCK, _BLOCK),
                photometric="rgb",
                compression="jpeg",
                compressionargs={"level": 90},
                description=f"Aperio Image Library (synthetic slide, not real tissue)\n{scale}",
                metadata=None,
                maxworkers=1,
            )
    return path
