import json
import subprocess
import sys
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf

from cscc_tf.methods.mil import batches, messages
from cscc_tf.methods.mil.batches import pack
from tests.support import grading as dense
from tests.support.grading import dense_outputs, options, random_bag, shaken_engine, softplus

BASELINES = ("max", "mean", "abmil", "gated_abmil", "clam_mb", "dsmil", "transmil", "patchgcn")
MODELS = {name: options(model=name) for name in BASELINES} | {
    "learnt": options(),
    "learnt_depth": options(depth=True),
    "fixed_depth": options(edges="fixed", depth=True),
    "no_graph": options(edges="none"),
}


@pytest.mark.parametrize("name", MODELS)
def test_each_slide_of_a_batch_gets_its_dense_value(name):
    engine, bags = shaken_engine(MODELS[name]), [random_bag(n, MODELS[name]) for n in (7, 1, 290, 30)]
    alone = engine.outputs(bags[:1], tiles=True) + engine.outputs(bags[1:2], tiles=True)
    for bag, found in zip(bags + bags[:2], engine.outputs(bags, tiles=True) + alone, strict=True):
        expected = dense_outputs(engine.network, bag)
        for key, value in found.items():
            assert value == pytest.approx(expected[key], abs=2e-4), (key, bag.tiles)


def test_reordering_tiles_with_their_edges_changes_nothing():
    engine, bag = shaken_engine(MODELS["learnt_depth"]), random_bag(40, MODELS["learnt_depth"])
    order = np.random.default_rng(0).permutation(40)
    edges = bag.edges.copy()
    edges["source"], edges["target"] = order.argsort()[edges["source"]], order.argsort()[edges["target"]]
    shuffled = replace(bag, features=bag.features[order], edges=np.sort(edges, order="target"))
    before, after = engine.outputs([bag, shuffled], tiles=True)
    assert after["probabilities"] == pytest.approx(before["probabilities"], abs=1e-5)
    assert after["depth"] == pytest.approx(before["depth"], abs=1e-5)
    assert after["attention"] == pytest.approx(before["attention"][order], abs=1e-6)


@pytest.mark.parametrize("all_pairs", [0, 400])
def test_the_lean_message_passing_equals_broadcast_and_pool_with_its_gradients(all_pairs, monkeypatch):
    monkeypatch.setattr(messages, "ALL_PAIRS_TILES", all_pairs)
    graph = messages.graph_tensor(
        {k: tf.constant(v) for k, v in pack([random_bag(n, options()) for n in (60, 1, 9)]).items()}
    )
    tfgnn, (q, k, v) = messages.tfgnn, (tf.random.stateless_normal((70, 8), (seed, 0)) for seed in range(3))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch([q, k, v])
        lean = messages.weighted_sum(
            graph, messages.softmax_per_target(graph, messages.edge_dots(graph, q, k)), v
        )
        at_target = tfgnn.broadcast(graph, tfgnn.TARGET, edge_set_name=messages.LINKS, feature_value=q)
        dots = tf.reduce_sum(at_target * messages.from_sources(graph, k), 1, keepdims=True)
        weights = tfgnn.softmax(graph, tfgnn.TARGET, edge_set_name=messages.LINKS, feature_value=dots)
        plain = messages.sum_per_target(graph, weights * messages.from_sources(graph, v))
        totals = tf.reduce_sum(tf.sin(lean)), tf.reduce_sum(tf.sin(plain))
    assert lean.numpy() == pytest.approx(plain.numpy(), abs=1e-4)
    for found, expected in zip(*(tape.gradient(total, [q, k, v]) for total in totals), strict=True):
        assert found.numpy() == pytest.approx(tf.convert_to_tensor(expected).numpy(), abs=5e-3)


def test_the_total_loss_and_its_gradient_do_not_depend_on_how_a_batch_is_cut(monkeypatch):
    chosen = MODELS["learnt_depth"]
    engine = shaken_engine(chosen)
    bags = [
        random_bag(n, chosen, grade, depth)
        for n, grade, depth in ((90, 3, 8.0), (1, 1, 2.0), (25, 0, np.nan))
    ]
    found = [dense_outputs(engine.network, bag) for bag in bags]
    grade = np.mean([-np.log(own["probabilities"][bag.label]) for bag, own in zip(bags, found, strict=True)])
    errors = np.array([found[0]["depth"] - 8, found[1]["depth"] - 2])
    depth = np.mean(2 * errors**2 / (errors**2 + 16))
    pairs = [(np.log(own["attention"]), own["attention"], own["tile_probabilities"]) for own in found]
    ranking = np.mean([0.5 * dense.inter_loss(s, p) + 0.25 * dense.intra_loss(s, w, p) for s, w, p in pairs])
    assert ranking > 0.1
    assert float(engine.gradients(bags, ranking=False)[0]) == pytest.approx(grade + depth, abs=1e-4)
    whole = engine.gradients(bags, ranking=True)
    assert float(whole[0]) == pytest.approx(grade + depth + ranking, abs=1e-4)
    monkeypatch.setattr(batches, "PART_TILES", 1)
    for cut, expected in zip(engine.gradients(bags, ranking=True), whole, strict=True):
        assert cut.numpy() == pytest.approx(expected.numpy(), abs=1e-4)


def test_ranked_abmil_is_abmil_with_the_ranking_losses_and_nothing_else():
    plain, ranked = shaken_engine(MODELS["abmil"]), shaken_engine(options(model="abmil", rank_abmil=True))
    weights = [3 * own for own in plain.network.get_weights()]
    bags = [random_bag(90, MODELS["abmil"], grade=3)]
    for engine in (plain, ranked):
        engine.network.set_weights(weights)
    for found, expected in zip(ranked.gradients(bags, False), plain.gradients(bags, True), strict=True):
        assert found.numpy() == pytest.approx(expected.numpy(), abs=1e-5)
    [own] = ranked.outputs(bags, tiles=True)
    w, p = own["attention"], own["tile_probabilities"]
    added = 0.5 * dense.inter_loss(np.log(w), p) + 0.25 * dense.intra_loss(np.log(w), w, p)
    assert added > 0.1
    assert float(ranked.gradients(bags, True)[0] - plain.gradients(bags, True)[0]) == pytest.approx(
        added, abs=1e-3
    )


@pytest.mark.parametrize("tiles", [1, 5, 40])
def test_the_loss_of_clam(tiles):
    engine, bag = shaken_engine(MODELS["clam_mb"]), random_bag(tiles, MODELS["clam_mb"], grade=2)
    own, k, branches = dense_outputs(engine.network, bag), min(8, tiles // 2), []
    for c in range(4 if k else 0):
        order, margin = np.argsort(-own["branches"][:, c]), own["tiles"][:, 4 + c] - own["tiles"][:, c]
        right = np.r_[margin[order[:k]], -margin[order[-k:]]] if c == 2 else -margin[order[:k]]
        branches.append(softplus(1 - right).mean())
    expected = -0.7 * np.log(own["probabilities"][2]) + 0.3 * sum(branches) / 4
    assert float(engine.gradients([bag], False)[0]) == pytest.approx(expected, abs=1e-4)


def test_the_loss_of_dsmil():
    engine, bag = shaken_engine(MODELS["dsmil"]), random_bag(12, MODELS["dsmil"], grade=2)
    own = dense_outputs(engine.network, bag)
    entropies = [
        -np.log(np.where(np.arange(4) == 2, own[key], 1 - own[key])).mean() for key in ("bag", "top")
    ]
    assert float(engine.gradients([bag], False)[0]) == pytest.approx(np.mean(entropies), abs=1e-4)


@pytest.mark.parametrize("name", MODELS)
def test_each_model_learns_and_moves_every_weight(name):
    engine = shaken_engine(MODELS[name])
    bags = [random_bag(n, MODELS[name], grade, 2.0 * grade) for grade, n in enumerate((1, 4, 9, 20))]
    before = [variable.numpy() for variable in engine.variables]
    losses = [engine.step(bags, rate=0.01, ranking=False) for _ in range(20)]
    assert losses[-1] < 0.7 * losses[0]
    assert all(
        (variable.numpy() != old).any() for variable, old in zip(engine.variables, before, strict=True)
    )


def test_the_update_is_adam_with_decay_on_kernels():
    engine, bags = shaken_engine(MODELS["mean"]), [random_bag(9, MODELS["mean"])]
    copies, adam = (
        [keras.Variable(v.numpy()) for v in engine.variables],
        keras.optimizers.Adam(0.01, epsilon=1e-8),
    )
    for _ in range(3):
        gradients = engine.gradients(bags, False)[1:]
        adam.apply([g + 0.1 * (v.ndim == 2) * v for g, v in zip(gradients, copies, strict=True)], copies)
        engine.step(bags, rate=0.01, decay=0.1)
    for variable, expected in zip(engine.variables, copies, strict=True):
        assert variable.numpy() == pytest.approx(expected.numpy(), abs=1e-5)


RELOAD = """
import importlib, json, sys, pathlib, numpy, cscc_tf.methods.catalogue, keras
for entry in cscc_tf.methods.catalogue.BAG_MODELS.values():
    if entry.network:
        importlib.import_module(f"cscc_tf.methods.{entry.folder}.network")
found = {}
for path in pathlib.Path(sys.argv[1]).glob("*.keras"):
    batch = dict(numpy.load(path.with_suffix(".npz")))
    found[path.stem] = keras.saving.load_model(path)(batch)["probabilities"].numpy().tolist()
print(json.dumps(found))
"""


def test_every_model_gives_the_same_output_in_a_new_process(tmp_path):
    expected = {}
    for name, chosen in MODELS.items():
        engine, bags = shaken_engine(chosen), [random_bag(n, chosen) for n in (3, 14)]
        engine.network.save(tmp_path / f"{name}.keras")
        np.savez(tmp_path / f"{name}.npz", **pack(bags))
        expected[name] = np.array([found["probabilities"] for found in engine.outputs(bags)])
    done = subprocess.run([sys.executable, "-c", RELOAD, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    for name in MODELS:
        assert np.array(found[name]) == pytest.approx(expected[name], abs=1e-5), name
