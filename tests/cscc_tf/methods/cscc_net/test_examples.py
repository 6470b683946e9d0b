from dataclasses import replace
from types import SimpleNamespace

import numpy as np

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


def test_an_ineligible_slide_gives_no_risk_tiles_even_if_its_tumour_has_an_eligible_one():
    primary, other = slide("a", "t", [1, 1]), replace(slide("b", "t", [1, 1]), eligible=False)
    (only,) = risk_examples({s: s.labels == 1 for s in (primary, other)}, COHORT, 500, seed=0)
    assert only.slide is primary
