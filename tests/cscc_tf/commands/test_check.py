import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

import cscc_tf
from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import METASTASIS
from cscc_tf.intake.estimate import estimate_study
from cscc_tf.intake.preflight import preflight
from cscc_tf.methods.cscc_net.method import CsccNet
from cscc_tf.reports import check as check_report
from cscc_tf.slides.synthetic import write_slide
from tests.support.outlines import box, feature, plain_slide, qupath, write
from tests.support.slide_files import section, write_tiff

SETTINGS = cscc_tf.load_settings(None, {"tile.size": 64})
ON_TISSUE = box(64, 64, 192, 192)


@pytest.fixture
def table(tmp_path):
    """Writes a cohort of sound slides, one for each dict of changed cells."""

    def build(*changes):
        rows = []
        for index, changed in enumerate(changes):
            plain_slide(tmp_path / f"{index}.svs", seed=index)
            qupath(tmp_path / f"{index}.geojson", feature(ON_TISSUE))
            files = {"slide": f"{index}.svs", "annotation": f"{index}.geojson"}
            rows.append({**files, "patient_id": f"p{index}", "metastasis": index % 2, **changed})
        pd.DataFrame(rows, dtype=object).to_csv(tmp_path / "cohort.csv", index=False)
        return tmp_path / "cohort.csv"

    return build


def problems_of(cohort, settings=SETTINGS, **keywords):
    result = cscc_tf.check(cohort, out=cohort.parent / "out", settings=settings, **keywords)
    return result.tables["problems"]


def test_a_sound_cohort_passes_and_is_measured(table, cscc, tmp_path):
    cohort = table({"centre": "<A>"}, {"centre": "<A>"})
    done = cscc("check", cohort, "--out", tmp_path / "out", "--set", "tile.size=64")
    assert (done.exit_code, done.stdout.splitlines()[0]) == (
        0,
        "No errors. Of 2 slides, none is unusable. 0 warnings.",
    )
    slides = pd.read_csv(tmp_path / "out/slides.csv")
    assert slides[["n_tissue", "n_roi", "mpp"]].to_numpy().tolist() == [[16, 4, 0.5]] * 2
    assert pd.read_csv(tmp_path / "out/estimate.csv").disk_bytes.tolist() == [32 * 4096]
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert page.count("<img") == 5 and "<A>" not in page


def test_every_problem_is_listed_in_one_pass(table, cscc, tmp_path):
    cohort = table(
        {"metastasis": "perhaps"},
        {"slide": "absent.svs"},
        {"slide": "copy.svs"},
        {"annotation": qupath(tmp_path / "empty.geojson").name},
        {"annotation": write(tmp_path / "cut.xml", "<Annotations>").name},
        {"annotation": qupath(tmp_path / "off.geojson", feature(box(900, 0, 990, 90))).name},
        {"annotation": qupath(tmp_path / "glass.geojson", feature(box(400, 0, 600, 200))).name},
        {"slide": plain_slide(tmp_path / "unscaled.svs", seed=20, mpp=None).name},
        {"slide": write(tmp_path / "text.svs", "not a slide").name},
        {"slide": write_slide(tmp_path / "blank.svs", np.full((384, 640, 3), 244, np.uint8)).name},
        {"grade": "normal", "metastasis": None},
        {"annotation": qupath(tmp_path / "dot.geojson", feature(box(70, 70, 80, 80))).name},
        {"mpp": 0.25},
    )
    shutil.copy(tmp_path / "0.svs", tmp_path / "copy.svs")
    done = cscc("check", cohort, "--out", tmp_path / "out", "--set", "tile.size=64")
    assert done.exit_code == 2
    for expected in (
        "error: row 2, column 'metastasis': 'perhaps'",
        "error: row 3, column 'slide': .*does not exist",
        "error: rows 2, 4: .*the same slide",
        "error: row 5, .*no region of interest",
        "error: row 6, .*valid XML",
        "error: row 7, .*off the slide",
        "excluded: row 8, .*miss the tissue",
        "excluded: row 9, .*`mpp` column",
        "excluded: row 10, .*text.svs",
        "excluded: row 11, .*no tissue",
        "warning: row 12, .*grade is normal",
        "warning: rows 13, 14, .*none counts as ROI",
        "warning: row 14, .*overrides the file's own 0.5",
    ):
        assert pd.Series(done.stdout.splitlines()).str.match(expected).any(), expected
    assert pd.read_csv(tmp_path / "out/excluded.csv").slide.tolist() == [
        "6.svs",
        "unscaled.svs",
        "text.svs",
        "blank.svs",
    ]


def test_an_unusable_slide_alone_gives_exit_code_3_and_a_corrected_table_replaces_the_report(
    table, cscc, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    unscaled = {"slide": plain_slide(tmp_path / "unscaled.svs", seed=9, mpp=None).name}
    assert cscc("check", table({}, unscaled), "--set", "tile.size=64").exit_code == 3
    assert cscc("check", table({}, unscaled | {"mpp": 0.5}), "--set", "tile.size=64").exit_code == 0
    assert pd.read_csv("cscc-check/excluded.csv").empty


def test_the_check_of_another_table_is_not_replaced_unasked(table, tmp_path):
    cohort = table({}, {})
    problems_of(cohort)
    with pytest.raises(InputError, match="--overwrite"):
        problems_of(cohort.rename(tmp_path / "other.csv"))


@pytest.mark.parametrize("content", ["name,age\na,1\n", "slide,patient_id\nabsent.svs,\n"])
def test_a_table_with_nothing_to_open_still_gets_a_report(tmp_path, content):
    assert (problems_of(write(tmp_path / "cohort.csv", content)).severity == "error").any()
    assert "must be fixed" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_long_contact_sheets_are_paged(table, tmp_path, monkeypatch):
    monkeypatch.setattr(check_report, "SHEET_SLIDES", 2)
    cohort = table({"grade": "well"}, {"grade": "poor"}, {"grade": "well"})
    assert problems_of(cohort, task="grade").empty
    assert (tmp_path / "out/sheet-2.html").read_text(encoding="utf-8").count("<img") == 1


def test_ready_made_bags_are_checked_in_place_of_slides(tmp_path):
    for name, seed, width in (("a", 0, 8), ("copy", 0, 8), ("b", 1, 8), ("wide", 2, 9)):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file["features"] = np.random.default_rng(seed).random((5, width))
    write(tmp_path / "text.h5", "no")
    names = ["a", "copy", "b", "wide", "text", "absent"]
    rows = "".join(f"{name}.h5,{name},{['well', 'poor'][index % 2]}\n" for index, name in enumerate(names))
    problems = problems_of(write(tmp_path / "cohort.csv", "features,patient_id,grade\n" + rows), task="grade")
    assert problems[["severity", "rows"]].to_numpy().tolist() == [
        ["error", "2 3"],
        ["error", "5"],
        ["error", "7"],
        ["excluded", "6"],
    ]


def test_preflight_refuses_all_fatal_problems_at_once(table, tmp_path):
    cohort = table({}, {"slide": "copy.svs"}, {"slide": "absent.svs"}, {"annotation": "absent.geojson"})
    shutil.copy(tmp_path / "0.svs", tmp_path / "copy.svs")
    with pytest.raises(InputError, match=r"(?s)2 problems.*same slide.*absent.geojson"):
        preflight(Cohort.read(cohort), SETTINGS, takes_bags=False)


def test_preflight_lets_the_others_go_on_past_an_unreadable_slide(table, tmp_path):
    unscaled = plain_slide(tmp_path / "unscaled.svs", seed=9, mpp=None).name
    cohort = table(
        {},
        {"slide": write(tmp_path / "text.svs", "no").name},
        {"slide": unscaled},
        {"annotation": "0.geojson"},
    )
    found = preflight(Cohort.read(cohort), SETTINGS, takes_bags=False)
    assert list(found.fingerprints) == ["0.svs", "unscaled.svs", "3.svs"]
    assert ["is given for 2 slides" in note for note in found.notes] == [True]


def test_preflight_leaves_out_a_missing_slide_but_refuses_a_wrong_folder(table):
    gone = [{"slide": "a.svs"}, {"slide": "b.svs"}]
    found = preflight(Cohort.read(table({}, {}, *gone)), SETTINGS, takes_bags=False)
    assert len(found.fingerprints) == 2 and len(found.notes) == 2
    with pytest.raises(InputError, match=r"(?s)a.svs does not exist.*b.svs does not exist"):
        preflight(Cohort.read(table({}, *gone)), SETTINGS, takes_bags=False)


def test_a_scale_that_contradicts_an_ome_tiff_is_questioned(table, tmp_path):
    scale = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    write_tiff(tmp_path / "a.ome.tif", section("##", "##"), metadata=scale)
    found = preflight(Cohort.read(table({"slide": "a.ome.tif", "mpp": 0.5})), SETTINGS, takes_bags=False)
    assert ["overrides the file's own 0.25" in note for note in found.notes] == [True]


def test_a_lone_unknown_class_is_roi_only_if_all_files_agree(table, tmp_path):
    files = [qupath(tmp_path / f"{n}.json", feature(ON_TISSUE, name="Front")).name for n in "ab"]
    agreed = Cohort.read(table(*({"annotation": file} for file in files)))
    assert not preflight(agreed, SETTINGS, takes_bags=False).notes
    with pytest.raises(InputError, match=r"'Front' \(1\), 'Tumor' \(1\).*outlines.classes"):
        preflight(Cohort.read(table({"annotation": files[0]}, {})), SETTINGS, takes_bags=False)


def test_a_misspelt_class_is_refused_even_where_empty_outlines_are_allowed(table):
    cohort = Cohort.read(table({"metastasis": None}))
    with pytest.raises(InputError, match="No outline has the class 'Tumr'.*'Tumor'"):
        preflight(cohort, SETTINGS.updated({"outlines.classes": "Tumr"}), takes_bags=False)


def test_the_forecast_counts_int8_and_the_tiles_that_the_screen_spares(monkeypatch):
    monkeypatch.setattr("cscc_tf.intake.estimate.time_share", {"int8": 0.25, "bfloat16": 0.5}.get)
    slides = pd.DataFrame({"n_tissue": [1024, 50], "n_roi": [256, None]})
    auto, exact = (
        estimate_study(slides, CsccNet(METASTASIS, SETTINGS.updated({"precision": name})), 1e9).iloc[0]
        for name in ("auto", "float32")
    )
    # At best: the ROI, the other 48 tiles of the sample and the small slide; and 1,024 tiles at an eighth.
    assert auto.seconds_low / exact.seconds_low == pytest.approx(0.25 * (256 + 48 + 50 + 16) / 1074)
    assert 354 < auto.tiles < exact.tiles == 1074


def test_the_paper_recipe_is_forecast_from_capped_tiles_and_epochs():
    slides = pd.DataFrame(
        {"tumour_id": list("aab"), "metastasis": [1, 1, None], "n_tissue": 1000, "n_roi": [400, 400, None]}
    )
    method = CsccNet(METASTASIS, SETTINGS.updated({"recipe": "paper", "tile.size": 224}))
    steps = estimate_study(slides, method, flops=8.2e9)
    assert steps.tiles.tolist() == [3000, 2000, 500]
    assert steps.seconds_low[1] / steps.seconds_low[2] == pytest.approx(2000 * 40 / (500 * 20))
    not_outlined = slides.assign(n_roi=np.nan)
    assert estimate_study(not_outlined, method, 1).tiles[2] == 500


@pytest.mark.parametrize("command", ["train", "validate"])
def test_one_slide_under_two_patients_stops_a_study_before_it_starts(command, small_cohort, cscc, tmp_path):
    folder = shutil.copytree(small_cohort.parent, tmp_path / "cohort")
    shutil.copy(folder / "slides/SYN001-1.svs", folder / "slides/SYN002-1.svs")
    done = cscc(command, "risk", folder / "cohort.csv", "--out", tmp_path / "out")
    assert (done.exit_code, "are the same slide" in done.output) == (2, True)
    assert not (tmp_path / "out").exists()
