"""Writes published.zip: tiny seeded encoders as PyTorch's libraries save them, with their features.

Run it with a Python that has torch, timm, transformers and onnxscript. The configs have the form of the
models that they are named for, and like those they leave out what the model card passes as arguments.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from timm.layers import SwiGLU, SwiGLUPacked

ROOT = Path(tempfile.mkdtemp())
TILES = np.random.default_rng(0).integers(0, 256, (2, 40, 40, 3), np.uint8)
SCALING = {"mean": [0.7, 0.58, 0.68], "std": [0.21, 0.23, 0.18]}
PROCESSOR = {"image_mean": SCALING["mean"], "image_std": SCALING["std"], "resample": 3}
SMALL = {"img_size": 16, "patch_size": 4, "embed_dim": 16, "depth": 2, "num_heads": 2, "mlp_ratio": 2}
PACKED = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU, "init_values": 1e-5}
expected = {"tiles": TILES}


def seeded(network):
    """Every weight random, so that none can be left out or misplaced unseen."""
    torch.manual_seed(0)
    for name, weight in network.named_parameters():
        weight.data = (
            (0.25 * torch.randn_like(weight) + ("norm" in name and "weight" in name)).bfloat16().float()
        )
    return network.eval().requires_grad_(False)


def images(side, interpolation="bicubic"):
    config = {"input_size": (3, side, side), "interpolation": interpolation, "crop_pct": 1, **SCALING}
    return torch.stack([timm.data.create_transform(**config)(Image.fromarray(tile)) for tile in TILES])


def from_timm(name, architecture, stated, card, *, pickled=None, side=16, interpolation="bicubic", top=None):
    network = seeded(timm.create_model(architecture, **SMALL | {"num_classes": 0} | stated | card))
    (folder := ROOT / name).mkdir()
    inputs = {"input_size": [3, side, side], "interpolation": interpolation, **SCALING}
    config = {"architecture": architecture, "model_args": {"num_heads": 2} | stated, "pretrained_cfg": inputs}
    (folder / "config.json").write_text(json.dumps(config | (top or {})))
    if pickled:
        torch.save(network.to(pickled).state_dict(), folder / "pytorch_model.bin")
    else:
        save_file(network.state_dict(), folder / "model.safetensors")
    found = network.float().forward_head(
        network.forward_features(images(side, interpolation)), pre_logits=True
    )
    if found.ndim == 3:
        found = torch.cat([found[:, 0], found[:, network.num_prefix_tokens :].mean(1)], -1)
    expected[name] = found.numpy()
    return network


def from_transformers(name, kind, processor, *, stored=torch.float32, shard="1GB", **config):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
    network = seeded(kind(kind.config_class(**sizes, **config)))
    network.to(stored).save_pretrained(ROOT / name, max_shard_size=shard)
    processor.save_pretrained(ROOT / name)
    tokens = network.float().base_model(images(16)).last_hidden_state
    expected[name] = tokens[:, 0].numpy()
    expected[f"{name}#class+mean"] = torch.cat([tokens[:, 0], tokens[:, -16:].mean(1)], -1).numpy()
    return network


def to_onnx(name, network, example, features, processor=PROCESSOR, **options):
    (folder := ROOT / name).mkdir()
    torch.onnx.export(
        network, (example,), folder / "model.onnx", input_names=["x"], **{"dynamo": False} | options
    )
    exported = onnx.load(folder / "model.onnx", load_external_data=False)
    for node in exported.graph.node:
        del node.metadata_props[:]  # stack traces, with this machine's paths
    onnx.save(exported, folder / "model.onnx")
    if processor:
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    expected[name] = np.asarray(features)


class OwnScaling(torch.nn.Conv2d):
    def forward(self, tiles):
        return super().forward(tiles.permute(0, 3, 1, 2) / 255).relu()


uni = {"img_size": 16, "init_values": 1.0, "global_pool": "token", "dynamic_img_size": True}
from_timm("uni", "vit_large_patch16_224", {}, uni, pickled=torch.float32, interpolation="bilinear", top=uni)
uni2 = PACKED | {"reg_tokens": 8, "no_embed_class": True, "dynamic_img_size": True}
plain = from_timm("uni2", "vit_giant_patch14_224", {}, uni2, pickled=torch.float32, interpolation="bilinear")
virchow = {"img_size": 16, "reg_tokens": 4, "mlp_ratio": 2.125, "global_pool": ""}
from_timm("virchow2", "vit_huge_patch14_224", virchow | {"dynamic_img_size": True}, PACKED)
from_timm("h_optimus", "vit_giant_patch14_reg4_dinov2", {}, {}, pickled=torch.bfloat16)
from_timm("gigapath", "vit_giant_patch14_dinov2", SMALL, {})
from_timm("split_swiglu", "vit_base_patch16_224", {"qkv_bias": False}, PACKED | {"mlp_layer": SwiGLU})
from_timm("other_size", "vit_small_patch16_224", {"img_size": 16, "dynamic_img_size": True}, {}, side=24)
averaged = {"global_pool": "avg", "class_token": False, "num_classes": 3, "act_layer": "gelu_tanh"}
from_timm("averaged", "deit3_small_patch16_224", averaged, {})

vit = transformers.ViTImageProcessor(size={"height": 16, "width": 16}, **PROCESSOR)
dino = transformers.BitImageProcessor(size={"shortest_edge": 18}, crop_size=16, **PROCESSOR)
phikon = from_transformers("phikon", transformers.ViTModel, vit, image_size=16, intermediate_size=24)
classifier = transformers.ViTForImageClassification
from_transformers(
    "classifier", classifier, vit, shard="6KB", stored=torch.bfloat16, image_size=16, intermediate_size=24
)
from_transformers("dinov2", transformers.Dinov2Model, dino, image_size=28, mlp_ratio=2, use_swiglu_ffn=True)
from_transformers("registers", transformers.Dinov2WithRegistersModel, dino, image_size=28, mlp_ratio=2)

to_onnx("onnx_data", plain, images(16)[:1], plain(images(16)), dynamo=True, external_data=True)
outputs = {"output_names": ["last_hidden_state", "pooler_output"]}
free = {"dynamic_axes": {"x": {0: "n", 1: "c", 2: "h", 3: "w"}}}
to_onnx("onnx_tokens", phikon, images(16), expected["phikon"], PROCESSOR | {"size": 16}, **outputs, **free)
expected["onnx_tokens#class+mean"] = expected["phikon#class+mean"]
maps = seeded(torch.nn.Conv2d(3, 6, 3))
to_onnx("onnx_maps", maps, images(16), maps(images(40)).mean((2, 3)), PROCESSOR | {"size": 16}, **free)
own, tiles = seeded(OwnScaling(3, 6, 3)), torch.from_numpy(TILES)
to_onnx("onnx_bytes", own, tiles[:1], own(tiles).mean((2, 3)), None)
to_onnx("onnx_pairs", own, tiles, [], None)

np.savez(ROOT / "expected.npz", **expected)
shutil.make_archive(str(Path(__file__).with_name("published")), "zip", ROOT)
