import math

import numpy as np
import pytest
from scipy.special import erf, log_softmax, softmax

from cscc_tf.core.options.pretrain import PretrainOptions
from cscc_tf.networks.dino import balanced_targets, distillation_loss, scheduled, teacher_targets
from cscc_tf.networks.nest import BlockTransformer, NesT, from_blocks, to_blocks
from cscc_tf.networks.views import packed_views

RNG = np.random.default_rng(0)


def test_blocks_are_square_neighbourhoods():
    image = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)
    blocks = to_blocks(image, 2)
    assert np.array(blocks)[0, :, :, 0].tolist() == [
        [0, 1, 4, 5],
        [2, 3, 6, 7],
        [8, 9, 12, 13],
        [10, 11, 14, 15],
    ]
    np.testing.assert_array_equal(from_blocks(blocks, 2), image)


def test_a_transformer_layer_matches_dense_numpy_on_each_block_alone():
    layer = BlockTransformer(width=4, heads=2, drop_rate=0.5)
    layer.set_weights([RNG.normal(size=weight.shape) for weight in layer.weights])

    def dense(part, x):
        return x @ part.kernel.numpy() + part.bias.numpy()

    def norm(part, x):
        standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-6)
        return standard * part.gamma.numpy() + part.beta.numpy()

    blocks = RNG.normal(size=(1, 2, 3, 4)).astype(np.float32)
    for x, found in zip(blocks[0], layer(blocks)[0], strict=True):
        q, k, v = (
            np.hsplit(part, 2) for part in np.hsplit(dense(layer.qkv, norm(layer.attention_norm, x)), 3)
        )
        heads = [softmax(q[head] @ k[head].T / math.sqrt(2), axis=1) @ v[head] for head in range(2)]
        x = x + dense(layer.mix, np.hstack(heads))
        hidden = dense(layer.widen, norm(layer.mlp_norm, x))
        expected = x + dense(layer.narrow, hidden * (1 + erf(hidden / math.sqrt(2))) / 2)
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_nest_s_has_the_published_size():
    # With a 1,000-class head, the 38 million of Zhang et al.
    assert NesT("nest-s").count_params() + 385 * 1000 == pytest.approx(38.35e6, rel=1e-3)


def test_the_loss_averages_the_18_pairs_of_different_views():
    teacher, student, centre = (np.float32(RNG.normal(size=at) / 10) for at in ((3, 2, 5), (3, 10, 5), 5))
    pairs = [
        -(softmax((teacher[:, t] - centre) / 0.04, axis=1) * log_softmax(student[:, s] / 0.1, axis=1)).sum(1)
        for t in range(2)
        for s in range(10)
        if s != t
    ]
    found = distillation_loss(teacher_targets(teacher, centre, 0.04), student)
    np.testing.assert_allclose(found, np.sum(pairs, axis=0) / 18, rtol=1e-5)


def test_sinkhorn_spreads_targets_that_all_favour_one_output():
    outputs = np.float32(np.random.default_rng(0).normal(size=(32, 2, 4)) / 20 + [1, 0, 0, 0])
    targets = balanced_targets(outputs, 0.04).numpy()
    np.testing.assert_allclose(targets.sum(axis=2), 1, rtol=1e-5)
    np.testing.assert_allclose(targets.mean(axis=(0, 1)), 0.25, atol=0.02)
    assert targets.max(axis=2).mean() > 0.45


def test_the_schedules_meet_their_published_ends():
    start, early, peak, end = (scheduled(done, 100, 512, PretrainOptions()) for done in (0, 0.99, 10, 100))
    assert start == pytest.approx((0, 0.04, 0.996, False))
    assert not early.trains_last_layer
    assert peak.rate == pytest.approx(1e-3)
    assert end == pytest.approx((1e-6, 0.4, 1, True))


def test_views_are_seeded_and_differ():
    options = PretrainOptions(global_size=32, local_size=16, local_views=3)
    tile = RNG.integers(0, 256, (64, 64, 3), np.uint8)
    views = [packed_views(tile, options, np.random.default_rng(seed % 50)) for seed in range(51)]
    assert {view.size for view in views} == {3 * (2 * 32**2 + 3 * 16**2)}
    assert len({view.tobytes() for view in views}) == 50
