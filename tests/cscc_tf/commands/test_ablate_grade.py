"""What `ablate grade` compares: ranking alone, attention maps, and only slides that can be assessed."""

import numpy as np
import pandas as pd
import pytest

import cscc_tf
from benchmarks.support.bags import write_cohort
from cscc_tf.methods.bags import unseen
from tests.support.grading import SMALL

QUICK = {f"grade.{key}": value for key, value in SMALL.items()}
QUICK |= {"epochs": 3, "grade.members": 1, "grade.learning_rate": 0.01}


@pytest.mark.parametrize(("epochs", "first"), [(12, 6), (3, 3)])
def test_the_kept_epoch_has_trained_with_ranking(tmp_path, epochs, first):
    """The labels are noise, so validation only gets worse."""
    rng = np.random.default_rng(0)
    cohort = write_cohort(tmp_path, [(rng.normal(size=(6, 32)), n % 4, np.nan) for n in range(48)])
    chosen = QUICK | {"grade.model": "racr", "epochs": epochs, "grade.patience": 1, "grade.members": 3}
    trained = cscc_tf.train("grade", cohort, out=tmp_path / "m", settings=cscc_tf.load_settings(None, chosen))
    kept = trained.tables["history"].query("kept")
    assert len(kept) == 3 and kept.epoch.min() >= first


def test_maps_and_withheld_grades_are_those_of_validate(small_cohort, quick, tmp_path, monkeypatch):
    table = pd.read_csv(small_cohort)
    inked = table.slide[table.centre == "D"].iloc[0]
    monkeypatch.setattr(unseen, "_note", lambda bag: "Rescan it." * (bag.slide == inked))
    shared = {"test_centres": ["D"], "settings": quick.updated(QUICK | {"grade.model": "racr"})}
    only = ["mean", "abmil", "ranked_abmil", "learnt_rank"]
    result = cscc_tf.ablate("grade", small_cohort, out=tmp_path / "ablate", only=only, **shared)
    study = cscc_tf.validate("grade", small_cohort, out=tmp_path / "validate", **shared).tables

    called = result.tables["predictions"].set_index("variant")
    assert called.predicted["learnt_rank"].tolist() == study["predictions"].predicted.tolist()
    doubtful = set(called.predicted[called.slide == inked])
    assert "not_assessable" in doubtful and doubtful <= {"not_assessable", "poor"}
    assert result.tables["folds"].n.tolist() == [len(study["predictions"]) - 1] * 4
    assert "1 slide could not be assessed" in result.summary

    scores = result.tables["localisation"].set_index("variant")
    assert set(scores.index) == set(only) - {"mean"}
    pd.testing.assert_frame_equal(
        scores.loc[["learnt_rank"]].reset_index(drop=True), study["localisation"], atol=1e-5
    )
    page = result.report.read_text(encoding="utf-8")
    assert "The outlines" in page and "ABMIL + rank alone: " in page and "Mean pooling: " not in page
