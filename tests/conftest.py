import gc
import os
from pathlib import Path

import hypothesis
import pytest
from typer.testing import CliRunner

import cscc_tf

hypothesis.settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")

# These run first, so that no worker is left alone with a slow file at the end.
SLOW = ("tests/reliability/", "tests/cscc_tf/commands/", "tests/test_docs.py", "tests/released/")


def pytest_configure():
    gc.set_threshold(20_000)  # as the command line does
    if "PYTEST_XDIST_WORKER" in os.environ:  # each has one core
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.setdefault(name, "1")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.nodeid.startswith(SLOW))


def pytest_unconfigure():
    gc.freeze()  # or Python spends seconds on collecting TensorFlow as it exits


@pytest.fixture(scope="session", autouse=True)
def no_wait_for_the_disk():
    """Flushing each file guards against a power cut, which no test has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", lambda descriptor: None)
        yield


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the public test data in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps tests out of the user's own cache. Model downloads stay where they are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CSCC_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def no_packs():
    """Printing every study's figures for a journal would slow the suite. Yields the real property."""
    from analysis.report import Report

    real = Report.has_pack
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Report, "has_pack", False)
        yield real


@pytest.fixture
def packs(no_packs, monkeypatch):
    """Studies in this test write their manuscript pack, as they do for users."""
    monkeypatch.setattr("analysis.report.Report.has_pack", no_packs)


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A two-layer random network that stands in for ResNet50."""
    import keras

    keras.utils.set_random_seed(0)
    pixels = keras.Input((None, None, 3))
    x = keras.layers.Rescaling(1 / 127.5, offset=-1)(pixels)
    x = keras.layers.Conv2D(16, 3, strides=2, activation="relu")(x)
    x = keras.layers.Conv2D(32, 3, strides=2, activation="relu")(x)
    path = tmp_path_factory.mktemp("backbone") / "tiny.keras"
    keras.Model(pixels, keras.layers.GlobalAveragePooling2D()(x)).save(path)
    return path


@pytest.fixture(scope="session")
def small_cohort(tmp_path_factory):
    """The table of a synthetic four-centre cohort. Tests must not change it."""
    from cscc_tf.slides.synthetic import make_cohort

    return make_cohort(tmp_path_factory.mktemp("cohort"), patients=32, tile_size=64, seed=0)


@pytest.fixture(scope="session")
def quick(tiny_backbone):
    return cscc_tf.load_settings(None, {"backbone": str(tiny_backbone), "tile.size": 64})


@pytest.fixture(scope="session")
def cscc():
    """Runs the command line in this process: cscc("stage", table, "--out", file).exit_code."""
    from cscc_tf.cli.main import app

    return lambda *words: CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
