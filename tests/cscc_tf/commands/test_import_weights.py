"""The authors' own files cannot be had here: these are files of the same format, written by Keras 2."""

import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cohorts.errors import InputError
from cscc_tf.methods.calls import sigmoid
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.networks import backbones
from cscc_tf.networks.engine import encode
from cscc_tf.networks.published import build_network, read_arrays
from cscc_tf.slides.synthetic import paint_tile, write_slide
from tests.support.keras2 import write_published_pair


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_published_pair(tmp_path_factory.mktemp("h5"))


@pytest.fixture(scope="module")
def model(cscc, files, tmp_path_factory):
    out = tmp_path_factory.mktemp("imported")
    assert cscc("import-weights", "--roi", files.roi, "--risk", files.risk, "--out", out).exit_code == 0
    return CompiledNetworks.load(out)


def assert_scores_match(model, files, tiles):
    expected = files.scores(tiles)
    for encoder, (name,) in model.passes:
        features = encode(encoder.engine(512, "float32"), tiles.__getitem__, np.arange(len(tiles)))
        assert np.ptp(expected[name]) > 0.01
        np.testing.assert_allclose(sigmoid(model.heads[name].logits(features)), expected[name], atol=1e-4)


def test_scores_match_keras_2_on_the_six_real_tiles(shared, model, files):
    paths = sorted((shared / "data/tiles/cscc_sccnet").glob("*met*.jpg"))
    assert len(paths) == 6
    assert_scores_match(model, files, np.stack([Image.open(path).convert("RGB") for path in paths]))


def test_the_model_predicts_by_the_published_rule(cscc, model, files, tmp_path):
    tiles = np.stack([paint_tile(kind, 512) for kind in ("normal", "poor")])
    assert_scores_match(model, files, tiles)
    assert (model.cutoffs.roi, model.cutoffs.band, model.cutoffs.risk) == (0.65, (0.3, 0.7), 0.2)
    assert (model.spec.size, model.spec.stain.scope) == (512, "tile")
    write_slide(tmp_path / "slide.svs", np.hstack(tiles), mpp=0.5)
    assert cscc("predict", model.folder, tmp_path / "slide.svs", "--out", tmp_path / "out").exit_code == 0
    assert pd.read_csv(tmp_path / "out/tumours.csv").n_tissue.tolist() == [2]


def drop_a_layer(file):
    names = list(file["model_weights"].attrs["layer_names"])
    file["model_weights"].attrs["layer_names"] = [name for name in names if name != "conv3_block1_1_bn"]


def drop_the_unit(file):
    file["model_weights"].attrs["layer_names"] = list(file["model_weights"].attrs["layer_names"])[:-1]


def pool_by_maximum(file):
    file.attrs["model_config"] = file.attrs["model_config"].replace("GlobalAverage", "GlobalMax")


def take_smaller_tiles(file):
    config = json.loads(file.attrs["model_config"])
    config["config"]["layers"][0]["config"]["batch_input_shape"] = [None, 256, 256, 3]
    file.attrs["model_config"] = json.dumps(config)


def spoil_a_value(file):
    file["model_weights/dense/dense/bias:0"][0] = np.nan


def test_a_file_that_is_not_the_published_network_is_refused(files, model, tmp_path, monkeypatch):
    path, built = shutil.copy(files.roi, tmp_path / "changed.h5"), model.passes[0][0].network()
    monkeypatch.setattr(backbones, "load_backbone", lambda *_, **__: built)  # once is enough to build it
    # Each change adds to those before it, and is found earlier.
    for change, message in {
        drop_the_unit: "one sigmoid unit",
        drop_a_layer: "4 of ResNet50's 318 weights unloaded",
        pool_by_maximum: "GlobalMaxPooling2D",
        take_smaller_tiles: "256 px",
    }.items():
        with h5py.File(path, "r+") as file:
            change(file)
        with pytest.raises(InputError, match=message):
            build_network(path, read_arrays(path))
    with h5py.File(shutil.copy(files.roi, path), "r+") as file:
        spoil_a_value(file)
    with pytest.raises(InputError, match="not finite"):
        read_arrays(path)


def test_wrong_files_and_settings_are_refused_before_anything_is_written(cscc, files, tmp_path):
    (tmp_path / "pointer.h5").write_text("version 1\noid sha256:0\n")
    (tmp_path / "cut.h5").write_bytes(files.risk.read_bytes()[:100_000])
    h5py.File(tmp_path / "empty.h5", "w").close()
    for roi, setting, message in (
        (tmp_path / "pointer.h5", "seed=0", "Git LFS"),
        (tmp_path / "cut.h5", "seed=0", "cut short"),
        (tmp_path / "empty.h5", "seed=0", "Keras 2"),
        (files.risk, "seed=0", "the same network"),
        (files.roi, "tile.size=224", "Leave out tile.size"),
    ):
        result = cscc(
            "import-weights", "--roi", roi, "--risk", files.risk, "--out", tmp_path / "out", "--set", setting
        )
        assert result.exit_code == 2 and message in result.output
    assert not (tmp_path / "out").exists()
