"""Studies that follow a published protocol: overlapping test sets, cross-validation and pre-training."""

import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cscc_tf
from benchmarks.support.bags import write_cohort
from cohorts.errors import InputError
from cohorts.outcome import METASTASIS
from cscc_tf.intake.inputs import fingerprinted, load_cohort
from cscc_tf.methods.ranking import ranking, within_centres
from cscc_tf.networks.weights import backbone_seen
from cscc_tf.study.evaluation.staging import with_sampling
from tests.support.studies import editable, saved

COLUMNS = ["slide", "annotation", "patient_id", "tumour_id", "centre", "metastasis"]
DINO = (
    *("tile.size=64", "precision=float32"),
    "pretrain={network: nest-micro, epochs: 1, global_size: 32, local_views: 0, head_width: 16, "
    "head_outputs: 16, batch_size: 16, tiles_per_slide: 1}",
)


@pytest.fixture(scope="module")
def bags(tmp_path_factory):
    rng = np.random.default_rng(0)
    slides = [(rng.normal(size=(6, 8)) + (n % 2) * np.eye(8)[0], n % 2, np.nan) for n in range(90)]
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
    first, second = (re.search(r"Macro F1 was .*?CI [\d.]+ to [\d.]+", own.summary)[0] for own in found)
    assert first == second and "of 120 test cases" in thrice.summary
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


def test_without_centres_the_split_is_by_patient_and_a_signal_that_is_the_organ_is_named(bags, tmp_path):
    table, rng = pd.read_csv(bags).drop(columns="centre"), np.random.default_rng(0)
    table["organ"] = np.where(table.metastasis == 1, "lung", "skin")
    table["metastasis"] ^= rng.random(len(table)) < 0.1
    table.assign(weight_of_row=rng.uniform(1, 9, len(table))).to_csv(
        path := bags.with_name("organs.csv"), index=False
    )
    settings = cscc_tf.load_settings(None, ["risk.model=ridge", "statistics.weights=weight_of_row"])
    result = cscc_tf.validate("risk", path, out=tmp_path, settings=settings)
    assert "5-fold cross-validation by patient" in result.report.read_text()
    assert "The signal may be only “organ”" in result.summary
    weighted = result.tables["auc"].auc[0]
    assert [result.tables["confounding"].auc[0], result.tables["groupings"].across[0]] == pytest.approx(
        [weighted] * 2
    )


def test_the_checks_compare_within_matched_sets(bags):
    table, settings = pd.read_csv(bags).assign(centre="A"), cscc_tf.Settings()
    table.assign(matched_set=table.index // 2).to_csv(path := bags.with_name("pairs.csv"), index=False)
    # Each pair is ranked rightly, and pairs differ far more than their members do.
    tested = table.assign(tumour_id=table.patient_id, fold="1", call="low", score=table.index / 100)
    tested = with_sampling(tested, load_cohort(path, settings), settings)
    assert ranking(METASTASIS, tested, tested.score, **within_centres(tested))["auc"] == 1


def test_each_fold_pretrains_on_its_own_training_patients_and_resumes(small_cohort, tmp_path, monkeypatch):
    from cscc_tf.networks import pretraining

    table = editable(small_cohort).drop_duplicates("patient_id").groupby("centre").head(6)
    cohort = saved(table[table.centre != "D"], tmp_path, ("slide", "patient_id", "centre", "grade"))
    settings = cscc_tf.load_settings(None, [*DINO, "grade.model=ridge"])
    study = partial(
        cscc_tf.validate, "grade", cohort, test_centres=["A", "B"], pretrain=True, settings=settings
    )
    train, started = pretraining.pretrain_nest, []

    def killed_in_the_second_fold(*arguments):
        started.append(arguments)
        if len(started) == 2:
            raise KeyboardInterrupt
        return train(*arguments)

    monkeypatch.setattr(pretraining, "pretrain_nest", killed_in_the_second_fold)
    with pytest.raises(KeyboardInterrupt):
        study(out=tmp_path / "out")
    result, slides = (
        study(out=tmp_path / "out"),
        fingerprinted(load_cohort(cohort, settings), settings.cache_folder),
    )
    assert len(started) == 3 and list(result.tables["pretraining"].fold) == ["A", "B"]
    for fold in "AB":
        seen = backbone_seen(str(result.out / "encoders" / fold)).marks(slides)
        assert list(seen) == list(slides.rows.centre != fold)
    assert "DINO-trained NesT features" in result.report.read_text()


@pytest.mark.parametrize(
    ("options", "message"), [({}, "needs the slides"), ({"model": "m"}, "go with --pretrain")]
)
def test_pretraining_is_refused_where_its_encoder_would_not_be_used(bags, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        cscc_tf.validate("grade", bags, out=tmp_path, pretrain=True, **options)


def test_csccnet_and_its_ablation_take_overlapping_folds(small_cohort, quick, tmp_path):
    table = editable(small_cohort).dropna(subset="metastasis")
    patients = list(table.sort_values("metastasis").patient_id.unique())
    splits = splits_file(tmp_path, patients, {"a": patients[::4], "b": patients[::3]})
    table = table[COLUMNS].assign(sampling_weight=table.patient_id.str[-1].astype(int) + 1)
    shared = {"cohort": saved(table, tmp_path, None), "splits": splits, "settings": quick}
    study = cscc_tf.validate("risk", out=tmp_path / "study", **shared).tables
    assert study["predictions"].tumour_id.duplicated().any()
    assert not study["top_tiles"].duplicated(["fold", "slide", "x", "y"]).any()
    assert study["cutoffs"].method.str.contains("grouped by centre").all()
    ablation = cscc_tf.ablate("risk", out=tmp_path / "ablation", only=["aggregate"], **shared).tables[
        "ablation"
    ]
    assert ablation.auc[0] == pytest.approx(study["auc"].auc[0])
    assert ablation.accuracy[0] == pytest.approx(study["performance"].accuracy[0])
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
