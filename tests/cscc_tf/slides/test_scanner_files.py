"""Public files from real scanners: each gives tiles, or a message naming the cause."""

import numpy as np
import openslide
import pytest
import tifffile

from cscc_tf.slides.reader import SlideError, SlideSource, open_slide
from cscc_tf.slides.tiles import TileSpec, find_tiles
from tests.support.slide_files import difference, grid_of, tiles_of

SKIN = "aperio/CMU-1-Small-Region.svs"
UNSCALED = "aperio/tcga-cr-7395-01a-01-ts1.svs"
FAINT_IHC = "aperio/1065626.svs"
DICOM = "dicom/multi_frame_jpeg_camelyon_challenge_image.dcm"
OME = "not-openslide/OS-1-detail.ome.tif"


@pytest.fixture
def slides(shared):
    return shared / "data" / "slides"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        (UNSCALED, "does not state its scale.*--mpp"),
        (FAINT_IHC, "immunohistochemistry"),
        ("hamamatsu/test3-DAPI-2-(387).ndpi", "fluorescence"),
        (DICOM, "28.97 µm per pixel.*--mpp"),
        ("generic-tiff/boxes.tiff", "352.8 µm per pixel.*--mpp"),
        ("generic-tiff/test-mask.tif", "too coarse"),
    ],
)
def test_refusals_name_their_cause(slides, name, cause):
    with pytest.raises(SlideError, match=cause):
        grid_of(slides / name, TileSpec())


def test_skin_is_found_and_decoded_as_openslide_does(slides):
    assert grid_of(slides / SKIN, TileSpec()).extent == 513
    assert len(tiles_of(slides / SKIN, TileSpec())) == 8
    with open_slide(SlideSource(slides / SKIN)) as ours, openslide.OpenSlide(slides / SKIN) as theirs:
        expected = theirs.read_region((0, 700), 0, (2220, 2220)).convert("RGB")
        assert np.array_equal(ours.read(0, 700, 2220, 2220), expected)


def test_faint_fragments_are_found_and_glass_is_not(slides):
    with open_slide(SlideSource(slides / FAINT_IHC)) as slide:
        grid = find_tiles(slide, TileSpec(size=224))
        assert 12 <= len(grid) <= 30
        assert all(slide.read(x, y, grid.extent, 56).mean() < 243 for x, y in grid.xy)


def test_a_given_scale_makes_jpeg_2000_and_dicom_usable(slides):
    assert len(grid_of(slides / UNSCALED, TileSpec(), mpp=0.5)) == 35
    with open_slide(SlideSource(slides / DICOM, 0.5)) as slide:
        assert slide.format == "dicom" and len(find_tiles(slide, TileSpec(size=64))) > 10


def test_ome_tiff_from_qupath(slides):
    with open_slide(SlideSource(slides / OME)) as slide:
        assert slide.mpp == pytest.approx(0.2271, abs=1e-4)
        assert difference(slide.read(0, 0, 1101, 1101), tifffile.imread(slides / OME)) == 0
    assert len(tiles_of(slides / OME, TileSpec(size=224))) == 4
