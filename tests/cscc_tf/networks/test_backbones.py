import json
import shutil

import huggingface_hub
import keras
import numpy as np
import pytest

from cohorts.errors import InputError
from cscc_tf.networks.backbones import load_backbone
from cscc_tf.networks.weights import backbone_identity, backbone_seen, locate

TILES = np.random.default_rng(0).uniform(0, 255, (2, 64, 64, 3)).astype(np.float32)
TINY_VIT = {
    **{"model_type": "vit", "image_size": 16, "patch_size": 8, "hidden_size": 8, "intermediate_size": 8},
    **{"num_hidden_layers": 1, "num_attention_heads": 1, "qkv_bias": True},
    **{"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0},
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A stand-in for the hub's client, which records what is asked of it."""
    folder, asked = tmp_path / "snapshot", []

    def download(repository, allow_patterns):
        asked.append(repository)
        if repository != "lab/net":
            raise OSError("no such repository")
        folder.mkdir(exist_ok=True)
        (folder / "config.json").write_text("{}")
        if "model*.safetensors" in allow_patterns:
            (folder / "model.safetensors").write_bytes(b"weights")
        return str(folder)

    def cached(repository, name):
        return str(folder / name) if repository == "lab/net" and (folder / name).exists() else None

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    return asked


def test_after_fetch_nothing_is_downloaded_and_a_copy_is_the_same_backbone(cscc, hub, tmp_path):
    assert cscc("fetch", "hf://lab/net", "--out", tmp_path / "weights").exit_code == 0
    hub.clear()
    copy = tmp_path / "weights" / "lab--net"
    assert backbone_identity("hf://lab/net") == backbone_identity(str(copy))
    assert not hub
    (copy / "model.safetensors").write_bytes(b"other weights")
    assert backbone_identity("hf://lab/net") != backbone_identity(str(copy))
    failed = cscc("fetch", "hf://lab/other")
    assert failed.exit_code == 2 and "could not be downloaded" in failed.output


def test_settings_alone_are_not_taken_for_a_finished_download(hub):
    assert not (locate("hf://lab/net", pretrained=False) / "model.safetensors").exists()
    assert (locate("hf://lab/net") / "model.safetensors").exists()


def test_identity_follows_content_and_the_seed_of_a_random_start(tiny_backbone, tmp_path):
    name, copy = str(tiny_backbone), str(shutil.copy(tiny_backbone, tmp_path))
    assert backbone_identity(name, seed=1) == backbone_identity(copy, seed=2)
    assert len({backbone_identity(name, pretrained=False, seed=seed) for seed in (1, 2)}) == 2
    assert not backbone_seen(name)


def test_a_random_start_is_seeded(tiny_backbone):
    first, again, other = (
        load_backbone(str(tiny_backbone), 64, pretrained=False, seed=seed)(TILES) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_a_sequential_file_that_gives_a_feature_map_is_pooled(tmp_path):
    network = keras.Sequential([keras.Input((None, None, 3)), keras.layers.Conv2D(4, 3)])
    network.save(tmp_path / "map.keras")
    found = load_backbone(str(tmp_path / "map.keras"), 64)(TILES)
    np.testing.assert_allclose(found, np.mean(network(TILES), axis=(1, 2)), atol=1e-2)


def test_an_application_gets_its_own_preprocessing():
    encoder = load_backbone("VGG16", 32, pretrained=False)
    prepared = keras.Model(encoder.input, encoder.layers[-3].output)(TILES)
    np.testing.assert_allclose(prepared, keras.applications.vgg16.preprocess_input(TILES.copy()), atol=1e-4)
    assert (encoder.input_shape, encoder.output_shape) == ((None, None, None, 3), (None, 512))


def test_a_network_of_a_fixed_size_sees_the_whole_tile(tmp_path):
    keras.Sequential([keras.Input((16, 16, 3)), keras.layers.Flatten()]).save(tmp_path / "fixed.keras")
    shrunk = TILES.reshape(2, 16, 4, 16, 4, 3).mean((2, 4)).reshape(2, -1)
    np.testing.assert_allclose(load_backbone(str(tmp_path / "fixed.keras"), 64)(TILES), shrunk, atol=1e-3)


def test_a_random_start_of_a_transformer_needs_only_its_settings(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(TINY_VIT))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"do_normalize": False}))
    features = np.array(load_backbone(str(tmp_path), 64, pretrained=False)(TILES))
    assert features.shape == (2, 8) and not np.allclose(*features)


def test_what_is_no_backbone_is_refused(tmp_path):
    (tmp_path / "cut.keras").write_bytes(b"PK")
    keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]).save(tmp_path / "table.keras")
    for name, message in {
        "resnet50": "not a network",
        str(tmp_path): "not a network",
        str(tmp_path / "cut.keras"): "cannot be loaded",
        str(tmp_path / "table.keras"): "not an image encoder",
        "InceptionV3": "at least 75",
    }.items():
        with pytest.raises(InputError, match=message):
            load_backbone(name, 64)
