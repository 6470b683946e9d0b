import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydantic import ValidationError
from scipy.optimize import nnls

from cohorts.errors import InputError
from cscc_tf.core.settings import Settings
from cscc_tf.slides import macenko
from cscc_tf.slides.reader import SlideError, SlideSource
from cscc_tf.slides.stain import DEFAULT_REFERENCES, estimate_stain, fit_reference, normaliser
from cscc_tf.slides.synthetic_tissue import GLASS, paint_tile, write_slide
from cscc_tf.slides.tiles import StainSpec, TileSpec, open_tiles
from tests.support.slide_files import RAW, SIZE, SPEC, difference, grid_of, section, tiles_of, write_tiff

PICTURE = section("....", ".###", ".###")
HAEMATOXYLIN, EOSIN, DAB = (0.65, 0.70, 0.29), (0.07, 0.99, 0.11), (0.27, 0.57, 0.78)


def staintools():
    return pytest.importorskip("staintools", exc_type=ImportError)


def plain_macenko(tile):
    """The authors' steps in float64 on every pixel, with nothing shared with the product."""
    light = np.clip(tile.reshape(-1, 3) * (255 / np.percentile(tile, 90)), 0, 255)
    density = -np.log(np.maximum(light, 1) / 255)
    stained = density[(density > 0.15).any(1)]
    plane = np.linalg.eigh(np.cov(stained.T))[1][:, [2, 1]]
    plane *= np.sign(plane[0])
    projected = stained @ plane
    ends = np.percentile(np.arctan2(projected[:, 1], projected[:, 0]), [1, 99])
    stains = np.array(sorted((plane @ [np.cos(end), np.sin(end)] for end in ends), key=lambda v: -v[0]))
    amounts = np.linalg.lstsq(stains.T, density.T)[0].T
    alone = np.maximum(density @ stains.T, 0)
    alone[np.arange(len(alone)), alone.argmin(1)] = 0
    amounts = np.where((amounts >= 0).all(1, keepdims=True), amounts, alone)
    amounts *= np.array([2.366, 1.058]) / np.percentile(amounts, 99, axis=0)
    reference = np.array([[0.5085, 0.7494, 0.4242], [0.0626, 0.8224, 0.5654]])
    return (255 * np.exp(-amounts @ reference)).reshape(tile.shape)


def stained_with(*dyes):
    """A tile-sized patchwork of (vector, amount) dyes, on glass."""
    rng = np.random.default_rng(0)
    patches = rng.random((len(dyes), 32, 32)).repeat(8, 1).repeat(8, 2) ** 2
    density = sum(patch[..., None] * dye * amount for patch, (dye, amount) in zip(patches, dyes, strict=True))
    light = GLASS * np.exp(-density) + rng.normal(0, 1, (256, 256, 3))
    return np.pad(light.astype(np.uint8), ((SIZE, 0), (0, 0), (0, 0)), constant_values=GLASS)


@pytest.mark.parametrize("scope", ["tile", "slide"])
def test_normalisation_follows_the_authors_steps(tmp_path, scope):
    tile = paint_tile("well", 512)
    spec = TileSpec(stain=StainSpec(scope=scope))
    assert difference(tiles_of(write_tiff(tmp_path / "a.tif", tile), spec)[0], plain_macenko(tile)) < 1


def test_real_cscc_tiles_follow_the_authors_steps(shared, tmp_path):
    images = [
        np.asarray(Image.open(path)) for path in sorted((shared / "data/tiles/cscc_sccnet").glob("*.jpg"))
    ]
    ours = tiles_of(
        write_tiff(tmp_path / "a.tif", np.hstack(images)), TileSpec(stain=StainSpec(scope="tile"))
    )
    assert len(ours) == 7
    assert max(difference(tile, plain_macenko(image)) for tile, image in zip(ours, images, strict=True)) < 1


@pytest.mark.parametrize("method", ["macenko", "vahadane", "reinhard"])
def test_default_references_are_the_authors_tile(shared, method):
    if method != "macenko":
        staintools()
    fitted = fit_reference(method, shared / "data/tiles/cscc_sccnet/Norm_tile.jpg")
    assert fitted == pytest.approx(DEFAULT_REFERENCES[method], abs=0.02 if method == "vahadane" else 0.005)


@given(seed=st.integers(0, 9999))
def test_the_closed_form_is_non_negative_least_squares(seed):
    rng = np.random.default_rng(seed)
    stains = rng.normal(size=(2, 3))
    stains /= np.linalg.norm(stains, axis=1, keepdims=True)
    density = rng.normal(size=(3, 20)).astype(np.float32)
    expected = [nnls(stains.T, pixel)[0] for pixel in density.T]
    assert np.transpose(macenko.concentrations(density, *stains)) == pytest.approx(
        np.array(expected), abs=1e-3
    )


def test_stain_vectors_agree_with_staintools():
    tools, tile = staintools(), paint_tile("moderate", 128)
    tile = np.minimum(tile * (255 / np.percentile(tile, 90)), 255).astype(np.uint8)
    for method, extractor in (
        ("macenko", tools.MacenkoStainExtractor),
        ("vahadane", tools.VahadaneStainExtractor),
    ):
        ours = np.reshape(estimate_stain(method, tile.reshape(-1, 3))[:6], (2, 3))
        assert (ours * extractor.get_stain_matrix(tile.copy())).sum(1).min() > 0.995


def test_reinhard_is_staintools_transform():
    reinhard, tile, target = (
        staintools().ReinhardColorNormalizer(),
        paint_tile("well", 64),
        paint_tile("poor", 64),
    )
    reinhard.fit(target)
    own, reference = (estimate_stain("reinhard", image.reshape(-1, 3)) for image in (tile, target))
    ours = normaliser("reinhard", own, reference)(tile.reshape(-1, 3)).reshape(tile.shape)
    assert difference(ours, reinhard.transform(tile)) < 0.05


@pytest.mark.parametrize("method", ["macenko", "vahadane", "reinhard"])
@pytest.mark.parametrize("scope", ["slide", "tile"])
def test_two_laboratories_come_closer_and_repeatably(tmp_path, method, scope):
    if method != "macenko":
        staintools()
    here, there = (
        write_tiff(tmp_path / f"{gain[0]}.tif", paint_tile("well", SIZE, gain=gain))
        for gain in ((1, 1, 1), (0.6, 0.7, 0.65))
    )
    spec = TileSpec(size=SIZE, stain=StainSpec(method=method, scope=scope))
    first = tiles_of(here, spec)
    assert (
        difference(first, tiles_of(there, spec)) < difference(tiles_of(here, RAW), tiles_of(there, RAW)) / 4
    )
    assert np.array_equal(first, tiles_of(here, spec))


def test_pixels_do_not_depend_on_path_order_threads_or_memory(tmp_path):
    path = write_slide(tmp_path / "a.svs", PICTURE)
    expected = tiles_of(path)
    assert np.array_equal(tiles_of(path, scattered=True), expected)
    copy = SlideSource(shutil.copy(path, tmp_path / "b.svs"))
    with open_tiles(copy, SPEC, grid_of(path)) as tiles, ThreadPoolExecutor(3) as pool:
        assert np.array_equal(list(pool.map(tiles.read, range(6)[::-1])), expected[::-1])
        assert tiles.read(0, 64).shape == (64, 64, 3)


@pytest.mark.parametrize("method", ["macenko", "reinhard", "none"])
@pytest.mark.parametrize("scope", ["slide", "tile"])
def test_a_slide_opened_with_its_known_stain_gives_the_same_pixels(tmp_path, method, scope):
    source = SlideSource(write_slide(tmp_path / "a.svs", PICTURE))
    spec = TileSpec(size=SIZE, stain=StainSpec(method=method, scope=scope))
    with open_tiles(source, spec) as first, open_tiles(source, spec, first.grid, first.stain) as again:
        assert first.read(3) is not None and np.array_equal(first.read(3), again.read(3))


def test_the_stain_is_measured_without_normalising_and_ignores_margin_ink(tmp_path):
    inked = PICTURE.copy()
    inked[SIZE:, SIZE : SIZE + 12] = (30, 140, 130)
    stains = []
    for name, picture, spec in (("a", PICTURE, SPEC), ("b", PICTURE, RAW), ("c", inked, SPEC)):
        with open_tiles(SlideSource(write_tiff(tmp_path / f"{name}.tif", picture)), spec) as tiles:
            stains.append(tiles.stain)
    assert np.array_equal(stains[0], stains[1])
    assert stains[2][:6] == pytest.approx(stains[0][:6], abs=0.02)


def test_what_cannot_be_normalised_is_never_passed_on_raw(tmp_path):
    picture = section("#" * 12)
    two_colours = np.indices((SIZE, SIZE)).sum(0)[..., None] // 5 % 2
    picture[:, :SIZE] = np.where(two_colours, (200, 120, 180), GLASS)
    per_tile = TileSpec(size=SIZE, stain=StainSpec(scope="tile"))
    lost = [tile is None for tile in tiles_of(write_tiff(tmp_path / "a.tif", picture), per_tile)]
    assert lost == [True] + [False] * 11
    with pytest.raises(SlideError, match="cannot be normalised, because the two stain vectors coincide"):
        grid_of(write_tiff(tmp_path / "b.tif", picture[:, :SIZE]))


@pytest.mark.parametrize("value", [0, 128, 255])
def test_blank_pixels_have_no_stain(value):
    with pytest.raises(macenko.StainError):
        macenko.estimate(np.full((500, 3), value, np.uint8))


@pytest.mark.parametrize("spec", [SPEC, RAW])
@pytest.mark.parametrize(
    "dyes", [[(HAEMATOXYLIN, 0.8), (DAB, 1.5)], [(HAEMATOXYLIN, 0.8), (DAB, 0.4)], [(HAEMATOXYLIN, 0.8)]]
)
def test_immunohistochemistry_is_refused_with_the_reason(tmp_path, spec, dyes):
    path = write_tiff(tmp_path / "a.tif", stained_with(*dyes))
    with pytest.raises(SlideError, match="immunohistochemistry"):
        grid_of(path, spec)
    assert len(grid_of(path, TileSpec(size=SIZE, stain=StainSpec(method="none", require_he=False)))) == 4


@pytest.mark.parametrize(
    "dyes", [[(HAEMATOXYLIN, 0.25), (EOSIN, 0.2)], [(HAEMATOXYLIN, 1), (EOSIN, 1), (DAB, 0.5)]]
)
def test_faint_or_pigmented_he_passes(tmp_path, dyes):
    assert len(grid_of(write_tiff(tmp_path / "a.tif", stained_with(*dyes)))) == 4


@pytest.mark.parametrize("colour", [(0, 0, 1), (1, 0, 1), (1, 0.2, 0.8)])
@pytest.mark.parametrize("plan", [("....", ".##."), ("##",)])
def test_fluorescence_is_refused(tmp_path, colour, plan):
    glow = (GLASS - section(*plan)[..., 1:2].astype(float)).clip(0) * colour
    with pytest.raises(SlideError, match="fluorescence"):
        grid_of(write_tiff(tmp_path / "a.tif", glow.astype(np.uint8)))


def test_settings_override_the_callers_defaults():
    grading = TileSpec.of(Settings(), 448, "none", reject_flat=True)
    assert (grading.size, grading.stain.method, grading.tissue.min_entropy) == (448, "none", 3)
    chosen = Settings().updated({"tile.size": 224, "stain.method": "macenko", "stain.scope": "tile"})
    spec = TileSpec.of(chosen, 448, "none")
    assert (spec.size, spec.stain.method, spec.stain.scope) == (224, "macenko", "tile")
    with pytest.raises(ValidationError, match="not one for reinhard"):
        StainSpec(method="reinhard", reference=spec.stain.reference)


def test_a_named_reference_is_stored_as_numbers(tmp_path):
    tile = paint_tile("poor", SIZE, gain=(1.3, 1, 0.8))
    tile[:20] = GLASS
    Image.fromarray(tile).save(tmp_path / "target.png")
    spec = TileSpec.of(Settings().updated({"stain.reference": tmp_path / "target.png"}), SIZE)
    assert "target" not in spec.model_dump_json()
    assert TileSpec.model_validate_json(spec.model_dump_json()) == spec
    brightened = np.minimum(tile * (255 / np.percentile(tile, 90)), 255)
    path = write_tiff(tmp_path / "a.tif", tile)
    assert difference(tiles_of(path, spec)[0], brightened) < 3 < difference(tiles_of(path)[0], brightened)


def test_a_missing_or_blank_reference(tmp_path):
    Image.new("RGB", (64, 64), "white").save(tmp_path / "blank.png")
    for name in ("missing.png", "blank.png"):
        with pytest.raises(InputError, match=f"stain.reference .*{name}"):
            TileSpec.of(Settings().updated({"stain.reference": tmp_path / name}))


def test_a_missing_extra_stops_the_run_and_not_just_the_slide(monkeypatch):
    monkeypatch.setitem(sys.modules, "staintools", None)
    with pytest.raises(InputError, match="`stains` extra") as caught:
        estimate_stain("reinhard", PICTURE.reshape(-1, 3))
    assert not isinstance(caught.value, SlideError)
