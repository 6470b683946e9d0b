import numpy as np
import pandas as pd
import pytest

from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.slides.outlines import OutlineError, grade_tiles, label_tiles, place_outlines, read_outlines
from cscc_tf.slides.reader import SlideSource, open_slide
from cscc_tf.slides.tiles import TileSpec, open_tiles
from tests.support.outlines import (
    TILE,
    asap,
    bounded_slide,
    box,
    feature,
    imagescope,
    ndpa,
    plain_slide,
    qupath,
)

DEFAULTS, SPEC = OutlineOptions(), TileSpec(size=TILE)


def cells(left, top, right, bottom):
    return box(left * TILE, top * TILE, right * TILE, bottom * TILE)


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    with open_tiles(SlideSource(plain_slide(tmp_path_factory.mktemp("slide") / "a.svs")), SPEC) as tiled:
        yield tiled


def labels(path, tiled, options=DEFAULTS, *more, function=label_tiles, **keywords):
    return function(path, tiled.slide, tiled.grid, options, *more, **keywords).reshape(4, 4)


def test_a_tile_is_roi_when_at_least_half_of_it_is_inside(tiled, tmp_path):
    path = qupath(tmp_path / "a.geojson", feature(cells(1, 1, 2.5, 2)), feature(cells(1, 2, 2.49, 3)))
    assert labels(path, tiled).tolist() == [[1, 1, 0, 0], [1, 0, 0, 0], [0] * 4, [0] * 4]
    assert labels(path, tiled, OutlineOptions(overlap=1)).sum() == 2


def test_no_file_is_not_annotated_and_an_empty_file_is_no_roi(tiled, tmp_path):
    empty = qupath(tmp_path / "a.geojson")
    assert np.isnan(labels(None, tiled, required=True)).all()
    assert (labels(empty, tiled) == 0).all()
    with pytest.raises(OutlineError, match="no region of interest.*outcome or a tumour grade"):
        labels(empty, tiled, required=True)


@pytest.mark.parametrize(
    ("complete", "unlabelled"), [(False, 14), (np.False_, 14), (True, 0), (pd.NA, 0), (None, 0)]
)
def test_tiles_outside_an_incomplete_outline_have_no_label(tiled, tmp_path, complete, unlabelled):
    found = labels(qupath(tmp_path / "a.geojson", feature(cells(1, 1, 3, 2))), tiled, DEFAULTS, complete)
    assert ((found == 1).sum(), np.isnan(found).sum()) == (2, unlabelled)


@pytest.mark.parametrize(
    ("rings", "cause"),
    [
        ([cells(20, 1, 22, 3)], "off the slide"),
        ([cells(1, 4, 5, 12)], "off the slide"),
        ([cells(1, 1, 5, 5), cells(-3, 0, -2, 1)], "1 of 2 regions wholly"),
        ([cells(6, 1, 9, 4)], "miss the tissue"),
    ],
)
def test_outlines_that_do_not_fit_are_never_used(tiled, tmp_path, rings, cause):
    with pytest.raises(OutlineError, match=cause):
        labels(qupath(tmp_path / "a.geojson", *map(feature, rings)), tiled)


def test_a_loose_ring_around_the_tissue_is_accepted(tiled, tmp_path):
    assert labels(qupath(tmp_path / "a.geojson", feature(cells(-0.5, -0.5, 10, 6))), tiled).all()


def test_each_program_is_read_in_its_own_frame(tmp_path):
    cropped, full = cells(2, 1, 4, 2), cells(2 + 3, 1 + 2, 4 + 3, 2 + 2)
    files = [
        (qupath(tmp_path / "a.geojson", feature(cropped)), DEFAULTS),
        (imagescope(tmp_path / "a.annotations", {"": [("Polygon", 0, cropped)]}, vertex="V"), DEFAULTS),
        (asap(tmp_path / "a.xml", ("Polygon", "None", full)), DEFAULTS),
        (imagescope(tmp_path / "b.xml", {"": [(0, 0, full)]}), DEFAULTS),
        (qupath(tmp_path / "no-crop.geojson", feature(full)), OutlineOptions(origin="full")),
    ]
    with open_tiles(SlideSource(bounded_slide(tmp_path / "a.scn", (3 * TILE, 2 * TILE))), SPEC) as bounded:
        assert bounded.slide.offset == (3 * TILE, 2 * TILE)
        for path, options in files:
            assert labels(path, bounded, options).tolist() == [[0, 1, 1, 0], [0] * 4, [0] * 4, [0] * 4], path


def test_ndpa_is_placed_from_the_middle_of_the_glass(shared, tmp_path):
    """The table's scale must not move it: NDP.view used the scanner's."""
    with open_slide(SlideSource(shared / "data/slides/hamamatsu/test3-DAPI-2-(387).ndpi", 0.5)) as slide:
        x, y = (float(slide.properties[f"hamamatsu.{axis}OffsetFromSlideCentre"]) for axis in "XY")
        path = ndpa(tmp_path / "a.ndpa", box(x, y, x + 228_200, y + 114_100))
        (region,) = place_outlines(read_outlines(path), slide, DEFAULTS).regions
    assert region.shape.bounds == pytest.approx((1984, 2432, 2984, 2932), abs=3)


def test_ndpa_needs_a_slide_that_knows_its_place_on_the_glass(tiled, tmp_path):
    with pytest.raises(OutlineError, match="original .ndpi"):
        labels(ndpa(tmp_path / "a.ndpa", box(0, 0, 9, 9)), tiled)


def test_graded_regions_grade_tiles_and_a_focus_wins_over_the_region_around_it(tiled, tmp_path):
    path = qupath(
        tmp_path / "a.geojson",
        feature(cells(1, 1, 5, 4), name="Tumour"),
        feature(cells(1, 1, 5, 3), name="Moderately differentiated"),
        feature(cells(1, 1, 2.6, 2), name="Tumor: well"),
        feature(cells(3.6, 2, 5, 3), name="Grade 3"),
    )
    expected = [[1, 1, 2, 2], [2, 2, 2, 3], [np.nan] * 4, [0] * 4]
    np.testing.assert_array_equal(labels(path, tiled, function=grade_tiles), expected)
    assert np.isnan(labels(path, tiled, DEFAULTS, False, function=grade_tiles)[3]).all()
