import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage

from cscc_tf.core.settings import Settings
from cscc_tf.slides.grid import cell_count
from cscc_tf.slides.morphology import closed
from cscc_tf.slides.reader import SlideError, SlideSource
from cscc_tf.slides.synthetic_tissue import GLASS, write_slide
from cscc_tf.slides.texture import gradient_entropy
from cscc_tf.slides.tiles import TileSpec, open_tiles
from tests.support.slide_files import (
    RAW,
    SIZE,
    SPEC,
    difference,
    grid_of,
    planned,
    resized,
    section,
    tiles_of,
    write_tiff,
)

PLAN = ("......", ".###..", ".###.#", ".###..", "......")
PICTURE = section(*PLAN)


def spec_with(changes, **defaults):
    return TileSpec.of(Settings().updated(changes), SIZE, **defaults)


def rejected_cells(grid):
    return {reason: (xy // SIZE).tolist() for reason, xy in grid.rejected.items()}


def noisy(image, spread=1.5):
    return (image + np.random.default_rng(0).normal(0, spread, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("mpp", "downsamples"),
    [(0.25, (1, 4, 16)), (0.2282, (1, 2, 4)), (0.263, (1, 4)), (0.46, (1,)), (0.5026, (1, 4))],
)
def test_every_scanner_gives_the_same_tiles(tmp_path, mpp, downsamples):
    margin = np.pad(PICTURE, ((0, 9), (0, 9), (0, 0)), "edge")
    scan = write_slide(tmp_path / "a.svs", resized(margin, 0.5 / mpp), mpp=mpp, downsamples=downsamples)
    at_20x = write_slide(tmp_path / "b.svs", margin)
    grid = grid_of(scan)
    assert grid.cells.tolist() == planned(*PLAN)
    assert abs(grid.extent * mpp - SIZE * 0.5) <= mpp / 2
    assert np.abs(grid.xy * mpp - grid.cells * SIZE * 0.5).max() <= mpp / 2
    assert difference(tiles_of(scan, RAW), tiles_of(at_20x, RAW)) < 8
    assert difference(*(np.mean(tiles_of(path), (1, 2)) for path in (scan, at_20x))) < 5


@given(side=st.integers(1, 200_000), pitch=st.floats(16, 3000))
def test_all_whole_tiles_and_no_partial_one(side, pitch):
    count = cell_count(side, pitch)
    assert count == 0 or round((count - 1) * pitch) + round(pitch) <= side
    assert round(count * pitch) + round(pitch) > side


def test_positions_do_not_drift_across_a_wide_slide(tmp_path):
    mpp = 0.5 * SIZE / 127.51
    grid = grid_of(write_tiff(tmp_path / "a.tif", np.tile(section("#"), (1, 100, 1)), mpp=mpp))
    assert (grid.extent, grid.xy[-1].tolist()) == (128, [round(99 * 127.51), 0])


def test_a_coarse_scan_is_refused(tmp_path):
    with pytest.raises(SlideError, match="too coarse"):
        grid_of(write_slide(tmp_path / "a.svs", PICTURE, mpp=1))


@pytest.mark.parametrize(
    "plan", [("...", ".#.", "..."), ("#",), ("##", "##"), ("#..#", "....", "##.#"), ("..", "..")]
)
def test_one_tile_several_sections_no_glass_and_no_tissue(tmp_path, plan):
    assert grid_of(write_slide(tmp_path / "a.svs", section(*plan))).cells.tolist() == planned(*plan)


def test_a_slide_smaller_than_a_tile_is_empty(tmp_path):
    with open_tiles(SlideSource(write_slide(tmp_path / "a.svs", PICTURE[:100, :100])), SPEC) as tiles:
        assert tiles.grid.xy.shape == (0, 2) and np.isnan(tiles.stain).all()


def test_half_a_tile_of_tissue_is_the_line(tmp_path):
    picture = section("....", "####", "....")
    picture[:, 2 * SIZE + 80 :] = picture[:, : SIZE - 48] = GLASS
    assert grid_of(write_tiff(tmp_path / "a.tif", picture)).cells.tolist() == [[1, 1], [2, 1]]


@pytest.mark.parametrize(
    "glass", [(255, 255, 255), (190, 190, 190), (240, 222, 232), (238, 232, 205), (205, 222, 235)]
)
@pytest.mark.parametrize("strength", [1, 0.15])
def test_faint_stain_on_grey_or_tinted_glass(tmp_path, glass, strength):
    picture = noisy((PICTURE / GLASS) ** strength * glass)
    grid = grid_of(write_slide(tmp_path / "a.svs", picture))
    assert (grid.cells.tolist(), grid.rejected) == (planned(*PLAN), {})


def test_tinted_glass_beside_unscanned_white(tmp_path):
    picture = (PICTURE / GLASS * (240, 222, 232)).astype(np.uint8)
    picture = np.pad(picture, ((0, 8 * SIZE), (0, 0), (0, 0)), constant_values=255)
    grid = grid_of(write_tiff(tmp_path / "a.tif", picture))
    assert (grid.cells.tolist(), grid.rejected) == (planned(*PLAN), {})


def test_fat_is_tissue_and_dust_is_not(tmp_path):
    image = Image.new("RGB", (2048, 1024), (GLASS,) * 3)
    draw = ImageDraw.Draw(image)
    for row, column in np.ndindex(7, 7):
        x, y = 150 * column + 75 * (row % 2) - 75, 150 * row
        draw.ellipse((x, y, x + 155, y + 160), outline=(215, 130, 175), width=4)
    for x, y in np.random.default_rng(0).integers((1100, 0), (2048, 1024), (40, 2)).tolist():
        draw.ellipse((x, y, x + 9, y + 9), fill=(170, 90, 150))
    grid = grid_of(write_slide(tmp_path / "a.svs", noisy(np.asarray(image))), TileSpec())
    assert grid.cells.tolist() == planned("##..", "##..")


@pytest.mark.parametrize(
    ("ink", "reason"),
    [
        ((40, 150, 90), "pen"),
        ((40, 110, 200), "pen"),
        ((50, 50, 170), "pen"),
        ((230, 50, 60), "pen"),
        ((110, 40, 160), "pen"),
        ((150, 90, 200), "pen"),
        ((240, 140, 30), "pen"),
        ((130, 80, 40), "pen"),
        ((20, 20, 25), "dark"),
        ((80, 75, 85), "dark"),
    ],
)
def test_a_pen_stroke_over_glass_and_tissue(tmp_path, ink, reason):
    picture = PICTURE.astype(float)
    picture[:, SIZE + 10 : 2 * SIZE - 10] *= np.divide(ink, 255)
    grid = grid_of(write_slide(tmp_path / "a.svs", noisy(picture)))
    assert rejected_cells(grid) == {reason: [[1, row] for row in range(5)]}
    assert grid.cells.tolist() == [cell for cell in planned(*PLAN) if cell[0] != 1]
    too_dark_to_tell = max(ink) < 40
    assert (grid.obscured[reason][:, 1] // SIZE).tolist() == (
        [0, 1, 2, 3, 4] if too_dark_to_tell else [1, 2, 3]
    )


@pytest.mark.parametrize("ink", [(60, 90, 200), (70, 170, 110), (60, 55, 60), (110, 40, 160)])
def test_grainy_pen_over_dense_tissue(tmp_path, ink):
    plan = ("." * 5, "." * 5, *["#" * 5] * 4)
    picture = GLASS * (section(*plan) / GLASS) ** (0.5, 1.2, 1)
    grain = np.random.default_rng(0).normal(1, 0.1, (48, 8, 1)).repeat(16, 0).repeat(16, 1)
    picture[:, SIZE : 2 * SIZE] *= np.divide(ink, 255) ** grain
    grid = grid_of(write_slide(tmp_path / "a.svs", noisy(picture)))
    assert grid.cells.tolist() == [cell for cell in planned(*plan) if cell[0] != 1]


def test_deep_blue_tumour_is_not_pen(tmp_path):
    picture = (GLASS * (PICTURE / GLASS) ** (2.2, 1.4, 0.4)).astype(np.uint8)
    assert len(grid_of(write_slide(tmp_path / "a.svs", picture))) == len(planned(*PLAN))


def test_black_border_and_coverslip_edge(tmp_path):
    picture = np.pad(PICTURE, ((0, 0), (0, 6 * SIZE), (0, 0)))
    picture[40:70, : 6 * SIZE] = 120
    grid = grid_of(write_slide(tmp_path / "a.svs", picture))
    assert grid.cells.tolist() == planned(*PLAN)
    assert rejected_cells(grid) == {"dark": planned("#" * 12, *["." * 6 + "#" * 6] * 4)}
    # The fragment in the last column is cut by the border.
    assert (grid.obscured["dark"] // SIZE).tolist() == [[6, 2]]


def test_blur_is_left_out_unless_allowed(tmp_path):
    picture = section("####", "####")
    picture[SIZE:] = np.asarray(Image.fromarray(picture).filter(ImageFilter.GaussianBlur(6)))[SIZE:]
    path = write_slide(tmp_path / "a.svs", noisy(picture))
    assert rejected_cells(grid_of(path)) == {"blur": planned("....", "####")}
    assert len(grid_of(path, spec_with({"tissue.reject_blur": False}))) == 8


def test_gradient_entropy_by_hand():
    # Central differences of 0, 0, 4, 8 along each row are 0, 2, 4, 4: shares 1/4, 1/4, 1/2.
    rows = np.tile(np.array([0, 0, 4, 8], np.uint8)[None, :, None], (5, 1, 3))
    assert gradient_entropy(rows) == pytest.approx(1.5)
    assert gradient_entropy(np.full((8, 8, 3), 9, np.uint8)) == 0


def test_grading_also_rejects_flat_tiles(tmp_path):
    picture = section("###")
    weak = picture[:, :SIZE].astype(float)
    picture[:, :SIZE] = weak.mean((0, 1)) + (weak - weak.mean((0, 1))) / 8
    path = write_tiff(tmp_path / "a.tif", picture)
    assert gradient_entropy(picture[:, :SIZE]) < 3 < gradient_entropy(picture[:, SIZE:])
    assert len(grid_of(path, spec_with({}))) == 3
    assert rejected_cells(grid_of(path, spec_with({}, reject_flat=True))) == {"flat": [[0, 0]]}
    assert len(grid_of(path, spec_with({"tissue.min_entropy": 0}, reject_flat=True))) == 3


@given(seed=st.integers(0, 999), window=st.sampled_from([1, 3, 9, 15]))
def test_closing_matches_scipy(seed, window):
    mask = np.random.default_rng(seed).random((30, 41)) < 0.04
    expected = ndimage.binary_closing(np.pad(mask, 15), np.ones((window, window)))[15:-15, 15:-15]
    assert np.array_equal(closed(mask, window), expected)
