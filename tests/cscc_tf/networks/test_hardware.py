"""Machines that are not here. A stand-in says what each can do, and this CPU does the arithmetic."""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from cscc_tf.core.executor import LOCAL_WORKERS, Executor
from cscc_tf.networks import encoder, hardware, quantising, reduced, tile_stream
from cscc_tf.networks.features import FeatureStore
from tests.support.networks import SPEC, labelled_tiles


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    return labelled_tiles(tmp_path_factory.mktemp("slides"), 0)


def become(monkeypatch, *faster, gpu=False):
    for module in (hardware, reduced):
        monkeypatch.setattr(module, "is_faster", faster.__contains__)
    for module in (hardware, encoder):
        monkeypatch.setattr(module, "has_gpu", lambda: gpu)


@pytest.mark.parametrize(("seconds", "expected"), [(0.5, ["int8"]), (1.0, []), (3.0, [])])
def test_a_listed_precision_is_used_only_if_it_is_faster(monkeypatch, seconds, expected):
    clock = SimpleNamespace(now=0.0)

    def compiled(graph, precision, threads):
        def infer(*_, **__):
            clock.now += seconds if precision == "int8" else 1.0

        return SimpleNamespace(create_infer_request=lambda: SimpleNamespace(infer=infer))

    monkeypatch.setattr(
        hardware, "openvino_core", lambda: SimpleNamespace(get_property=lambda *_: ["FP32", "INT8"])
    )
    monkeypatch.setattr(hardware, "compile_for_cpu", compiled)
    monkeypatch.setattr(hardware, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(hardware, "time_share", hardware.time_share.__wrapped__)
    assert hardware.reduced_precisions() == expected


def test_int8_features_serve_a_cpu_that_would_not_have_chosen_them(monkeypatch, tiles, quick, tmp_path):
    def store(*faster, gpu=False, **changes):
        become(monkeypatch, *faster, gpu=gpu)
        return FeatureStore.of_backbone(SPEC, quick.updated({"cache": tmp_path} | changes), Executor())

    assert [store().precision, store("bfloat16").precision] == ["float32", "bfloat16"]
    (made,) = store("int8", "bfloat16").fill([tiles[0].source], quick, Executor())
    assert made.path.name.endswith(".int8.npy") and store().path(made) == made.path
    assert store("int8", gpu=True).precision == store("int8", precision="float32").precision == "float32"


def test_an_encoder_that_int8_distorts_keeps_its_floats(monkeypatch, quick, tmp_path):
    become(monkeypatch, "int8")
    monkeypatch.setattr(quantising, "LEVELS", 2)
    assert (
        FeatureStore.of_backbone(SPEC, quick.updated({"cache": tmp_path}), Executor()).precision == "float32"
    )


def test_local_workers_each_plan_for_their_share_of_a_gpu(monkeypatch):
    from tensorflow.python.client import device_lib

    from cscc_tf.networks import devices

    monkeypatch.setattr(devices.tf.config, "get_visible_devices", lambda kind: ["GPU:0"])
    gpu = SimpleNamespace(device_type="GPU", memory_limit=80 * 10**9)
    monkeypatch.setattr(device_lib, "list_local_devices", lambda: [gpu])
    monkeypatch.setenv(LOCAL_WORKERS, "4")
    assert devices.device_memory() == 16 * 10**9


def test_tiles_stream_without_the_resource_module(monkeypatch, tiles):
    monkeypatch.setitem(sys.modules, "resource", None)
    spec = importlib.util.spec_from_file_location(tile_stream.__name__, tile_stream.__file__)
    spec.loader.exec_module(on_windows := importlib.util.module_from_spec(spec))
    on_windows.sys, on_windows.psutil = SimpleNamespace(platform="win32"), None  # psutil has no num_fds there
    with on_windows.open_stream(tiles, SPEC, 32) as stream:
        assert next(stream.batches(np.arange(4), 4)).tiles.shape == (4, 32, 32, 3)
