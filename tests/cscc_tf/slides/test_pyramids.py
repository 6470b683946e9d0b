"""Generated pyramids: OpenSlide's pixels and geometry, and the same tiles whatever the writer left out."""

from contextlib import closing

import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from cscc_tf.slides.formats import open_pyramid
from cscc_tf.slides.reader import SlideError, SlideSource, open_slide
from tests.support.slide_files import (
    RAW,
    SIZE,
    difference,
    grid_of,
    planned,
    remove_blocks,
    section,
    tiles_of,
    write_pyramid,
)

PLAN = ("." * 7, "." * 7, *["...###."] * 3, "." * 7)
PICTURE = section(*PLAN)
TISSUE = section(*["#####"] * 5)
NAMES = ("a.svs", "a.tif", "a.ome.tif")
ENCODINGS = [
    *({"compression": codec} for codec in (None, "zlib", "zstd", "packbits")),
    {"compression": "lzw", "predictor": True},
    {"compression": "lzw", "photometric": "ycbcr", "subsampling": (1, 1)},
    *({"compression": "jpeg", "subsampling": chroma} for chroma in ((1, 1), (2, 1), (2, 2))),
    {"compression": "jpeg", "subsampling": (1, 1), "compressionargs": {"outcolorspace": "rgb"}},
    {"compression": 33005},
    {"compression": 33003},
]


def on_white(slide, level, x, y, width, height):
    by = slide.level_downsamples[level]
    pixels = np.array(slide.read_region((round(x * by), round(y * by)), level, (width, height)), float)
    return pixels[..., :3] * pixels[..., 3:] / 255 + 255 - pixels[..., 3:]


def stored_levels(pyramid):
    return [level for level in pyramid.levels if level.shrink == 1]


@pytest.mark.parametrize("encoding", ENCODINGS, ids=lambda encoding: "-".join(map(str, encoding.values())))
@settings(max_examples=10)
@given(
    name=st.sampled_from(NAMES[:2]),
    block=st.sampled_from([32, 64, 96, 240, 256]),
    size=st.tuples(*[st.integers(130, 420) | st.sampled_from([192, 256, 320])] * 2),
    factors=st.sampled_from([(1,), (1, 2, 4), (1, 4, 16), (1, 3)]),
    holed=st.sets(st.integers(0, 2), max_size=2),
    region=st.tuples(*[st.integers(-20, 100)] * 2, *[st.integers(1, 300)] * 2),
)
def test_every_level_has_openslides_pixels_and_geometry(
    tmp_path_factory, encoding, name, block, size, factors, holed, region
):
    name = "a.svs" if encoding["compression"] in (33003, 33005) else name
    path = write_pyramid(
        tmp_path_factory.mktemp("any") / name, TISSUE[: size[0], : size[1]], factors, block=block, **encoding
    )
    # OpenSlide rebuilds only Aperio's reduced levels. Ours of other files are held to the intact slide below.
    for level in holed & set(range(len(factors) if name == "a.svs" else 1)):
        remove_blocks(path, level, lambda rows, columns: (rows + 2 * columns) % 3 == 1)
    with closing(open_pyramid(path)) as ours, openslide.OpenSlide(path) as theirs:
        assert ours.dimensions == theirs.dimensions
        assert tuple(level.downsample for level in stored_levels(ours)) == theirs.level_downsamples
        for number, level in enumerate(stored_levels(ours)):
            # OpenSlide interpolates at a fractional downsample, except from the origin.
            place = region if level.downsample.is_integer() else (0, 0, *region[2:])
            assert np.abs(level.read(*place)[..., :3] - on_white(theirs, number, *place)).max() <= 0.5


@settings(max_examples=15)
@given(
    name=st.sampled_from(NAMES),
    codec=st.sampled_from(["zlib", "packbits", None]),
    block=st.sampled_from([64, 128]),
    blocks=st.sampled_from([1, 2, 4]),
    factors=st.sampled_from([(1, 2, 4, 8, 16), (1, 4, 16), (1, 2, 8)]),
    tags=st.booleans(),
    fill=st.sampled_from([0, 244, 255]),
)
def test_padded_levels_show_the_same_field(tmp_path_factory, name, codec, block, blocks, factors, tags, fill):
    options = {"block": block, "pad_to": block * blocks, "tags": tags, "fill": fill, "compression": codec}
    path = write_pyramid(tmp_path_factory.mktemp("padded") / name, PICTURE, factors, **options)
    with open_slide(SlideSource(path)) as slide:
        for by in (2, 4, 8, 16):
            expected = PICTURE[256:768, 384:896].reshape(512 // by, by, -1, by, 3).mean((1, 3))
            assert difference(slide.read(384, 256, 512, 512 // by), expected) < 1
    assert grid_of(path, RAW).cells.tolist() == planned(*PLAN)


@settings(max_examples=15)
@given(
    name=st.sampled_from(NAMES),
    codec=st.sampled_from(["zlib", "packbits"]),
    block=st.sampled_from([48, 64, 128]),
    holed=st.sets(st.integers(1, 2), min_size=1),
    every=st.integers(1, 3),
)
def test_empty_blocks_in_reduced_levels_lose_nothing(tmp_path_factory, name, codec, block, holed, every):
    path = write_pyramid(
        tmp_path_factory.mktemp("holed") / name, PICTURE, (1, 2, 4), block=block, compression=codec
    )
    intact = tiles_of(path, RAW, size=32)
    for level in holed:
        remove_blocks(path, level, lambda rows, columns: (rows + columns) % every == 0)
    grid = grid_of(path, RAW)
    assert (grid.cells.tolist(), grid.rejected) == (planned(*PLAN), {})
    assert difference(tiles_of(path, RAW, size=32), intact) < 3


@pytest.mark.parametrize("name", NAMES)
def test_a_level_made_from_one_with_empty_blocks_is_not_trusted(tmp_path, name):
    path = write_pyramid(tmp_path / name, PICTURE, (1, 2, 4), compression=None)
    with tifffile.TiffFile(path) as tiff:
        coarsest = tiff.series[0].levels[2].pages[0] if tiff.is_ome else tiff.pages[2]
    with path.open("r+b") as file:
        file.seek(coarsest.dataoffsets[0])
        file.write(b"\xff" * sum(coarsest.databytecounts))
    remove_blocks(path, 1, lambda rows, columns: rows >= 0)
    assert grid_of(path, RAW).cells.tolist() == planned(*PLAN)


@pytest.mark.parametrize("name", NAMES)
def test_tissue_that_level_0_lacks_is_counted_and_missing_glass_is_not(tmp_path, name):
    path = write_pyramid(tmp_path / name, PICTURE)
    remove_blocks(path, 0, lambda rows, columns: (rows < 4) | (columns < 6))
    with open_slide(SlideSource(path)) as slide:
        assert slide.offset == (0, 0)
    grid = grid_of(path, RAW)
    assert (grid.cells.tolist(), grid.rejected) == (planned(*PLAN), {})

    remove_blocks(path, 0, lambda rows, columns: (rows == 4) & (columns == 6))
    grid = grid_of(path, RAW.model_copy(update={"max_lost": 0.5}))
    assert grid.cells.tolist() == planned(*PLAN)[1:]
    assert {reason: xy.tolist() for reason, xy in grid.obscured.items()} == {
        "unreadable": [[3 * SIZE, 2 * SIZE]]
    }
    with pytest.raises(SlideError, match="1 of its 9 tiles are damaged"):
        grid_of(path, RAW)
