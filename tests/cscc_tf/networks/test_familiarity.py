import numpy as np
import pytest

from cscc_tf.networks.familiarity import Familiarity

STAIN = np.array([0.5, 0.75, 0.42, 0.06, 0.82, 0.57, 2.0, 1.0, 240])
MIXING = np.random.default_rng(0).normal(size=(5, 200))


def slides(count, seed, most_tiles=300):
    """Simulated means: a few ways in which patients differ, and noise that falls with the tile count."""
    rng = np.random.default_rng(seed)
    tiles = np.exp(rng.uniform(0, np.log(most_tiles), count)).astype(int)
    noise = rng.normal(size=(count, 200)) * np.sqrt(0.05 + 1 / tiles)[:, None]
    return (
        4 + rng.normal(size=(count, 5)) @ MIXING / 2 + noise,
        STAIN * rng.normal(1, 0.04, (count, 9)),
        tiles,
    )


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    path = tmp_path_factory.mktemp("familiarity") / "familiarity.npz"
    # Each patient's two slides are the same, which must not make the limits tighter.
    twice = (np.repeat(values, 2, axis=0) for values in slides(100, 1))
    Familiarity.fit(*twice, [f"patient{at // 2}" for at in range(200)]).save(path)
    assert b"p\0\0\0a\0\0\0t" not in path.read_bytes()
    return Familiarity.load(path)


@pytest.mark.parametrize("most_tiles", [1.5, 300, 10_000])
def test_few_new_patients_are_flagged_even_with_int8_noise(known, most_tiles):
    means, stains, tiles = slides(400, 2, most_tiles)
    means += 0.04 * 4 * np.random.default_rng(3).normal(size=means.shape)
    assert np.mean([bool(known.reason(*slide)) for slide in zip(means, stains, tiles, strict=True)]) < 0.08


def test_other_tissue_and_other_stains_are_named(known):
    usual = np.full(200, 4.0)
    assert known.reason(usual, STAIN, 100) == ""
    assert "tissue looks unlike" in known.reason(usual + np.resize([1, -1], 200), STAIN, 100)
    assert "eosin is much paler" in known.reason(usual, STAIN * [*[1] * 7, 0.4, 1], 100)
    assert "haematoxylin has another hue" in known.reason(usual, STAIN + [0.3, *[0] * 8], 100)
    assert "cannot be separated" in known.reason(usual, STAIN * np.nan, 100)


def test_too_few_patients_set_no_limit():
    assert Familiarity.fit(*slides(30, 1), [str(at % 9) for at in range(30)]) is None


def test_one_tile_slides_without_a_measured_stain_can_be_learnt_from():
    means, stains, tiles = slides(40, 1, 1.5)
    known = Familiarity.fit(means, stains * np.nan, tiles, list(map(str, range(40))))
    assert known.reason(means.mean(0), STAIN, 500) == ""
    assert "1 tile)" in known.reason(np.resize([9.0, -1], 200), STAIN, 1)
