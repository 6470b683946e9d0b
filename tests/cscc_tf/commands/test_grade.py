"""The grading commands, on ready-made synthetic bags and on synthetic slides."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import cscc_tf
from benchmarks.support.bags import planted_slide, write_cohort
from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import GRADE
from cohorts.schema import GRADES
from cohorts.seen import Seen
from cscc_tf.intake.inputs import fingerprinted
from cscc_tf.methods.bags.variants import VARIANTS
from cscc_tf.methods.mil import learner
from cscc_tf.networks.weights import record_seen
from tests.support.grading import SMALL

QUICK = {f"grade.{key}": value for key, value in SMALL.items()}
QUICK |= {"epochs": 3, "grade.members": 1, "grade.learning_rate": 0.01, "validation.folds": 2}


def settings(changes=None):
    return cscc_tf.load_settings(None, QUICK | (changes or {}))


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def edited(cohort, name, change):
    change(read(cohort)).to_csv(cohort.with_name(name), index=False)
    return cohort.with_name(name)


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    """Easy bags. The first four have one tile, and every third has no depth."""
    rng, slides = np.random.default_rng(0), []
    for number in range(72):
        features, _, depth = planted_slide(number % 4, 1 if number < 4 else int(rng.integers(5, 30)), rng)
        features[:, 8 * (number % 4) : 8 * (number % 4 + 1)] += 3
        slides.append((features, number % 4, depth if number % 3 else np.nan))
    return write_cohort(tmp_path_factory.mktemp("bags"), slides)


@pytest.fixture(scope="module")
def model(bags, tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    chosen = settings({"grade.members": 5, "grade.depth": True, "epochs": 5})
    cscc_tf.train("grade", bags, out=out, test_centres=["C"], settings=chosen)
    return out


def test_a_study_tests_everyone_once_and_reports_what_it_predicted(bags, tmp_path, cscc):
    values = QUICK | {"epochs": 10, "grade.depth": True}
    words = [word for key, value in values.items() for word in ("--set", f"{key}={value}")]
    assert cscc("validate", "grade", bags, "--split", "centre", "--out", tmp_path, *words).exit_code == 0
    predictions, splits = pd.read_csv(tmp_path / "predictions.csv"), read(tmp_path / "splits.csv")
    assert predictions.patient_id.tolist() == read(bags).patient_id.tolist()
    assert (predictions.fold == predictions.centre).all()
    assert (
        set(splits.role) == {"train", "validation", "test"}
        and not splits.duplicated(["fold", "patient_id"]).any()
    )
    assert predictions[GRADE.probability_columns].sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)
    f1 = np.mean(
        [f1_score(own.grade, own.predicted, average="macro") for _, own in predictions.groupby("fold")]
    )
    found = pd.read_csv(tmp_path / "metrics.csv", index_col=0)["mean"]
    assert found.f1 == pytest.approx(f1) and f1 > 0.8
    assert np.isfinite(found.depth_mae) and (tmp_path / "depth_by_grade.csv").exists()
    assert pd.read_csv(tmp_path / "tiles.csv").groupby("slide").attention.sum().to_numpy() == pytest.approx(
        1, abs=1e-5
    )


def test_test_labels_and_row_order_change_no_prediction(bags, tmp_path):
    def scramble(table):
        table.loc[table.centre == "C", ["grade", "thickness_mm"]] = ["poor", "30"]
        return table.iloc[::-1]

    options = {
        "test_centres": ["C"],
        "only": ["learnt_rank_depth"],
        "settings": settings({"grade.members": 2}),
    }
    columns = [*GRADE.probability_columns, "grade_set", "predicted_thickness_mm"]
    first, second = (
        cscc_tf.ablate("grade", table, out=tmp_path / table.stem, **options)
        .tables["predictions"]
        .set_index("slide")[columns]
        for table in (bags, edited(bags, "scrambled.csv", scramble))
    )
    pd.testing.assert_frame_equal(first.sort_index(), second.sort_index(), check_exact=True)


def test_a_killed_run_resumes_from_its_last_network(bags, tmp_path, monkeypatch):
    chosen, train_member, calls = settings({"grade.members": 3}), learner.train_member, []
    unbroken = cscc_tf.train("grade", bags, out=tmp_path / "unbroken", settings=chosen)

    def dies_once(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return train_member(*arguments)

    monkeypatch.setattr(learner, "train_member", dies_once)
    with pytest.raises(KeyboardInterrupt):
        cscc_tf.train("grade", bags, out=tmp_path / "broken", settings=chosen)
    resumed = cscc_tf.train("grade", bags, out=tmp_path / "broken", settings=chosen)
    assert len(calls) == 4
    pd.testing.assert_frame_equal(resumed.tables["history"], unbroken.tables["history"], check_exact=True)


def test_a_saved_model_gives_what_its_fold_gave_and_names_nobody(bags, model, tmp_path):
    chosen = settings({"grade.members": 5, "grade.depth": True, "epochs": 5})
    fold = cscc_tf.ablate(
        "grade", bags, out=tmp_path / "a", test_centres=["C"], only=["learnt_rank_depth"], settings=chosen
    )
    slides = cscc_tf.predict(model, bags, out=tmp_path / "p").tables["slides"]
    assert slides.seen_in_training.tolist() == (read(bags).centre != "C").tolist()
    new, expected = slides[~slides.seen_in_training], fold.tables["predictions"]
    assert new[GRADE.probability_columns].to_numpy() == pytest.approx(
        expected[GRADE.probability_columns].to_numpy(), abs=1e-5
    )
    assert new.grade_set.tolist() == expected.grade_set.tolist()
    assert json.loads((model / "model.json").read_bytes())["calibration_patients"] == 5 * 8
    for name in ("model.json", "MODEL_CARD.md", "run.json", "history.csv"):
        assert "P10" not in (model / name).read_text() and "10.h5" not in (model / name).read_text()


def test_a_frozen_model_is_tested_only_on_strangers(bags, model, tmp_path):
    renamed = edited(bags, "renamed.csv", lambda table: table.assign(patient_id="X" + table.patient_id))
    with pytest.raises(InputError, match="already seen"):
        cscc_tf.validate("grade", renamed, out=tmp_path / "seen", model=model)
    result = cscc_tf.validate("grade", bags, out=tmp_path / "new", model=model, test_centres=["C"])
    assert result.tables["predictions"].centre.tolist() == ["C"] * 24


def test_predict_excludes_wrong_bags_and_flags_strange_ones(bags, model, tmp_path, cscc):
    strange = np.random.default_rng(0).normal(-3, 1, (20, 32))
    write_cohort(tmp_path / "in", [(np.ones((3, 7)), 0, 1.0), (strange, 0, 1.0)])
    assert cscc("predict", model, tmp_path / "in", "--out", tmp_path / "out").exit_code == 3
    assert "7 features per tile" in read(tmp_path / "out" / "excluded.csv").reason.item()
    assert "unlike" in read(tmp_path / "out" / "slides.csv").unfamiliar.item()
    assert cscc("predict", model, tmp_path / "in" / "0.h5", "--out", tmp_path / "none").exit_code == 3
    assert read(tmp_path / "none" / "slides.csv").empty


def test_a_thickness_on_an_ungraded_row_holds_for_its_tumour(bags, model, tmp_path):
    def move_thickness(table):
        graded = table[(table.centre == "C") & (table.thickness_mm != "")]
        spare = graded.assign(
            grade="", features=table.features[table.centre == "A"].to_numpy()[: len(graded)]
        )
        return pd.concat([graded.assign(thickness_mm=""), spare])

    table = edited(bags, "moved.csv", move_thickness)
    other = cscc_tf.load_settings(None, {"grade.edges": "fixed"})
    result = cscc_tf.validate("grade", table, out=tmp_path, model=model, settings=other)
    assert (
        result.tables["predictions"].thickness_mm.tolist()
        == pd.read_csv(table).thickness_mm.dropna().tolist()
    )
    assert "grade.edges=fixed was not applied" in result.summary


def test_a_damaged_model_is_refused(bags, model, tmp_path):
    shutil.copytree(model, tmp_path / "model")
    shutil.copy(model / "grader-1.keras", tmp_path / "model" / "grader-2.keras")
    with pytest.raises(InputError, match="grader-2.keras is missing or damaged"):
        cscc_tf.predict(tmp_path / "model", bags, out=tmp_path / "out")


def test_a_grade_that_a_fold_never_saw_is_reported(bags, tmp_path):
    table = edited(bags, "absent.csv", lambda table: table[(table.grade != "poor") | (table.centre == "C")])
    result = cscc_tf.validate("grade", table, out=tmp_path, test_centres=["A", "C"], settings=settings())
    assert "Fold C had no training slide whose grade is poor" in result.summary
    assert "1 fold had no test slide whose grade is poor" in result.summary
    assert result.tables["folds"].poor.isna().tolist() == [True, False]


def test_ablate_pairs_variants_and_says_which_it_cannot_train(bags, tmp_path, monkeypatch):
    for name in set(VARIANTS) - {"mean", "abmil_rank", "learnt_rank", "learnt_spatial", "learnt_rank_depth"}:
        monkeypatch.delitem(VARIANTS, name)
    table = edited(bags, "shallow.csv", lambda table: table.drop(columns="thickness_mm"))
    result = cscc_tf.ablate("grade", table, out=tmp_path, split="kfold", settings=settings())
    rows = result.tables["ablation"].set_index("variant")
    assert len(rows) == 4 and "Learnt + rank + depth was left out" in result.summary
    assert rows.difference.to_numpy() == pytest.approx(rows.f1.to_numpy() - rows.f1["learnt_rank"])
    assert result.tables["predictions"].groupby("slide").fold.nunique().eq(1).all()
    assert all((tmp_path / f"{name}.csv").exists() for name in ("baselines", "components", "links"))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        ("width", "Most bags have 32 features per tile"),
        ("copy", "same slide"),
        ("depth", "needs thickness_mm"),
        ("one grade", "at least two different values"),
    ],
)
def test_cohorts_that_cannot_be_trained_on(tmp_path, case, message):
    rng = np.random.default_rng(0)
    slides = [(rng.normal(size=(4, 32)), 0 if case == "one grade" else n % 2, np.nan) for n in range(8)]
    slides[0] = {"width": (np.ones((4, 9)), 0, np.nan), "copy": slides[2]}.get(case, slides[0])
    cohort = write_cohort(tmp_path, slides)
    with pytest.raises(InputError, match=message):
        cscc_tf.train(
            "grade", cohort, out=tmp_path / "model", settings=settings({"grade.depth": case == "depth"})
        )


def test_from_slides_to_maps_and_exported_bags(small_cohort, quick, tmp_path):
    chosen, model = quick.updated(QUICK), tmp_path / "model"
    cscc_tf.train("grade", small_cohort, out=model, test_centres=["D"], settings=chosen)
    exporting = cscc_tf.load_settings(None, {"grade.export_bags": True, "report.inline_tumours": 2})
    study = cscc_tf.validate(
        "grade", small_cohort, out=tmp_path / "v", model=model, test_centres=["D"], settings=exporting
    )
    tested = study.tables["predictions"]
    assert set(study.tables["localisation"].slide) <= set(tested.slide[tested.grade != "normal"])
    assert study.tables["localisation"].attention_worst.between(0, 1).any()
    assert "Where the model looked" in study.report.read_text()

    slide = small_cohort.parent / tested.slide[0]
    direct = cscc_tf.predict(model, slide, out=tmp_path / "p").tables
    assert direct["slides"].grade.item() in GRADES
    assert len(list((tmp_path / "p" / "heatmaps").iterdir())) == 2
    tiles = json.loads(next((tmp_path / "p" / "qupath").iterdir()).read_bytes())["features"]
    assert len(tiles) == len(direct["tiles"]) == direct["slides"].n_tiles.item()

    again = cscc_tf.predict(model, tmp_path / "v" / "bags.csv", out=tmp_path / "b").tables["slides"]
    assert again[GRADE.probability_columns].to_numpy() == pytest.approx(
        tested[GRADE.probability_columns].to_numpy(), abs=1e-5
    )
    bag = next((tmp_path / "v" / "bags").iterdir())
    with h5py.File(bag, "r+") as file:
        file["features"].attrs["encoder"] = "uni_v1"
    assert "made by uni_v1" in cscc_tf.predict(model, bag, out=tmp_path / "c").excluded.reason.item()


def test_exported_bags_remember_whom_their_encoder_saw(small_cohort, quick, tiny_backbone, tmp_path):
    cohort, encoder = Cohort.read(small_cohort), Path(shutil.copy(tiny_backbone, tmp_path))
    record_seen(encoder, Seen.of(fingerprinted(cohort.where(cohort.rows.centre == "A"), quick.cache_folder)))
    chosen = quick.updated(QUICK | {"backbone": str(encoder), "report.inline_tumours": 0})
    cscc_tf.train("grade", small_cohort, out=tmp_path / "model", settings=chosen)
    exporting = chosen.updated({"grade.export_bags": True})
    cscc_tf.predict(tmp_path / "model", small_cohort, out=tmp_path / "p", settings=exporting)

    bags, plain = tmp_path / "p" / "bags.csv", quick.updated(QUICK)
    with pytest.raises(InputError, match="The encoder of these bags has already seen"):
        cscc_tf.validate("grade", bags, out=tmp_path / "v", test_centres=["A"], settings=plain)
    cscc_tf.train("grade", bags, out=tmp_path / "later", test_centres=["A"], settings=plain)
    with pytest.raises(InputError, match="The model .*later has already seen"):
        cscc_tf.validate("grade", bags, out=tmp_path / "w", model=tmp_path / "later", test_centres=["A"])
