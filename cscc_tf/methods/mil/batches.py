"""Drawing slides, and joining them into flat batches whose shapes never cause a retrace."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from cscc_tf.methods.bags.bag import Bag
from cscc_tf.methods.bags.graph import EDGE

# Slides are run together up to this many tiles (counting each as large as the largest), and their
# gradients are added up. Memory then follows the largest slide, and not the batch size.
PART_TILES = 4096
# The smallest bags stay in memory while training, up to this many feature values (256 MB) in all.
RESIDENT_VALUES = 2**27


def draw_epoch(shares: np.ndarray, size: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The batches of one epoch: as many draws, with replacement, as there are examples."""
    drawn = rng.choice(len(shares), len(shares), p=shares)
    return np.split(drawn, range(size, len(drawn), size))


def parts(bags: Sequence[Bag]) -> Iterator[list[int]]:
    """Positions of the bags, in groups that are small enough to run at once."""
    part: list[int] = []
    for position in sorted(range(len(bags)), key=lambda position: bags[position].tiles):
        if part and (len(part) + 1) * bags[position].tiles > PART_TILES:
            yield part
            part = []
        part.append(position)
    if part:
        yield part


def resident(bags: Sequence[Bag]) -> list[Bag]:
    """The bags, the smallest of them read into memory: opening their files costs as much as using them."""
    found, room = list(bags), RESIDENT_VALUES
    for position, bag in sorted(enumerate(bags), key=lambda item: item[1].tiles):
        if (room := room - bag.tiles * len(bag.mean)) < 0:
            break
        edges = None if bag.edges is None else np.array(bag.edges)
        found[position] = replace(bag, features=np.array(bag.features), edges=edges)
    return found


def pack(bags: Sequence[Bag]) -> dict[str, np.ndarray]:
    """The networks' input: all tiles in one array, and edges that index into it."""
    sizes = np.array([bag.tiles for bag in bags], np.int32)
    edges = [np.empty(0, EDGE) if bag.edges is None else np.asarray(bag.edges) for bag in bags]
    edge_sizes = np.array([len(own) for own in edges], np.int32)
    joined = np.concatenate(edges, dtype=EDGE, casting="no")
    first_tile = np.repeat(np.cumsum(sizes, dtype=np.int32) - sizes, edge_sizes)
    return {
        "features": np.concatenate([np.asarray(bag.features) for bag in bags], dtype=np.float16),
        "sizes": sizes,
        "source": joined["source"] + first_tile,
        "target": joined["target"] + first_tile,
        "weight": joined["weight"].copy(),
        "edge_sizes": edge_sizes,
    }
