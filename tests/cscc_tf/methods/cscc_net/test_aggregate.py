import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cscc_tf.methods.cscc_net.aggregate import Cutoffs, call_tumours, score_interval, tumour_score


def call(risk, roi=0.9):
    tiles = pd.DataFrame({"tumour_id": "t", "risk_score": risk, "roi_score": roi})
    return call_tumours(tiles, Cutoffs(), ["t"]).iloc[0]


def test_borderline_scores_are_set_aside_with_both_ends():
    row = call([0.05, 0.1, 0.3, 0.5, 0.7, 0.9])
    assert (row.score, row.call, row.n_tissue, row.n_roi, row.n_informative) == (0.1, "low", 6, 6, 3)


def test_the_cut_offs_own_values():
    assert call([0.2]).call == "low"
    assert call([0.2001]).call == "high"
    assert call([0.9], roi=0.65).n_roi == 1


def test_all_borderline_uses_them_all_and_is_flagged():
    row = call([0.3, 0.4, 0.7] * 10)
    assert (row.score, row.call, row.n_informative, row.low_confidence) == (0.4, "high", 0, True)


def test_nothing_selected_is_never_low_risk():
    row = call([0.01], roi=0.649)
    assert row.call == "not_assessable" and np.isnan(row.score)


def test_a_tumour_without_tiles_keeps_its_row():
    tiles = pd.DataFrame(columns=["tumour_id", "roi_score", "risk_score"])
    assert call_tumours(tiles, Cutoffs(), ["a", "b", "a"]).call.tolist() == ["not_assessable"] * 2


def test_few_informative_tiles_are_flagged():
    assert call([0.9] * 19).low_confidence and not call([0.9] * 20).low_confidence


PLAIN = {
    "median": np.median,
    "mean": np.mean,
    "max": np.max,
    "p75": lambda scores: np.percentile(scores, 75),
    "p90": lambda scores: np.percentile(scores, 90),
    "share_high": lambda scores: np.mean(np.array(scores) > 0.5),
}


@pytest.mark.parametrize("name", PLAIN)
@given(scores=st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_each_aggregate_equals_numpy_on_the_informative_tiles(name, scores):
    kept = [score for score in scores if not 0.3 <= score <= 0.7] or scores
    assert tumour_score(np.array(scores), Cutoffs(aggregate=name)) == pytest.approx(PLAIN[name](kept))


def test_the_interval_covers_the_true_median_about_95_times_in_100():
    rng, rule = np.random.default_rng(0), Cutoffs(band=None)
    intervals = np.array([score_interval(rng.uniform(size=61), rule) for _ in range(300)])
    assert 0.91 <= ((intervals[:, 0] <= 0.5) & (intervals[:, 1] >= 0.5)).mean() <= 0.99


def test_the_flag_shows_an_interval_across_the_cut_off():
    assert call([0.1] * 15 + [0.9] * 16).spans_cutoff
    assert call([0.9]).spans_cutoff
    assert not call([0.1] * 3 + [0.9] * 28).spans_cutoff
