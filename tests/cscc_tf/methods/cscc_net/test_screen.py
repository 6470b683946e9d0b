import numpy as np
import pandas as pd
import pytest

from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.methods.cscc_net.screen import check_screen


def rows():
    selected = np.resize([True, False], 2000)
    return pd.DataFrame(
        {
            "tumour_id": np.arange(2000) // 100,
            "fold": np.arange(2000) // 400,
            "selected": selected,
            "weight": 1.0,
            "roi_score": np.where(selected, 0.9, 0.1),
            "risk_score": np.where(selected, 0.9, np.nan),
            "logit": np.where(selected, 3.0, -3.0),
        }
    )


def test_a_clean_screen_passes():
    screen = check_screen(rows(), Cutoffs(), 32)
    assert (screen.passed, screen.kept, screen.rejected, screen.threshold) == (True, 1, 1, -1)


def test_losing_over_one_percent_in_a_fold_that_did_not_set_the_threshold_fails():
    tiles = rows()
    tiles.loc[0:38:2, "logit"] = -2
    screen = check_screen(tiles, Cutoffs(), 32)
    assert (screen.passed, screen.kept, screen.calls_changed) == (False, 0.98, 0)


def test_a_missed_tile_counts_for_all_those_that_it_stands_for():
    tiles = rows()
    tiles.loc[0:8:2, "logit"] = -2
    assert check_screen(tiles, Cutoffs(), 32).kept == 0.995
    tiles.loc[0:8:2, "weight"] = 4.0
    screen = check_screen(tiles, Cutoffs(), 32)
    assert screen.kept == pytest.approx(995 / 1015) and not screen.passed


def test_one_changed_call_fails():
    tiles = rows()
    # Nine missed high tiles outvote the seven low ones that were kept, and prediction would not notice.
    tiles.loc[0:30:2, "tumour_id"] = 99
    tiles.loc[0:16:2, "logit"] = -2
    tiles.loc[18:30:2, "risk_score"] = 0.05
    screen = check_screen(tiles, Cutoffs(), 32)
    assert screen.kept > 0.99 and screen.calls_changed == 1 and not screen.passed


def test_a_call_for_which_prediction_undoes_the_screen_is_counted_apart():
    tiles = rows()
    tiles.loc[0, ["tumour_id", "logit"]] = 99, -2
    screen = check_screen(tiles, Cutoffs(), 32)
    assert (screen.calls_changed, screen.calls_restored, screen.passed) == (0, 1, True)
