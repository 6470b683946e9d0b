import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cscc_tf.core.names import file_stems
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.reports.maps.canvas import Backdrop, scale_bar_length
from cscc_tf.reports.maps.heatmaps import VIRIDIS, backdrop, category_map, heatmap, shown_values
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.tiles import TileSpec, open_tiles
from tests.support.outlines import TILE, bounded_slide

OPAQUE = ReportOptions(opacity=1)
BLANK = Backdrop(Image.new("RGB", (400, 400), "#808080"), (1000, 2000), 0.5, 0.25)
XY = [[1000, 2000], [1200, 2000], [1400, 2000]]


def tile_colours(image):
    """The middle of each tile of XY. The picture starts where its grey left edge ends the white."""
    top = np.flatnonzero((np.asarray(image)[:, 390] == 128).all(1))[0]
    return [list(image.getpixel((x, top + 50))) for x in (50, 150, 250)]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("raw", [0.1, 0.3, 0.6, 0.9, np.nan]),
        ("percentile", [0.125, 0.375, 0.625, 0.875, np.nan]),
        ("binary", [0, 0, 1, 1, np.nan]),
        ("extremes", [0.1, np.nan, np.nan, 0.9, np.nan]),
    ],
)
def test_modes(mode, expected):
    values = np.array([0.1, 0.3, 0.6, 0.9, np.nan])
    np.testing.assert_array_equal(shown_values(values, mode, 0.6, (0.3, 0.7)), expected)
    options = ReportOptions(heatmap=mode)
    assert heatmap(BLANK, XY[:0], 200, [], title="", options=options, band=(0.3, 0.7)).width >= 400


def test_colours_are_viridis():
    from matplotlib import colormaps

    assert np.abs(VIRIDIS - 255 * colormaps["viridis"](np.arange(256))[:, :3]).max() < 6


def test_each_tile_gets_its_own_colour_and_unscored_ones_stay_clear():
    image = heatmap(BLANK, XY, 200, [0, np.nan, 1], title="Risk", options=OPAQUE)
    assert tile_colours(image) == [VIRIDIS[0].tolist(), [128] * 3, VIRIDIS[255].tolist()]
    colours = {"a": "#ff0000", "b": "#0000ff"}
    image = category_map(BLANK, XY, 200, ["b", None, "a"], colours, title="Grade", options=OPAQUE)
    assert tile_colours(image) == [[0, 0, 255], [128] * 3, [255, 0, 0]]


def test_blur_does_not_mix_scores_with_the_glass():
    image = heatmap(BLANK, XY, 200, [1, 1, 1], title="", options=ReportOptions(opacity=1, blur=0.5))
    assert tile_colours(image) == [VIRIDIS[255].tolist()] * 3


def test_the_scale_bar_is_true():
    assert scale_bar_length(BLANK, 130) == pytest.approx((0.05, 100))


def test_tiles_sit_on_the_tissue_of_a_slide_with_scan_bounds(tmp_path):
    slide = bounded_slide(tmp_path / "a.scn", (9 * TILE, 2 * TILE))
    with open_tiles(SlideSource(slide), TileSpec(size=TILE)) as tiled:
        for grid in (tiled.grid, None):
            under = backdrop(tiled.slide, grid, 400)
            tissue = np.asarray(under.image)[..., 1] < 200
            covered = np.zeros_like(tissue)
            for left, top, right, bottom in under.boxes(tiled.grid.xy, TILE):
                covered[top : bottom + 1, left : right + 1] = True
            assert (covered & tissue).sum() / (covered | tissue).sum() > 0.9


def test_file_stems_keep_plain_names_and_separate_the_rest():
    stems = file_stems(["s/a.svs", "s/a.tiff", "x/b.svs", "y/b.svs", "é (1).svs", "..", "NUL", "H123/19"])
    assert [stems[name] for name in ("s/a.svs", "s/a.tiff", "é (1).svs")] == ["a.svs", "a.tiff", "é_(1).svs"]
    assert (stems[".."], stems["NUL"], stems["H123/19"]) == ("_", "_NUL", "H123_19")
    assert stems["x/b.svs"] != stems["y/b.svs"]


@given(st.lists(st.text("aA./\\ :é~", max_size=4), unique=True, max_size=8))
def test_file_stems_are_distinct_plain_names(names):
    stems = list(file_stems(names).values())
    assert len({stem.casefold() for stem in stems}) == len(names)
    assert all(stem.strip(".") and not set(stem) & set("/\\: ") for stem in stems)
