"""What is not understood is refused, and what changes the features changes the cache's key."""

import json
import pickle
import shutil
import zipfile
from fnmatch import fnmatch
from pathlib import Path
from unittest.mock import Mock

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.errors import GatedRepoError
from safetensors.numpy import load_file, save_file

from cohorts.errors import InputError
from cscc_tf.networks.backbones import load_backbone
from cscc_tf.networks.graphs import direct_graph
from cscc_tf.networks.weights import backbone_identity, backbone_seen


def change(file, **values):
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


def refusal(backbone, **options):
    with pytest.raises(InputError) as caught:
        direct_graph(str(backbone), 40, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("uni2", {"model_args": {}}, "how many attention heads"),
        ("uni2", {"model_args": {"num_heads": 3}}, "3 heads"),
        ("uni2", {"model_args": {"num_heads": 2, "block_fn": "ResPostBlock"}}, "block_fn"),
        ("uni2", {"model_args": {"num_heads": 2, "norm_layer": "rmsnorm"}}, "norm_layer"),
        ("uni2", {"model_args": {"num_heads": 2, "mlp_layer": "GluMlp"}}, "mlp_layer"),
        ("uni2", {"model_args": {"num_heads": 2, "depth": 24}}, "their depth is 2, not 24"),
        ("uni2", {"global_pool": "map"}, "global_pool"),
        ("uni2", {"architecture": "vit_base_patch16_rpn_224"}, "cannot build timm's vit_base_patch16_rpn"),
        ("uni2", {"pretrained_cfg": {"mean": [0.5] * 3}}, "std"),
        ("phikon", {"hidden_act": "quick_gelu"}, "hidden_act"),
        ("phikon", {"num_hidden_layers": 1}, "blocks.1.fc1.bias has no place"),
        ("phikon", {"image_size": 32}, "positions has shape"),
        ("dinov2", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
    ],
)
def test_a_config_that_is_not_understood(published, name, values, cause):
    change(published / name / "config.json", **values)
    assert cause in refusal(published / name)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("blocks.0.attn.q_norm.weight", np.ones(8), "q_norm.weight has no place"),
        ("blocks.1.ls2.gamma", None, "ls2.gamma is missing"),
        ("blocks.1.attn.qkv.bias", None, "query.bias is missing"),
        ("pos_embed", None, "pos_embed is missing"),
        ("norm.bias", np.full(16, np.nan), "not finite"),
    ],
)
def test_weights_that_do_not_fit(published, name, values, cause):
    file = published / "virchow2" / "model.safetensors"
    save_file(
        {key: kept for key, kept in (load_file(file) | {name: values}).items() if kept is not None}, file
    )
    assert cause in refusal(file.parent)


@pytest.mark.parametrize(
    "file", ["uni/pytorch_model.bin", "uni/config.json", "phikon/model.safetensors", "onnx_tokens/model.onnx"]
)
def test_a_file_that_was_cut_short(published, file):
    (published / file).write_bytes((published / file).read_bytes()[:200])
    assert str(published / file) in refusal((published / file).parent)


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        ("phikon/preprocessor_config.json", "pixels are scaled"),
        ("onnx_data/preprocessor_config.json", "pixels are scaled"),
        ("onnx_data/model.onnx.data", "data files"),
        ("uni/pytorch_model.bin", "has no model.safetensors"),
        ("classifier/model-00002-of-00002.safetensors", "is missing"),
    ],
)
def test_a_missing_file(published, file, cause):
    (published / file).unlink()
    assert cause in refusal((published / file).parent)


def test_a_pickle_runs_no_code(published, tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    with zipfile.ZipFile(published / "uni" / "pytorch_model.bin", "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"cls_token": Touch()}))
    assert "only tensors are loaded" in refusal(published / "uni") and not (tmp_path / "touched").exists()


def test_what_a_network_cannot_give(published):
    assert "no class token" in refusal(published / "averaged#class")
    assert "no tokens" in refusal(published / "onnx_data#mean")
    assert "2 images at once" in refusal(published / "onnx_pairs")
    file = published / "onnx_tokens" / "model.onnx"
    file.write_bytes(file.read_bytes().replace(b"last_hidden_state", b"some_other_output"))
    assert "gives some_other_output, pooler_output" in refusal(file)
    assert "only a vision transformer" in refusal("ResNet50#class")
    assert "random weights" in refusal(published / "onnx_data", pretrained=False)
    with pytest.raises(InputError, match="recipe=fast"):
        load_backbone(str(published / "onnx_data" / "model.onnx"), 40)


def test_identity_follows_pooling_scaling_and_every_file_of_weights(published):
    uni, onnx = published / "uni", published / "onnx_data"
    names = [str(uni), f"{uni}#mean", str(onnx / "model.onnx")]
    seen = set(map(backbone_identity, names))
    for file in (uni / "pytorch_model.bin", onnx / "model.onnx.data", onnx / "preprocessor_config.json"):
        file.write_bytes(file.read_bytes() + b" ")
        seen |= set(map(backbone_identity, names))
    assert len(seen) == 3 + 2 + 1 + 1 and not backbone_seen(names[2])


def test_the_hub_gives_pickled_weights_only_where_there_are_no_others(published, tmp_path, monkeypatch, cscc):
    def download(repository, allow_patterns):
        (folder := tmp_path / "hub" / repository).mkdir(parents=True, exist_ok=True)
        for file in (published / Path(repository).name).iterdir():
            if any(fnmatch(file.name, pattern) for pattern in allow_patterns):
                shutil.copy(file, folder)
        return folder

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    shutil.copy(published / "uni" / "pytorch_model.bin", published / "phikon")
    assert cscc("fetch", "hf://lab/uni#mean", "hf://lab/phikon", "--out", tmp_path / "out").exit_code == 0
    assert [file.parent.name for file in tmp_path.glob("out/*/*.bin")] == ["lab--uni"]
    assert backbone_identity(str(tmp_path / "out" / "lab--uni")) == backbone_identity(str(published / "uni"))


def test_a_gated_model_asks_for_a_login(monkeypatch, cscc):
    gated = GatedRepoError("401 Client Error.", response=Mock(headers={}))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", Mock(side_effect=gated))
    failed = cscc("fetch", "hf://lab/gated")
    assert (
        failed.exit_code == 2
        and "is gated" in failed.output
        and "hf auth login" in " ".join(failed.output.split())
    )
