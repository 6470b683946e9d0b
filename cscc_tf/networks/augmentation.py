"""The cSCCNet authors' augmentation: drawn in NumPy, applied on the training device in one resampling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf


@dataclass(frozen=True)
class Augmentation:
    """Ranges of uniform draws. Rotation is in degrees either way, shift a share of the side."""

    rotation: float
    zoom: tuple[float, float]
    shift: float
    brightness: tuple[float, float]
    flip: float = 0.5


AUGMENTATIONS = {
    "paper": Augmentation(180, (0.7, 1.3), 0.2, (0.2, 1.5)),
    "mild": Augmentation(90, (1, 1), 0.2, (0.2, 1.0)),
    "none": Augmentation(0, (1, 1), 0, (1, 1), flip=0),
}


def draw(augmentation: Augmentation, count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Per tile, a projective map from output to input pixels (8 values), then a brightness factor."""
    angle = np.radians(rng.uniform(-augmentation.rotation, augmentation.rotation, count))
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]).transpose(2, 0, 1)
    flips = np.where(rng.random((count, 1, 2)) < augmentation.flip, -1, 1)
    linear = rotation * rng.uniform(*augmentation.zoom, (count, 1, 2)) * flips
    shift = rotation @ rng.uniform(-augmentation.shift, augmentation.shift, (count, 2, 1)) * size
    centre = np.full((2, 1), (size - 1) / 2)
    affine = np.concatenate([linear, centre + shift - linear @ centre], axis=2).reshape(count, 6)
    brightness = rng.uniform(*augmentation.brightness, (count, 1))
    return np.hstack([affine, np.zeros((count, 2)), brightness]).astype(np.float32)


def augmented(tiles: Any, draws: Any) -> Any:
    """uint8 tiles as float32 0..255, moved and brightened, with reflected borders."""
    moved = tf.raw_ops.ImageProjectiveTransformV3(
        images=tf.cast(tiles, tf.float32),
        transforms=draws[:, :8],
        output_shape=tiles.shape[1:3],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="REFLECT",
    )
    return tf.ensure_shape(tf.minimum(moved * draws[:, 8, None, None, None], 255.0), tiles.shape)
