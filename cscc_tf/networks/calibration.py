"""Painted tiles that set and check an encoder's int8 ranges. They show no patient, so nothing can leak."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from cscc_tf.slides.synthetic_tissue import LOOKS, paint_tile

# Optical densities of haematoxylin and eosin (Ruifrok and Johnston 2001).
DYES = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
SHAPES_PER_PIXEL = 0.012


def painted_tiles(size: int, count: int, seed: int) -> list[np.ndarray]:
    """Tiles that span what H&E can look like: pale to dark, sharp to soft, cells to fibres."""
    rng = np.random.default_rng(seed)
    return [(_cells if number % 4 == 3 else _leaves)(size, rng) for number in range(count)]


def _cells(size: int, rng: np.random.Generator) -> np.ndarray:
    gain = rng.uniform(0.8, 2)
    return paint_tile(rng.choice(list(LOOKS)), size, seed=int(rng.integers(2**31)), gain=(gain, gain, gain))


def _leaves(size: int, rng: np.random.Generator) -> np.ndarray:
    """Overlapping strokes of every size, which have the statistics of natural images (Lee et al. 2001)."""
    image = Image.new("RGB", (size, size), (240, 240, 240))
    draw, strength, stretch = ImageDraw.Draw(image), rng.uniform(0.5, 1.6), rng.choice([1, 3, 8])
    count = round(SHAPES_PER_PIXEL * size**2)
    radii = np.sort(1.5 / np.sqrt(rng.uniform(0.001, 1, count)))[::-1]
    amounts = strength * rng.exponential((0.6, 0.5), (count, 2)) * (rng.random((count, 1)) > 0.2)
    colours = (245 * np.exp(-amounts @ DYES)).astype(int)
    headings = rng.uniform(0, np.pi) + rng.normal(0, rng.uniform(0.2, 2), count)
    turn = np.exp(1j * np.linspace(0, 2 * np.pi, 12, endpoint=False))
    for radius, colour, heading, (x, y) in zip(
        radii, colours, headings, size * rng.random((count, 2)), strict=True
    ):
        ring = radius * (stretch**0.5 * turn.real + 1j * turn.imag / stretch**0.5) * np.exp(1j * heading)
        draw.polygon(list(zip(x + ring.real, y + ring.imag, strict=True)), tuple(colour))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.2))))
    return (pixels + rng.normal(0, 3, (size, size, 1))).clip(0, 255).astype(np.uint8)
