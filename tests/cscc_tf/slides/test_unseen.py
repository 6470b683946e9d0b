import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter

from cscc_tf.networks.survey import pack_tiles, unpack_grid
from cscc_tf.slides.synthetic_tissue import GLASS, write_slide
from cscc_tf.slides.unseen import UnseenTissue
from tests.support.slide_files import SIZE, grid_of, planned, section

PLAN = ("." * 6, *[".####."] * 4, "." * 6)
PICTURE = section(*PLAN)
TOP_HALF = planned(*PLAN)[:8]


def unseen_cells(picture, folder):
    grid = grid_of(write_slide(folder / "a.svs", picture.astype(np.uint8)))
    stored = unpack_grid(pack_tiles(grid, np.zeros(9)))
    return sorted(
        ((xy // SIZE).tolist() for tiles in stored.unseen().tiles.values() for xy in tiles),
        key=lambda c: c[::-1],
    )


@pytest.mark.parametrize("light", [0, 0.05, 0.2, (0.43, 0.16, 0.63), (0.16, 0.6, 0.35)])
def test_tissue_under_a_mark_is_counted_however_opaque(tmp_path, light):
    picture = PICTURE.astype(float)
    picture[SIZE : 3 * SIZE] *= light
    # Glass under a nearly opaque mark cannot be told from tissue.
    assert [cell for cell in unseen_cells(picture, tmp_path) if 0 < cell[0] < 5] == TOP_HALF


@pytest.mark.parametrize("light", [0, (0.43, 0.16, 0.63), (0.16, 0.43, 0.8)])
def test_marks_on_glass_hide_nothing(tmp_path, light):
    picture = np.pad(PICTURE, ((0, 0), (0, 5 * SIZE), (0, 0)), constant_values=GLASS).astype(float)
    picture[:, 6 * SIZE + 70 : 9 * SIZE + 30] *= light
    assert unseen_cells(picture, tmp_path) == []


@pytest.mark.parametrize("gain", [(1, 1, 1), (2.2, 1.4, 0.4)])
@pytest.mark.parametrize("radius", [6, 40])
def test_tissue_far_out_of_focus_is_not_taken_for_ink_on_glass(tmp_path, gain, radius):
    picture = (GLASS * (PICTURE / GLASS) ** gain).astype(np.uint8)
    top = np.s_[SIZE : 3 * SIZE, SIZE : 5 * SIZE]
    picture[top] = Image.fromarray(picture[top]).filter(ImageFilter.GaussianBlur(radius))
    assert len(unseen_cells(picture, tmp_path)) >= len(TOP_HALF)


def test_a_speck_far_from_tumour_is_not_suspect_and_a_patch_is():
    cells = np.argwhere(np.ones((20, 20)))
    speck, patch = (cells == (3, 3)).all(1), (cells >= 14).all(1)
    unseen = UnseenTissue(100, {"blur": 100 * cells[speck], "pen": 100 * cells[patch]})
    seen = 100 * cells[~speck & ~patch]
    suspect = unseen.suspect(seen)
    assert list(suspect.tiles) == ["pen"] and 30 <= len(suspect) <= 36
    assert "blur" in unseen.suspect(seen, tumour=np.array([[500, 300]])).tiles
    assert unseen.what_to_rescan("a.svs") == (
        "a.svs has tiles of tissue that were not scored (36 under marker pen, 1 out of focus) within "
        "x 300 to 2000 and y 300 to 2000 px: clean the pen off and rescan it in focus."
    )


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (lambda x, y: (x + 3 * y) % 10 == 0, False),  # specks, a tenth in all
        (lambda x, y: (x == 9) | (x == 10), False),  # a thin stroke
        (lambda x, y: (x > 13) & (y > 13), True),
        (lambda x, y: (x + y) % 3 == 0, True),
    ],
)
def test_a_patch_or_very_many_specks_could_hide_a_region(where, expected):
    cells = np.argwhere(np.ones((20, 20)))
    hidden = where(*cells.T)
    assert UnseenTissue(1, {"blur": cells[hidden]}).could_hide_a_region(cells[~hidden]) == expected


def test_tissue_that_only_the_overview_shows_is_counted(tmp_path):
    wiped = PICTURE.copy()
    wiped[SIZE : 3 * SIZE] = 255
    options = {"photometric": "rgb", "tile": (64, 64), "description": "Aperio\n|MPP = 0.5", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        for image, factor in ((wiped, 1), (wiped, 4), (PICTURE, 8)):
            tiff.write(np.asarray(Image.fromarray(image).reduce(factor)), **options)
    assert (grid_of(tmp_path / "a.svs").obscured["flat"] // SIZE).tolist() == TOP_HALF
