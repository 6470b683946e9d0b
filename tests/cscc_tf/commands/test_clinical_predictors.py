"""Clinical columns beside the slides, and the ridge yardstick."""

import numpy as np
import pandas as pd
import pytest

import cscc_tf
from benchmarks.support.bags import write_cohort
from cohorts.errors import InputError
from cscc_tf.methods.clinical.columns import Coding, design_matrix

PREDICTORS = {"clinical_predictors": "age,nodule,sex", "risk.model": "ridge", "grade.model": "ridge"}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    """The slides and the age each tell half of the story."""
    rng = np.random.default_rng(0)
    bad = np.arange(240) % 2
    bags = [(rng.normal(size=(4, 6)) + 0.6 * own * np.eye(6)[0], own, np.nan) for own in bad]
    path = write_cohort(tmp_path_factory.mktemp("clinical"), bags, coords=False)
    table = pd.read_csv(path).filter(["features", "patient_id", "centre"])
    table.assign(
        metastasis=bad,
        band=np.where(bad, "high", "low"),
        age=pd.Series(rng.normal(60 + 10 * bad, 8).round()).mask(table.index % 11 == 0),
        nodule=rng.choice(["T1", "T2", "T3"], 240),
        sex=rng.choice(["male", "female"], 240),
        recurrence=bad,
    ).to_csv(path, index=False)
    return path


def validate(task, cohort, out, settings, **more):
    outcome = {"outcome": "band", "levels": ["low", "high"]} if task == "grade" else {}
    return cscc_tf.validate(task, cohort, out=out, settings=settings, **outcome, **more)


@pytest.mark.parametrize(("task", "metric"), [("risk", "auc"), ("grade", "f1")])
def test_both_together_beat_either_alone_on_the_same_folds(cohort, quick, tmp_path, task, metric):
    result = validate(task, cohort, tmp_path, quick.updated(PREDICTORS))
    models = result.tables["models"].set_index("model")
    assert list(models.index) == ["slides", "clinical", "combined"] and (models.n == 240).all()
    assert models[metric].combined > max(models[metric].slides, models[metric].clinical) + 0.02
    assert "from slides alone" in result.summary
    assert "age in 22 of 240" in (tmp_path / "report.html").read_text()


def test_a_test_patients_values_change_nothing_that_the_fold_learnt(cohort, quick, tmp_path):
    table, changed = pd.read_csv(cohort), cohort.with_name("changed.csv")
    table.loc[table.centre == "C", ["age", "nodule"]] = 25, "T4"
    table.to_csv(changed, index=False)
    settings = quick.updated(PREDICTORS)
    first, second = (
        validate("risk", own, tmp_path / own.stem, settings, test_centres=["C"]) for own in (cohort, changed)
    )
    pd.testing.assert_frame_equal(first.tables["clinical_terms"], second.tables["clinical_terms"])
    filled = first.tables["clinical_terms"].set_index("term").filled_with
    assert filled.age == table.age[table.centre != "C"].median()


def test_a_saved_model_combines_as_its_fold_did(cohort, quick, tmp_path):
    settings, model = quick.updated(PREDICTORS), tmp_path / "model"
    cscc_tf.train("risk", cohort, out=model, test_centres=["C"], settings=settings)
    calls = cscc_tf.predict(model, cohort, out=tmp_path / "calls", settings=quick).tables["tumours"]
    for name, more in (("fold", {"settings": settings}), ("frozen", {"settings": quick, "model": model})):
        study = cscc_tf.validate("risk", cohort, out=tmp_path / name, test_centres=["C"], **more)
        both = study.tables["model_predictions"].query("model == 'combined'").merge(calls, on="tumour_id")
        assert len(both) == 80 and np.allclose(both.score_x, both.combined_score, atol=1e-6)
    assert calls.combined_probability.mean() == pytest.approx(0.5, abs=0.05)
    bag = cohort.parent / pd.read_csv(cohort).features[0]
    alone = cscc_tf.predict(model, bag, out=tmp_path / "alone", settings=quick)
    assert "slides alone" in alone.summary and "combined_score" not in alone.tables["tumours"]
    pd.read_csv(cohort).drop(columns="age").to_csv(short := cohort.with_name("short.csv"), index=False)
    with pytest.raises(InputError, match="no column 'age'"):
        cscc_tf.predict(model, short, out=tmp_path / "short", settings=quick)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("metastasis", "cannot be one"),
        ("recurrence", "cannot be one"),
        ("centre", "cannot be one"),
        ("aeg", "'age'"),
    ],
)
def test_a_column_that_would_give_the_outcome_away_is_refused(cohort, quick, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        validate("risk", cohort, tmp_path, quick.updated(PREDICTORS | {"clinical_predictors": name}))


def test_the_yardstick_is_the_ridge_model_on_the_same_folds(cohort, quick, tmp_path):
    blend, ridge = (
        validate(
            "risk",
            cohort,
            tmp_path / name,
            quick.updated({"risk.model": name, "epochs": 1}),
            test_centres=["C"],
        )
        for name in ("blend", "ridge")
    )
    both = blend.tables["model_predictions"].merge(ridge.tables["predictions"], on="tumour_id")
    assert len(both) == 80 and np.allclose(both.score_x, both.score_y, atol=1e-3)
    assert "than a ridge model on the same folds" in blend.summary and "models" not in ridge.tables


def test_levels_keep_their_training_order_and_a_new_label_is_unknown():
    learnt = pd.DataFrame({"t": ["T1", "T3", "T2", "T3", "T3"], "kind": ["a", "b", "b", "b", None]})
    codings = [Coding.fit(learnt, name) for name in learnt]
    terms, filled = design_matrix(codings, pd.DataFrame({"t": ["pT2", "", "t1"], "kind": ["B", "a", "c"]}))
    assert terms.tolist() == [[1, 0, 1], [2, 1, 0], [0, 0.25, 0.75]] and filled == ["", "t", "kind"]
    with pytest.raises(InputError, match="as a number"):
        Coding.fit(pd.DataFrame({"n": ["1", "2"]}), "n").numbers(pd.DataFrame({"n": ["one", "two"]}))


def test_the_other_models_are_measured_as_the_first_screen_is_when_the_table_has_times(
    cohort, quick, tmp_path
):
    table, months = pd.read_csv(cohort), np.random.default_rng(0).uniform(1, 40, 240).round(1)
    table = table.assign(followup_months=50, months_to_metastasis=np.where(table.metastasis, months, np.nan))
    table.to_csv(timed := cohort.with_name("timed.csv"), index=False)
    result = validate("risk", timed, tmp_path, quick.updated(PREDICTORS))
    own, headline = result.tables["models"].iloc[0], result.tables["concordance"].iloc[0]
    assert (own.c_index, own.low) == pytest.approx((headline.estimate, headline.ci_low))
    assert "The C-index was" in result.summary and "auc" not in result.tables["models"]
