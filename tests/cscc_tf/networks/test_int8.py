"""int8 graphs, and ResNets that are compiled without TensorFlow."""

import json
import shutil
import subprocess
import sys

import numpy as np
import openvino
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openvino import opset13 as ops
from safetensors.numpy import save_file

from cscc_tf.networks.calibration import painted_tiles
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.engine import KerasEngine, encode
from cscc_tf.networks.hardware import compile_for_cpu
from cscc_tf.networks.quantising import is_plain, quantised, whole_weights


@given(seed=st.integers(0, 10**6), channels=st.integers(1, 9), shift=st.sampled_from([-3, 0, 3]))
def test_no_two_neighbouring_weights_can_overflow_16_bits(seed, channels, shift):
    kernel = np.random.default_rng(seed).normal(shift, 1, (3, channels, 3, 3)).astype(np.float32)
    whole, scale = whole_weights(kernel)
    assert (np.abs(whole * scale - kernel) <= 0.501 * scale).all()
    partners = whole[:, np.arange(channels) ^ 1] if channels % 2 == 0 else whole
    assert 255 * np.abs(whole.astype(int) + partners).max() < 2**15


@pytest.mark.parametrize("side", [1, 3])
def test_this_cpu_gives_the_exact_sums_where_every_product_is_at_its_largest(side):
    kernel = np.random.default_rng(0).uniform(0.9, 1, (32, 64, side, side)).astype(np.float32)
    kernel[::2, ::2] = 0  # a weight without a neighbour takes all eight bits
    pixels = ops.parameter([1, 8, 8, 64], np.uint8)
    values = ops.transpose(ops.convert(pixels, np.float32), np.array([0, 3, 1, 2]))
    sums = ops.convolution(values, ops.constant(kernel), [1, 1], [0, 0], [0, 0], [1, 1])
    graph, white = openvino.Model([sums], [pixels]), np.full((8, 8, 64), 255, np.uint8)
    found = compile_for_cpu(quantised(graph, [white]), "int8", 1)(white[None])[0][0, :, 0, 0]
    whole, scale = whole_weights(kernel)
    assert whole.max() == 127 and found == pytest.approx(255 * (whole * scale).sum((1, 2, 3)), rel=1e-5)


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    """A seeded ResNet18 in timm's format."""
    folder, rng, weights = tmp_path_factory.mktemp("resnet"), np.random.default_rng(0), {}

    def add(convolution, norm, outputs, inputs, side):
        weights[f"{convolution}.weight"] = rng.normal(0, inputs**-0.5 / side, (outputs, inputs, side, side))
        for part, middle in {"weight": 1, "bias": 0.1, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{part}"] = middle + rng.uniform(-0.2, 0.2, outputs)

    add("conv1", "bn1", width := 64, 3, 7)
    for block, outputs in ((f"layer{at + 1}.{n}", 64 * 2**at) for at in range(4) for n in range(2)):
        add(f"{block}.conv1", f"{block}.bn1", outputs, width, 3)
        add(f"{block}.conv2", f"{block}.bn2", outputs, outputs, 3)
        if width != outputs:
            add(f"{block}.downsample.0", f"{block}.downsample.1", outputs, width, 1)
        width = outputs
    save_file({name: np.float32(values) for name, values in weights.items()}, folder / "model.safetensors")
    pixels = {"mean": [0.4, 0.5, 0.6], "std": [0.2, 0.3, 0.25]}
    (folder / "config.json").write_text(json.dumps({"architecture": "resnet18", "pretrained_cfg": pixels}))
    return folder


def test_a_resnet_equals_its_keras_network_and_bears_int8(resnet, quick):
    encoder = Encoder.of_backbone(str(resnet), 64, quick)
    read, numbers = painted_tiles(64, 4, seed=5).__getitem__, np.arange(4)
    exact = encode(encoder.engine(64, "float32"), read, numbers)
    assert exact == pytest.approx(encode(KerasEngine(encoder.network(), 64), read, numbers), abs=1e-3)
    assert is_plain(openvino.Core().read_model(encoder.folder / "float32.xml"))
    encoder.quantise(painted_tiles(64, 8, seed=0))
    reduced = encode(encoder.engine(64, "int8"), read, numbers)
    assert np.linalg.norm(reduced - exact) < 0.05 * np.linalg.norm(exact)


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_a_small_tiles_features_do_not_depend_on_the_others_in_its_batch(resnet, quick, precision):
    encoder = Encoder.of_backbone(str(resnet), 64, quick)
    encoder.quantise(painted_tiles(64, 8, seed=0))
    tiles, engine = [None, *painted_tiles(32, 10, seed=5)], encoder.engine(32, precision, many=True)
    together = encode(engine, tiles.__getitem__, np.arange(11))
    assert np.isnan(together[0]).all()
    assert np.array_equal(together[[9, 2]], encode(engine, tiles.__getitem__, np.array([9, 2])))
    singly = encode(encoder.engine(32, precision), tiles.__getitem__, np.arange(1, 11))
    assert np.linalg.norm(together[1:] - singly) < 0.01 * np.linalg.norm(singly)


def test_in_int8_the_residual_sums_run_inside_the_convolutions(resnet, quick):
    graph = openvino.Core().read_model(Encoder.of_backbone(str(resnet), 64, quick).folder / "float32.xml")
    graph = quantised(graph, painted_tiles(64, 2, seed=0))
    graph.reshape([1, 64, 64, 3])
    layers = compile_for_cpu(graph, "int8", 1).get_runtime_model().get_ops()
    kinds = [layer.get_rt_info()["layerType"].astype(str) for layer in layers]
    assert kinds.count("Convolution") == 20 and "Subgraph" not in kinds


def test_a_study_with_a_cold_cache_imports_no_tensorflow(resnet, small_cohort, tmp_path):
    settings = [f"backbone={resnet}", "tile.size=64", f"cache={tmp_path / 'cache'}", "validation.examples=0"]
    words = [
        "validate",
        "risk",
        small_cohort,
        "--train-centre=A",
        "--test-centre=B",
        "--out",
        tmp_path / "out",
    ]
    command = [sys.executable, "-X", "importtime", "-m", "cscc_tf", *words, *(f"--set={s}" for s in settings)]
    done = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rsplit("|")[-1].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "openvino" in imported
    assert not imported & {"tensorflow", "keras", "nncf"} or shutil.which("nvidia-smi")
