import resource
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
import tensorflow as tf

from cohorts.errors import InputError
from cscc_tf import load_settings
from cscc_tf.networks import devices
from cscc_tf.networks.augmentation import AUGMENTATIONS, augmented, draw
from cscc_tf.networks.batch_norm import with_fused_normalization
from cscc_tf.networks.checkpoint import Checkpoint
from cscc_tf.networks.finetune import finetune
from cscc_tf.networks.schedule import best_epoch, decayed_rate, has_stalled, plateau_rate
from cscc_tf.networks.tile_stream import open_stream
from tests.support.networks import PIXELS, SPEC, gradients_of_one_batch, labelled_tiles, small_network


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finetune")
    small_network().save(folder / "small.keras")
    changes = {"finetune": {"batch_size": 8, "learning_rate": 0.05, "augmentation": "mild"}}
    settings = load_settings(None, {"backbone": str(folder / "small.keras"), **changes})
    return labelled_tiles(folder, 0), labelled_tiles(folder, 1), SPEC, settings


@pytest.fixture(scope="module")
def trained(study, tmp_path_factory):
    return finetune(*study, epochs=8, work=tmp_path_factory.mktemp("work"))


def test_a_short_run_learns_and_is_right_in_inference_mode(study, trained):
    with open_stream(study[1], SPEC, 64) as stream:
        (batch,) = stream.batches(np.arange(len(stream)), len(stream))
    logits = np.array(trained.encoder(np.float32(batch.tiles))) @ trained.weights + trained.bias
    loss = np.logaddexp(0, np.where(batch.labels, -logits, logits)).mean()
    assert trained.history.loss.iloc[-1] < trained.history.loss.iloc[0]
    assert ((logits > 0) == batch.labels).mean() > 0.9
    assert loss == pytest.approx(trained.history.val_loss.min(), abs=0.02)
    assert {layer.compute_dtype for layer in trained.encoder._flatten_layers()} == {"float32"}


def test_a_killed_run_resumes_to_the_same_weights(study, trained, tmp_path, monkeypatch):
    save, epochs = Checkpoint.save, []

    def save_then_die(self, record, **groups):
        save(self, record, **groups)
        epochs.append(len(record["history"]))
        if epochs[-1] == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save", save_then_die)
    with pytest.raises(KeyboardInterrupt):
        finetune(*study, epochs=8, work=tmp_path)
    resumed = finetune(*study, epochs=8, work=tmp_path)
    assert epochs == list(range(1, 9))
    pd.testing.assert_frame_equal(resumed.history, trained.history, check_exact=True)
    np.testing.assert_equal(resumed.encoder.get_weights(), trained.encoder.get_weights())

    relabelled = [part._replace(labels=1 - part.labels) for part in study[0]]
    smaller = study[3].updated({"finetune.input_size": 32})
    other = finetune(relabelled, None, SPEC, smaller, epochs=1, work=tmp_path)
    assert epochs[8:] == [1]
    assert other.encoder.input_shape == (None, 64, 64, 3)


def test_accumulation_and_loss_scaling_leave_the_gradient_unchanged():
    whole = gradients_of_one_batch(1, devices.every_device())
    assert np.abs(whole).max() > 1e-3
    np.testing.assert_allclose(gradients_of_one_batch(4, devices.every_device()), whole, atol=1e-6)
    scaled = gradients_of_one_batch(1, devices.every_device(), "mixed_float16")
    np.testing.assert_allclose(scaled, whole, atol=1e-6)


def test_two_devices_give_the_gradients_of_one_and_both_skip_a_step_that_overflows_on_either(pytestconfig):
    script = pytestconfig.rootpath / "tests/support/two_devices.py"
    done = subprocess.run([sys.executable, script], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


def test_fused_normalisation_equals_keras_and_shares_its_variables():
    network = small_network()
    network.layers[4].rate = 0
    fused, moments = with_fused_normalization(network)
    assert len(moments.layers) == 1
    assert {id(weight) for weight in fused.weights} == {id(weight) for weight in network.weights}
    for training in (True, False):
        expected = network(np.float32(PIXELS), training=training)
        np.testing.assert_allclose(fused(np.float32(PIXELS), training=training), expected, atol=1e-5)


def test_what_cannot_fit_is_split_or_refused(monkeypatch):
    monkeypatch.setattr(devices, "device_memory", lambda: 10**10)
    assert devices.passes_that_fit(64, 10**9, [], None, "finetune") == 7
    with pytest.raises(InputError, match="finetune.accumulation=7"):
        devices.passes_that_fit(64, 10**9, [], 2, "finetune")
    with pytest.raises(InputError, match="12.0 GB"):
        devices.passes_that_fit(64, 6 * 10**9, [], None, "finetune")


def test_lost_tiles_are_skipped_and_the_last_batch_is_filled(study):
    with open_stream(study[0], SPEC, 32) as stream:
        read = stream.slides[0].read
        stream.slides[0].read = lambda index, size: None if index < 2 else read(index, size)
        batches = list(stream.batches(np.arange(len(stream)), 6))
        with pytest.raises(InputError, match="None of 2"):
            list(stream.batches(np.arange(2), 6))
    assert {batch.tiles.shape for batch in batches} == {(6, 32, 32, 3)}
    counted = np.concatenate([batch.labels[batch.weights > 0] for batch in batches])
    assert counted.tolist() == stream.labels[2:].tolist()


def test_more_slides_than_the_usual_limit_of_open_files(study):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 8, hard))
    try:
        with open_stream(study[0] * 8, SPEC, 32) as stream:
            assert len(stream.slides) == 16
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_augmentation_moves_reflects_and_brightens():
    tiles, rng = tf.constant(PIXELS), np.random.default_rng(0)
    np.testing.assert_array_equal(augmented(tiles, draw(AUGMENTATIONS["none"], 6, 16, rng)), PIXELS)
    flipped = replace(AUGMENTATIONS["none"], flip=1, brightness=(2, 2))
    expected = np.minimum(2.0 * PIXELS[:, ::-1, ::-1], 255)
    np.testing.assert_array_equal(augmented(tiles, draw(flipped, 6, 16, rng)), expected)
    draws = draw(AUGMENTATIONS["paper"], 500, 16, rng)
    grey = augmented(tf.fill((500, 16, 16, 3), np.uint8(100)), draws).numpy()
    # The outermost half pixel blends with the fill value in some resamplers; reflected borders must not.
    np.testing.assert_allclose(grey.min((1, 2, 3)), 100 * draws[:, 8], rtol=1e-4)
    zooms = np.hypot(draws[:, 0], draws[:, 3])
    assert (zooms.min(), zooms.max()) == pytest.approx((0.7, 1.3), abs=0.02)


def test_the_schedule_and_the_choice_of_epoch():
    assert decayed_rate(1e-4, 0.01, 900) == pytest.approx(1e-5)
    rates = [plateau_rate(1e-4, [1.0] * count) for count in (3, 4, 6, 7, 40)]
    assert rates == pytest.approx([1e-4, 1e-5, 1e-5, 1e-6, 1e-7])
    history = pd.DataFrame(
        {
            "epoch": [1, 2, 3],
            "accuracy": [0.9, 0.7, 0.8],
            "val_loss": [3, 1, 2],
            "val_accuracy": [0.8, 0.8, 0.7],
        }
    )
    assert (best_epoch(history), best_epoch(history.assign(val_loss=np.nan))) == (2, 1)
    assert [has_stalled(history, patience) for patience in (2, 3, None)] == [True, False, False]
