"""NesT (Zhang et al., 2022): transformers on blocks of an image, merged four into one at each level."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import layers, ops

PATCH = 4
BLOCKS_PER_SIDE = (4, 2, 1)
PIXELS_PER_BLOCK_TOKEN = PATCH * BLOCKS_PER_SIDE[0]
MLP_RATIO = 4


@dataclass(frozen=True)
class NestSize:
    widths: tuple[int, int, int]
    heads: tuple[int, int, int]
    depths: tuple[int, int, int]
    stochastic_depth: float


SIZES = {
    "nest-s": NestSize((96, 192, 384), (3, 6, 12), (2, 2, 20), 0.3),
    "nest-t": NestSize((96, 192, 384), (3, 6, 12), (2, 2, 8), 0.2),
    "nest-mini": NestSize((64, 128, 256), (2, 4, 8), (1, 1, 4), 0.1),
    "nest-micro": NestSize((32, 64, 128), (1, 2, 4), (1, 1, 1), 0.0),
}


def small_normal() -> keras.Initializer:
    return keras.initializers.TruncatedNormal(stddev=0.02)


def to_blocks(image: Any, per_side: int) -> Any:
    """(n, side, side, width) as (n, blocks, tokens, width), both in row-major order."""
    side, width = image.shape[1] // per_side, image.shape[-1]
    grid = ops.transpose(ops.reshape(image, (-1, per_side, side, per_side, side * width)), (0, 1, 3, 2, 4))
    return ops.reshape(grid, (-1, per_side**2, side**2, width))


def from_blocks(blocks: Any, per_side: int) -> Any:
    side, width = round(blocks.shape[2] ** 0.5), blocks.shape[-1]
    grid = ops.transpose(ops.reshape(blocks, (-1, per_side, per_side, side, side * width)), (0, 1, 3, 2, 4))
    return ops.reshape(grid, (-1, per_side * side, per_side * side, width))


def _dense(inputs: int, outputs: int, activation: str | None = None) -> layers.Layer:
    layer = layers.Dense(outputs, activation, kernel_initializer=small_normal())
    layer.build((None, inputs))
    return layer


def _norm(width: int, rank: int = 4) -> layers.Layer:
    layer = layers.LayerNormalization(epsilon=1e-6)
    layer.build((*[None] * (rank - 1), width))
    return layer


def _convolution(inputs: int, outputs: int, size: int, stride: int) -> layers.Layer:
    layer = layers.Conv2D(outputs, size, stride, padding="same", kernel_initializer=small_normal())
    layer.build((None, None, None, inputs))
    return layer


class BlockTransformer(layers.Layer):
    """One pre-norm transformer layer whose attention stays inside each block."""

    def __init__(self, width: int, heads: int, drop_rate: float) -> None:
        super().__init__()
        self.heads = heads
        self.attention_norm, self.mlp_norm = _norm(width), _norm(width)
        self.qkv, self.mix = _dense(width, 3 * width), _dense(width, width)
        self.widen, self.narrow = _dense(width, MLP_RATIO * width, "gelu"), _dense(MLP_RATIO * width, width)
        self.drop_branch = layers.Dropout(drop_rate, noise_shape=(None, 1, 1, 1))
        self.built = True

    def call(self, blocks: Any, training: bool = False) -> Any:
        blocks += self.drop_branch(self._attend(self.attention_norm(blocks)), training=training)
        return blocks + self.drop_branch(self.narrow(self.widen(self.mlp_norm(blocks))), training=training)

    def _attend(self, blocks: Any) -> Any:
        _, count, tokens, width = blocks.shape
        depth = width // self.heads
        qkv = ops.transpose(ops.reshape(self.qkv(blocks), (-1, tokens, 3 * self.heads, depth)), (0, 2, 1, 3))
        queries, keys, values = ops.split(qkv, 3, axis=1)
        attention = ops.softmax(ops.matmul(queries * depth**-0.5, ops.transpose(keys, (0, 1, 3, 2))))
        attended = ops.transpose(ops.matmul(attention, values), (0, 2, 1, 3))
        return self.mix(ops.reshape(attended, (-1, count, tokens, width)))


class Level(layers.Layer):
    """Cut into blocks, add positions, transform, rejoin. `side` tokens make a side of a position table."""

    def __init__(self, per_side: int, side: int, width: int, heads: int, drop_rates: list[float]) -> None:
        super().__init__()
        self.per_side = per_side
        self.positions = self.add_weight((per_side**2, side, side, width), small_normal(), name="positions")
        self.transformers = [BlockTransformer(width, heads, rate) for rate in drop_rates]
        self.built = True

    def call(self, image: Any, training: bool = False) -> Any:
        side, positions = image.shape[1] // self.per_side, ops.convert_to_tensor(self.positions)
        if side != positions.shape[1]:
            positions = ops.image.resize(ops.cast(positions, "float32"), (side, side))
        blocks = to_blocks(image, self.per_side)
        blocks += ops.cast(ops.reshape(positions, blocks.shape[1:]), self.compute_dtype)
        for transformer in self.transformers:
            blocks = transformer(blocks, training=training)
        return from_blocks(blocks, self.per_side)


@keras.saving.register_keras_serializable("cscc_tf")
class NesT(layers.Layer):
    """Standardised square images, a multiple of 16 px a side, to the mean of the last level's tokens."""

    def __init__(self, size: str = "nest-s", input_side: int = 224, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size, self.input_side, shape = size, input_side, SIZES[size]
        self.width, side = shape.widths[-1], input_side // PIXELS_PER_BLOCK_TOKEN
        rates = np.split(
            np.linspace(0, shape.stochastic_depth, sum(shape.depths)), np.cumsum(shape.depths[:-1])
        )
        self.embedding = _convolution(3, shape.widths[0], PATCH, PATCH)
        self.levels = [
            Level(per_side, side, width, heads, drop_rates.tolist())
            for per_side, width, heads, drop_rates in zip(
                BLOCKS_PER_SIDE, shape.widths, shape.heads, rates, strict=True
            )
        ]
        self.merges = [_convolution(width // 2, width, 3, 1) for width in shape.widths[1:]]
        self.merge_norms = [_norm(width) for width in shape.widths[1:]]
        self.output_norm = _norm(self.width)
        self.built = True

    def call(self, images: Any, training: bool = False) -> Any:
        image = self.levels[0](self.embedding(images), training=training)
        for merge, norm, level in zip(self.merges, self.merge_norms, self.levels[1:], strict=True):
            image = level(ops.max_pool(norm(merge(image)), 3, 2, padding="same"), training=training)
        return ops.mean(self.output_norm(image), axis=(1, 2))

    def compute_output_shape(self, input_shape: tuple[int | None, ...]) -> tuple[int | None, int]:
        return input_shape[0], self.width

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size, "input_side": self.input_side}
