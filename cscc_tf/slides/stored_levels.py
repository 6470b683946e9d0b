"""The pages of a TIFF pyramid as levels: where each really lies, and which of its blocks can be trusted."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cscc_tf.slides.pyramid import Gaps, Level, Mask, Pixels, ReadRegion
from cscc_tf.slides.sampling import read_square
from cscc_tf.slides.source import DamagedRegion, EmptyBlock
from cscc_tf.slides.tiff_blocks import BlockImage

# In pixels of a reduced level: how far writers round its size, and how far they pad it.
ROUNDING, MAX_PADDING = 1.5, 1024
STEPS = (2, 4, 8, 16, 3)
PROBES, PROBE_SIDE = 4, 128
# Grey levels. Two placings whose errors differ by less fit equally well.
SAME_FIT = 0.5


@dataclass(frozen=True)
class StoredLevel:
    """One page of a pyramid."""

    image: BlockImage
    downsample: float
    read: ReadRegion | None = None
    """What decodes it, if not the image itself."""

    @property
    def levels(self) -> list[Level]:
        return [Level(self.downsample, self.read)] if self.read else self.image.levels(self.downsample)

    @property
    def block(self) -> tuple[float, float]:
        """The width and height of a block in level-0 pixels."""
        return self.image.block_width * self.downsample, self.image.block_height * self.downsample


def unpadded(stored: Sequence[StoredLevel]) -> list[StoredLevel]:
    """The levels, finest first, each with its true downsample. That of a padded level is not its size's."""
    placed = [stored[0]]
    for level in stored[1:]:
        candidates = _possible_downsamples(level, placed[0].image, placed[-1].downsample)
        placed.append(replace(level, downsample=_best_fitting(candidates, level, placed)))
    return placed


def usable_levels(stored: Sequence[StoredLevel]) -> list[Level]:
    """Levels that raise EmptyBlock wherever a finer one must be read in their place.

    That is where a block is empty though a finer level has pixels, and above such a block in the coarser
    levels, which the writer may have made from it.
    """
    levels = stored[0].levels
    present, faulty = ~stored[0].image.empty, np.zeros_like(stored[0].image.empty)
    for finer, level in zip(stored, stored[1:], strict=False):
        empty = level.image.empty
        below = _above(present, finer, level) if empty.any() else ~empty
        present, faulty = below | ~empty, (below & empty) | _above(faulty, finer, level)
        levels += [
            replace(each, read=partial(_read_unless_faulty, each, level.image, faulty))
            if faulty.any()
            else each
            for each in level.levels
        ]
    return levels


def gaps_of(stored: Sequence[StoredLevel]) -> Gaps | None:
    """The blocks that level 0 lacks, if there are any and a reduced level can show what lay there."""
    full = stored[0]
    if len(stored) == 1 or not full.image.empty.any():
        return None
    return Gaps(full.image.empty, full.block, tuple(usable_levels(stored)[len(full.levels) :]))


def _possible_downsamples(level: StoredLevel, full: BlockImage, finer: float) -> list[float]:
    """The downsamples that a level's size allows, the likeliest first."""
    image, by_size = level.image, level.downsample
    size, full_size = np.array([image.width, image.height]), np.array([full.width, full.height])

    def is_unpadded(downsample: float) -> bool:
        return bool(np.abs(size - full_size / downsample).max() <= ROUNDING)

    def fits(downsample: float) -> bool:
        padding = size - full_size / downsample
        return bool(downsample > 1.01 * finer and padding.min() >= -ROUNDING and padding.max() < MAX_PADDING)

    by_tags = [full.resolution / image.resolution] if full.resolution and image.resolution else []
    by_tags = list(filter(fits, by_tags))
    whole_blocks = not (size % (image.block_width, image.block_height)).any()
    if is_unpadded(by_tags[0]) if by_tags else is_unpadded(round(by_size) or 1) and not whole_blocks:
        return [by_size]
    by_steps = list(filter(fits, (round(finer) * float(step) for step in STEPS)))
    found = [*by_tags, *by_steps, by_size] if whole_blocks or by_tags else [by_size, *by_steps]
    return list(dict.fromkeys(by_size if is_unpadded(each) else each for each in found))


def _best_fitting(candidates: list[float], level: StoredLevel, finer: Sequence[StoredLevel]) -> float:
    """The first downsample at which a few detailed blocks show what the next finer level shows there."""
    if len(candidates) == 1:
        return candidates[0]
    side = min(PROBE_SIDE, level.image.width, level.image.height)
    errors = []
    for x, y in level.image.detailed_blocks(PROBES):
        with suppress(DamagedRegion):
            green = level.levels[0].read(x, y, side, side)[..., 1]
            if np.ptp(green):  # A square of one colour fits any downsample that makes it padding.
                errors.append([_misfit(green, x, y, downsample, finer) for downsample in candidates])
    error = np.mean(errors or [[0.0] * len(candidates)], axis=0)
    return candidates[int(np.argmax(error <= error.min() + SAME_FIT))]


def _misfit(green: Pixels, x: int, y: int, downsample: float, finer: Sequence[StoredLevel]) -> float:
    """The mean error in a square at (x, y) of a level, if it has this downsample and plain padding."""
    side, full = len(green), finer[0].image
    left, top, extent = (round(pixels * downsample) for pixels in (x, y, side))
    expected = read_square(finer[-1].levels, left, top, extent, side)[..., 1].astype(float)
    columns, rows = (np.arange(start, start + side) * downsample for start in (x, y))
    padding = (rows[:, None] >= full.height) | (columns >= full.width)
    if padding.any():
        expected[padding] = np.median(green[padding])
    return float(np.abs(green - expected).mean())


def _above(blocks: Mask, finer: StoredLevel, level: StoredLevel) -> Mask:
    """The blocks of `level` that overlap any of these `blocks` of the finer level."""
    if not blocks.any():
        return np.zeros_like(level.image.empty)
    for axis, count in enumerate(level.image.empty.shape):
        edges = np.arange(count + 1) * level.block[1 - axis] / finer.block[1 - axis]
        first, last = (
            rounded.astype(int).clip(0, blocks.shape[axis])
            for rounded in (np.floor(edges[:-1].round(2)), np.ceil(edges[1:].round(2)))
        )
        totals = np.insert(blocks.cumsum(axis), 0, 0, axis)
        blocks = totals.take(last, axis) > totals.take(first, axis)
    return blocks


def _read_unless_faulty(
    level: Level, image: BlockImage, faulty: Mask, x: int, y: int, width: int, height: int
) -> Pixels:
    across, down = image.block_width // level.shrink, image.block_height // level.shrink
    rows = np.s_[max(y, 0) // down : max(-(-(y + height) // down), 0)]
    columns = np.s_[max(x, 0) // across : max(-(-(x + width) // across), 0)]
    if faulty[rows, columns].any():
        raise EmptyBlock
    return level.read(x, y, width, height)
