"""Small bags for the grading tests, and the networks transcribed for one slide in dense NumPy."""

from dataclasses import replace

import numpy as np
from scipy.signal import correlate
from scipy.special import expit, softmax

from benchmarks.support.bags import lattice
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.bag import graph_of, make_bag
from cscc_tf.methods.bags.graph import edge_list, slide_graph

WIDTH = 32
# The commands' tests use the same sizes, so that one trace serves them all.
SMALL = {"width": 16, "dropout": 0.0}


def options(**changes):
    return GradeOptions(**{"model": "racr"} | SMALL | changes)


def random_bag(tiles, chosen, grade=1, depth=np.nan):
    features = np.random.default_rng(tiles).standard_normal((tiles, WIDTH)).astype(np.float16) + 1
    bag = make_bag(str(tiles), features, lattice(tiles), label=grade, depth=depth)
    if graph := graph_of(chosen):
        return replace(
            bag, edges=edge_list(slide_graph(features, bag.xy, graph), self_loops=chosen.model == "racr")
        )
    return bag


def shaken_engine(chosen):
    """No weight is 0 or 1, so each one shows in the output."""
    from cscc_tf.methods.mil.runner import runner_for

    rng, engine = np.random.default_rng(0), runner_for(WIDTH, 4, chosen)
    engine.restart(rng, np.ones(WIDTH), np.ones(WIDTH), 3.0)
    engine.network.set_weights([w + rng.normal(0, 0.05, w.shape) for w in engine.network.get_weights()])
    return engine


def relu(x):
    return np.maximum(x, 0)


def softplus(x):
    return np.logaddexp(0, x)


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def linear(layer, x):
    return x @ layer.kernel.numpy() + (layer.bias.numpy() if layer.use_bias else 0)


def normed(layer, x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(
        x.var(-1, keepdims=True) + 1e-5
    ) * layer.gamma.numpy() + layer.beta.numpy()


def scores(block, h):
    hidden = np.tanh(linear(block.hidden, h))
    return linear(block.score, hidden if block.gate is None else hidden * expit(linear(block.gate, h)))


def racr(net, f, a):
    def convolve(layer, h):
        if layer.learnt:
            likeness = linear(layer.query, h) @ linear(layer.key, h).T / np.sqrt(h.shape[1])
            mix = softmax(np.where(a > 0, likeness, -np.inf), axis=1)
        else:
            mix = a / np.sqrt(np.outer(a.sum(1), a.sum(1)))
        return h + relu(mix @ linear(layer.value, h))

    def classify(x):
        return softmax(
            unit(linear(net.classify.embed, x)) @ unit(net.classify.prototypes.numpy()).T / 0.1, axis=-1
        )

    h0 = relu(linear(net.project, f))
    h1 = convolve(net.graph_layers[0], h0) if net.graph_layers else h0
    w = softmax(scores(net.attend, h1)[:, 0])
    found = {
        "probabilities": classify(w @ unit(h1)),
        "attention": w,
        "tile_probabilities": classify(unit(h1)),
    }
    if net.options.depth:
        h2 = convolve(net.graph_layers[1], h1)
        found["depth"] = linear(net.regress, softmax(scores(net.attend_depth, h2)[:, 0]) @ h2)[0]
    return found


def pooling(net, f, a):
    return {
        "probabilities": softmax(
            linear(net.classify, getattr(np, net.options.model)(relu(linear(net.project, f)), 0))
        )
    }


def abmil(net, f, a):
    h = relu(linear(net.project, f))
    w = softmax(scores(net.attend, h)[:, 0])
    return {"probabilities": softmax(linear(net.classify, w @ h)), "attention": w}


def clam_mb(net, f, a):
    h = relu(linear(net.project, f))
    w = softmax(scores(net.attend, h), axis=0)
    logits = np.diag(linear(net.classify, w.T @ h)) + net.bias.numpy()
    return {
        "probabilities": softmax(logits),
        "attention": w[:, logits.argmax()],
        "branches": w,
        "tiles": linear(net.classify_tiles, h),
    }


def dsmil(net, f, a):
    tiles, q = linear(net.classify_tiles, f), np.tanh(linear(net.queries[1], relu(linear(net.queries[0], f))))
    w = softmax(q @ q[tiles.argmax(0)].T / np.sqrt(q.shape[1]), axis=0)
    bag = expit(linear(net.classify, (w.T @ f).ravel()))
    return {
        "probabilities": bag / bag.sum(),
        "attention": w[:, bag.argmax()],
        "bag": bag,
        "top": expit(tiles.max(0)),
    }


def patchgcn(net, f, a):
    def convolve(layer, x):
        sent = [relu(x[row > 0]) + 1e-7 for row in a]
        received = [
            (softmax(m * layer.sharpness.numpy(), axis=0) * m).sum(0) if len(m) else 0 * x[0] for m in sent
        ]
        return linear(layer.narrow, relu(normed(layer.norm, linear(layer.widen, x + received))))

    stages = [relu(linear(net.project, f))]
    stages.append(convolve(net.convolutions[0], stages[0]))
    for layer, norm in zip(net.convolutions[1:], net.norms, strict=True):
        stages.append(stages[-1] + relu(normed(norm, convolve(layer, stages[-1]))))
    h = relu(linear(net.mix, np.hstack(stages)))
    w = softmax(scores(net.attend, h)[:, 0])
    return {
        "probabilities": softmax(linear(net.classify, relu(linear(net.summarise, w @ h)))),
        "attention": w,
    }


def _nystrom(layer, x):
    n = len(x)
    padded = np.pad(normed(layer.norm, x), ((-n % 256 if n > 256 else 0, 0), (0, 0)))
    q, k, v = linear(layer.project, padded).reshape(len(padded), 3, 8, -1).transpose(1, 2, 0, 3)
    heads = []
    for head, (queries, keys, values) in enumerate(zip(q / np.sqrt(q.shape[-1]), k, v, strict=True)):
        if n <= 256:
            mixed = softmax(queries @ keys.T, axis=1) @ values
        else:
            mq, mk = (y.reshape(256, -1, y.shape[1]).mean(1) for y in (queries, keys))
            m, eye = softmax(mq @ mk.T, axis=1), np.eye(256)
            z = m.T / (m.sum(0).max() * m.sum(1).max())
            for _ in range(6):
                z = z @ (13 * eye - m @ z @ (15 * eye - m @ z @ (7 * eye - m @ z))) / 4
            mixed = softmax(queries @ mk.T, axis=1) @ z @ softmax(mq @ keys.T, axis=1) @ values
        heads.append(mixed + correlate(values, layer.filters.numpy()[:, 0, head], "same"))
    return x + linear(layer.merge, np.hstack(heads))[-n:]


def transmil(net, f, a):
    side = int(np.ceil(np.sqrt(len(f))))
    tiles = relu(linear(net.project, f))[np.arange(side * side) % len(f)]
    x = _nystrom(net.first, np.vstack([net.class_token.numpy(), tiles]))
    square = x[1:].reshape(side, side, -1).copy()
    for filters in (variable.numpy() for variable in net.position.filters):
        for channel in range(x.shape[1]):
            x[1:, channel] += correlate(square[..., channel], filters[:, :, channel, 0], "same").ravel()
    x[1:] += net.position.bias.numpy()
    return {"probabilities": softmax(linear(net.classify, normed(net.norm, _nystrom(net.second, x)[0])))}


def dense_outputs(net, bag):
    adjacency = np.zeros((bag.tiles, bag.tiles))
    if bag.edges is not None:
        adjacency[bag.edges["target"], bag.edges["source"]] = bag.edges["weight"]
    same = {"max": pooling, "mean": pooling, "gated_abmil": abmil}
    function = same.get(net.options.model) or globals()[net.options.model]
    return function(net, (bag.features.astype(float) - net.centre.numpy()) * net.scale.numpy(), adjacency)


def inter_loss(s, p):
    pairs = [
        s[i] - s[j]
        for c in range(3)
        for i in np.flatnonzero(p[:, c] > 0.6)
        for j in np.flatnonzero(p[:, c + 1] > 0.6)
    ]
    return softplus(np.array(pairs)).mean() if pairs else 0.0


def intra_loss(s, w, p):
    pairs = []
    for c in range(4):
        candidates = [n for n in {*np.argsort(-w)[:50], *np.argsort(-p[:, c])[:50]} if p[n].argmax() == c]
        pairs += [s[i] - s[j] for i in candidates for j in candidates if p[j, c] - p[i, c] > 0.1]
    return softplus(np.array(pairs)).mean() if pairs else 0.0
