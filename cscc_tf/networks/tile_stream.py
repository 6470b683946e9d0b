"""Tiles of many slides in any order, read ahead by threads while the network trains."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil

from cohorts.errors import InputError
from cscc_tf.core.executor import available_threads
from cscc_tf.core.hashes import digest
from cscc_tf.networks.read_ahead import read_ahead
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.tiles import TiledSlide, TileGrid, TileSpec, open_tiles

SPARE_FILES = 128


class SlideTiles(NamedTuple):
    """Some tiles of one slide: their rows in its grid, and a label for each."""

    source: SlideSource
    grid: TileGrid
    indices: np.ndarray
    labels: np.ndarray


TileSet = Sequence[SlideTiles]


class Batch(NamedTuple):
    """Always of full size. Tiles of weight 0 only fill it up."""

    tiles: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class TileStream:
    """Open slides, and per tile its slide, its row in that slide's grid and its label."""

    slides: list[TiledSlide]
    owners: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    size: int
    readers: ThreadPoolExecutor

    def __len__(self) -> int:
        return len(self.rows)

    def batches(
        self,
        order: np.ndarray,
        batch_size: int,
        transform: Callable[[int, np.ndarray], Any] = lambda _, tile: tile,
    ) -> Iterator[Batch]:
        """Batches in this order, without lost tiles. `transform(position, tile)` runs in the readers."""

        def read(position: int) -> tuple[int, Any] | None:
            tile = self.slides[self.owners[position]].read(int(self.rows[position]), self.size)
            return None if tile is None else (position, transform(position, tile))

        readable = filter(None, read_ahead(self.readers, read, order, 2 * batch_size))
        first: list[tuple[int, Any]] = []
        while part := list(islice(readable, batch_size)):
            first = first or part
            # Filling with other real tiles keeps one graph shape, and batch statistics that mean something.
            filler = [first[place % len(first)] for place in range(batch_size - len(part))]
            positions, tiles = zip(*part, *filler, strict=True)
            weights = (np.arange(batch_size) < len(part)).astype(np.float32)
            yield Batch(np.stack(tiles), self.labels[list(positions)], weights)
        if not first:
            raise InputError(
                f"None of {len(order)} training tiles could be read and stain-normalised. "
                "Run `cscc check` on the cohort."
            )


@contextmanager
def open_stream(tiles: TileSet, spec: TileSpec, size: int) -> Iterator[TileStream]:
    """Open every slide once. Tiles come `size` pixels a side."""
    parts = [part for part in map(SlideTiles._make, tiles) if len(part.indices)]
    _allow_open_files(len(parts))
    with ExitStack() as stack:
        slides = [
            stack.enter_context(open_tiles(part.source, spec, part.grid, scattered=True)) for part in parts
        ]
        readers = ThreadPoolExecutor(available_threads())
        stack.callback(readers.shutdown, cancel_futures=True)
        yield TileStream(
            slides,
            np.repeat(np.arange(len(parts)), [len(part.indices) for part in parts]),
            np.concatenate([part.indices for part in parts]),
            np.concatenate([part.labels for part in parts]).astype(np.float32),
            size,
            readers,
        )


def _allow_open_files(slides: int) -> None:
    """Raise this process's limit, often 1,024, which a large cohort would pass."""
    if sys.platform == "win32":  # Windows has no such limit, and no `resource` module.
        return
    import resource

    needed = psutil.Process().num_fds() + slides + SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return
    if hard != resource.RLIM_INFINITY and hard < needed:
        raise InputError(
            f"Training keeps all {slides:,} slides open, and this system allows {hard:,} open files. "
            f"Raise that limit (ulimit -n) to {needed:,}."
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))


def count_tiles(tiles: TileSet) -> int:
    return sum(len(indices) for _, _, indices, _ in tiles)


def tiles_identity(tiles: TileSet, cache: Path) -> list[str]:
    """Digests that change with any pixel, position or label."""
    return [
        digest(
            fingerprint(source.path, cache),
            grid.extent,
            grid.xy[indices].tolist(),
            np.asarray(labels).tolist(),
        )
        for source, grid, indices, labels in tiles
    ]
