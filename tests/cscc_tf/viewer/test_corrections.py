"""A corrected call is that of `predict` with the saved outline, and no edit is lost."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import cscc_tf
from cscc_tf.reports.maps.qupath import area_of_tiles
from cscc_tf.slides.outlines import read_outlines
from cscc_tf.slides.outlines.geometry import coverage
from tests.support.slide_files import section, write_mirax
from tests.support.studies import editable, saved
from tests.support.viewer import EXACT, MARKUP, Client, predicted_from_outlines

EVERYTHING = (0, 0, 10_000, 10_000)


def assert_same(call, tumour, tolerance=1e-9):
    assert (call["call"], call["n_roi"], call["note"]) == (tumour.call, tumour.n_roi, tumour.note)
    assert (np.nan if call["score"] is None else call["score"]) == pytest.approx(
        tumour.score, abs=tolerance, nan_ok=True
    )


def test_corrected_calls_are_those_of_predict(client, predicted, released, tmp_path):
    before, calls = pd.read_csv(predicted / "tumours.csv").set_index("tumour_id"), {}
    number, (first, second) = client.case("SYN006")
    client.edit(number, "add", first, EVERYTHING)
    calls["SYN006"] = client.edit(number, "remove", second, (0, 0, 117, 10_000))["call"]
    number, [slide] = client.case(MARKUP)
    calls[MARKUP] = client.edit(number, "clear", slide)["call"]
    number, [slide] = client.case("SYN002")
    calls["SYN002"] = client.edit(number, "outline", slide)["call"]
    assert calls[MARKUP]["call"] == "not_assessable" and calls["SYN006"]["score"] != before.score["SYN006"]
    again = predicted_from_outlines(released / "risk", predicted / "review", tmp_path / "again")
    assert set(again.index) == set(calls)
    for name, call in calls.items():
        assert_same(call, again.loc[name])
    lines = {line["id"]: line for line in client("run")["cases"]}
    assert lines["SYN006"]["corrected"] == calls["SYN006"]["call"] and lines["SYN001"]["corrected"] is None


def test_undoing_all_leaves_no_outline_and_can_be_redone(client, predicted):
    number, [slide] = client.case("SYN001")
    call = client.edit(number, "add", slide, EVERYTHING)["call"]
    assert client.edit(number, "reset")["call"] is None
    assert not [*(predicted / "review").rglob("*.geojson"), *(predicted / "review").glob("*.csv")]
    assert client.edit(number, "redo")["call"] == call


def test_of_two_servers_that_save_at_once_one_is_told(client, predicted):
    with cscc_tf.view(predicted, browser=False) as other, ThreadPoolExecutor(2) as pool:
        step = {"revision": 0, "action": "clear", "slide": 0}
        sent = pool.map(
            lambda own: own.send("api/cases/0/correction", step)[0], [client, Client(other.address)]
        )
        assert sorted(sent) == [200, 409]
    assert client.correction(0)["applied"] == 1


def test_an_edit_that_a_kill_cut_short_is_finished(client, predicted):
    number, [slide] = client.case("SYN001")
    call = client.edit(number, "add", slide, EVERYTHING)["call"]
    [journal], [outline] = ((predicted / "review" / name).iterdir() for name in ("edits", "outlines"))
    journal.write_text(json.dumps(json.loads(journal.read_text()) | {"finished_for": "", "call": None}))
    outline.unlink()
    with cscc_tf.view(predicted, browser=False) as viewer:
        assert Client(viewer.address).correction(number)["call"] == call and outline.exists()


@pytest.mark.parametrize(
    "step",
    [{"action": "add", "points": [[1, 1]]}, {"action": "add", "points": "x"}, {"slide": 3}, {"action": "rm"}],
)
def test_a_step_that_is_none_changes_nothing(client, step):
    assert client("cases/0/correction", {"revision": 0, "action": "clear", "slide": 0} | step, 400)["error"]
    assert client.correction(0)["revision"] == 0


def test_an_outline_counts_from_the_scanned_area_and_keeps_to_the_runs_classes(released, tmp_path):
    write_mirax(tmp_path / "a.mrxs", {(3, 2): section("#")}, 5, 4)
    settings = EXACT.updated({"outlines.classes": "Red"})
    run = cscc_tf.predict(released / "risk", tmp_path / "a.mrxs", out=tmp_path / "run", settings=settings)
    with cscc_tf.view(run.out, browser=False) as viewer:
        client = Client(viewer.address)
        client.edit(0, "clear", 0)
        call = client.edit(0, "add", 0, (384, 256, 448, 352))["call"]
    [region] = read_outlines(run.out / "review" / "outlines" / "a.mrxs.geojson").regions
    assert (region.name, region.shape.bounds, call["n_roi"]) == ("Red", (0, 0, 64, 96), 6)
    assert_same(
        call,
        predicted_from_outlines(released / "risk", run.out / "review", tmp_path / "again", settings).iloc[0],
    )


def test_a_prediction_of_the_first_release_asks_for_its_model(released, tmp_path):
    run = released / "results" / "predict-risk"
    with cscc_tf.view(run, browser=False, slides=released / "slides", out=tmp_path / "review") as viewer:
        client = Client(viewer.address)
        number, [slide] = client.case("SYN001")
        assert client.edit(number, "add", slide, EVERYTHING)["missing"] == "model"
        client("moved/model", {"place": str(released / "risk")})
        call = client.correction(number)["call"]
    assert_same(
        call, predicted_from_outlines(released / "risk", tmp_path / "review", tmp_path / "again").iloc[0]
    )


def test_a_study_scores_new_tiles_as_its_folds_model_would(released, tmp_path):
    table = saved(editable(released / "slides" / "cohort.csv"), tmp_path)
    tiny = {"backbone": str(released / "tiny.keras"), "tile.size": 32, "stain.method": "none"}
    options = {"test_centres": ["C"], "settings": EXACT.updated(tiny | {"report.inline_tumours": 0})}
    study = cscc_tf.validate("risk", table, out=tmp_path / "study", **options)
    tumour = study.tables["predictions"].iloc[0]
    with cscc_tf.view(study.out, browser=False) as viewer:
        client = Client(viewer.address)
        number, slides = client.case(tumour.tumour_id)
        call = client.edit(number, "add", slides[0], EVERYTHING)["call"]
    assert call["n_roi"] > tumour.n_roi
    cscc_tf.train("risk", table, out=tmp_path / "model", **options)
    again = predicted_from_outlines(tmp_path / "model", study.out / "review", tmp_path / "again")
    assert_same(call, again.iloc[0], tolerance=2e-3)  # A study's features are stored in float16.

    # `train` takes the corrected outline in place of the table's.
    corrected, rows = pd.read_csv(study.out / "review" / "corrected_slides.csv").iloc[0], editable(table)
    rows.loc[rows.slide == corrected.slide, "annotation"] = str(study.out / "review" / corrected.annotation)
    checked = cscc_tf.check(
        saved(rows[rows.slide == corrected.slide], tmp_path),
        out=tmp_path / "check",
        settings=options["settings"],
    )
    assert checked.tables["slides"].n_roi[0] == checked.tables["slides"].n_tissue[0]

    shutil.rmtree(study.out / "review")
    (study.out / "risk_head.csv").unlink()
    with cscc_tf.view(study.out, browser=False) as viewer:
        state = Client(viewer.address).edit(number, "add", slides[0], EVERYTHING)
    assert state["call"] is None and "did not keep the fold's model" in state["problem"]


@given(st.sets(st.tuples(st.integers(0, 6), st.integers(0, 6))), st.floats(16, 1100))
def test_the_starting_region_holds_the_selected_tiles_and_no_other(cells, pitch):
    grid = np.argwhere(np.ones((7, 7)))
    corners, chosen = np.rint(grid * pitch).astype(int), np.array([tuple(cell) in cells for cell in grid])
    region = area_of_tiles(corners[chosen], round(pitch))
    covered = coverage(region, corners, round(pitch))
    assert shapely.is_valid(region) and (covered[chosen] > 0.999).all() and (covered[~chosen] < 0.3).all()
