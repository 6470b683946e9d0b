"""A slide as a bag model sees it: tile features, positions, labels and graph."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from cohorts.outcome import NO_LEVEL
from cscc_tf.core.cache import cached_array, mapped_array
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.options.grade import GradeOptions, GraphOptions
from cscc_tf.core.threads import map_slides
from cscc_tf.methods.bags.graph import edge_list, slide_graph
from cscc_tf.methods.catalogue import BAG_MODELS
from cscc_tf.networks.features import save_array
from cscc_tf.networks.half import widened
from cscc_tf.slides.unseen import UnseenTissue

# Keeps a feature that is nearly constant in training from being blown up on a new slide.
VARIANCE_FLOOR = 0.01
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
    label: int = NO_LEVEL
    weight: float = 1.0
    depth: float = np.nan
    stain: np.ndarray | None = None
    unseen: UnseenTissue = UnseenTissue()
    """The slide's tissue that is not in the bag. Unknown for a ready-made one."""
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


def labels_of(bags: Sequence[Bag]) -> np.ndarray:
    return np.array([bag.label for bag in bags], int)


def feature_scaling(bags: Sequence[Bag], standardise: bool) -> tuple[np.ndarray, np.ndarray]:
    """What to subtract from each feature, and what to multiply it by. Each slide counts equally."""
    mean = np.array([bag.mean for bag in bags], np.float64).mean(axis=0)
    variance = np.maximum(np.mean([bag.square for bag in bags], axis=0, dtype=np.float64) - mean**2, 0)
    if not standardise or not variance.any():
        return np.zeros_like(mean), np.ones_like(mean)
    return mean, (variance + VARIANCE_FLOOR * variance.mean()) ** -0.5


def median_depth(bags: Sequence[Bag]) -> float | None:
    depths = [bag.depth for bag in bags if np.isfinite(bag.depth)]
    return float(np.median(depths)) if depths else None


def graph_of(options: GradeOptions) -> GraphOptions | None:
    """The graph that a model reads, if any."""
    links = BAG_MODELS[options.model].links
    if links == "spatial" and options.graph.links != "semantic":
        return GraphOptions(links="spatial", spatial_neighbours=options.graph.spatial_neighbours)
    return options.graph if links == "spatial" or (links and options.edges != "none") else None


def with_graphs(
    bags: Sequence[Bag], options: GradeOptions, cache: Path, executor: Executor | None = None
) -> list[Bag]:
    """The bags with the edges that `options.model` reads. Each graph is built once and cached."""
    graph = graph_of(options)
    if graph is None:
        return [replace(bag, edges=None) for bag in bags]
    self_loops = BAG_MODELS[options.model].links == "both"
    recipe = GRAPH_FORMAT, graph.model_dump(), self_loops
    paths = [cache / "graphs" / f"{digest(bag.key, recipe)}.npy" for bag in bags]
    missing = [(bag, path) for bag, path in zip(bags, paths, strict=True) if cached_array(path) is None]
    if missing:
        map_slides(executor, partial(_store_graph, graph, self_loops), missing, "Building graphs")
    return [replace(bag, edges=open_stored(path)) for bag, path in zip(bags, paths, strict=True)]


def open_stored(path: Path) -> Stored:
    return Stored.of(mapped_array(path))


def _store_graph(options: GraphOptions, self_loops: bool, item: tuple[Bag, Path]) -> None:
    bag, path = item
    adjacency = slide_graph(
        np.asarray(bag.features), None if bag.xy is None else bag.xy / bag.extent, options
    )
    save_array(path, edge_list(adjacency, self_loops=self_loops))
