"""Each kind of encoder against the features that its own library gave in PyTorch."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from openvino import Model
from openvino import opset13 as ops
from PIL import Image

import cscc_tf
from cscc_tf.networks.backbones import load_backbone, load_network
from cscc_tf.networks.conversion import to_int8, to_openvino
from cscc_tf.networks.dense_int8 import dense_to_int8
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.engine import KerasEngine, encode
from cscc_tf.networks.graph_ops import GraphOps, tile_input
from cscc_tf.networks.graphs import direct_graph
from cscc_tf.networks.hardware import compile_for_cpu
from cscc_tf.networks.pixels import Pixels
from cscc_tf.networks.resampling import prepared
from cscc_tf.networks.vit.timm_format import read_timm

TIMM = ["uni", "uni2", "virchow2", "h_optimus", "gigapath", "split_swiglu", "other_size", "averaged"]
TRANSFORMERS = ["phikon", "classifier", "dinov2", "dinov2#class+mean", "registers", "registers#class+mean"]
ONNX = ["onnx_data", "onnx_tokens", "onnx_tokens#class+mean", "onnx_maps", "onnx_bytes"]
SIZE = 40
TOLERANCE = 5e-5


def reference(published, name):
    with np.load(published / "expected.npz") as stored:
        return stored["tiles"], stored[name]


def run(graph, tiles, precision="float32"):
    compiled = compile_for_cpu(graph, precision, 1)
    return np.concatenate([compiled(tile[None])[0] for tile in tiles])


def cosines(first, second):
    return (first * second).sum(-1) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)


@pytest.mark.parametrize("name", TIMM + TRANSFORMERS + ONNX)
def test_float32_equals_pytorch(published, name):
    tiles, expected = reference(published, name)
    engine = Encoder.of_backbone(str(published / name), SIZE, cscc_tf.Settings()).engine(SIZE, "float32")
    np.testing.assert_allclose(encode(engine, tiles.__getitem__, np.arange(2)), expected, atol=TOLERANCE)


@pytest.mark.parametrize("name", ["virchow2", "phikon", "onnx_data", "onnx_tokens"])
def test_int8_keeps_the_features(published, name):
    tiles, expected = reference(published, name)
    graph = to_int8(
        direct_graph(str(published / name), SIZE),
        [np.full_like(tiles[0], 200), tiles[0].T.reshape(tiles[0].shape)],
    )
    assert sum(layer.get_type_name() == "FakeQuantize" for layer in graph.get_ops()) >= 5
    assert cosines(run(graph, tiles, "int8"), expected).min() > 0.995


def test_int8_bears_units_that_were_silent_in_calibration_and_tokens_far_larger_than_any_in_it():
    rng, tokens = np.random.default_rng(0), ops.parameter([1, 20, 64], np.float32)
    weights = rng.normal(size=(64, 32)).astype(np.float32)
    calibration, met = rng.normal(size=(2, 1, 20, 64)).astype(np.float32)
    calibration[..., :8] = 0
    met[:, 0] *= 1000
    graph = dense_to_int8(Model([ops.matmul(tokens, weights, False, False)], [tokens]), list(calibration))
    assert "MatMul" not in {layer.get_type_name() for layer in graph.get_ops()}
    found, exact = run(graph, met, "int8"), met @ weights
    assert (np.linalg.norm(found - exact, axis=-1) < 0.03 * np.linalg.norm(exact, axis=-1)).all()


@pytest.mark.parametrize("name", ["virchow2", "averaged"])
def test_a_models_copy_has_the_same_network_for_a_gpu(published, tmp_path, name):
    tiles, expected = reference(published, name)
    encoder = Encoder.of_backbone(str(published / name), SIZE, cscc_tf.Settings()).copy_to(tmp_path / "copy")
    engine = KerasEngine(encoder.network(), SIZE)
    np.testing.assert_allclose(encode(engine, tiles.__getitem__, np.arange(2)), expected, atol=TOLERANCE)


def test_the_trainable_network_survives_saving_and_compiling(published, tmp_path):
    tiles, expected = reference(published, "uni")
    load_backbone(str(published / "uni"), SIZE).save(tmp_path / "saved.keras")
    for network in (
        load_network(tmp_path / "saved.keras"),
        load_backbone(str(tmp_path / "saved.keras"), SIZE),
    ):
        np.testing.assert_allclose(run(to_openvino(network, SIZE), tiles), expected, atol=TOLERANCE)


def test_no_tensorflow_is_imported(published):
    code = (
        "import sys, cscc_tf; from cscc_tf.networks.encoder import Encoder\n"
        "for name in sys.argv[1:]: Encoder.of_backbone(name, 32, cscc_tf.Settings())\n"
        "assert not {'tensorflow', 'keras'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, published / "uni", published / "onnx_data"], check=True)


def test_a_random_start_is_seeded(published):
    tiles, expected = reference(published, "uni2")
    first, again, other = (
        run(direct_graph(str(published / "uni2"), SIZE, pretrained=False, seed=seed), tiles)
        for seed in (1, 1, 2)
    )
    assert (first == again).all() and not np.allclose(first, other) and not np.allclose(first, expected)


@pytest.mark.parametrize(
    ("architecture", "stated", "width", "heads"),
    [
        ("vit_giant_patch14_224", {}, 1536, 24),  # UNI2-h, whose card overrides the 16 of that name
        ("vit_giant_patch14_224", {}, 1408, 16),
        ("vit_giant_patch14_reg4_dinov2", {}, 1536, 24),
        ("vit_huge_patch14_224", {}, 1280, 16),
        ("vit_tiny_patch16_224", {"embed_dim": 48}, 48, 3),
    ],
)
def test_heads_that_the_config_leaves_out(tmp_path, architecture, stated, width, heads):
    inputs = {"mean": [0.5] * 3, "std": [0.5] * 3, "input_size": [3, 224, 224]}
    config = {"architecture": architecture, "model_args": stated, "pretrained_cfg": inputs}
    (tmp_path / "config.json").write_text(json.dumps(config))
    shapes = {"patch_embed.proj.weight": (width, 3, 14, 14), "blocks.0.mlp.fc2.weight": (width, 8)}
    shapes |= {"cls_token": (1, 1, width), "pos_embed": (1, 256, width)}
    vit, _ = read_timm(tmp_path, {name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
    assert vit.heads == heads


@settings(max_examples=12)
@example(size=512, side=224, resample=2)
@given(size=st.integers(8, 70), side=st.integers(4, 40), resample=st.sampled_from([1, 2, 3]))
def test_tiles_are_resized_as_pillow_does(size, side, resample):
    tile, (parameter, values) = (
        np.random.default_rng(size).integers(0, 256, (size, size, 3), np.uint8),
        tile_input(size),
    )
    resized = prepared(GraphOps(), values, size, side, resample, Pixels((0,) * 3, (1 / 255,) * 3))
    found = run(Model([resized], [parameter]), [tile])[0].transpose(1, 2, 0)
    np.testing.assert_array_equal(found, Image.fromarray(tile).resize((side, side), resample))
