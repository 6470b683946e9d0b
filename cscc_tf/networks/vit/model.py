"""A vision transformer (Dosovitskiy et al., 2021), written once for any library of array operations."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel

from cscc_tf.networks.pixels import Pixels
from cscc_tf.networks.resampling import prepared
from cscc_tf.networks.weights import Pooling

Activation = Literal["gelu", "gelu_tanh", "silu", "relu"]


class Vit(BaseModel, frozen=True):
    """Everything about a vision transformer but its weights."""

    pixels: Pixels
    resample: int
    side: int
    patch: int
    width: int
    depth: int
    heads: int
    hidden: int
    activation: Activation
    epsilon: float
    class_token: bool = True
    registers: int = 0
    gated: bool = False
    layer_scale: bool = False
    pooling: Pooling = "class"
    norm_after_pooling: bool = False

    @property
    def grid(self) -> int:
        """Patches along a side."""
        return self.side // self.patch

    @property
    def prefix(self) -> int:
        """Tokens before the patches."""
        return self.class_token + self.registers

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of every weight. `prefix` holds its tokens with their positions added."""
        width, hidden = self.width, self.hidden
        block: dict[str, tuple[int, ...]] = {"norm1": (width,), "norm2": (width,)}
        block |= dict.fromkeys(("query", "key", "value", "proj"), (width, width))
        block |= dict.fromkeys(("gate", "fc1") if self.gated else ("fc1",), (hidden, width))
        block |= {"fc2": (width, hidden)}
        layers = {"embed": (width, 3, self.patch, self.patch), "norm": (width,)}
        shapes: dict[str, tuple[int, ...]] = {"positions": (self.grid**2, width)}
        if self.prefix:
            shapes["prefix"] = (self.prefix, width)
        for number in range(self.depth):
            layers |= {f"blocks.{number}.{name}": shape for name, shape in block.items()}
            if self.layer_scale:
                shapes |= {f"blocks.{number}.ls{branch}.gamma": (width,) for branch in (1, 2)}
        for name, shape in layers.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return shapes


def features(ops: Any, vit: Vit, weights: Mapping[str, Any], tiles: Any, size: int) -> Any:
    """The features (n, d) of tiles (n, size, size, 3), 0..255. `ops` is GraphOps or KerasOps."""

    def dense(values: Any, name: str) -> Any:
        return ops.linear(values, weights[f"{name}.weight"]) + weights[f"{name}.bias"]

    def norm(values: Any, name: str) -> Any:
        return ops.standardised(values, vit.epsilon) * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def scaled(values: Any, name: str) -> Any:
        return values * weights[f"{name}.gamma"] if vit.layer_scale else values

    def by_head(values: Any) -> Any:
        split = ops.reshape(values, (-1, values.shape[1], vit.heads, vit.width // vit.heads))
        return ops.transpose(split, (0, 2, 1, 3))

    def attention(asking: Any, answering: Any, block: str) -> Any:
        query = by_head(dense(asking, f"{block}.query"))
        key, value = (by_head(dense(answering, f"{block}.{name}")) for name in ("key", "value"))
        mixed = ops.transpose(ops.attention(query, key, value), (0, 2, 1, 3))
        return dense(ops.reshape(mixed, (-1, asking.shape[1], vit.width)), f"{block}.proj")

    def mlp(values: Any, block: str) -> Any:
        hidden = ops.activation(dense(values, f"{block}.{'gate' if vit.gated else 'fc1'}"), vit.activation)
        return dense(hidden * dense(values, f"{block}.fc1") if vit.gated else hidden, f"{block}.fc2")

    images = prepared(ops, tiles, size, vit.side, vit.resample, vit.pixels)
    tokens = ops.patches(images, weights["embed.weight"]) + weights["embed.bias"] + weights["positions"]
    if vit.prefix:
        tokens = ops.prepend(weights["prefix"], tokens)
    for number in range(vit.depth):
        block = f"blocks.{number}"
        asking = answering = norm(tokens, f"{block}.norm1")
        if number == vit.depth - 1 and vit.pooling == "class":  # nothing reads the other tokens any more
            tokens, asking = ops.tokens(tokens, 0, 1), ops.tokens(asking, 0, 1)
        tokens = tokens + scaled(attention(asking, answering, block), f"{block}.ls1")
        tokens = tokens + scaled(mlp(norm(tokens, f"{block}.norm2"), block), f"{block}.ls2")
    if vit.norm_after_pooling:
        return ops.concatenate([norm(part, "norm") for part in pooled(ops, tokens, vit.prefix, vit.pooling)])
    return ops.concatenate(pooled(ops, norm(tokens, "norm"), vit.prefix, vit.pooling))


def pooled(ops: Any, tokens: Any, prefix: int, pooling: Pooling) -> list[Any]:
    """The class token, the mean of the patch tokens, or both."""
    spans = {"class": (0, 1), "mean": (prefix, tokens.shape[1])}
    return [ops.mean(ops.tokens(tokens, *spans[part]), 1) for part in pooling.split("+")]
