"""The slide graph against exact methods, training against PyTorch Geometric, and the grading commands."""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
from PIL import Image

import cscc_tf
from benchmarks.harness import PEER_PYTHON, SHARED, Row, at_two_sizes, call, cli, process
from benchmarks.support.bags import lattice, tissue_features, write_cohort
from benchmarks.support.dense_graph import dense_graph
from cscc_tf.core.options.grade import GradeOptions, GraphOptions
from cscc_tf.methods.bags import neighbours
from cscc_tf.methods.bags.bag import make_bag, with_graphs
from cscc_tf.methods.bags.graph import slide_graph
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.engine import encode
from cscc_tf.networks.hardware import float_precision

IMAGES = SHARED / "data/tiles/ebhi_colon"
NEST, RESNET = 384, 2048
CROP, CROP_CORNERS = 64, (0, 80, 160)
# In a process of its own, for its peak memory.
TIME_A_GRAPH = """
import sys, time, numpy
from benchmarks.support.bags import lattice
from cscc_tf.methods.bags.graph import GraphOptions, slide_graph
features = numpy.load(sys.argv[1])
start = time.perf_counter()
slide_graph(features, lattice(len(features)), GraphOptions())
print(time.perf_counter() - start)
"""


def graphs(work: Path, tiles: int) -> list[Row]:
    rows, path = [], work / "features.npy"
    for width in (NEST, RESNET):
        np.save(path, tissue_features(tiles, width, 0))
        row = process(
            f"Graph of {tiles:,} tiles, {width:,} features", sys.executable, "-c", TIME_A_GRAPH, path
        )
        rows.append(Row(row.name, float(row.note), row.peak_mb))
    path.unlink()
    return rows


def against_dense_inversion() -> Row:
    features, cells, built = tissue_features(5000, RESNET, 0), lattice(5000), []
    dense = call("dense inversion", lambda: built.append(dense_graph(features, cells)))
    ours = call(
        f"Graph of 5,000 tiles, {RESNET:,} features",
        lambda: built.append(slide_graph(features, cells, GraphOptions())),
    )
    exact, found = built[0], built[1].toarray()
    links, error = (found[exact > 0] > 0).mean(), np.abs(found - exact).sum() / exact.sum()
    return ours.versus(dense).noting(f"{links:.1%} of its links; weights off by {error:.1%}")


def real_features() -> np.ndarray:
    """The default encoder's features of nine crops, which do not overlap, of each public colon image."""
    settings = cscc_tf.load_settings(None, {})
    engine = Encoder.of_backbone(settings.backbone, 224, settings).engine(CROP, float_precision("auto"))
    images = (np.asarray(Image.open(path).convert("RGB")) for path in sorted(IMAGES.rglob("*.jpg")))
    crops = [i[y : y + CROP, x : x + CROP].copy() for i in images for y in CROP_CORNERS for x in CROP_CORNERS]
    return encode(engine, crops.__getitem__, np.arange(len(crops)), np.float16)


def against_exact_search(features: np.ndarray) -> Row:
    count, found = GraphOptions().semantic_neighbours, []

    def search() -> None:
        found.append(neighbours.most_similar(features, count)[1])

    ours = call(f"Most similar tiles among {len(features):,} real colon crops, ResNet50", search)
    with patch.object(neighbours, "EXACT_TILES", len(features)):
        exact = call("the exact search", search)
    recall = (found[1][:, :, None] == found[0][:, None, :]).any(axis=2).mean()
    return ours.versus(exact).noting(f"{recall:.1%} of its neighbours")


def epoch(work: Path, slides: int = 16) -> Row:
    from cscc_tf.methods.mil.runner import runner_for

    bags = [
        make_bag(str(n), tissue_features(2000, RESNET, n), lattice(2000), label=n % 4) for n in range(slides)
    ]
    published = GradeOptions(model="racr")
    bags, engine = with_graphs(bags, published, work / "cache"), runner_for(RESNET, 4, published)
    engine.restart(np.random.default_rng(0), np.zeros(RESNET), np.ones(RESNET), 0.0)
    engine.step(bags[:1], rate=1e-4)
    name = f"Training epoch, {slides} bags of 2,000 tiles"
    ours = call(
        name, lambda: [engine.step(bags[first : first + 16], rate=1e-4) for first in range(0, slides, 16)]
    )
    if not PEER_PYTHON:
        return ours
    (work / "peer").mkdir(exist_ok=True)
    for bag in bags:
        edges = np.asarray(bag.edges)
        ends = np.stack([edges["source"], edges["target"]]).astype(np.int64)
        np.savez(work / "peer" / f"{bag.slide}.npz", x=bag.features, edge_index=ends, y=[bag.label])
    script = Path(__file__).parent / "support" / "grading_peer.py"
    seconds = [
        float(process("peer", PEER_PYTHON, "-P", script, work / "peer", together).note)
        for together in (1, 16)
    ]
    note = f"the peer took {seconds[0]:.1f} s a slide at a time, and {seconds[1]:.1f} s in whole batches"
    return ours.versus(Row("PyTorch Geometric", min(seconds))).noting(note)


def commands(work: Path, slides: int) -> list[Row]:
    """Three epochs of one network. Each command starts with a cold cache."""
    work = work / str(slides)
    cohort = write_cohort(work, ((tissue_features(200, NEST, n), n % 4, np.nan) for n in range(slides)))
    model, rows = work / "cli-train", []
    cases = {
        "train grade": (["train", "grade", cohort], partial(cscc_tf.train, "grade", cohort)),
        "predict grades": (["predict", model, cohort], partial(cscc_tf.predict, model, cohort)),
        "validate grade": (
            ["validate", "grade", cohort, "--split=holdout"],
            partial(cscc_tf.validate, "grade", cohort, split="holdout"),
        ),
    }
    for name, (words, function) in cases.items():
        label, values = f"{name}, {slides} bags of 200 tiles", {"epochs": 3, "grade.members": 1}
        with TemporaryDirectory(dir=work) as cache:
            options = [f"--set={key}={value}" for key, value in (values | {"cache": cache}).items()]
            rows.append(
                cli(f"CLI: {label}", *words, "--out", work / f"cli-{words[0]}", "--overwrite", *options)
            )
        with TemporaryDirectory(dir=work) as cache:
            settings = cscc_tf.load_settings(None, values | {"cache": cache})
            given = partial(function, out=work / f"python-{words[0]}", settings=settings, overwrite=True)
            rows.append(call(f"Python: {label}", given))
    return rows


def run(work: Path) -> list[Row]:
    return [
        *at_two_sizes(partial(graphs, work), 5000, 50_000),
        against_dense_inversion(),
        against_exact_search(real_features()),
        epoch(work),
        *at_two_sizes(partial(commands, work), 24, 240),
    ]
