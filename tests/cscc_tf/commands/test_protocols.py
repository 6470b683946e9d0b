"""Studies that follow a published protocol: overlapping test sets, and cSCCNet's cross-validation."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cscc_tf
from benchmarks.support.bags import write_cohort
from tests.support.studies import editable, saved


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    rng = np.random.default_rng(0)
    slides = [(rng.normal(size=(6, 8)) + 0.6 * (n % 2) * np.eye(8)[0], n % 2, np.nan) for n in range(90)]
    path = write_cohort(tmp_path_factory.mktemp("bags"), slides)
    table = pd.read_csv(path).drop(columns="thickness_mm")
    table.assign(metastasis=table.index % 2).to_csv(path, index=False)
    return path


def splits_file(folder, patients, tests):
    rows = [(fold, p, "test" if p in test else "train") for fold, test in tests.items() for p in patients]
    path = folder / f"splits-{len(tests)}.csv"
    pd.DataFrame(rows, columns=["fold", "patient_id", "role"]).to_csv(path, index=False)
    return path


def test_a_grade_fold_that_is_run_three_times_gives_the_interval_of_one(bags, tmp_path):
    patients, settings = (
        list(pd.read_csv(bags).patient_id),
        cscc_tf.load_settings(None, ["grade.model=ridge"]),
    )
    found = []
    for names in ("a", "abc"):
        splits = splits_file(tmp_path, patients, dict.fromkeys(names, patients[:40]))
        found.append(cscc_tf.validate("grade", bags, splits=splits, out=tmp_path / names, settings=settings))
    once, thrice = found
    assert len(thrice.tables["predictions"]) == 120 and list(thrice.tables["folds"].n) == [40] * 3
    assert (
        once.summary.split(";")[0] == thrice.summary.split(";")[0] and "95% CI" in once.summary.split(";")[0]
    )
    assert thrice.tables["grade_sets"].ci_low[0] == pytest.approx(once.tables["grade_sets"].ci_low[0])


def test_overlapping_risk_folds_are_scored_one_by_one_here_and_in_compare(bags, tmp_path):
    patients = list(pd.read_csv(bags).patient_id)
    splits = splits_file(tmp_path, patients, {"a": patients[:30], "b": patients[15:45], "c": patients[20:50]})
    settings = cscc_tf.load_settings(None, ["risk.model=ridge"])
    study = cscc_tf.validate("risk", bags, splits=splits, out=tmp_path / "study", settings=settings).tables
    predictions = study["predictions"]
    assert (len(predictions), predictions.tumour_id.nunique(), study["flow"].patients.iloc[-1]) == (
        90,
        50,
        50,
    )
    each = [roc_auc_score(own.metastasis, own.score) for _, own in predictions.groupby("fold")]
    assert list(study["folds"].estimate) == pytest.approx(each)
    assert study["fold_means"]["mean"][0] == pytest.approx(np.mean(each))
    assert study["baseline"].n[0] == 50
    again = cscc_tf.compare(tmp_path / "study" / "predictions.csv", out=tmp_path / "again").tables
    assert again["auc"].low[0] == pytest.approx(study["auc"].low[0])


def test_csccnet_and_its_ablation_take_overlapping_folds(small_cohort, quick, tmp_path):
    table = editable(small_cohort).dropna(subset="metastasis")
    patients = list(table.sort_values("metastasis").patient_id.unique())
    splits = splits_file(tmp_path, patients, {"a": patients[::4], "b": patients[::3]})
    shared = {"cohort": saved(table, tmp_path), "splits": splits, "settings": quick}
    study = cscc_tf.validate("risk", out=tmp_path / "study", **shared).tables
    assert study["predictions"].tumour_id.duplicated().any()
    assert not study["top_tiles"].duplicated(["fold", "slide", "x", "y"]).any()
    assert study["cutoffs"].method.str.contains("grouped by centre").all()
    ablation = cscc_tf.ablate("risk", out=tmp_path / "ablation", only=["aggregate"], **shared).tables[
        "ablation"
    ]
    assert list(ablation.difference[1:]) == pytest.approx(list(ablation.auc[1:] - ablation.auc[0]))


def test_the_paper_recipe_cross_validates_and_then_learns_from_everyone(small_cohort, quick, tmp_path):
    table = editable(small_cohort).dropna(subset="metastasis")
    table = table[table.centre.isin(["A", "B"])]
    paper = {
        "recipe": "paper",
        "epochs": 1,
        "risk.folds": 2,
        "risk.area_model": False,
        "stain.method": "none",
    }
    settings = quick.updated(paper | {"risk.tiles_per_tumour": 8, "statistics.imputations": 0})
    cohort = saved(table, tmp_path, columns=None)
    result = cscc_tf.validate("risk", cohort, test_centres=["B"], out=tmp_path / "out", settings=settings)
    tables, learnt = result.tables, table[table.centre == "A"].tumour_id.nunique()
    assert list(tables["cross_validation"].inner_fold) == [1, 2]
    assert list(tables["history"].tiles) == [8 * learnt]
    tiles = tables["tiles"].dropna(subset="risk_score").merge(tables["predictions"], on="tumour_id")
    right = (tiles.risk_score > 0.5) == tiles.metastasis
    assert tables["tile_accuracy"].accuracy[0] == pytest.approx(right.mean())
    staging = tables["including_training_data_staging"].set_index("predictor")
    assert staging.n["score"] == table.tumour_id.nunique() and staging.p.notna().any()
    assert "including training data, which favours the score" in result.report.read_text()
