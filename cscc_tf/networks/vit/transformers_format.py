"""A vision transformer from a folder that transformers wrote: ViT or DINOv2, with or without a head."""

import re
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt

from cscc_tf.networks.pixels import CONFIG, read_config, required_preprocessing, validated
from cscc_tf.networks.tensors import Tensors
from cscc_tf.networks.vit.model import Activation, Vit
from cscc_tf.networks.vit.positions import regridded

_ACTIVATIONS: dict[str, Activation] = {"gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh"}
_ACTIVATIONS |= {"gelu": "gelu", "silu": "silu", "swish": "silu", "relu": "relu"}
_UNUSED = re.compile(r"(pooler|classifier|decoder)\..*|.*\.mask_token")
# From the names in saved files, and those that transformers 5 uses in memory, to this package's.
_RENAMED = {
    r"^(vit|dinov2|dinov2_with_registers)\.": "",
    r"^embeddings\.patch_embeddings\.projection": "embed",
    r"^layernorm\.": "norm.",
    r"^(encoder\.layer|layers)\.": "blocks.",
    r"attention\.(attention\.query|q_proj)": "query",
    r"attention\.(attention\.key|k_proj)": "key",
    r"attention\.(attention\.value|v_proj)": "value",
    r"attention\.(output\.dense|o_proj)": "proj",
    r"layernorm_before": "norm1",
    r"layernorm_after": "norm2",
    r"intermediate\.dense|mlp\.(fc1|up_proj)": "fc1",
    r"output\.dense|mlp\.(fc2|weights_out|down_proj)": "fc2",
    r"mlp\.gate_proj": "gate",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}


class _Config(BaseModel):
    model_type: Literal["vit", "dinov2", "dinov2_with_registers"]
    hidden_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    patch_size: PositiveInt
    image_size: PositiveInt = 224
    intermediate_size: PositiveInt = 3072
    mlp_ratio: PositiveFloat = 4
    use_swiglu_ffn: bool = False
    num_register_tokens: NonNegativeInt = 4
    hidden_act: Literal["gelu", "gelu_new", "gelu_pytorch_tanh", "silu", "swish", "relu"] = "gelu"
    layer_norm_eps: PositiveFloat | None = None
    auto_map: None = None
    """Set by a model that brings its own code, which may compute anything."""


def read_transformers(folder: Path, tensors: Tensors) -> tuple[Vit, Tensors]:
    """The network, and its weights, if `tensors` has any, under this package's names."""
    config = validated(_Config, read_config(folder / CONFIG), folder / CONFIG)
    stated, dino = required_preprocessing(folder), config.model_type != "vit"
    gated = dino and config.use_swiglu_ffn
    hidden = int(config.hidden_size * config.mlp_ratio) if dino else config.intermediate_size
    vit = Vit(
        pixels=stated.pixels,
        resample=stated.resample,
        # DINOv2 stores positions for 518 px, yet is used at the size that its preprocessor names.
        side=(dino and stated.side) or config.image_size,
        patch=config.patch_size,
        width=config.hidden_size,
        depth=config.num_hidden_layers,
        heads=config.num_attention_heads,
        hidden=(int(hidden * 2 / 3) + 7) // 8 * 8 if gated else hidden,
        activation="silu" if gated else _ACTIVATIONS[config.hidden_act],
        epsilon=config.layer_norm_eps or (1e-6 if dino else 1e-12),
        registers=config.num_register_tokens if config.model_type == "dinov2_with_registers" else 0,
        gated=gated,
        layer_scale=dino,
    )
    if not tensors:
        return vit, {}
    weights = _renamed(tensors)
    own, positions = np.split(weights.pop("embeddings.position_embeddings")[0], [1])
    tokens = [weights.pop("embeddings.cls_token")[0] + own]
    if config.model_type == "dinov2_with_registers":
        tokens.append(weights.pop("embeddings.register_tokens")[0])
    if dino:
        positions = regridded(positions, vit.grid, antialias=config.model_type == "dinov2_with_registers")
    return vit, weights | {"prefix": np.concatenate(tokens), "positions": positions}


def _renamed(tensors: Tensors) -> Tensors:
    weights = {}
    for name, values in tensors.items():
        for pattern, replacement in _RENAMED.items():
            name = re.sub(pattern, replacement, name)
        if "mlp.weights_in" in name:
            for part, rows in zip(("gate", "fc1"), np.split(values, 2), strict=True):
                weights[name.replace("mlp.weights_in", part)] = rows
        elif not _UNUSED.fullmatch(name):
            weights[name] = values
    return weights
