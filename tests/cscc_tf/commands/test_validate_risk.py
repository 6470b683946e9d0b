import json
import shutil

import pandas as pd
import pytest
import shapely

import cscc_tf
from cohorts.errors import InputError
from cscc_tf.methods.cscc_net import data as tile_data
from cscc_tf.methods.cscc_net.method import CsccNet
from cscc_tf.slides.reader import SlideError
from tests.support.studies import editable, saved


@pytest.fixture(scope="module")
def brief(quick):
    return quick.updated({"validation.misclassified": 1, "validation.examples": 0, "report.top_tiles": 2})


@pytest.fixture(scope="module")
def study(small_cohort, quick, tmp_path_factory):
    """By centre, with every clinical column, and with columns and ids that could be mistaken."""
    folder, frame = tmp_path_factory.mktemp("study"), editable(small_cohort)
    number = frame.patient_id.str[3:].astype(int)
    frame = frame.assign(score="theirs", gene_score=number * 7 % 11, lab_value=number % 5)
    frame["centre"] = frame.centre.replace({"D": "<b>$D^$"})
    frame["eligible"] = (number != 2).map({True: "yes", False: "no"})
    settings = quick.updated({"validation.against": "gene_score", "validation.misclassified": 2})
    return cscc_tf.validate("risk", saved(frame, folder, None), out=folder / "out", settings=settings)


def test_every_eligible_tumour_is_tested_once_in_its_own_centre(study):
    predictions = pd.read_csv(study.out / "predictions.csv")
    assert list(predictions)[:7] == [
        "tumour_id",
        "patient_id",
        "centre",
        "fold",
        "metastasis",
        "score",
        "call",
    ]
    assert len(predictions) == predictions.tumour_id.nunique() == 31 and "SYN002" not in set(
        predictions.tumour_id
    )
    assert predictions.fold.equals(predictions.centre)
    assert {"ajcc8", "bwh", "age", "score (cohort table)"} <= set(predictions)
    scored = predictions.dropna(subset="score")
    assert (scored.call == "high").equals(scored.score > scored.cutoff)
    assert (scored.score_low <= scored.score_high).all()
    splits = pd.read_csv(study.out / "splits.csv")
    assert not splits.duplicated(["fold", "patient_id"]).any()


def test_scores_follow_from_the_saved_tiles_and_cutoffs(study):
    tiles, rules = study.tables["tiles"], study.tables["cutoffs"].set_index("fold")
    for tumour in study.tables["predictions"].dropna(subset="score").itertuples():
        rule = rules.loc[tumour.fold]
        scores = tiles.risk_score[
            (tiles.tumour_id == tumour.tumour_id) & (tiles.roi_score >= rule.area_cutoff)
        ]
        clear = scores[~scores.between(rule.band_low, rule.band_high)]
        assert tumour.score == pytest.approx((clear if len(clear) else scores).median())


def test_the_report_has_the_whole_study_and_keeps_text_as_text(study):
    page, tables = study.report.read_text(), study.tables
    assert "<b>$D" not in page and "&lt;b&gt;$D^$" in page
    assert "tiles of 64 × 64 pixels" in page and "including training data" not in page
    assert "reference tile" in page and "blurred or recompressed (weight 3 for area" in page
    assert "hospital that it has not seen" not in page
    assert {"ajcc8", "bwh", "gene_score"} <= set(tables["delong"].against)
    assert "lab_value" in set(tables["regression"].term)
    assert tables["flow"].tumours.tolist()[1:3] == [32, 31]
    assert tables["area"].auc[0] > 0.8 and len(tables["tripod"]) == 52
    scored = tables["predictions"].dropna(subset="score")
    wrong = scored.tumour_id[(scored.call == "high") != (scored.metastasis == 1)]
    assert set(tables["misclassified"].tumour_id) == set(wrong)
    assert any((study.out / "top_tiles").rglob("*.jpg"))


def test_a_held_out_centres_outcomes_and_outlines_move_nothing(study, small_cohort, brief, tmp_path):
    frame = editable(small_cohort)
    frame["centre"] = frame.centre.replace({"D": "<b>$D^$"})
    frame["eligible"] = (frame.patient_id != "SYN002").map({True: "yes", False: "no"})
    held = (frame.centre == "A") & frame.metastasis.notna()
    frame.loc[held, "metastasis"] = "0"
    (tmp_path / "half.geojson").write_text(shapely.to_geojson(shapely.box(0, 200, 512, 448)))
    frame.loc[held, "annotation"] = str(tmp_path / "half.geojson")
    table = saved(frame, tmp_path, [*list(frame)[:4], "tumour_id", "metastasis", "eligible"])
    changed = cscc_tf.validate("risk", table, test_centres=["A"], out=tmp_path / "out", settings=brief)
    for name, columns in {"predictions": ["tumour_id", "score", "call"], "cutoffs": slice(None)}.items():
        before = study.tables[name].query("fold == 'A'").reset_index(drop=True)
        pd.testing.assert_frame_equal(
            changed.tables[name].loc[:, columns], before.loc[:, columns], check_exact=True
        )
    assert changed.tables["tiles"].label.sum() != study.tables["tiles"].query("fold == 'A'").label.sum()
    # Centre A now has one outcome, which is a stated result.
    page = changed.report.read_text()
    assert changed.tables["auc"].auc.isna().all() and "do not include both outcomes" in page
    assert changed.tables["including_training_data"].n.tolist()[0] <= 8 and "not a test" in page


def test_an_interrupted_study_resumes_to_the_same_predictions(study, quick, tmp_path, monkeypatch):
    fitted, fit = [], CsccNet.fit

    def interrupted(method, data, fold, *rest):
        fitted.append(fold.name)
        if len(fitted) == 3:
            raise KeyboardInterrupt
        return fit(method, data, fold, *rest)

    monkeypatch.setattr(CsccNet, "fit", interrupted)
    arguments = {"out": tmp_path, "settings": quick.updated({"validation.examples": 0})}
    with pytest.raises(KeyboardInterrupt):
        cscc_tf.validate("risk", study.out.parent / "cohort.csv", **arguments)
    cscc_tf.validate("risk", study.out.parent / "cohort.csv", **arguments)
    assert len(fitted) == 5
    assert (tmp_path / "predictions.csv").read_bytes() == (study.out / "predictions.csv").read_bytes()


def test_folds_are_not_resumed_once_a_slide_has_recovered(small_cohort, quick, tmp_path, monkeypatch):
    table, fitted, fit = saved(frame := editable(small_cohort), tmp_path), [], CsccNet.fit
    encode = tile_data.encode_sample

    def offline(slide, **options):
        return (
            SlideError("Offline.") if str(slide.source.path) == frame.slide[0] else encode(slide, **options)
        )

    def interrupted(method, data, fold, *rest):
        fitted.append(fold.name)
        if len(fitted) > 1:
            raise KeyboardInterrupt
        return fit(method, data, fold, *rest)

    monkeypatch.setattr(CsccNet, "fit", interrupted)
    for encoding in (offline, encode):
        monkeypatch.setattr(tile_data, "encode_sample", encoding)
        with pytest.raises(KeyboardInterrupt):
            cscc_tf.validate("risk", table, out=tmp_path / "out", settings=quick)
    assert fitted == ["A", "B", "A"]


def test_a_damaged_slide_costs_its_score_and_a_stray_outline_only_its_labels(
    cscc, small_cohort, tiny_backbone, tmp_path
):
    frame = editable(small_cohort)
    (tmp_path / "broken.svs").write_bytes(b"not a slide")
    frame.loc[frame.tumour_id == "SYN001", "slide"] = str(tmp_path / "broken.svs")
    (tmp_path / "glass.geojson").write_text(shapely.to_geojson(shapely.box(0, 0, 40, 40)))
    frame.loc[frame.tumour_id == "SYN002", "annotation"] = str(tmp_path / "glass.geojson")
    frame.loc[frame.patient_id == "SYN003", "centre"] = "A lone referral"
    settings = [
        "tile.size=64",
        f"backbone={tiny_backbone}",
        "validation.folds=2",
        "validation.misclassified=0",
    ]
    options = [word for setting in settings for word in ("--set", setting)]
    result = cscc(
        "validate",
        "risk",
        saved(frame, tmp_path),
        "--split",
        "kfold",
        "--tune",
        2,
        *options,
        "--out",
        tmp_path / "out",
    )
    assert result.exit_code == 3, result.output
    read = {path.stem: pd.read_csv(path) for path in (tmp_path / "out").glob("*.csv")}
    row = read["predictions"].set_index("tumour_id").loc["SYN001"]
    assert row.call == "not_assessable" and "could not be used" in row.note
    row, tiles = read["predictions"].set_index("tumour_id").loc["SYN002"], read["tiles"]
    assert row.call in ("high", "low") and "could not be used" not in str(row.note)
    assert tiles.label[tiles.tumour_id == "SYN002"].isna().all()
    assert read["excluded"].reason.str.startswith("Scored when held out").tolist() == [False, True]
    assert read["balance"].groupby("role").patients.sum().to_dict() == {"test": 31, "train": 30}
    assert read["flow"].set_index("step").tumours["With a usable slide"] == 31
    assert read["trials"].groupby(["fold", "target"]).size().tolist() == [2] * 4
    assert "Only 1 of 32 test patients are of a held-out" in (tmp_path / "out" / "report.html").read_text()
    assert read["confounding"].predictor.str.contains("across centres").any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame.assign(metastasis=(frame.centre == "A").astype(int)), "fold 'A'"),
        (
            lambda frame: frame.assign(annotation=frame.annotation.where(frame.centre == "A")),
            "Fold A: No training",
        ),
        (lambda frame: frame.assign(centre="A"), "another to train on"),
    ],
)
def test_an_untrainable_fold_is_refused_before_any_work(small_cohort, quick, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        cscc_tf.validate(
            "risk", saved(change(editable(small_cohort)), tmp_path), out=tmp_path / "out", settings=quick
        )
    assert not (tmp_path / "out").exists()


def test_a_misnamed_covariate_is_refused_before_any_work(small_cohort, quick, tmp_path):
    settings = quick.updated({"statistics.adjust": "agee"})
    with pytest.raises(InputError, match="agee"):
        cscc_tf.validate("risk", small_cohort, out=tmp_path / "out", settings=settings)
    assert not (tmp_path / "out").exists()


def test_a_frozen_model_is_tested_only_on_new_patients(small_cohort, brief, tmp_path):
    table, model = saved(editable(small_cohort), tmp_path), tmp_path / "model"
    settings = brief.updated({"precision": "float32"})
    cscc_tf.train("risk", table, test_centres=["A", "B"], out=model, settings=settings)
    with pytest.raises(InputError, match="already seen 16 of the test patients"):
        cscc_tf.validate("risk", table, model=model, out=tmp_path / "out", settings=settings)
    shutil.copytree(model, moved := tmp_path / "moved")
    result = cscc_tf.validate(
        "risk", table, model=moved, test_centres=["A", "B"], out=tmp_path / "out", settings=settings
    )
    predictions, local = result.tables["predictions"], result.tables["local_cutoff"]
    assert len(predictions) == 16 and set(result.tables["splits"].role) == {"test"}
    assert set(predictions.cutoff) == {json.loads((model / "model.json").read_text())["cutoffs"]["risk"]}
    assert local.tp[0] == result.tables["performance"].tp[0] and len(local) == 2
    assert result.tables["area"].auc[0] > 0.8


def test_ablation_pairs_each_variant_with_the_studys_own_scores(cscc, study, tiny_backbone, tmp_path):
    only = [word for name in ("one_model", "aggregate", "stain") for word in ("--only", name)]
    settings = ("--set", "tile.size=64", "--set", f"backbone={tiny_backbone}")
    result = cscc("ablate", "risk", study.out.parent / "cohort.csv", *only, *settings, "--out", tmp_path)
    assert result.exit_code == 0, result.output
    table = pd.read_csv(tmp_path / "ablation.csv").set_index("variant")
    assert list(table.index[:3]) == ["reference", "one_model", "stain_none"] and len(table) == 15
    assert table.auc["reference"] == pytest.approx(study.tables["auc"].auc[0])
    assert table.difference["max_all"] == pytest.approx(table.auc["max_all"] - table.auc["reference"])
    assert (table.ci_low <= table.difference).iloc[1:].all() and (table.p_holm >= table.p).iloc[1:].all()
    assert (tmp_path / "splits.csv").read_bytes() == (study.out / "splits.csv").read_bytes()
