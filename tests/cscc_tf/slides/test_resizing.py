import numpy as np
import pytest

from cscc_tf.slides import resizing
from cscc_tf.slides.colour import with_spare_byte
from cscc_tf.slides.synthetic_tissue import paint_tile


@pytest.mark.parametrize("side", [50, 70, 141])
def test_both_libraries_resample_alike(side, monkeypatch):
    pytest.importorskip("cykooz_resizer")
    tile = with_spare_byte(paint_tile("poor", side))
    tile[..., 3] = 0  # The spare byte is not an opacity.
    quick = resizing.bicubic(tile, 64).astype(int)
    monkeypatch.setattr(resizing, "simd", None)
    errors = np.abs(quick - resizing.bicubic(tile, 64))[..., :3]
    assert errors.max() <= 2 and errors.mean() < 0.5


def test_detail_too_fine_for_the_tile_is_averaged_and_not_aliased():
    stripes = np.zeros((141, 141, 4), np.uint8)
    stripes[:, ::2] = 200
    assert np.abs(resizing.bicubic(stripes, 64)[:, 2:-2].astype(int) - 100).max() <= 3
