"""Models, an encoder and searches that the first release wrote (with write.py), on synthetic data."""

import tarfile
from pathlib import Path

import pandas as pd
import pytest

import cscc_tf
from cohorts.errors import InputError
from tests.released.write import BAGS, TILES, settings

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")


@pytest.fixture(autouse=True)
def released(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("format-1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("model", "cohort"), [("risk", "slides"), ("grade", "slides"), ("bag-grade", "bags")]
)
def test_a_model_predicts_as_it_did(model, cohort):
    cscc_tf.predict(model, f"{cohort}/cohort.csv", out="out", settings=settings({"precision": "float32"}))
    before = pd.read_csv(f"{model}.csv").drop(columns="unfamiliar")
    now = pd.read_csv(f"out/{'tumours' if model == 'risk' else 'slides'}.csv")
    pd.testing.assert_frame_equal(now[before.columns], before, atol=2e-3)
    assert 0 < now.seen_in_training.sum() < len(now)


@pytest.mark.parametrize(
    ("task", "model", "cohort"), [("risk", "risk", "slides"), ("grade", "bag-grade", "bags")]
)
def test_a_model_is_tested_on_strangers_only(task, model, cohort):
    with pytest.raises(InputError, match="has already seen"):
        cscc_tf.validate(task, f"{cohort}/cohort.csv", model=model, out="all")
    study = cscc_tf.validate(task, f"{cohort}/cohort.csv", model=model, test_centres=["C"], out="new")
    assert set(study.tables["predictions"].centre) == {"C"}


def test_an_encoder_encodes_and_remembers_whom_it_saw():
    chosen = settings(TILES, BAGS, {"backbone": "encoder", "grade.model": "mean", "grade.members": 1})
    with pytest.raises(InputError, match="The encoder encoder has already seen"):
        cscc_tf.validate("grade", "slides/cohort.csv", test_centres=["A"], out="seen", settings=chosen)
    study = cscc_tf.validate("grade", "slides/cohort.csv", test_centres=["D"], out="new", settings=chosen)
    assert study.tables["predictions"].p_poor.between(0, 1).all()


@pytest.mark.parametrize(
    ("target", "cohort", "options"),
    [
        ("risk", "slides", {"test_centres": ["D"], "settings": settings(TILES)}),
        ("grade", "bags", {"settings": settings(BAGS, {"tune.folds": 1, "grade.ranked_tiles": 128})}),
    ],
)
def test_a_search_is_carried_on_and_its_best_settings_know_whom_it_saw(target, cohort, options):
    folder, table = f"{target}-search", f"{cohort}/cohort.csv"
    with pytest.raises(InputError, match="The search that chose these settings has already seen"):
        cscc_tf.validate(target, table, out="seen", settings=cscc_tf.load_settings(f"{folder}/best.yaml"))
    before = pd.read_csv(f"{folder}/trials.csv")
    cscc_tf.tune(target, table, out=folder, trials=3, **options)
    after = pd.read_csv(f"{folder}/trials.csv")
    pd.testing.assert_frame_equal(after.loc[:1, before.columns], before, check_dtype=False)
    assert after.status.tolist() == ["completed"] * 3


def test_a_search_is_not_carried_on_under_a_default_that_has_changed():
    with pytest.raises(InputError, match="grade.ranked_tiles was 128"):
        cscc_tf.tune(
            "grade", "bags/cohort.csv", out="grade-search", settings=settings(BAGS, {"tune.folds": 1})
        )


def test_the_manuals_example_of_reading_and_splitting_a_table():
    from cohorts.cohort import inspect_cohort, read_cohort, tumour_table
    from cohorts.splits import make_folds

    cohort = read_cohort("slides/cohort.csv", **settings().layout)
    assert (
        len(tumour_table(cohort)) == cohort.tumour_id.nunique() and not inspect_cohort("bags/cohort.csv")[1]
    )
    assert [fold.name for fold in make_folds(cohort, "centre", outcome="metastasis", seed=0)] == list("ABCD")
