from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cscc_tf.methods.cscc_net.data import LabelledSlide
from cscc_tf.methods.cscc_net.examples import area_examples, risk_examples
from tests.support.studies import cohort_of

COHORT = cohort_of(tumour_id=["t", "u"], metastasis=[1, 0])


def slide(name, tumour, labels):
    return LabelledSlide(name, tumour, tumour, SimpleNamespace(fingerprint=name), np.array(labels, float))


def test_the_cap_is_per_tumour_over_all_its_slides():
    slides = [slide("a", "t", [1] * 400 + [0] * 50), slide("b", "t", [1] * 400), slide("c", "u", [1, 0, 1])]
    slides.append(slide("d", "no outcome", [1]))
    a, b, c = risk_examples({s: s.labels == 1 for s in slides}, COHORT, 500, seed=0)
    assert len(set(a.indices)) + len(set(b.indices)) == 500 and a.indices.max() < 400
    assert set(a.labels) == {1} and c.indices.tolist() == [0, 2] and set(c.labels) == {0}


def test_a_slides_draw_does_not_depend_on_the_others_and_skips_unlabelled_tiles():
    one, other = slide("a", "t", [1, 0, np.nan] * 100), slide("b", "u", [0] * 300)
    alone = area_examples([one], 50, seed=3)[0]
    assert np.array_equal(alone.indices, area_examples([other, one], 50, seed=3)[1].indices)
    assert len(alone.labels) == 50 and not np.isnan(alone.labels).any()


@pytest.mark.parametrize(("tiles", "sampled"), [(9, 9), (163, 163), (164, 64), (2000, 125), (50_000, 256)])
def test_a_sample_is_a_sixteenth_of_a_slide_within_limits(tiles, sampled):
    assert len(slide("a", "t", [0] * tiles).sample(0)) == sampled


@given(st.integers(1, 6000), st.floats(0, 0.8), st.integers(0, 99))
def test_the_area_model_gets_the_odds_of_an_even_draw_from_the_sample_and_outlined_tiles(tiles, share, seed):
    own = slide("a", "t", np.arange(tiles) < share * tiles)
    (lesson,), even = area_examples([own], 256, seed), own.labels[own.sample(seed, 256)]
    assert [lesson.weights[lesson.labels == side].sum() for side in (0, 1)] == pytest.approx(
        [(even == side).sum() for side in (0, 1)]
    )
    assert set(lesson.indices[lesson.labels == 0]) <= set(own.sample(seed)) <= set(lesson.indices)
    assert set(own.draw(seed, 128)[0]) <= set(own.draw(seed)[0])


def test_an_ineligible_slide_gives_no_risk_tiles_even_if_its_tumour_has_an_eligible_one():
    primary, other = slide("a", "t", [1, 1]), replace(slide("b", "t", [1, 1]), eligible=False)
    (only,) = risk_examples({s: s.labels == 1 for s in (primary, other)}, COHORT, 500, seed=0)
    assert only.slide is primary
