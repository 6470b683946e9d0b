import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from benchmarks.support.bags import lattice, tissue_features
from benchmarks.support.dense_graph import dense_diffusion, dense_graph, dense_semantic
from cscc_tf.core.options.grade import GraphOptions
from cscc_tf.methods.bags import diffusion, graph


def test_an_interior_tile_has_the_published_spatial_weights():
    links = graph.spatial_links(lattice(81), 8).toarray()
    assert sorted(links[40][links[40] > 0]) == pytest.approx([0.4931] * 4 + [0.6065] * 4, abs=1e-4)
    assert links[40].sum() == pytest.approx(4.398, abs=1e-3)


def test_a_semantic_weight_by_hand():
    links = graph.semantic_links(np.array([[1.0, 0], [3, 4], [0, 2]]), 1).toarray()
    assert links == pytest.approx(
        np.array([[0, np.exp(-4), 0], [np.exp(-4), 0, np.exp(-2)], [0, np.exp(-2), 0]]), rel=1e-5
    )


@given(
    st.sets(st.tuples(st.integers(0, 11), st.integers(0, 11)), min_size=2, max_size=60), st.integers(0, 99)
)
def test_the_graph_equals_its_dense_definition(cells, seed):
    cells = np.array(sorted(cells))[:, ::-1]
    features = tissue_features(len(cells), 24, seed)
    found = graph.slide_graph(features, cells, GraphOptions()).toarray()
    assert found == pytest.approx(dense_graph(features, cells), abs=1e-5)
    assert (found == found.T).all() and not found.diagonal().any()


@pytest.mark.parametrize(("tolerance", "links", "weight_error"), [(1e-3, 0.97, 0.05), (1e-6, 0.9995, 1e-3)])
def test_sparse_diffusion_agrees_with_the_exact_inverse(monkeypatch, tolerance, links, weight_error):
    monkeypatch.setattr(diffusion, "BLOCK_ROWS", 256)
    similarity = dense_semantic(tissue_features(diffusion.EXACT_TILES + 200, 64, 0))
    exact = dense_diffusion(similarity)
    found = diffusion.diffuse(
        sparse.csr_array(similarity), restart=0.15, keep=16, tolerance=tolerance
    ).toarray()
    assert (found[exact > 0] > 0).mean() >= links
    assert np.abs(found - exact).sum() / exact.sum() <= weight_error
    assert found.sum(axis=1) == pytest.approx(similarity.sum(axis=1))


def test_blank_features_and_distant_tiles_still_give_a_graph():
    found = graph.slide_graph(
        np.zeros((3, 4)), np.array([[0, 0], [1, 0], [5000, 0]]), GraphOptions(links="spatial")
    )
    assert (graph.edge_list(found, self_loops=False)["weight"] > 0).sum() == 6
    assert np.isfinite(graph.slide_graph(np.zeros((3, 4)), lattice(3), GraphOptions()).data).all()


def test_a_lone_tile_has_only_its_self_loop():
    lone = graph.slide_graph(np.ones((1, 4)), lattice(1), GraphOptions())
    assert graph.edge_list(lone, self_loops=True).tolist() == [(0, 0, 1.0)]
    assert len(graph.edge_list(lone, self_loops=False)) == 0
