"""Plain images, folders of cut tiles and tissue microarrays of invented tissue."""

from functools import cache

import numpy as np
from PIL import Image

from cscc_tf.slides.synthetic_tissue import GLASS, paint_tile

SPACING, RADIUS, ARRAY_MPP = 60, 22, 16 / 2


@cache
def _tissue(kind):
    return paint_tile(kind, 384, seed=0)


def picture(number=0, size=(64, 64), kind="moderate"):
    """Tissue of this width and height. No two numbers give the same pixels."""
    top, left = np.random.default_rng(number).integers(0, 385 - np.array(size[::-1]))
    pixels = _tissue(kind)[top : top + size[1], left : left + size[0]].astype(np.uint8)
    pixels[0, 0] = 255, number // 256, number % 256
    return pixels


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)).save(path, **options)
    return path


def save_all(folder, names, size=(64, 64)):
    for number, name in enumerate(names):
        save(folder / name, picture(number, size))
    return folder


def array_slide(plan, *, tilt=0.0, jitter=0.0, spacing=SPACING, radius=RADIUS, seed=0):
    """A picture of an array, and each core's centre. In the plan `#` is a core, `(` half of one, `.` none."""
    rng, plan = np.random.default_rng(seed), np.array([list(row) for row in plan])
    places = np.argwhere(plan != "")[:, ::-1] @ (1, 1j)
    points = places * spacing * np.exp(1j * np.radians(tilt))
    points += rng.uniform(-jitter, jitter, (len(points), 2)) @ (1, 1j) * spacing
    points += spacing * (1 + 1j) - points.real.min() - 1j * points.imag.min()
    height, width = int(points.imag.max() + spacing), int(points.real.max() + spacing)
    y, x = np.ogrid[:height, :width]
    covered = np.zeros((height, width), bool)
    for point, mark in zip(points, plan.ravel(), strict=True):
        disc = np.hypot(x - point.real, y - point.imag) <= radius
        covered |= disc & {"#": True, "(": x < point.real, ".": False}[mark]
    tissue = np.pad(_tissue("moderate"), ((0, height), (0, width), (0, 0)), "symmetric")[:height, :width]
    return np.where(covered[..., None], tissue, GLASS).astype(np.uint8), points.reshape(plan.shape)
