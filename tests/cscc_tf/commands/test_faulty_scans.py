"""Faulty scans, outlines and folders through the commands."""

import json
import os
import sys

import numpy as np
import pandas as pd
import pytest

import cscc_tf
from cscc_tf.methods.cscc_net import tumour_task
from cscc_tf.slides.source import unreadable
from cscc_tf.slides.synthetic import make_cohort
from cscc_tf.slides.synthetic_tissue import GLASS, paint_tile, write_slide
from tests.support.outlines import bounded_slide, box, feature, qupath
from tests.support.slide_files import remove_blocks, write_pyramid

TILE = 64
NO_PICTURES = ("--set", "report.top_tiles=0", "--set", "report.heatmap_pixels=360")


def tumour(aggression, kind="moderate"):
    """Six by six tiles inside a margin of two."""
    tissue = paint_tile(kind, 6 * TILE, aggression=aggression)
    return np.pad(tissue, ((2 * TILE,) * 2, (2 * TILE,) * 2, (0, 0)), constant_values=GLASS)


def inked(picture, rows):
    picture = picture.astype(float)
    picture[: (2 + rows) * TILE] *= (0.2, 0.6, 0.35)
    return picture.astype(np.uint8)


LOW, HIGH = tumour(0), tumour(1)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return make_cohort(tmp_path_factory.mktemp("few"), patients=16, tile_size=TILE, seed=0)


@pytest.fixture(scope="module")
def exact(quick):
    return quick.updated(
        {
            "precision": "float32",
            "stain.method": "none",
            "risk.folds": 2,
            "risk.cutoff": 0.55,  # one that is fitted to 16 patients falls anywhere
            "risk.steadiness": 0,
            "area.steadiness": 0,
        }
    )


@pytest.fixture(scope="module")
def model(table, exact, tmp_path_factory):
    return cscc_tf.train("risk", table, out=tmp_path_factory.mktemp("model"), settings=exact).out


def calls(out):
    return pd.read_csv(out / "tumours.csv", index_col="tumour_id")


def test_no_low_call_from_a_third_of_the_tissue(cscc, model, tmp_path):
    write_slide(tmp_path / "in" / "low.svs", LOW)
    write_slide(tmp_path / "in" / "little.svs", inked(LOW, 1))
    write_slide(tmp_path / "in" / "much.svs", inked(LOW, 4))
    write_slide(tmp_path / "in" / "high.svs", inked(HIGH, 4))
    result = cscc("predict", model, tmp_path / "in", "--out", tmp_path / "out", *NO_PICTURES)
    found = calls(tmp_path / "out")
    assert found.call.to_dict() == {"high": "high", "little": "low", "low": "low", "much": "not_assessable"}
    assert found.n_rejected.to_dict() == {"high": 24, "little": 6, "low": 0, "much": 24}
    assert "much.svs" in found.note["much"] and "clean the pen off" in found.note["much"]
    assert "1 tumour cannot be called low risk" in result.output
    assert "too few of them on record to judge" in result.output


def test_a_study_withholds_the_same_calls(table, exact, tmp_path):
    rows = pd.read_csv(table, dtype=str)
    rows[["slide", "annotation"]] = f"{table.parent}/" + rows[["slide", "annotation"]]
    slides = {"low": LOW, "much": inked(LOW, 4)}
    added = [
        {"slide": write_slide(tmp_path / f"{name}.svs", picture), "patient_id": name, "tumour_id": name}
        for name, picture in slides.items()
    ]
    pd.concat([rows, pd.DataFrame(added).assign(centre="D", metastasis="0")]).to_csv(
        tmp_path / "a.csv", index=False
    )
    result = cscc_tf.validate(
        "risk", tmp_path / "a.csv", out=tmp_path / "out", test_centres=["D"], settings=exact
    )
    found = result.tables["predictions"].set_index("tumour_id")
    assert found.call[["low", "much"]].tolist() == ["low", "not_assessable"]
    assert found.n_rejected["much"] == 24


def test_outlines_select_the_tiles_only_when_asked(cscc, model, tmp_path):
    picture = np.vstack([HIGH[: 4 * TILE], inked(LOW, 4)[4 * TILE :]])
    write_pyramid(tmp_path / "a.tif", picture)
    remove_blocks(tmp_path / "a.tif", 0, lambda rows, columns: (rows < 1) | (columns < 2))
    outlines = {"top": (2, 4), "bottom": (6, 8), "inked": (4, 7)}
    for name, (top, bottom) in outlines.items():
        qupath(tmp_path / f"{name}.geojson", feature(box(2 * TILE, top * TILE, 4 * TILE, bottom * TILE)))
        (tmp_path / f"{name}.tif").write_bytes((tmp_path / "a.tif").read_bytes())
    rows = [f"{name}.tif,{name},{name}.geojson" for name in outlines]
    (tmp_path / "a.csv").write_text("\n".join(["slide,patient_id,annotation", *rows, "a.tif,none,"]))

    result = cscc("predict", model, tmp_path / "a.csv", "--out", tmp_path / "model", *NO_PICTURES)
    assert "--set risk.region=outline" in result.output
    assert set(calls(tmp_path / "model").selected_by) == {"model"}

    asked = (*NO_PICTURES, "--set", "risk.region=outline")
    result = cscc("predict", model, tmp_path / "a.csv", "--out", tmp_path / "out", *asked)
    found = calls(tmp_path / "out")
    assert result.exit_code == 3 and "no outline to select its tiles" in result.output
    assert found.call.tolist() == ["high", "low", "not_assessable", "not_assessable"]
    assert found.n_roi.tolist() == [4, 4, 2, 0] and set(found.selected_by) == {"outline"}
    tiles = pd.read_csv(tmp_path / "out" / "tiles.csv").query("slide == 'top.tif' and status != 'outside'")
    assert (tiles[["x", "y"]] // TILE).to_numpy().tolist() == [[2, 2], [3, 2], [2, 3], [3, 3]]
    exported = json.loads((tmp_path / "out" / "qupath" / "top.tif.geojson").read_text())["features"]
    corners = np.vstack([np.reshape(each["geometry"]["coordinates"], (-1, 2)) for each in exported])
    assert corners.min(0).tolist() == [2 * TILE, 2 * TILE]

    result = cscc("predict", model, tmp_path / "a.tif", "--out", tmp_path / "bare", *asked)
    assert result.exit_code == 2 and "needs outlines" in result.output


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A slide, and another in a subfolder that cannot be listed."""
    write_slide(tmp_path / "in" / "a.svs", LOW)
    write_slide(tmp_path / "in" / "locked" / "b.svs", HIGH)
    scandir = os.scandir

    def refusing(path="."):  # permissions do not stop an administrator
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    return tmp_path / "in"


def test_a_subfolder_that_cannot_be_read_is_named(cscc, model, folder, tmp_path):
    result = cscc("predict", model, folder, "--out", tmp_path / "out", *NO_PICTURES)
    assert result.exit_code == 3 and calls(tmp_path / "out").call["a"] == "low"
    assert pd.read_csv(tmp_path / "out" / "excluded.csv").slide.tolist() == [str(folder / "locked")]
    assert "locked: It cannot be searched" in cscc("init", tmp_path / "study", "--slides", folder).output


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode names")
def test_a_name_that_is_not_utf_8_and_a_link_to_nowhere(cscc, model, tmp_path):
    folder = write_slide(tmp_path / "in" / "a.svs", LOW).parent
    write_slide(tmp_path / "b.svs", HIGH).rename(folder / os.fsdecode(b"caf\xe9.svs"))
    (folder / os.fsdecode(b"br\xf6ken.svs")).write_bytes(b"?")
    (folder / "share").symlink_to(tmp_path / "unmounted")
    assert cscc("predict", model, folder, "--out", tmp_path / "out", *NO_PICTURES).exit_code == 3
    assert calls(tmp_path / "out").call[r"caf\xe9"] == "high"
    broken, share = pd.read_csv(tmp_path / "out" / "excluded.csv").reason
    assert r"br\xf6ken.svs" in broken and "link to something that is not there" in share
    assert (
        r"caf\xe9.svs: Its name is not UTF-8" in cscc("init", tmp_path / "study", "--slides", folder).output
    )


def test_a_resumed_run_tries_a_failed_slide_again(model, tmp_path, monkeypatch):
    slides = [write_slide(tmp_path / f"{name}.svs", LOW) for name in "abc"]
    open_tiles, opened = tumour_task.open_tiles, []

    def dropping(source, spec):
        if source.path.stem == "b":
            raise unreadable(source.path, OSError(116, "Stale file handle"))
        if source.path.stem == "c":
            raise KeyboardInterrupt
        return open_tiles(source, spec)

    monkeypatch.setenv("CSCC_THREADS", "1")  # so that a is done before c is opened
    monkeypatch.setattr(tumour_task, "open_tiles", dropping)
    with pytest.raises(KeyboardInterrupt):
        cscc_tf.predict(model, slides, out=tmp_path / "out")
    monkeypatch.setattr(
        tumour_task, "open_tiles", lambda *task: opened.append(task[0].path.stem) or open_tiles(*task)
    )
    result = cscc_tf.predict(model, slides, out=tmp_path / "out")
    assert opened == ["b", "c"] and result.tables["tumours"].call.tolist() == ["low"] * 3


@pytest.fixture(scope="module")
def pooled(exact):
    return exact.updated({"grade.model": "ridge", "risk.model": "ridge", "report.inline_tumours": 0})


@pytest.fixture(scope="module")
def grader(table, pooled, tmp_path_factory):
    return cscc_tf.train("grade", table, out=tmp_path_factory.mktemp("grader"), settings=pooled).out


def test_no_grade_below_the_worst_from_part_of_a_slide(cscc, grader, tmp_path):
    normal, poor = tumour(0.3, "normal"), tumour(0.5, "poor")
    speck = normal.copy()
    speck[4 * TILE : 5 * TILE, 4 * TILE : 5 * TILE] = 0
    pictures = {"much": inked(normal, 3), "poor": inked(poor, 3), "speck": speck}
    for name, picture in pictures.items():
        write_slide(tmp_path / "in" / f"{name}.svs", picture)
    result = cscc("predict", grader, tmp_path / "in", "--out", tmp_path / "out")
    much, poor, speck = pd.read_csv(tmp_path / "out" / "slides.csv").itertuples()
    assert (much.grade, poor.grade) == ("not_assessable", "poor") and speck.grade in ("normal", "well")
    assert np.isnan(much.p_normal) and "clean the pen off" in much.note and speck.n_rejected == 1
    assert "1 not assessable" in result.output and "too few of them on record to judge" in result.output

    rows = "".join(f"in/{name}.svs,{name},{name},poor\n" for name in pictures)
    (tmp_path / "a.csv").write_text(f"slide,patient_id,tumour_id,grade\n{rows}")
    study = cscc_tf.validate("grade", tmp_path / "a.csv", out=tmp_path / "study", model=grader)
    assert study.tables["predictions"].predicted.tolist() == [much.grade, poor.grade, speck.grade]
    assert study.tables["folds"].n.sum() == 2 and "1 slide could not be assessed" in study.summary


def test_a_bag_model_of_risk_withholds_a_low_call_too(table, pooled, tmp_path):
    model = cscc_tf.train("risk", table, out=tmp_path / "model", settings=pooled).out
    slides = [write_slide(tmp_path / f"{rows}.svs", inked(LOW, rows)) for rows in (0, 3)]
    found = cscc_tf.predict(model, slides, out=tmp_path / "out").tables["tumours"]
    assert found.call.tolist() == ["low", "not_assessable"] and found.n_rejected.tolist() == [0, 18]
    assert found.probability.isna().tolist() == [False, True]


def test_a_grade_model_exports_from_the_origin_that_is_asked_for(cscc, grader, tmp_path):
    slide, corners = bounded_slide(tmp_path / "a.scn", (640, 1280)), {}
    for origin in ("bounds", "full"):
        cscc("predict", grader, slide, "--out", tmp_path / origin, "--set", f"report.qupath_origin={origin}")
        tiles = json.loads((tmp_path / origin / "qupath" / "a.scn.geojson").read_text())["features"]
        corners[origin] = np.array(tiles[0]["geometry"]["coordinates"][0][0])
    assert (corners["full"] - corners["bounds"]).tolist() == [640, 1280]
