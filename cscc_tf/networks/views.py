"""DINO's views of a tile (Caron et al., 2021), with vertical flips, since tissue has no upright."""

import math

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from cscc_tf.core.options.pretrain import PretrainOptions

GLOBAL_VIEWS = 2
GLOBAL_AREA, LOCAL_AREA = (0.4, 1.0), (0.05, 0.4)
WIDEST_ASPECT = 4 / 3
JITTERS = ((ImageEnhance.Brightness, 0.4), (ImageEnhance.Contrast, 0.4), (ImageEnhance.Color, 0.2))
HUE_JITTER = 0.1
JITTER_CHANCE, GREY_CHANCE, SOLARISE_CHANCE = 0.8, 0.2, 0.2
BLUR_RADIUS = (0.1, 2.0)
FIRST_BLUR_CHANCE, SECOND_BLUR_CHANCE, LOCAL_BLUR_CHANCE = 1.0, 0.1, 0.5
# The blur radii are in pixels of a view of this size, and shrink with smaller views.
PUBLISHED_GLOBAL_SIZE = 224


def packed_views(tile: np.ndarray, options: PretrainOptions, rng: np.random.Generator) -> np.ndarray:
    """The uint8 pixels of the two global views, then of the local ones, as one vector."""
    image, large, small = Image.fromarray(tile), options.global_size, options.local_size

    def view(area: tuple[float, float], size: int, blur_chance: float) -> Image.Image:
        result = _recoloured(_flipped(_cropped(image, area, size, rng), rng), rng)
        radius = rng.uniform(*BLUR_RADIUS) * large / PUBLISHED_GLOBAL_SIZE
        return result.filter(ImageFilter.GaussianBlur(radius)) if rng.random() < blur_chance else result

    first, second = view(GLOBAL_AREA, large, FIRST_BLUR_CHANCE), view(GLOBAL_AREA, large, SECOND_BLUR_CHANCE)
    second = ImageOps.solarize(second) if rng.random() < SOLARISE_CHANCE else second
    local = [view(LOCAL_AREA, small, LOCAL_BLUR_CHANCE) for _ in range(options.local_views)]
    return np.frombuffer(b"".join(each.tobytes() for each in (first, second, *local)), np.uint8)


def _cropped(
    image: Image.Image, areas: tuple[float, float], size: int, rng: np.random.Generator
) -> Image.Image:
    area = rng.uniform(*areas)
    # A crop of nearly the whole tile has no room to be much wider than tall.
    aspect = min(WIDEST_ASPECT, 1 / area) ** rng.uniform(-1, 1)
    shares = np.minimum([math.sqrt(area * aspect), math.sqrt(area / aspect)], 1)
    corner = rng.uniform(0, 1 - shares)
    left, top, right, bottom = np.minimum([*corner, *(corner + shares)], 1) * image.width
    return image.resize((size, size), Image.Resampling.BICUBIC, box=(left, top, right, bottom))


def _flipped(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    for flip in (ImageOps.mirror, ImageOps.flip):
        image = flip(image) if rng.random() < 0.5 else image
    return image


def _recoloured(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    if rng.random() < JITTER_CHANCE:
        for step in rng.permutation(len(JITTERS) + 1):
            if step == len(JITTERS):
                image = _hue_turned(image, rng.uniform(-HUE_JITTER, HUE_JITTER))
            else:
                enhancer, strength = JITTERS[step]
                image = enhancer(image).enhance(rng.uniform(1 - strength, 1 + strength))
    return image.convert("L").convert("RGB") if rng.random() < GREY_CHANCE else image


def _hue_turned(image: Image.Image, turns: float) -> Image.Image:
    hsv = np.array(image.convert("HSV"))
    hsv[..., 0] += np.uint8(round(turns * 255) % 256)
    return Image.frombytes("HSV", image.size, hsv.tobytes()).convert("RGB")
