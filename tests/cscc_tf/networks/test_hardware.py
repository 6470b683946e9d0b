"""Machines that are not here. A stand-in says what each can do, and this CPU does the arithmetic."""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from cscc_tf.core.executor import LOCAL_WORKERS, Executor
from cscc_tf.networks import encoder, hardware, tile_stream
from cscc_tf.networks.features import FeatureStore, precision_of
from cscc_tf.networks.survey import survey_slides
from tests.support.networks import SPEC, labelled_tiles


@pytest.fixture(scope="module")
def tiles(tmp_path_factory):
    return labelled_tiles(tmp_path_factory.mktemp("slides"), 0)


@pytest.fixture
def engines(monkeypatch):
    """The precision of each engine that is asked for."""
    asked, real = [], encoder.Encoder.engine
    monkeypatch.setattr(
        encoder.Encoder,
        "engine",
        lambda self, size, precision: asked.append(precision) or real(self, size, "float32"),
    )
    return asked


def become(monkeypatch, *, bfloat16, gpu=False):
    monkeypatch.setattr(hardware, "is_faster", lambda precision: bfloat16)
    monkeypatch.setattr(hardware, "has_gpu", lambda: gpu)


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
    monkeypatch.setattr(hardware, "is_faster", hardware.is_faster.__wrapped__)
    assert hardware.reduced_precisions() == expected


def test_each_worker_uses_its_best_precision_and_the_cache_names_it(
    monkeypatch, tiles, quick, tmp_path, engines
):
    settings = quick.updated({"cache": tmp_path})
    first, second = survey_slides([part.source for part in tiles], SPEC, settings, Executor())
    become(monkeypatch, bfloat16=True)  # the driver
    store = FeatureStore.of_backbone(settings.backbone, SPEC, settings)
    stored = [store.get(first)]
    become(monkeypatch, bfloat16=True, gpu=True)
    stored.append(store.get(second))
    assert engines == [slide.precision for slide in stored] == ["bfloat16", "float32"]
    assert precision_of(stored) == "bfloat16 and float32"

    for bfloat16 in (True, False):
        become(monkeypatch, bfloat16=bfloat16)
        assert [store.get(slide).path for slide in (first, second)] == [slide.path for slide in stored]
    store.shifts(first)
    assert engines[2:] == ["float32"]
    exact = FeatureStore.of_backbone(settings.backbone, SPEC, settings.updated({"precision": "float32"}))
    assert precision_of([exact.get(first), exact.get(second)]) == "float32"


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
