from pathlib import PurePath

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cscc_tf.slides.fields import picture_fields
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.positions import arrange, named_position
from cscc_tf.slides.reader import SlideError, SlideSource, open_slide
from cscc_tf.slides.synthetic_tissue import GLASS
from cscc_tf.slides.tiles import StainSpec, TileSpec, open_tiles
from tests.support.pictures import picture, save, save_all
from tests.support.slide_files import swapped_profile

PICTURE = picture(size=(96, 64))


def shown(path):
    with open_slide(SlideSource(path, 0.5)) as slide:
        return slide.overview((0, 0, *slide.dimensions), slide.dimensions)[0]


def tiles_of(path, size=64, **stain):
    with open_tiles(
        SlideSource(path, 0.5), TileSpec(size=size, stain=StainSpec(method="none", **stain))
    ) as tiles:
        return {tuple(xy): tiles.read(n) for n, xy in enumerate(tiles.grid.xy.tolist())}


@pytest.mark.parametrize("suffix", ["png", "BMP", "tif"])
def test_each_format_gives_the_same_tiles_up_to_the_edge(tmp_path, suffix):
    tiles = tiles_of(save(tmp_path / f"a.{suffix}", PICTURE))
    assert list(tiles) == [(0, 0), (32, 0)] and np.array_equal(tiles[32, 0], PICTURE[:, 32:])


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
@pytest.mark.parametrize(
    ("tag", "stored"), [(3, np.rot90(PICTURE, 2)), (6, np.rot90(PICTURE)), (2, PICTURE[:, ::-1])]
)
def test_an_image_is_turned_as_its_camera_says(tmp_path, suffix, tag, stored):
    (exif := Image.Exif())[274] = tag
    options = {"quality": 100, "subsampling": 0} if suffix == "jpg" else {}
    upright = shown(save(tmp_path / f"a.{suffix}", np.ascontiguousarray(stored), exif=exif, **options))
    assert np.abs(upright.astype(int) - PICTURE).max() <= 5 * bool(options)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_what_is_transparent_is_glass(tmp_path, suffix):
    stored = np.dstack([PICTURE, np.full(PICTURE.shape[:2], 255, np.uint8)])
    stored[:, 48:] = 0
    pixels = shown(save(tmp_path / f"a.{suffix}", stored))
    assert np.array_equal(pixels[:, :48], PICTURE[:, :48]) and (pixels[:, 48:] == 255).all()


@pytest.mark.parametrize("suffix", ["png", "bmp", "tif"])
def test_a_palette_gives_its_colours(tmp_path, suffix):
    indexed = Image.fromarray(PICTURE).quantize()
    assert np.array_equal(shown(save(tmp_path / f"a.{suffix}", indexed)), indexed.convert("RGB"))


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_deep_colours_are_scaled_by_the_bits_in_use(tmp_path, bits):
    deep = PICTURE.astype(np.uint16) << (bits - 8)
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    tifffile.imwrite(tmp_path / "a.tif", deep, photometric="rgb")
    tifffile.imwrite(tmp_path / "b.tif", deep.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    for name in ("a.png", "a.tif", "b.tif"):
        assert np.array_equal(shown(tmp_path / name), PICTURE), name


def test_print_colours_and_a_profile_are_converted(tmp_path):
    assert np.array_equal(shown(save(tmp_path / "a.tif", Image.fromarray(PICTURE).convert("CMYK"))), PICTURE)
    profiled = (
        shown(save(tmp_path / name, PICTURE, icc_profile=swapped_profile())) for name in ("b.png", "b.tif")
    )
    png, tiff = profiled
    assert np.abs(png.astype(int) - tiff).max() <= 1 < np.abs(png.astype(int) - PICTURE).mean()


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_greyscale_is_named_and_can_be_allowed(tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}", Image.fromarray(PICTURE).convert("L"))
    with pytest.raises(SlideError, match="greyscale.*require_he"):
        tiles_of(path)
    assert len(tiles_of(path, require_he=False)) == 2


def test_a_damaged_image_is_named(tmp_path):
    path = save(tmp_path / "a.png", PICTURE)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(SlideError, match="damaged or truncated"):
        fingerprint(path)


def test_an_image_smaller_than_a_tile_is_mirrored_to_fill_it(tmp_path):
    ((corner, tile),) = tiles_of(save(tmp_path / "a.png", PICTURE), 128).items()
    assert corner == (0, 0) and np.array_equal(tile[:64, :96], PICTURE)
    assert np.array_equal(tile[64:, :96], PICTURE[::-1]) and np.array_equal(
        tile[:64, 96:], PICTURE[:, :63:-1]
    )


def test_an_image_with_little_tissue_gives_it_and_a_blank_one_gives_none(tmp_path):
    sparse = np.full((64, 128, 3), GLASS, np.uint8)
    assert not tiles_of(save(tmp_path / "blank.png", sparse))
    sparse[:32, 90:122] = PICTURE[:32, :32]
    assert list(tiles_of(save(tmp_path / "a.png", sparse))) == [(64, 0)]


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("non_met2_x_22016_y_31232.jpg", ("non_met2", (22016, 31232))),
        ("10254_idx5_x1051_y501_class0.png", ("10254_idx5", (1051, 501))),
        ("case 7 [d=2,x=512,y=1024,w=512,h=512].tif", ("case 7", (512, 1024))),
        ("case 7 [x=512,y=1024,w=512,h=512].tif", ("case 7", (512, 1024))),
        ("tile_(256.0, 512.5).jpg", ("", (256, 512.5))),
        ("S1_row3_col4.png", ("S1", (4, 3))),
        ("S1_tile_0_level0_64-128-128-192.png", ("S1", (64, 128))),
        ("12_34.jpeg", ("", (12, 34))),
        ("Normal_100x_5.jpg", ("", None)),
        ("GT2001837-1-400-001.jpg", ("", None)),
    ],
)
def test_positions_in_names(name, found):
    assert named_position(PurePath(name)) == found


@pytest.mark.parametrize("unit", [32, 1, 64, 16], ids=["pixels", "tiles", "a finer level", "microns"])
def test_cut_tiles_are_put_back_together(tmp_path, unit):
    whole = picture(size=(128, 64))
    for row, column in np.ndindex(2, 4):
        tile = whole[32 * row : 32 * row + 32, 32 * column : 32 * column + 32]
        save(tmp_path / ("odd", "even")[column % 2] / f"s_x_{column * unit}_y_{row * unit}.png", tile)
    assert np.array_equal(shown(tmp_path), whole) and len(tiles_of(tmp_path, 32)) == 8
    assert np.array_equal(tiles_of(tmp_path, 64)[64, 0], whole[:, 64:])


@pytest.mark.parametrize("size", [64, 160])
def test_every_picture_of_unknown_position_is_one_tile(tmp_path, size):
    tiles = tiles_of(save_all(tmp_path, [f"{letter}.png" for letter in "abcde"]), size)
    assert np.array_equal([tile[:64, :64] for tile in tiles.values()], [picture(n) for n in range(5)])


def test_a_folder_of_one_far_tile_gives_it(tmp_path):
    assert np.array_equal(tiles_of(save_all(tmp_path, ["s_x1050_y2030.png"]))[0, 0], picture())


def test_a_few_damaged_tiles_are_counted_and_many_exclude_the_slide(tmp_path):
    save_all(tmp_path, [f"s_x{64 * n}_y0.png" for n in range(12)])
    (tmp_path / "s_x64_y0.png").write_bytes(b"")
    with open_tiles(SlideSource(tmp_path, 0.5), TileSpec(size=64)) as tiles:
        assert len(tiles) == 11 and tiles.grid.obscured["unreadable"].tolist() == [[64, 0]]
    (tmp_path / "s_x0_y0.png").write_bytes(b"")
    with pytest.raises(SlideError, match="2 of its 12 tiles"):
        tiles_of(tmp_path)


def test_a_thumbnail_is_never_taken_for_the_slide_beside_it(tmp_path):
    (save_all(tmp_path, ["thumbnail.png"]) / "scan.svs").touch()
    with pytest.raises(SlideError, match="scan.svs"):
        shown(tmp_path)


def test_a_fingerprint_follows_the_pixels(tmp_path):
    first, copy = (save(tmp_path / name, PICTURE) for name in ("a.png", "b.bmp"))
    assert fingerprint(first) != fingerprint(save(tmp_path / "scaled.png", PICTURE, dpi=(50800, 50800)))
    assert fingerprint(first) == fingerprint(copy) != fingerprint(save(first, picture(1)))
    blanks = [save(tmp_path / name, np.full((8, 8, 3), 250, np.uint8)) for name in ("c.png", "d.png")]
    assert len(set(map(fingerprint, blanks))) == 2
    before = fingerprint(folder := save_all(tmp_path / "tiles", ["1.png", "2.png"]))
    assert before == fingerprint(folder := folder.rename(tmp_path / "moved"))
    save(folder / "2.png", picture(7))
    assert fingerprint(folder) != before


SIDES, PLACES = st.integers(8, 90), st.none() | st.tuples(st.integers(0, 400), st.integers(0, 400))


@given(st.lists(st.tuples(SIDES, SIDES, st.sampled_from("ab"), PLACES), min_size=1, max_size=12), SIDES)
def test_pictures_never_overlap_and_each_gives_tiles_within_it(pictures, extent):
    widths, heights, slides, positions = zip(*pictures, strict=True)
    start = arrange(sizes := np.column_stack([widths, heights]), slides, positions)
    end = start + sizes
    assert ((start < end[:, None]) & (start[:, None] < end)).all(2).sum() == len(
        pictures
    ) and start.min() >= 0
    corners, owners = picture_fields(np.hstack([start, end]), extent)
    assert set(owners) == set(range(len(pictures))) and len(np.unique(corners, axis=0)) == len(corners)
    assert (corners >= start[owners]).all() and (
        corners + np.minimum(extent, sizes[owners]) <= end[owners]
    ).all()
