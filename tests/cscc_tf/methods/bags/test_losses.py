import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from cscc_tf.methods.racr import losses
from tests.support.grading import inter_loss, intra_loss, softplus


def inter(scores, probabilities, sizes):
    draw = tf.random.stateless_uniform([len(scores)], (0, 0))
    return losses.inter_grade_loss(
        np.float32(scores), np.float32(probabilities), tf.constant(sizes), draw, 128
    ).numpy()


def intra(scores, probabilities, sizes):
    weights = np.concatenate([softmax(own) for own in np.split(np.float32(scores), np.cumsum(sizes)[:-1])])
    draw = tf.random.stateless_uniform([len(scores)], (0, 0))
    return losses.intra_grade_loss(
        np.float32(scores), weights, np.float32(probabilities), tf.constant(sizes), draw, 128
    ).numpy()


def test_a_pair_with_equal_scores_costs_ln_2():
    assert inter([1, 1], np.eye(4)[[1, 2]], [2]) == pytest.approx([0.693], abs=1e-3)
    assert intra([1, 1], [[0.9, 0.1, 0, 0], [0.7, 0.3, 0, 0]], [2]) == pytest.approx([0.693], abs=1e-3)


def test_the_worse_grade_and_the_surer_tile_should_rank_higher():
    assert inter([0, 2], np.eye(4)[[1, 2]], [2]) == pytest.approx([softplus(-2)])
    assert intra([0, 2], [[0.9, 0.1, 0, 0], [0.7, 0.3, 0, 0]], [2]) == pytest.approx([softplus(2)])


def test_lone_tiles_distant_grades_and_other_slides_make_no_pairs():
    assert inter([0, 1, 2, 3], np.eye(4)[[1, 2, 0, 3]], [1, 1, 2]).tolist() == [0, 0, 0]
    assert intra([0, 1], [[0.9, 0.1, 0, 0], [0.7, 0.3, 0, 0]], [1, 1]).tolist() == [0, 0]


def test_ranking_losses_equal_their_sums_over_pairs():
    rng, sizes = np.random.default_rng(0), [260, 1, 17, 70]
    scores, probabilities = rng.normal(size=sum(sizes)), softmax(2 * rng.normal(size=(sum(sizes), 4)), axis=1)
    slides = [
        (scores[own], probabilities[own]) for own in np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    ]
    assert inter(scores, probabilities, sizes) == pytest.approx(
        [inter_loss(s, p) for s, p in slides], abs=1e-4
    )
    expected = [intra_loss(s, softmax(s), p) for s, p in slides]
    assert intra(scores, probabilities, sizes) == pytest.approx(expected, abs=1e-4)


def test_only_the_drawn_tiles_of_a_grade_are_paired():
    scores, probabilities = tf.zeros(500), np.eye(4, dtype=np.float32)[np.repeat([0, 1], [300, 200])]
    with tf.GradientTape() as tape:
        tape.watch(scores)
        loss = losses.inter_grade_loss(
            scores, probabilities, tf.constant([500]), tf.random.uniform([500]), 32
        )
    gradient = tf.convert_to_tensor(tape.gradient(loss, scores)).numpy()
    assert ((gradient[:300] > 0).sum(), (gradient[300:] < 0).sum()) == (32, 32)


def test_drawing_fewer_tiles_keeps_the_intra_grade_loss_on_average():
    rng, copies = np.random.default_rng(0), 200
    scores, sure = np.float32(rng.normal(size=80)), rng.uniform(0.5, 1, 80)
    probabilities = np.float32(np.stack([sure, 1 - sure, 0 * sure, 0 * sure], 1))
    repeated = np.tile(scores, copies), np.tile(softmax(scores), copies), np.tile(probabilities, (copies, 1))
    draw = np.float32(rng.random(80 * copies))
    found = losses.intra_grade_loss(*repeated, tf.constant([80] * copies), draw, 32).numpy()
    assert found.std() > 0.01
    assert found.mean() == pytest.approx(intra_loss(scores, softmax(scores), probabilities), abs=0.02)


def test_a_depth_error_of_4_mm():
    assert float(losses.depth_loss(tf.constant(-4.0), "barron")) == pytest.approx(1.0)
    assert float(losses.depth_loss(tf.constant(4.0), "printed")) == pytest.approx(0.667, abs=1e-3)
