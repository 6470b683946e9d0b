"""A vision transformer from a folder in timm's format.

Pathology models give part of their architecture only on the model card, as arguments to timm. So all that
the weights can show is read from them, and config.json supplies the rest.
"""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, NonNegativeInt, PositiveInt

from cohorts.errors import InputError
from cscc_tf.networks.pixels import CONFIG, read_config, required_preprocessing, validated
from cscc_tf.networks.tensors import Tensors
from cscc_tf.networks.vit.model import Activation, Vit
from cscc_tf.networks.vit.positions import regridded
from cscc_tf.networks.weights import Pooling

ARCHITECTURE = re.compile(r"(?:vit|deit3?)_([a-z]+)_patch\d+(?:_reg4)?_(\d+|dinov2)")
# The width and the number of heads of each size. Heads leave no trace in the weights.
SIZES = {"tiny": (192, 3), "small": (384, 6), "medium": (512, 8), "base": (768, 12), "large": (1024, 16)}
SIZES |= {"huge": (1280, 16), "giant": (1408, 16), "gigantic": (1664, 16)}
DINOV2_GIANT = (1536, 24)
POOLINGS: dict[str, Pooling] = {"token": "class", "avg": "mean", "": "class+mean"}
EPSILON = 1e-6
# Arguments that the weights show, or that play no part in computing features.
_IGNORED = re.compile(
    r"in_chans|mlp_ratio|init_values|class_token|(qkv|proj)_bias|fc_norm|num_classes|\w*drop\w*_rate|"
    r"weight_init|fix_init"
)
_RENAMED = {"patch_embed.proj": "embed", "attn.proj": "proj", "mlp.fc1_g": "gate", "mlp.fc1_x": "fc1"}
_RENAMED |= {"mlp.fc": "fc", "fc_norm": "norm"}


def _class_name(value: Any) -> Any:
    return value.rpartition(".")[2].lower() if isinstance(value, str) else value


def _square_side(value: Any) -> Any:
    return value[0] if isinstance(value, list) and value[:1] * 2 == value else value


class _Arguments(BaseModel, extra="forbid"):
    """The `model_args` that change the features. Any other value, or any other argument, is refused."""

    img_size: Annotated[PositiveInt | None, BeforeValidator(_square_side)] = None
    patch_size: Annotated[PositiveInt | None, BeforeValidator(_square_side)] = None
    embed_dim: PositiveInt | None = None
    depth: PositiveInt | None = None
    reg_tokens: NonNegativeInt | None = None
    num_heads: PositiveInt | None = None
    global_pool: Literal["token", "avg", ""] = "token"
    no_embed_class: bool | None = None
    dynamic_img_size: bool = False
    act_layer: Annotated[Activation | None, BeforeValidator(_class_name)] = None
    mlp_layer: Annotated[Literal["mlp", "swiglu", "swiglupacked"] | None, BeforeValidator(_class_name)] = None
    norm_layer: Annotated[Literal["layernorm"] | None, BeforeValidator(_class_name)] = None
    pos_embed: Literal["learn"] = "learn"
    final_norm: Literal[True] = True
    pre_norm: Literal[False] = False
    qk_norm: Literal[False] = False
    dynamic_img_pad: Literal[False] = False
    pool_include_prefix: Literal[False] = False


class _Config(BaseModel):
    architecture: str
    model_args: dict[str, Any] | None = None
    pretrained_cfg: dict[str, Any]


def read_timm(folder: Path, tensors: Tensors) -> tuple[Vit, Tensors]:
    """The network, and its weights under this package's names."""
    file = folder / CONFIG
    values = read_config(file)
    config = validated(_Config, values, file)
    family = ARCHITECTURE.fullmatch(config.architecture.partition(".")[0])
    if not family or family[1] not in SIZES:
        raise InputError(
            f"{file}: cscc-tf cannot build timm's {config.architecture}. Export the network to ONNX and "
            "name that file as `backbone`."
        )
    # UNI states its arguments at the top of the file.
    given = {key: values[key] for key in _Arguments.model_fields if key in values} | (config.model_args or {})
    arguments = validated(_Arguments, {key: given[key] for key in given if not _IGNORED.fullmatch(key)}, file)
    stated, weights = required_preprocessing(folder), _renamed(tensors)
    width, _, patch, _ = weights["embed.weight"].shape
    if (
        heads := arguments.num_heads or _usual_heads(family[1], family[2], width, arguments.embed_dim)
    ) is None:
        raise InputError(
            f"{file} does not say how many attention heads the network has, and at a width of {width} it is "
            'no standard one. Add "model_args": {"num_heads": N} there, with N from the model card.'
        )
    flexible = arguments.dynamic_img_size and stated.side
    side = stated.side if flexible else arguments.img_size or stated.side
    gated = "blocks.0.gate.weight" in weights
    vit = Vit(
        pixels=stated.pixels,
        resample=stated.resample,
        side=side or patch * math.isqrt(tensors["pos_embed"].shape[1]),
        patch=patch,
        width=width,
        depth=sum(name.endswith(".norm1.weight") for name in weights),
        heads=heads,
        hidden=weights["blocks.0.fc2.weight"].shape[1],
        activation=arguments.act_layer or ("silu" if gated else "gelu"),
        epsilon=EPSILON,
        class_token="cls_token" in tensors,
        registers=tensors["reg_token"].shape[1] if "reg_token" in tensors else 0,
        gated=gated,
        layer_scale="blocks.0.ls1.gamma" in weights,
        pooling=POOLINGS[arguments.global_pool],
        norm_after_pooling="fc_norm.weight" in tensors,
    )
    found = {"patch_size": patch, "embed_dim": width, "depth": vit.depth, "reg_tokens": vit.registers}
    for name, value in found.items():
        if getattr(arguments, name) not in (None, value):
            raise ValueError(f"their {name} is {value}, not {getattr(arguments, name)}")
    return vit, _with_positions(vit, weights, arguments.no_embed_class)


def _usual_heads(size: str, ending: str, width: int, stated_width: int | None) -> int | None:
    """timm's number of heads, unless only the model card gives the width, and so perhaps another number."""
    # UNI2-h has the shape of DINOv2's giant, though its config.json names the other.
    like_dinov2 = size == "giant" and (ending == "dinov2" or width == DINOV2_GIANT[0])
    usual_width, heads = DINOV2_GIANT if like_dinov2 else SIZES[size]
    return heads if width in (usual_width, stated_width) else None


def _renamed(tensors: Tensors) -> Tensors:
    """The weights without the classifier, and with each packed matrix split into its parts."""
    weights = {}
    for name, values in tensors.items():
        block, _, kind = name.rpartition(".")
        if block == "head" or name == "mask_token":
            continue
        if block.endswith("attn.qkv"):
            parts = ["query", "key", "value"]
        elif block.endswith("mlp.fc1") and len(values) == 2 * tensors[f"{block[:-1]}2.weight"].shape[1]:
            parts = ["gate", "fc1"]  # SwiGLUPacked
        else:
            weights[re.sub("|".join(_RENAMED), lambda found: _RENAMED[found[0]], name)] = values
            continue
        for part, rows in zip(parts, np.split(values, len(parts)), strict=True):
            weights[f"{block.rsplit('.', 2)[0]}.{part}.{kind}"] = rows
    return weights


def _with_positions(vit: Vit, weights: Tensors, no_embed_class: bool | None) -> Tensors:
    table = weights.pop("pos_embed")[0]
    if no_embed_class is None:
        no_embed_class = len(table) != vit.grid**2 + vit.prefix and math.isqrt(len(table)) ** 2 == len(table)
    own, positions = np.split(table, [0 if no_embed_class else vit.prefix])
    if tokens := [weights.pop(name)[0] for name in ("cls_token", "reg_token") if name in weights]:
        weights["prefix"] = np.concatenate(tokens) + (0 if no_embed_class else own)
    return weights | {"positions": regridded(positions, vit.grid, antialias=True)}
