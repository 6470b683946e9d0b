import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cscc_tf import load_settings
from cscc_tf.methods.calls import fit_risk_cutoff
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.methods.cscc_net.cutoffs import fit_cutoffs, fit_roi_cutoff, given_cutoffs
from tests.support.studies import cohort_of

SCORES = st.lists(st.integers(1, 20).map(lambda n: n / 20), min_size=1, max_size=12)


def rates(events, others, cut):
    return np.mean(np.array(events) > cut), np.mean(np.array(others) <= cut)


def fitted(events, others, sensitivity=None):
    return fit_risk_cutoff(
        np.array(events + others), np.repeat([1, 0], [len(events), len(others)]), sensitivity
    )


@given(SCORES, SCORES)
def test_no_cut_off_has_a_better_youden_index(events, others):
    best = max(sum(rates(events, others, cut)) for cut in [0, *events, *others])
    assert sum(rates(events, others, fitted(events, others))) == pytest.approx(best)


@given(SCORES, SCORES, st.sampled_from([0.5, 0.9, 1.0]))
def test_a_stated_sensitivity_is_met_with_the_best_specificity(events, others, wanted):
    reachable = [rates(events, others, cut) for cut in [0, *events, *others]]
    sensitivity, specificity = rates(events, others, fitted(events, others, wanted))
    assert sensitivity >= wanted
    assert specificity == max(second for first, second in reachable if first >= wanted)


def test_rare_events_are_not_all_called_low():
    assert fitted([0.3, 0.35], [0.1] * 90 + [0.4] * 8) == pytest.approx(0.2)


def test_the_area_cut_off_agrees_best_with_the_outlines():
    tiles = pd.DataFrame({"roi_score": [0.1, 0.78, 0.82, 0.9, 0.2], "label": [0, 0, 1, 1, np.nan]})
    assert fit_roi_cutoff(tiles, load_settings()) == 0.8


def test_a_band_is_chosen_only_when_it_separates_better():
    def band(event, other):
        ids = ["a"] * len(event) + ["b"] * len(other)
        tiles = pd.DataFrame({"tumour_id": ids, "risk_score": event + other, "roi_score": 0.9, "label": 1.0})
        return fit_cutoffs(
            tiles, cohort_of(tumour_id=["a", "b"], metastasis=[1, 0]), 0.5, load_settings()
        ).band

    assert band([0.9], [0.1]) is None
    assert band([0.35, 0.35, 0.9], [0.65, 0.65, 0.1]) == (0.3, 0.7)


def test_settings_replace_single_published_values():
    assert given_cutoffs(load_settings()) == Cutoffs(0.65, (0.3, 0.7), 0.2)
    rule = given_cutoffs(load_settings(None, ["risk.band=none", "risk.cutoff=0.5"]))
    assert (rule.roi, rule.band, rule.risk) == (0.65, None, 0.5)
