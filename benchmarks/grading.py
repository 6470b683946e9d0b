"""The slide graph against dense inversion, training against PyTorch Geometric, and the grading commands."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

import cscc_tf
from benchmarks.harness import PEER_PYTHON, Row, call, cli, process
from benchmarks.support.bags import lattice, tissue_features, write_cohort
from benchmarks.support.dense_graph import dense_graph
from cscc_tf.core.options.grade import GradeOptions, GraphOptions
from cscc_tf.grading.bags import make_bag, with_graphs
from cscc_tf.grading.graph import slide_graph

NEST, RESNET = 384, 2048
LARGE_GRAPH = f"""
from benchmarks.support.bags import lattice, tissue_features
from cscc_tf.grading.graph import GraphOptions, slide_graph
slide_graph(tissue_features(50_000, {NEST}, 0), lattice(50_000), GraphOptions())
"""


def graphs() -> list[Row]:
    rows = []
    for width in (NEST, RESNET):
        features, cells, built = tissue_features(5000, width, 0), lattice(5000), []
        ways = partial(dense_graph, features, cells), partial(slide_graph, features, cells, GraphOptions())
        dense, ours = (
            call("dense inversion", lambda way=way, built=built: built.append(way())) for way in ways
        )
        exact, found = built[0], built[1].toarray()
        links, error = (found[exact > 0] > 0).mean(), np.abs(found - exact).sum() / exact.sum()
        note = f"{links:.1%} of its links; weights off by {error:.1%}"
        rows.append(Row(f"Graph of 5,000 tiles, {width} features", ours.seconds, note=note).versus(dense))
    return [*rows, process(f"Graph of 50,000 tiles, {NEST} features", sys.executable, "-c", LARGE_GRAPH)]


def epoch(work: Path, slides: int = 16) -> Row:
    from cscc_tf.grading.engine import engine_for

    bags = [
        make_bag(str(n), tissue_features(2000, RESNET, n), lattice(2000), grade=n % 4) for n in range(slides)
    ]
    bags, engine = with_graphs(bags, GradeOptions(), work / "cache"), engine_for(RESNET, GradeOptions())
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
        np.savez(work / "peer" / f"{bag.slide}.npz", x=bag.features, edge_index=ends, y=[bag.grade])
    script = Path(__file__).parent / "support" / "grading_peer.py"
    seconds = [
        float(process("peer", PEER_PYTHON, "-P", script, work / "peer", together).note)
        for together in (1, 16)
    ]
    note = f"the peer took {seconds[0]:.1f} s a slide at a time, and {seconds[1]:.1f} s in whole batches"
    return ours.versus(Row("PyTorch Geometric", min(seconds))).noting(note)


def commands(work: Path, slides: int, tiles: int, width: int, epochs: int) -> list[Row]:
    """With a cold cache for the first command. One network, and one held-out fifth."""
    work, size = work / f"{slides}x{tiles}", f"{slides} bags of {tiles:,} tiles"
    cohort = write_cohort(work, ((tissue_features(tiles, width, n), n % 4, np.nan) for n in range(slides)))
    values = {"epochs": epochs, "grade.members": 1, "cache": work / "cache"}
    words = [word for key, value in values.items() for word in ("--set", f"{key}={value}")]
    settings, model = cscc_tf.load_settings(None, values), work / "model"
    return [
        cli(
            f"cscc validate grade, {size}",
            "validate",
            "grade",
            cohort,
            "--split",
            "holdout",
            "--out",
            work / "study",
            "--overwrite",
            *words,
        ),
        call(
            f"train('grade'), {size}",
            lambda: cscc_tf.train("grade", cohort, out=model, settings=settings, overwrite=True),
        ),
        call(
            f"predict() of grades, {size}",
            lambda: cscc_tf.predict(model, cohort, out=work / "grades", settings=settings, overwrite=True),
        ),
    ]


def run(work: Path) -> list[Row]:
    return [*graphs(), epoch(work), *commands(work, 24, 200, NEST, 3), *commands(work, 240, 200, NEST, 3)]
