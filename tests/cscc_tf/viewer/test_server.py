"""What the viewer serves, to whom, and for which runs."""

import io
import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter

import cscc_tf
from cohorts.errors import InputError
from cohorts.files import write_csv
from cscc_tf.core.shell import view_command
from cscc_tf.slides.reader import SlideSource
from cscc_tf.viewer.images import SlideImage
from cscc_tf.viewer.tables import TileTable
from tests.support.slide_files import corrupt, section, write_pyramid, write_tiff
from tests.support.viewer import EXACT, Client


def picture(content):
    return np.asarray(Image.open(io.BytesIO(content))).astype(int)


def test_only_its_own_page_under_the_token_is_answered(client):
    port, edit = client.address.port, {"revision": 0, "action": "clear", "slide": 0}
    assert client.address.hostname == "127.0.0.1"
    for path in ("", "api/run", "api/slides/0/0/0/0.jpg", "static/viewer.js", "leaflet/leaflet.js"):
        assert client.send(path)[0] == 200
        assert client.send(f"/{path}")[0] == client.send(f"/{'0' * 48}/{path}")[0] == 403
        assert client.send(path, headers={"Host": f"other.invalid:{port}"})[0] == 403
    for origin in ("http://other.invalid", f"http://127.0.0.1:{port + 1}", "null"):
        assert client.send("api/cases/0/correction", edit, {"Origin": origin})[0] == 403
    assert client("cases/0/correction")["revision"] == 0
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.send("api/cases/0/correction", edit, tunnel)[0] == 200
    for path in ("static/../server.py", "run.json", "api/slides/99", "api/cases/99", "api/slides/0/label"):
        assert client.send(path)[0] == 404


def test_a_slide_with_a_label_serves_its_scan_alone(tmp_path):
    path = write_pyramid(tmp_path / "a.svs", section("#.#.#", ".###.", "#####", "..#..", "#...#"))
    green = np.broadcast_to(np.uint8([0, 255, 0]), (700, 700, 3))
    for name in ("label", "macro"):
        tifffile.imwrite(path, green, append=True, description=f"Aperio\n{name} 700x700", metadata=None)
    image = SlideImage(SlideSource(path))
    squares = [picture(image.square(*place)) for place in [(1, 0, 0), (0, 0, 0), (0, 1, 1)]]
    assert all((square[..., 1] - square[..., 0]).max() < 60 for square in squares)
    for place in [(2, 0, 0), (0, 2, 0)]:
        with pytest.raises(InputError):
            image.square(*place)


def test_a_large_slide_without_a_pyramid_and_a_damaged_one_show_what_can_be_read(tmp_path):
    tissue = np.tile(section("#.", ".#"), (1, 20, 1))
    image = SlideImage(SlideSource(write_tiff(tmp_path / "flat.tif", tissue, block=256)))
    whole = picture(image.square(4, 0, 0))
    assert np.abs(whole[:16, :320] - np.asarray(Image.fromarray(tissue).reduce(16))).mean() < 6
    assert whole[32:].min() > 250
    corrupt(
        path := write_tiff(tmp_path / "bad.tif", section(*["####"] * 4), compression="jpeg", block=256), [0]
    )
    square = picture(SlideImage(SlideSource(path)).square(0, 0, 0))
    assert square[:200, :200].min() > 250 > square[300:, 300:].mean()


@given(st.dictionaries(st.text("ab,\"=' é0", min_size=1, max_size=4), st.integers(1, 40), min_size=1))
def test_each_slide_gets_its_own_rows_of_tiles_csv(tmp_path_factory, counts):
    rows = [(fold, name, x) for fold in ("1", "1,") for name, count in counts.items() for x in range(count)]
    path = tmp_path_factory.mktemp("tiles") / "tiles.csv"
    write_csv(pd.DataFrame(rows, columns=["fold", "slide", "x"]), path)
    table = TileTable(path)
    for name, count in reversed(counts.items()):
        assert table.of(name, "1,").x.tolist() == table.of(name, "1").x.tolist() == list(range(count))
    assert table.of("absent", "1").empty


def test_a_sorted_tiles_csv_is_refused(predicted, client):
    lines = (predicted / "tiles.csv").read_text().splitlines(keepends=True)
    (predicted / "tiles.csv").write_text("".join([lines[0], *sorted(lines[1:], key=lambda line: line[-30:])]))
    assert "sorted or edited" in client("slides/0/model", status=400)["error"]


@pytest.mark.parametrize("name", ["predict-risk", "predict-grade", "validate-risk", "check"])
def test_results_of_the_first_release_open(released, name, tmp_path):
    folder = released / "results" / name
    table = next(
        path for own in ("predictions", "tumours", "slides") if (path := folder / f"{own}.csv").exists()
    )
    calls = pd.read_csv(table).rename(columns={"status": "call"} if name == "check" else {})
    with cscc_tf.view(
        folder, browser=False, out=tmp_path, slides=released / "slides" / "cohort.csv"
    ) as viewer:
        client = Client(viewer.address)
        cases = client("run")["cases"]
        assert [line["call"] for line in cases] == calls["call" if "call" in calls else "grade"].tolist()
        assert any(line["wrong"] is not None for line in cases) == (name == "validate-risk")
        key = client("cases/0")["slides"][0]["key"]
        assert picture(client.send(f"api/slides/{key}/0/0/0.jpg")[1]).std() > 10
        drawn = client(f"slides/{key}/{'tissue' if name == 'check' else 'model'}")
        assert len(drawn["overlays"][-1]["x"]) > 10 and not client(f"slides/{key}/tissue")["notes"]
        assert client(f"slides/{key}/outline")["lines"]


def test_a_prediction_shows_the_tissue_that_it_rejected(released, tmp_path):
    tissue = section(*["####"] * 4, size=32)
    tissue[:, 64:] = (tissue[:, 64:] * (0.2, 0.75, 0.4)).astype(np.uint8)
    run = cscc_tf.predict(
        released / "risk", write_tiff(tmp_path / "a.tif", tissue), out=tmp_path / "run", settings=EXACT
    )
    with cscc_tf.view(run.out, browser=False) as viewer:
        marks = {mark["label"]: mark["x"] for mark in Client(viewer.address)("slides/0/tissue")["marks"]}
    assert min(marks["under marker pen"]) == 64
    assert sum(map(len, marks.values())) == run.tables["tumours"].n_rejected[0]


def test_an_image_and_a_folder_of_tiles_are_shown_and_found_again(released, tmp_path):
    (tiles := tmp_path / "scans" / "b").mkdir(parents=True)
    for x in (0, 32, 64):
        Image.fromarray(section("#", size=32, seed=x)).save(tiles / f"b_x_{x}_y_0.png")
    Image.fromarray(section("##", "##", size=32)).save(tmp_path / "scans" / "a.png")
    (tmp_path / "cohort.csv").write_text("slide,patient_id,mpp\nscans/a.png,1,0.5\nscans/b,2,0.5\n")
    run = cscc_tf.predict(released / "risk", tmp_path / "cohort.csv", out=tmp_path / "run", settings=EXACT)
    with cscc_tf.view(run.out, browser=False, slides=tiles.parent.rename(tmp_path / "moved")) as viewer:
        client = Client(viewer.address)
        assert [client(f"slides/{key}")["bounds"] for key in (0, 1)] == [[0, 0, 64, 64], [0, 0, 96, 32]]
        square = picture(client.send("api/slides/1/0/0/0.jpg")[1])
        assert np.abs(square[:32, 32:64] - section("#", size=32, seed=32)).mean() < 15
        assert client.edit(1, "add", 1, (0, 0, 96, 32))["call"]["n_roi"] == 3


def test_a_check_shows_why_tissue_was_rejected(tmp_path):
    tissue = section(*["####"] * 4)
    tissue[:, 256:] = np.asarray(Image.fromarray(tissue).filter(ImageFilter.GaussianBlur(6)))[:, 256:]
    write_tiff(tmp_path / "a.tif", tissue)
    (tmp_path / "cohort.csv").write_text("slide,patient_id,metastasis\na.tif,1,maybe\ngone.tif,2,0\n")
    run = cscc_tf.check(
        tmp_path / "cohort.csv", out=tmp_path / "run", settings=EXACT.updated({"tile.size": 128})
    )
    with cscc_tf.view(run.out, browser=False) as viewer:
        client = Client(viewer.address)
        assert [line["call"] for line in client("run")["cases"]] == run.tables["slides"].status.tolist()
        assert "maybe" in " ".join(client("cases/0")["notes"])
        drawn = client("slides/0/tissue")
        assert len(drawn["overlays"][0]["x"]) == 8
        assert [(mark["label"], len(mark["x"]), min(mark["x"])) for mark in drawn["marks"]] == [
            ("out of focus", 8, 256)
        ]
        view = "left=0&top=0&right=512&bottom=512&overlay=tiles&opacity=0.3&show=marks"
        assert picture(client.send(f"api/slides/0/figure.png?{view}")[1]).shape[0] > 2100


def test_moved_slides_are_found_once_and_a_namesake_is_not_shown(released, tmp_path):
    home, names = tmp_path / "home", ["SYN001-1.svs", "SYN002-1.svs"]
    (home / "scans").mkdir(parents=True)
    for name in names:
        shutil.copy(released / "slides" / "slides" / name, home / "scans")
    cscc_tf.predict(released / "risk", home / "scans", out=home / "run", settings=EXACT)
    home = home.rename(tmp_path / "together")
    with cscc_tf.view(home / "run", browser=False) as viewer:
        client = Client(viewer.address)
        assert client("slides/0")["mpp"]
        scans = (home / "scans").rename(tmp_path / "elsewhere")
        shutil.copy(scans / names[0], scans / names[1])
        assert client("slides/0", status=400)["missing"] == "slides"
        assert client("moved/slides", {"place": str(home)}, status=400)["error"]
        assert client("moved/slides", {"place": str(scans)})["found"] == 2
    with cscc_tf.view(home / "run", browser=False) as viewer:
        client = Client(viewer.address)
        assert client("slides/0")["mpp"]
        assert "not the scan that the run read" in client("slides/1", status=400)["error"]


def test_what_cannot_be_viewed_is_named(cscc, predicted, released, client, tmp_path):
    for words, cause in [
        ([tmp_path / "nothing"], "has no run.json"),
        ([released / "risk"], "`cscc train`"),
        ([predicted, "--port", client.address.port], "Name another --port"),
        ([predicted, "--model", released / "grade"], "is not the model"),
        ([predicted, "--reader", "A", "--cases", 9], "from 1 to 4"),
    ]:
        result = cscc("view", *words, "--no-browser")
        assert result.exit_code == 2 and cause in result.output
    record = json.loads((predicted / "run.json").read_text())
    (predicted / "run.json").write_text(json.dumps(record | {"status": "running"}))
    assert "has not finished" in cscc("view", predicted).output


def test_viewing_needs_no_tensorflow(released):
    script = f"""
import http.client, sys, cscc_tf
viewer = cscc_tf.view({str(released / "results" / "validate-bags")!r}, browser=False)
connection = http.client.HTTPConnection(viewer.address.split("/")[2])
connection.request("GET", f"/{{viewer.address.split('/')[3]}}/api/slides/0/model")
assert b"Attention" in connection.getresponse().read()
assert not {{"tensorflow", "keras", "openvino"}} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@given(st.text("a $'\";&`\\\n-", min_size=1))
def test_the_printed_command_names_the_folder_and_runs_nothing_else(name):
    assert shlex.split(view_command(Path(name))) == ["cscc", "view", str(Path.cwd() / name)]
