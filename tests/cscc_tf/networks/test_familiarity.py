from dataclasses import replace

import numpy as np
import pytest

from cscc_tf.networks.familiarity import Appearance, Familiarity, FeatureCloud, typical_tiles

STAIN = np.array([0.5, 0.75, 0.42, 0.06, 0.82, 0.57, 2.0, 1.0, 240])
MIXING = np.random.default_rng(0).normal(size=(5, 200))
USUAL = Appearance.of(np.full((100, 200), 2.0), STAIN)


def slides(count, seed, tiles=(1, 300), spread=1.0):
    """Simulated slides: a few ways in which patients differ, and noise in each tile."""
    rng = np.random.default_rng(seed)
    found = []
    for size in np.exp(rng.uniform(*np.log(tiles), count)).round().astype(int):
        own = rng.normal(size=5) @ MIXING / 2 + rng.normal(size=200) / 4 + rng.normal(size=(size, 200))
        found.append(Appearance.of(np.maximum(2 + spread * own, 0), STAIN * rng.normal(1, 0.04, 9)))
    return found


def fit(found):
    return Familiarity.fit(found, [f"patient{at}" for at in range(len(found))])


def flagged(known, found):
    return np.mean([bool(known.reason(slide)) for slide in found])


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    path = tmp_path_factory.mktemp("familiarity") / "familiarity.npz"
    # Each patient's two slides are the same, which must not make the limits tighter.
    Familiarity.fit(slides(100, 1) * 2, [f"patient{at % 100}" for at in range(200)]).save(path)
    assert b"p\0\0\0a\0\0\0t" not in path.read_bytes()
    return Familiarity.load(path)


@pytest.mark.parametrize("tiles", [(1, 1), (1, 300), (500, 500)])
def test_few_new_patients_are_flagged(known, tiles):
    assert flagged(known, slides(150, 2, tiles)) < 0.08


def test_a_small_slide_is_not_flagged_by_a_model_of_large_ones():
    assert flagged(fit(slides(40, 1, (200, 200))), slides(150, 2, (1, 4))) < 0.1


def test_a_uniform_cohort_allows_for_another_scanner():
    known, rng = fit(slides(30, 1, spread=0.02)), np.random.default_rng(3)
    rescanned = [
        replace(slide, mean=slide.mean * rng.normal(1, 0.15, 200)) for slide in slides(20, 2, spread=0.02)
    ]
    assert flagged(known, rescanned) == 0


def test_other_tissue_and_other_stains_are_named(known):
    def reason(**changes):
        return known.reason(replace(USUAL, **changes))

    assert reason() == reason(stain=None) == ""
    assert "tissue looks unlike" in reason(mean=USUAL.mean + np.resize([1.5, -1.5], 200))
    assert "eosin is much paler" in reason(stain=STAIN * [*[1] * 7, 0.4, 1])
    assert "haematoxylin has another hue" in reason(stain=STAIN + [0.3, *[0] * 8])
    assert "cannot be separated" in reason(stain=STAIN * np.nan)


def test_too_few_patients_set_no_limit():
    assert Familiarity.fit(slides(40, 1), [str(at % 19) for at in range(40)]) is None


def test_one_tile_slides_without_a_measured_stain_can_be_learnt_from():
    known = fit([replace(slide, stain=None) for slide in slides(40, 1, (1, 1))])
    assert known.reason(USUAL) == ""
    assert "1 tile)" in known.reason(Appearance.of(np.resize([9.0, -1], (1, 200)), STAIN))


@pytest.mark.parametrize("count", [16, 40])
def test_format_1_keeps_its_limits_unless_too_few_slides_set_them(tmp_path, count):
    means = np.array([slide.mean / np.linalg.norm(slide.mean) for slide in slides(count, 1)])
    limits = {"tile_counts": [1, 50], "feature_limits": [0.5, 0.1], "stain_limit": np.inf}
    stain = {"stain_centre": np.zeros(9), "stain_spread": np.ones(9)}
    cloud = FeatureCloud.fit(means)
    cloud = replace(cloud, axes=cloud.axes[: count // 4], variances=cloud.variances[: count // 4])
    np.savez(tmp_path / "old.npz", format=1, **vars(cloud), **limits, **stain)
    known = Familiarity.load(tmp_path / "old.npz")
    if count < 20:
        assert known is None
    else:
        assert (known.power, known.least_tiles, known.reason(USUAL)) == (1, 1, "")
        assert "looks unlike" in known.reason(replace(USUAL, mean=np.resize([4.0, 0], 200)))


def test_few_selected_tiles_are_made_up_with_the_likeliest():
    scores = np.array([0.1, 0.9, np.nan, 0.3, 0.2])
    assert typical_tiles(scores, scores > 0.5, least=3).tolist() == [1, 3, 4]
    assert typical_tiles(scores, scores > 0.15, least=1).tolist() == [1, 3, 4]
    assert (
        typical_tiles(scores, scores > 0.5).tolist()
        == typical_tiles(scores, scores > 1).tolist()
        == [0, 1, 3, 4]
    )


def test_the_axes_of_many_slides_are_their_singular_vectors():
    vectors = np.random.default_rng(0).normal(size=(200, 30)) * np.linspace(1, 4, 30)
    cloud, (_, singular, axes) = FeatureCloud.fit(vectors), np.linalg.svd(vectors - vectors.mean(0))
    assert np.allclose(np.abs(cloud.axes @ axes[:15].T), np.eye(15))
    assert np.allclose(cloud.variances, singular[:15] ** 2 / 200)
    assert np.isclose(cloud.remainder, np.mean(singular[15:] ** 2) / 200, rtol=1e-3)
