import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from cscc_tf.slides import openslide_format, tiff_blocks
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.reader import DamagedRegion, SlideError, SlideSource, open_slide
from cscc_tf.slides.synthetic_tissue import GLASS, write_slide
from cscc_tf.slides.tiles import TileSpec, open_tiles
from tests.support.slide_files import (
    RAW,
    SIZE,
    SPEC,
    corrupt,
    difference,
    grid_of,
    planned,
    section,
    swapped_profile,
    tiles_of,
    write_mirax,
    write_tiff,
)

PLAN = ("....", ".##.", ".##.", "....")
PICTURE = section(*PLAN)
FULL = section(*["######"] * 6)


@pytest.fixture(scope="module")
def aperio(tmp_path_factory):
    return write_slide(tmp_path_factory.mktemp("slide") / "a.svs", FULL)


@pytest.fixture(params=["direct", "openslide"])
def decoder(request, monkeypatch):
    """Runs a test on the direct path, and on the one that other vendors' files take."""
    if request.param == "openslide":
        monkeypatch.setattr(openslide_format, "PLAIN_TIFF_VENDORS", ())


def whole(path, mpp=None):
    with open_slide(SlideSource(path, mpp)) as slide:
        return slide.read(0, 0, slide.dimensions[0], slide.dimensions[0])


@given(x=st.integers(-100, 800), y=st.integers(-100, 800), side=st.integers(1, 400))
def test_any_region_has_openslides_pixels(aperio, x, y, side):
    with open_slide(SlideSource(aperio)) as ours, openslide.OpenSlide(aperio) as theirs:
        expected = np.array(theirs.read_region((x, y), 0, (side, side)))
        expected[expected[..., 3] == 0] = 255
        assert np.array_equal(ours.read(x, y, side, side), expected[..., :3])


def test_a_smaller_size_is_the_same_field(aperio, decoder):
    with open_slide(SlideSource(aperio)) as slide:
        full = slide.read(256, 128, 256, 256)
        for size, tolerance in ((128, 2.5), (64, 7), (32, 6)):
            factor = 256 // size
            averaged = full.reshape(size, factor, size, factor, 3).mean((1, 3))
            assert difference(slide.read(256, 128, 256, size), averaged) < tolerance
            overview, damaged = slide.overview((256, 128, 512, 384), (size, size))
            assert difference(overview, averaged) < tolerance and not damaged.any()


def test_a_file_that_misstates_its_colour_space_reads_as_in_openslide(tmp_path):
    blocks = (imagecodecs.jpeg8_encode(FULL[:SIZE, :SIZE].copy(), subsampling="444") for _ in range(4))
    options = {"compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}, "subsampling": (1, 1)}
    path = write_tiff(tmp_path / "a.tif", blocks, block=SIZE, shape=(256, 256, 3), **options)
    expected = openslide.OpenSlide(path).read_region((0, 0), 0, (256, 256)).convert("RGB")
    assert np.array_equal(whole(path), expected)


@pytest.mark.parametrize("mpp", [None, 352.8, 0.025, 29])
def test_a_missing_or_absurd_scale_is_never_guessed(tmp_path, mpp):
    path = write_slide(tmp_path / "a.svs", PICTURE, mpp=mpp)
    with pytest.raises(SlideError, match=r"a\.svs.*`mpp` column.*--mpp"):
        open_slide(SlideSource(path))
    assert grid_of(path, mpp=0.5).cells.tolist() == planned(*PLAN)


@pytest.mark.parametrize("mpp", [0, -0.5, float("nan"), 40])
def test_a_given_scale_is_checked_too(aperio, mpp):
    with pytest.raises(SlideError, match="the given scale"):
        open_slide(SlideSource(aperio, mpp))


def test_oblong_pixels_are_refused(tmp_path):
    with pytest.raises(SlideError, match="not square"):
        whole(write_tiff(tmp_path / "a.tif", PICTURE, resolution=(2e4, 3e4)))


@pytest.mark.parametrize(
    ("image", "axes", "options"),
    [
        (PICTURE, "YXS", {"photometric": "rgb", "tile": (64, 64)}),
        (PICTURE, "YXS", {"photometric": "rgb", "rowsperstrip": 100}),
        (PICTURE.transpose(2, 0, 1), "SYX", {"photometric": "rgb", "planarconfig": "separate"}),
        (PICTURE.transpose(2, 0, 1), "CYX", {"photometric": "minisblack", "tile": (96, 96)}),
    ],
)
def test_ome_tiff_in_each_layout(tmp_path, image, axes, options):
    scale = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}
    path = tmp_path / "a.ome.tif"
    tifffile.imwrite(path, image, compression="lzw", metadata={"axes": axes, **scale}, **options)
    assert np.array_equal(whole(path), PICTURE)
    assert grid_of(path).cells.tolist() == planned(*PLAN)


def test_an_ome_pyramid_is_used_and_its_label_is_not(tmp_path):
    options = {"photometric": "rgb", "tile": (64, 64), "compression": "jpeg"}
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(np.zeros((600, 600, 3), np.uint8), metadata={"Name": "label"}, **options)
        tiff.write(PICTURE, subifds=1, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}, **options)
        tiff.write(np.full((128, 128, 3), 77, np.uint8), subfiletype=1, **options)
    with open_slide(SlideSource(tmp_path / "a.ome.tif")) as slide:
        assert (slide.dimensions, slide.mpp) == ((512, 512), 0.5)
        assert (slide.overview((0, 0, 512, 512), (128, 128))[0] == 77).all()


def test_a_tiff_in_strips_opens(tmp_path):
    assert np.array_equal(whole(write_tiff(tmp_path / "a.tif", PICTURE, block=None)), PICTURE)


def test_sixteen_bit_channels_are_named(tmp_path):
    tifffile.imwrite(tmp_path / "a.ome.tif", np.zeros((2, 64, 64), np.uint16), metadata={"axes": "CYX"})
    with pytest.raises(SlideError, match="uint16.*fluorescence"):
        whole(tmp_path / "a.ome.tif", 0.5)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.isyntax", "Philips iSyntax"),
        ("a.CZI", "Zeiss CZI"),
        ("a.vsi", "Olympus"),
        ("a.svs", "not a slide"),
    ],
)
def test_an_unreadable_format_is_named(tmp_path, name, cause):
    (tmp_path / name).write_bytes(b"something else")
    with pytest.raises(SlideError, match=cause):
        whole(tmp_path / name)


def test_a_leica_file_without_its_objective_does_not_crash_the_process(tmp_path):
    def leica(objective):
        description = (
            '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
            '<collection sizeX="512000" sizeY="512000"><image><pixels sizeX="512" sizeY="512">'
            '<dimension sizeX="512" sizeY="512" r="0" ifd="0"/></pixels>'
            '<view sizeX="256000" sizeY="256000" offsetX="64000" offsetY="0"/>'
            f"<scanSettings><objectiveSettings>{objective}</objectiveSettings><illuminationSettings>"
            "<illuminationSource>brightfield</illuminationSource></illuminationSettings></scanSettings>"
            "</image></collection></scn>"
        )
        return write_tiff(tmp_path / "a.scn", PICTURE, description=description)

    assert grid_of(leica("<objective>20</objective>")).cells.tolist() == [[2, 1], [3, 1], [2, 2], [3, 2]]
    with pytest.raises(SlideError, match="names no objective"):
        grid_of(leica(""))


def test_a_missing_file_or_a_folder(tmp_path):
    with pytest.raises(SlideError, match="does not exist"):
        whole(tmp_path / "a.svs")
    with pytest.raises(SlideError, match="cannot be read"):
        whole(tmp_path)


@pytest.mark.parametrize("kept", [0, 0.0001, 0.002, 0.5, 0.93, 0.999])
def test_a_truncated_file_is_called_truncated(aperio, tmp_path, kept):
    data = aperio.read_bytes()
    (tmp_path / "a.svs").write_bytes(data[: int(kept * len(data))])
    with pytest.raises(SlideError, match="truncated"):
        whole(tmp_path / "a.svs")


@given(
    changes=st.lists(st.tuples(st.integers(4, 330), st.integers(0, 255)), min_size=1, max_size=4),
    ome=st.booleans(),
)
def test_a_mangled_header_gives_tiles_or_a_slide_error(tmp_path_factory, changes, ome):
    path = tmp_path_factory.mktemp("mangled") / ("a.ome.tif" if ome else "a.tif")
    write_tiff(path, FULL[:256, :256], block=SIZE, compression="jpeg", metadata={} if ome else None)
    data = bytearray(path.read_bytes())
    for place, value in changes:
        data[place] = value
    path.write_bytes(data)
    try:
        assert len(fingerprint(path)) == 64
        assert all(tile is None or tile.shape == (SIZE, SIZE, 3) for tile in tiles_of(path, mpp=0.5))
    except SlideError as error:
        assert str(path) in str(error)


def test_one_corrupt_block_loses_only_its_own_tiles(tmp_path, decoder):
    path = write_slide(tmp_path / "a.svs", FULL)
    sound = tiles_of(path, RAW)
    corrupt(path, [3])
    with open_tiles(SlideSource(path), RAW) as tiles, ThreadPoolExecutor(4) as pool:
        read = list(pool.map(tiles.read, range(len(tiles))))
        assert [index for index, tile in enumerate(read) if tile is None] == [5, 11]
        assert all(
            tile is None or np.array_equal(tile, before) for tile, before in zip(read, sound, strict=True)
        )
        tiles.check_losses(2)
        with pytest.raises(DamagedRegion):
            tiles.slide.read(700, 0, 60, 60)


def test_a_file_that_vanishes_is_not_a_few_lost_tiles(tmp_path, monkeypatch):
    monkeypatch.setattr(openslide_format, "PLAIN_TIFF_VENDORS", ())
    path = write_slide(tmp_path / "a.svs", FULL)
    corrupt(path, [3])
    with open_tiles(SlideSource(path), RAW) as tiles:
        path.write_bytes(b"")
        with pytest.raises(SlideError, match="cannot be read.*drive"):
            tiles.read(5)


def test_a_corrupt_reduced_level_loses_nothing(tmp_path, decoder):
    path = write_slide(tmp_path / "a.svs", PICTURE)
    corrupt(path, [0], page=1)
    assert grid_of(path).cells.tolist() == planned(*PLAN)


def test_damage_in_the_only_level_is_counted(tmp_path, decoder):
    path = write_tiff(tmp_path / "a.tif", section(*["#" * 8] * 8), block=SIZE, compression="jpeg")
    corrupt(path, [0])
    grid = grid_of(path)
    assert [0, 0] in grid.rejected["unreadable"].tolist()
    assert len(grid) >= 60 and len(grid) + len(grid.rejected["unreadable"]) == 64


@pytest.mark.parametrize("downsamples", [(1,), (1, 4)])
def test_a_slide_that_lost_many_tiles_is_excluded(tmp_path, decoder, downsamples):
    path = write_slide(tmp_path / "a.svs", FULL, downsamples=downsamples)
    corrupt(path, range(4, 10))
    with pytest.raises(SlideError, match="tiles are damaged"):
        grid_of(path)


def test_unscanned_blocks_are_background(tmp_path, decoder):
    tissue = imagecodecs.jpeg8_encode(FULL[:SIZE, :SIZE].copy())
    blocks = (tissue if cell == "#" else b"" for cell in "".join(PLAN))
    path = write_tiff(tmp_path / "a.tif", blocks, block=SIZE, shape=PICTURE.shape, compression="jpeg")
    grid = grid_of(path)
    assert (grid.cells.tolist(), grid.rejected) == (planned(*PLAN), {})
    assert (whole(path)[:SIZE] == 255).all()


def test_mirax_has_scan_bounds_and_transparent_surroundings(tmp_path):
    block = FULL[:SIZE, :SIZE]
    path = write_mirax(tmp_path / "a.mrxs", {(2, 1): block, (3, 1): block}, 5, 3)
    with open_tiles(SlideSource(path), RAW) as tiles:
        assert (tiles.slide.format, tiles.slide.offset) == ("mirax", (256, 128))
        assert (tiles.grid.xy.tolist(), tiles.grid.rejected) == ([[256, 128], [384, 128]], {})
        assert np.array_equal(tiles.read(1), block)


@pytest.mark.parametrize("spec", [RAW, SPEC])
@pytest.mark.parametrize("scattered", [False, True])
def test_an_icc_profile_is_converted_to_srgb(tmp_path, spec, scattered):
    plain = write_tiff(tmp_path / "plain.tif", PICTURE)
    profiled = write_tiff(tmp_path / "icc.tif", PICTURE[..., ::-1], iccprofile=swapped_profile())
    assert difference(tiles_of(profiled, spec, scattered=scattered), tiles_of(plain, spec)) < 0.2


def test_a_broken_icc_profile_is_not_ignored(tmp_path):
    with pytest.raises(SlideError, match="ICC"):
        whole(write_tiff(tmp_path / "a.tif", PICTURE, iccprofile=b"not a profile" * 20))


def test_label_and_macro_are_never_decoded(tmp_path):
    def write(name, label):
        path = write_slide(tmp_path / name, PICTURE)
        for kind, code in (("label", 1), ("macro", 9)):
            options = {
                "description": f"Aperio Image Library\n{kind} 64x64",
                "subfiletype": code,
                "metadata": None,
            }
            tifffile.imwrite(path, label, append="force", compression="lzw", photometric="rgb", **options)
        return path

    named, wiped = write("a.svs", FULL[:64, :64]), write("b.svs", FULL[64:128, :64])
    corrupt(wiped, [0], page=3)
    corrupt(wiped, [0], page=4)
    assert set(openslide.OpenSlide(named).associated_images) == {"label", "macro"}
    assert fingerprint(named) == fingerprint(wiped)
    assert np.array_equal(tiles_of(named), tiles_of(wiped))


def test_a_single_level_giant_is_read_in_bounded_memory(tmp_path):
    glass = imagecodecs.zlib_encode(np.full((1024, 1024, 3), GLASS, np.uint8))
    tissue = imagecodecs.zlib_encode(np.tile(FULL[:512, :512], (2, 2, 1)))
    blocks = (tissue if index == 98 * 90 + 80 else glass for index in range(98 * 98))
    path = write_tiff(tmp_path / "a.tif", blocks, block=1024, shape=(100_000, 100_000, 3), bigtiff=True)
    tracemalloc.start()
    grid = grid_of(path, TileSpec())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert grid.cells.tolist() == [[160, 180], [161, 180], [160, 181], [161, 181]]
    assert peak < 2**30


def test_the_block_cache_keeps_the_latest_within_its_size():
    decoded = []

    def read(key, share):
        block = np.broadcast_to(np.uint8(0), int(share * tiff_blocks.CACHE_BYTES))
        tiff_blocks._recent_block(key, lambda: decoded.append(key) or block)

    for key in "abacab":
        read(key, 0.4)
    for key in "zz":
        read(key, 2)
    assert "".join(decoded) == "abcbz"


def test_limits_on_slide_size(tmp_path):
    blocks = (b"" for _ in range(80 * 80))
    path = write_tiff(tmp_path / "a.tif", blocks, block=1024, shape=(81_920, 81_920, 3))
    with pytest.raises(SlideError, match="20,000 mm²"):
        open_slide(SlideSource(path, 2))
    with pytest.raises(SlideError, match="tile positions exceed"):
        grid_of(path, TileSpec(size=16))
