import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cscc_tf
from cscc_tf.methods.calls import sigmoid
from cscc_tf.methods.cscc_net import precision
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.networks import features
from cscc_tf.networks.engine import KerasEngine, encode
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.synthetic import paint_tile, write_slide
from cscc_tf.slides.tiles import open_tiles

FEW_PICTURES = {"report.top_tiles": 1}


@pytest.fixture(scope="module")
def table(small_cohort):
    rows = pd.read_csv(small_cohort, dtype=str)
    for column in ("slide", "annotation"):
        rows[column] = rows[column].map(lambda name: str(small_cohort.parent / name), na_action="ignore")
    return rows


@pytest.fixture(scope="module")
def model(small_cohort, quick, tmp_path_factory):
    out = tmp_path_factory.mktemp("model")
    return cscc_tf.train("risk", small_cohort, out=out, test_centres=["D"], settings=quick).out


@pytest.fixture(scope="module")
def predicted(model, small_cohort, tmp_path_factory):
    settings = cscc_tf.load_settings(None, FEW_PICTURES)
    return cscc_tf.predict(model, small_cohort, out=tmp_path_factory.mktemp("auto"), settings=settings)


def saved(rows, folder):
    rows.to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def test_the_model_ranks_held_out_patients_and_knows_whom_it_saw(predicted, table):
    tumours = predicted.tables["tumours"].merge(table.drop_duplicates("tumour_id"), on="tumour_id")
    assert tumours.seen_in_training.equals(tumours.centre != "D")
    known = tumours[~tumours.seen_in_training].dropna(subset=["metastasis", "score"])
    assert len(known) == 8
    assert roc_auc_score(known.metastasis.astype(float), known.score) > 0.75


def test_slides_of_one_tumour_are_pooled(predicted):
    tiles, tumours = predicted.tables["tiles"], predicted.tables["tumours"].set_index("tumour_id")
    assert tiles.groupby("tumour_id").slide.nunique().max() == 2
    assert tiles.groupby("tumour_id").size().to_dict() == tumours.n_tissue.to_dict()
    assert tiles.groupby("tumour_id").risk_score.count().to_dict() == tumours.n_roi.to_dict()


def test_a_model_that_learnt_from_floats_gives_the_calls_of_float32(
    small_cohort, quick, tmp_path, monkeypatch
):
    monkeypatch.setattr(features, "study_precision", lambda *_: "float32")  # as on a GPU
    model = cscc_tf.train(
        "risk", small_cohort, out=tmp_path / "model", test_centres=["D"], settings=quick
    ).out
    predicted, exact = (
        cscc_tf.predict(
            model,
            small_cohort,
            out=tmp_path / name,
            settings=cscc_tf.load_settings(None, FEW_PICTURES | {"precision": name}),
        )
        for name in ("auto", "float32")
    )
    assert predicted.tables["tiles"].rescored.any() == bool(CompiledNetworks.load(model).record.precisions)
    assert set(exact.tables["tiles"].precision) == {"float32"}
    assert exact.tables["tumours"].call.equals(predicted.tables["tumours"].call)


def test_the_keras_networks_in_the_folder_give_the_compiled_scores(predicted, model):
    import keras

    tiles, loaded = predicted.tables["tiles"], CompiledNetworks.load(model)
    row = tiles[tiles.risk_score.notna()].iloc[0]
    source = SlideSource(next(predicted.out.parents[1].rglob(row.slide.split("/")[-1])))
    with open_tiles(source, loaded.spec) as tiled:
        index = np.flatnonzero((tiled.grid.xy == (row.x, row.y)).all(axis=1))
        encoder = loaded.passes[0][0]
        own = encode(encoder.engine(64, row.precision), tiled.read, index)
        assert encode(KerasEngine(encoder.network(), 64), tiled.read, index) == pytest.approx(own, abs=0.02)
    for name, score in (("area", row.roi_score), ("risk", row.risk_score)):
        head = keras.saving.load_model(model / f"{name}_head.keras")
        assert head(own).numpy().item() == pytest.approx(score, abs=1e-3)
        assert sigmoid(loaded.heads[name].logits(own)).item() == pytest.approx(score, abs=1e-3)


def test_the_model_folder_names_nobody(model, table):
    content = b"".join(
        path.read_bytes() for path in model.rglob("*") if path.suffix in (".json", ".csv", ".md")
    )
    assert not [name for name in table.patient_id if name.encode() in content]


def test_a_cpu_that_computes_otherwise_falls_back_to_float32(model, monkeypatch):
    monkeypatch.setattr(precision, "_chosen", {})
    monkeypatch.setattr(precision, "probe_error", lambda *_: 0.5)
    assert precision.choose_precision(CompiledNetworks.load(model), "auto") == "float32"


def test_bad_slides_do_not_stop_the_others_and_are_never_low_risk(cscc, model, table, tmp_path):
    slides, out = tmp_path / "slides", tmp_path / "out"
    slides.mkdir()
    shutil.copy(table.slide[table.metastasis.notna()].iloc[0], slides / "good.svs")
    (slides / "broken.svs").write_bytes(b"not a slide")
    write_slide(slides / "blank.svs", np.full((256, 256, 3), 243, np.uint8), mpp=0.5)
    result = cscc("predict", model, slides, tmp_path / "absent.svs", "--out", out)
    calls = pd.read_csv(out / "tumours.csv").set_index("tumour_id").call
    assert result.exit_code == 3 and calls.pop("good") in ("high", "low")
    assert calls.to_dict() == dict.fromkeys(["blank", "broken", "absent"], "not_assessable")
    assert pd.read_csv(out / "excluded.csv").reason.str.contains("no tissue").sum() == 1


def test_mpp_overrides_the_file_and_says_so(cscc, model, tmp_path):
    write_slide(tmp_path / "a.svs", paint_tile("poor", 256), mpp=0.5)
    result = cscc("predict", model, tmp_path / "a.svs", "--mpp", 0.25, "--out", tmp_path / "out")
    assert "replaced the different scale" in result.output
    assert pd.read_csv(tmp_path / "out" / "tiles.csv")["size"].tolist() == [128] * 4


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "model.json").unlink(), "is not a model"),
        (lambda folder: (folder / "encoder" / "float32.bin").write_bytes(b"cut"), "missing or damaged"),
        (
            lambda folder: (folder / "model.json").write_text(json.dumps({"kind": "risk", "format": 99})),
            "newer",
        ),
    ],
)
def test_a_damaged_model_is_refused(cscc, model, small_cohort, tmp_path, damage, message):
    damage(shutil.copytree(model, tmp_path / "model"))
    result = cscc("predict", tmp_path / "model", small_cohort, "--out", tmp_path / "out")
    assert result.exit_code == 2 and message in result.output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="patient_id"), "no patient_id column"),
        (lambda rows: rows.drop(columns="annotation"), "No training slide has an outline"),
        (lambda rows: rows.assign(metastasis="no", months_to_metastasis=None), "0 with metastasis"),
    ],
)
def test_a_cohort_that_cannot_train_is_refused_at_once(cscc, table, tmp_path, change, message):
    cohort = saved(change(table), tmp_path)
    result = cscc("train", "risk", cohort, "--out", tmp_path / "model", "--set", "risk.model=csccnet")
    assert result.exit_code == 2 and message in result.output


def test_one_model_without_outlines_scores_all_tissue(table, quick, tmp_path):
    cohort = saved(table.drop(columns="annotation"), tmp_path)
    settings = quick.updated({"risk.area_model": False})
    model = cscc_tf.train("risk", cohort, out=tmp_path / "model", settings=settings).out
    row = cscc_tf.predict(model, table.slide[0], out=tmp_path / "out").tables["tumours"].iloc[0]
    assert row.n_roi == row.n_tissue > 0 and row.seen_in_training


def test_the_paper_recipe_trains_two_networks_that_predict(table, quick, tmp_path):
    cohort = saved(table[table.centre.isin(["A", "B"])], tmp_path)
    settings = quick.updated({"recipe": "paper", "epochs": 1, "finetune.batch_size": 16, "area.cutoff": 0.01})
    result = cscc_tf.train(
        "risk", cohort, out=tmp_path / "model", settings=settings.updated({"risk.folds": 1})
    )
    area, risk = (encoder.identity for encoder, _ in CompiledNetworks.load(result.out).passes)
    assert area != risk and result.tables["history"].network.tolist() == ["area", "risk"]
    tumours = cscc_tf.predict(result.out, table.slide.iloc[-1], out=tmp_path / "out").tables["tumours"]
    assert tumours.score.between(0, 1).all()


@pytest.mark.parametrize("words", [["--help"], ["predict", "{model}", "{slide}", "--out", "{out}"]])
def test_help_and_predict_import_no_tensorflow(model, table, tmp_path, words):
    filled = [word.format(model=model, slide=table.slide[0], out=tmp_path) for word in words]
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "cscc_tf", *filled], capture_output=True)
    imported = {line.rsplit("|")[-1].strip() for line in done.stderr.decode().splitlines()}
    assert done.returncode == 0 and "typer" in imported
    assert not imported & {"tensorflow", "keras", "scipy"} or shutil.which("nvidia-smi")


def test_the_screen_is_checked_in_training_and_skips_only_what_float32_would_not_select(model, tmp_path):
    screen = CompiledNetworks.load(model).record.screen
    assert screen.passed == (screen.kept >= 0.99 and screen.calls_changed == 0)
    record = json.loads((copy := shutil.copytree(model, tmp_path / "model") / "model.json").read_text())
    record["screen"] |= {"passed": True, "threshold": -1.0}
    copy.write_text(json.dumps(record))
    tissue = np.vstack([paint_tile("normal", 640), paint_tile("poor", 640)])
    write_slide(tmp_path / "a.svs", tissue, mpp=0.5)
    quick, exact = (
        cscc_tf.predict(
            copy.parent, tmp_path / "a.svs", out=tmp_path / name, settings=cscc_tf.Settings(precision=name)
        ).tables
        for name in ("auto", "float32")
    )
    skipped = quick["tiles"].status == "screened"
    assert skipped.any() and exact["tiles"].risk_score[skipped].notna().mean() < 0.05
    assert quick["tumours"].call.equals(exact["tumours"].call)


def test_the_models_standing_against_chance_reaches_its_predictions(predicted, model):
    checks = pd.read_csv(model / "chance.csv").set_index("model")
    stretched = checks.estimate - 2**0.5 * (checks.estimate - checks.ci_low)
    assert checks.above_chance.tolist() == (stretched > 0.5).tolist() and checks.above_chance["area"]
    assert f"held-out patients (AUC {checks.estimate['risk']:.2f}" in predicted.report.read_text()
