"""Transformers and ONNX files through the commands."""

import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import cscc_tf
from cscc_tf.core.options.finetune import FinetuneOptions
from cscc_tf.networks.backbones import load_backbone
from cscc_tf.networks.classifier import TileClassifier
from cscc_tf.networks.devices import computing_in
from cscc_tf.networks.tile_stream import Batch
from tests.support.networks import PIXELS


@pytest.mark.parametrize(("task", "name"), [("risk", "virchow2"), ("grade", "onnx_data/model.onnx")])
def test_a_model_predicts_without_the_files_it_came_from(published, small_cohort, tmp_path, task, name):
    changes = {"backbone": str(published / name), "tile.size": 64, "grade.model": "ridge"}
    cscc_tf.train(task, small_cohort, out=tmp_path / "model", settings=cscc_tf.load_settings(None, changes))
    shutil.rmtree(published)
    slide = small_cohort.parent / pd.read_csv(small_cohort).slide[0]
    elsewhere = cscc_tf.load_settings(None, {"cache": str(tmp_path / "cache")})
    cscc_tf.predict(tmp_path / "model", slide, out=tmp_path / "out", settings=elsewhere)
    scores = pd.read_csv(tmp_path / "out" / {"risk": "tumours.csv", "grade": "slides.csv"}[task]).filter(
        regex="^(score|p_.*)$"
    )
    assert len(scores) == 1 and scores.size and scores.notna().all(axis=None)


def test_fine_tuning_in_mixed_precision_moves_every_weight(published):
    encoder = load_backbone(str(published / "uni2"), 16)
    before, batch = encoder.get_weights(), Batch(PIXELS, np.float32([0, 1] * 3), np.ones(6, np.float32))
    with computing_in(encoder, "mixed_bfloat16"):
        model = TileClassifier(encoder, FinetuneOptions(), "mixed_bfloat16", tf.distribute.get_strategy())
        model.learn(batch, 1e-3, np.random.default_rng(0))
    after = encoder.get_weights()
    assert all(np.isfinite(new).all() and (old != new).any() for old, new in zip(before, after, strict=True))
