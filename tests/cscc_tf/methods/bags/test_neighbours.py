import numpy as np
import pytest

from benchmarks.support.bags import tissue_features
from benchmarks.support.dense_graph import dense_semantic
from cscc_tf.methods.bags import neighbours
from cscc_tf.methods.bags.graph import semantic_links
from cscc_tf.methods.bags.neighbours import most_similar


def cluster_small_slides(monkeypatch):
    monkeypatch.setattr(neighbours, "EXACT_TILES", 0)
    monkeypatch.setattr(neighbours, "CLUSTER_TILES", 40)
    monkeypatch.setattr(neighbours, "BLOCK", 64)


def test_neighbours_found_in_blocks_are_exact(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 16)
    features = tissue_features(50, 24, 1)  # the last block is smaller than the number of neighbours
    assert semantic_links(features, 4).toarray() == pytest.approx(dense_semantic(features), abs=1e-5)


def test_ties_go_to_the_lower_index(monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 3)
    assert most_similar(np.tile([1.0, 0], (7, 1)), 2)[1].tolist() == [[1, 2], [0, 2]] + [[0, 1]] * 5


def test_searching_every_cluster_is_exact(monkeypatch):
    features = tissue_features(40 * neighbours.SEARCHED_CLUSTERS, 24, 0)
    exact = most_similar(features, 4)
    cluster_small_slides(monkeypatch)
    cosine, index = most_similar(features, 4)
    assert (index == exact[1]).all() and cosine == pytest.approx(exact[0], abs=1e-6)


def test_nearby_clusters_hold_nearly_all_neighbours_and_always_the_same(monkeypatch):
    features = tissue_features(2000, 24, 0)
    exact = most_similar(features, 4)[1]
    cluster_small_slides(monkeypatch)
    index = most_similar(features, 4)[1]
    assert 0.95 < (exact[:, :, None] == index[:, None, :]).any(axis=2).mean() < 1
    assert all(len({row, *found}) == 5 for row, found in enumerate(index))
    assert (index == most_similar(features, 4)[1]).all()


@pytest.mark.parametrize("value", [0.0, 1.0])
def test_identical_tiles_leave_clusters_empty_and_are_still_linked(monkeypatch, value):
    cluster_small_slides(monkeypatch)
    links = semantic_links(np.full((400, 4), value), 4)
    assert np.diff(links.indptr).min() >= 4 and not links.diagonal().any()


def test_a_tile_that_meets_too_few_others_gets_no_false_link(monkeypatch):
    cluster_small_slides(monkeypatch)
    monkeypatch.setattr(neighbours, "CLUSTER_TILES", 2)
    features = tissue_features(100, 24, 0)
    met = np.isfinite(most_similar(features, 64)[0])
    links = semantic_links(features, 64)
    assert not met.all() and links.nnz == met.sum() and not links.diagonal().any()
