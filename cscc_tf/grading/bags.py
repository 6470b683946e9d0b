"""A slide as the grading networks see it: tile features, positions, labels and graph."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from cohorts.schema import GRADES
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.options.grade import GradeOptions, GraphOptions
from cscc_tf.grading.graph import edge_list, slide_graph
from cscc_tf.grading.threads import map_slides
from cscc_tf.networks.features import save_array
from cscc_tf.networks.half import widened

PROBABILITIES = [f"p_{grade}" for grade in GRADES]
UNKNOWN = -1
GRAPH_FORMAT = 2
# Tiles widened to float32 at once.
CHUNK = 128


@dataclass(frozen=True)
class Stored:
    """An array in a file, read at each use. A cohort of open maps would exhaust files and memory."""

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype
    rows: np.ndarray | None = None

    @classmethod
    def of(cls, mapped: np.memmap, rows: np.ndarray | None = None) -> Self:
        """`rows` of a whole mapped file, or all of them."""
        return cls(Path(str(mapped.filename)), mapped.offset, mapped.shape, mapped.dtype, rows)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        mapped = np.memmap(self.path, self.dtype, "r", self.offset, self.shape)
        return np.asarray(mapped if self.rows is None else mapped[self.rows], dtype, copy=copy or None)


@dataclass(frozen=True, eq=False)
class Bag:
    """One slide. `mean` and `square` are over its tiles' features, and `key` names its content."""

    slide: str
    features: np.ndarray | Stored
    xy: np.ndarray | None
    extent: float
    tiles: int
    mean: np.ndarray
    square: np.ndarray
    key: str
    patient: str = ""
    grade: int = UNKNOWN
    depth: float = np.nan
    stain: np.ndarray | None = None
    zoom: float = 1.0
    """Level-0 pixels per unit of `xy` and `extent`."""
    edges: np.ndarray | Stored | None = None


def make_bag(
    slide: str, features: np.ndarray | Stored, xy: np.ndarray | None, extent: float = 1, **labels: Any
) -> Bag:
    """A bag of float16 `features`, summarised in one pass."""
    values = np.ascontiguousarray(features)
    sums = np.zeros((2, values.shape[1]))
    for start in range(0, len(values), CHUNK):
        wide = widened(values[start : start + CHUNK])
        sums += wide.sum(axis=0), np.einsum("nd,nd->d", wide, wide)
    mean, square = (sums / len(values)).astype(np.float32)
    content = hashlib.sha256(values.data)
    if xy is not None:
        content.update(np.ascontiguousarray(xy / extent, np.float64).data)
    return Bag(slide, features, xy, extent, len(values), mean, square, content.hexdigest(), **labels)


def grades_of(bags: Sequence[Bag]) -> np.ndarray:
    return np.array([bag.grade for bag in bags], int)


def graph_of(options: GradeOptions) -> GraphOptions | None:
    """The graph that a model reads, if any."""
    if options.model == "patchgcn":
        return GraphOptions(links="spatial", spatial_neighbours=options.graph.spatial_neighbours)
    return options.graph if options.model == "racr" and options.edges != "none" else None


def with_graphs(
    bags: Sequence[Bag], options: GradeOptions, cache: Path, executor: Executor | None = None
) -> list[Bag]:
    """The bags with the edges that `options.model` reads. Each graph is built once and cached."""
    graph = graph_of(options)
    if graph is None:
        return [replace(bag, edges=None) for bag in bags]
    self_loops = options.model == "racr"
    recipe = GRAPH_FORMAT, graph.model_dump(), self_loops
    paths = [cache / "graphs" / f"{digest(bag.key, recipe)}.npy" for bag in bags]
    missing = [(bag, path) for bag, path in zip(bags, paths, strict=True) if not path.exists()]
    if missing:
        map_slides(executor, partial(_store_graph, graph, self_loops), missing, "Building graphs")
    return [replace(bag, edges=open_stored(path)) for bag, path in zip(bags, paths, strict=True)]


def open_stored(path: Path) -> Stored:
    return Stored.of(np.load(path, mmap_mode="r", allow_pickle=False))


def _store_graph(options: GraphOptions, self_loops: bool, item: tuple[Bag, Path]) -> None:
    bag, path = item
    assert bag.xy is not None, "bags without positions are refused when they are read"
    adjacency = slide_graph(np.asarray(bag.features), bag.xy / bag.extent, options)
    save_array(path, edge_list(adjacency, self_loops=self_loops))
