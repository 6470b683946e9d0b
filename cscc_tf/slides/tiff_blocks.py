"""Reading regions straight from the compressed blocks of a TIFF page."""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import simplejpeg
from cachetools import LRUCache, cached
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFrame, TiffPage

from cscc_tf.slides.pyramid import WHITE, Level, Mask, Pixels
from cscc_tf.slides.resizing import reduced
from cscc_tf.slides.source import SlideError, undecodable, unreadable
from cscc_tf.slides.tiff_colour import decode_with_libtiff, needs_libtiff

# Tiles are read row by row, and the next row needs the blocks that this one cut through.
CACHE_BYTES = 160 * 2**20
MAX_BLOCK_PIXELS = 2**26
# What a JPEG decoder can reduce by as it decodes, by averaging.
SHRINKS = (1, 2, 4, 8)
# Blocks smaller than this are mostly blank and often identical, so they are remembered by content.
BLANK_BYTES = 4096
START_OF_IMAGE = b"\xff\xd8"
# Aperio stores RGB in JPEG without saying so in the stream. This Adobe segment says it.
RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


# One cache for the process, since training keeps every slide open. A larger block is kept alone.
@cached(
    LRUCache(CACHE_BYTES, getsizeof=lambda block: min(block.nbytes + BLANK_BYTES, CACHE_BYTES)),
    key=lambda key, decode: key,
    lock=threading.Lock(),
)
def _recent_block(key: Hashable, decode: Callable[[], Pixels]) -> Pixels:
    return decode()


class BlockFile:
    """A file shared by reading threads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = path.stat().st_size
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()

    def read(self, offset: int, count: int) -> bytes:
        try:
            with self._lock:
                self._file.seek(offset)
                return self._file.read(count)
        except OSError as error:
            raise unreadable(self.path, error) from None

    def close(self) -> None:
        self._file.close()


def is_plain_colour(page: TiffPage) -> bool:
    """Whether the page is tiles of interleaved 8-bit colour."""
    is_colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
    return is_colour and page.is_tiled and page.dtype == np.uint8 and page.chunks[2:] == (3,)


class BlockImage:
    """One pyramid level: a page of colour, or three pages of one channel each."""

    def __init__(self, file: BlockFile, pages: Sequence[TiffPage | TiffFrame]) -> None:
        self._file = file
        self._page = page = cast(TiffPage, pages[0].keyframe)
        self.width, self.height = page.imagewidth, page.imagelength
        self.block_width = page.tilewidth or self.width
        self.block_height = page.tilelength or min(page.rowsperstrip, self.height)
        self._columns = -(-self.width // self.block_width)
        blocks = self._columns * -(-self.height // self.block_height)
        self._offsets = np.concatenate([np.array(each.dataoffsets, np.int64) for each in pages])
        self._counts = np.concatenate([np.array(each.databytecounts, np.int64) for each in pages])
        self._check(blocks)
        self._offsets, self._counts = self._offsets.reshape(-1, blocks), self._counts.reshape(-1, blocks)
        self._counts[self._offsets == 0] = 0
        self.empty: Mask = (self._counts == 0).any(0).reshape(-1, self._columns)
        """By row and column, the blocks that the file does not hold. They read as white."""
        self.resolution = float(page.resolution[0]) if "XResolution" in page.tags else 0.0
        """Pixels per unit of length, or 0 if the page does not say."""
        self._identity = object()
        self._is_jpeg = is_plain_colour(page) and page.compression == COMPRESSION.JPEG
        marker = RGB_MARKER if page.photometric == PHOTOMETRIC.RGB else b""
        self._jpeg_head = START_OF_IMAGE + marker + (page.jpegtables or b"")[2:-2]

    def _check(self, blocks: int) -> None:
        path = self._file.path
        if self.block_width * self.block_height > MAX_BLOCK_PIXELS:
            raise SlideError(f"{path}: the image is stored in one piece. Export it as a tiled TIFF.")
        ends = self._offsets + self._counts
        if len(ends) < blocks or len(ends) % blocks or ends.max() > self._file.size:
            raise SlideError(f"{path}: the file is truncated. Copy it again from the scanner or archive.")

    def levels(self, downsample: float) -> list[Level]:
        """This level, and the reductions of it that can be made block by block."""
        shrinks = [by for by in SHRINKS if self.block_width % by == self.block_height % by == 0]
        return [Level(downsample * by, partial(self.read, shrink=by), by) for by in shrinks]

    def detailed_blocks(self, count: int) -> list[tuple[int, int]]:
        """The corners of up to `count` blocks: the most detailed one, then others all over the image."""
        sizes = self._counts[0]
        detailed = np.flatnonzero(2 * sizes >= sizes.max())
        chosen = dict.fromkeys([sizes.argmax(), *detailed[np.arange(1, count) * len(detailed) // count]])
        cells = (divmod(int(index), self._columns) for index in chosen)
        return [(column * self.block_width, row * self.block_height) for row, column in cells]

    def read(self, x: int, y: int, width: int, height: int, shrink: int = 1) -> Pixels:
        """A region, in pixels of this level reduced by `shrink`."""
        across, down = self.block_width // shrink, self.block_height // shrink
        left, right = max(x, 0), min(x + width, -(-self.width // shrink))
        top, bottom = max(y, 0), min(y + height, -(-self.height // shrink))
        region = np.empty((height, width, 4), np.uint8)
        if (right - left, bottom - top) != (width, height):
            region.fill(WHITE)
        if left >= right or top >= bottom:
            return region
        for row in range(top // down, -(-bottom // down)):
            y0, y1 = max(top, row * down), min(bottom, (row + 1) * down)
            for column in range(left // across, -(-right // across)):
                x0, x1 = max(left, column * across), min(right, (column + 1) * across)
                block = self._block(row * self._columns + column, shrink)
                part = block[y0 - row * down : y1 - row * down, x0 - column * across : x1 - column * across]
                region[y0 - y : y1 - y, x0 - x : x1 - x] = part
        return region

    def _block(self, index: int, shrink: int) -> Pixels:
        if sum(self._counts[:, index].tolist()) < BLANK_BYTES:
            planes = self._planes(index)
            return _recent_block(
                (self._identity, planes, shrink), lambda: self._decode(planes, index, shrink)
            )
        key = (self._identity, index, shrink)
        return _recent_block(key, lambda: self._decode(self._planes(index), index, shrink))

    def _planes(self, index: int) -> tuple[bytes, ...]:
        return tuple(map(self._file.read, self._offsets[:, index].tolist(), self._counts[:, index].tolist()))

    def _decode(self, planes: tuple[bytes, ...], index: int, shrink: int) -> Pixels:
        shape = (self.block_height // shrink, self.block_width // shrink, 4)
        if not all(planes):
            return np.full(shape, WHITE, np.uint8)
        try:
            if self._is_jpeg:
                return self._decode_jpeg(planes[0], shape)
            return reduced(self._decode_any(planes, index), shrink)
        except (ValueError, RuntimeError, IndexError) as error:
            raise undecodable(self._file.path, error) from None

    def _decode_jpeg(self, data: bytes, shape: tuple[int, int, int]) -> Pixels:
        # Strict, as OpenSlide is: other decoders turn corrupt data into plausible pixels.
        block = simplejpeg.decode_jpeg(
            self._jpeg_head + data[2:],
            "RGBX",
            min_height=shape[0],
            min_width=shape[1],
            buffer=np.empty(shape, np.uint8),
            strict=True,
        )
        if block.shape != shape:
            raise ValueError("it has the wrong size")
        return block

    def _decode_any(self, planes: tuple[bytes, ...], index: int) -> Pixels:
        page = self._page
        if needs_libtiff(page):
            rows_left = self.block_height if page.is_tiled else self.height - index * self.block_height
            images = [decode_with_libtiff(page, planes, self.block_width, min(self.block_height, rows_left))]
        else:
            decoded = (page.decode(data, index, jpegtables=page.jpegtables)[0] for data in planes)
            images = [plane[0] for plane in decoded if plane is not None]
        channels = [channel for image in images for channel in np.moveaxis(image, 2, 0)]
        block = np.full((self.block_height, self.block_width, 4), WHITE, np.uint8)
        filled = block[: channels[0].shape[0], : channels[0].shape[1]]
        for number in range(3):
            filled[..., number] = channels[number]
        if len(channels) == 4:
            filled[channels[3] == 0] = WHITE
        return block
