import shutil

import pandas as pd
import pytest

import cscc_tf
from cohorts.cohort import read_cohort
from cohorts.errors import InputError
from cscc_tf.core.settings import load_settings
from cscc_tf.intake.inputs import prediction_inputs
from cscc_tf.intake.scale import tile_settings
from tests.support.pictures import picture, save, save_all


@pytest.fixture
def start(tmp_path):
    """Runs init on small images with these names, and gives its cohort and settings."""

    def run(names, table=None, size=(64, 64), **options):
        folder = save_all(tmp_path / "images", names.split(), size)
        if table:
            (folder / "labels.csv").write_text(table)
        draft = cscc_tf.init(tmp_path / "study", slides=folder, **{"mpp": 0.5} | options)
        settings = load_settings(draft.config)
        return pd.read_csv(draft.cohort, dtype=str).fillna(""), settings, draft

    return run


def patients(draft):
    cohort = read_cohort(draft.cohort, **load_settings(draft.config).layout)
    return {path.name: patient for path, patient in zip(cohort.path, cohort.patient_id, strict=True)}


def test_a_folder_of_tiles_is_a_slide_and_its_parent_the_class(start):
    cohort, settings, draft = start(
        "poor/P1/1.png poor/P1/2.png well/P2/1.png well/P2/2.png moderate/P3/1.png"
    )
    assert patients(draft) == {"P1": "P1", "P2": "P2", "1.png": "P3"}
    assert list(cohort.label) == ["moderate", "poor", "well"] and settings.levels == (
        "well",
        "moderate",
        "poor",
    )
    assert (settings.tile.size, settings.tile.mpp, draft.task) == (64, 0.5, "grade")


def test_images_are_never_grouped_by_their_own_outcome(start):
    cohort, settings, draft = start("11/0/a.png 11/0/b.png 11/1/c.png 12/1/d.png 12/1/e.png")
    assert patients(draft) == {"a.png": "11", "b.png": "11", "c.png": "11", "d.png": "12", "e.png": "12"}
    assert cohort.tumour_id.is_unique and list(cohort.label) == list("00111")
    assert (settings.outcome, draft.task, draft.problems) == ("label", "risk", ())


def test_a_tiles_position_is_never_taken_for_a_patient(start):
    cohort, _, draft = start(
        "1/2_1.png 1/3_1.png 2/1_1.png 2/1_2.png", "patient_id,metastasis\n1,yes\n2,no\n3,no\n"
    )
    assert patients(draft) == {"1": "1", "2": "2"} and list(cohort.metastasis) == ["yes", "no"]
    assert list(draft.unmatched.kind) == ["row"]


def test_a_folder_and_a_name_that_fit_different_patients_are_refused(start):
    with pytest.raises(InputError, match="fits both row"):
        start("1/2_a.png 1/3_a.png 2/1_a.png", "patient_id,metastasis\n1,yes\n2,no\n3,no\n")


def test_an_unknown_column_of_tile_labels_is_kept(start):
    cohort = start("a.png b.png", "file,patient_id,tissue\na.png,1,fat\nb.png,1,nerve\n")[0]
    assert list(cohort.tissue) == ["fat", "nerve"]


def test_an_image_outside_the_patients_folders_is_listed(start):
    draft = start("P1/1.png P2/1.png stray.png", "patient_id,metastasis\nP1,yes\nP2,no\n")[2]
    assert list(draft.unmatched.name) == ["stray.png"]


def test_a_given_scale_overrules_a_printers(start, tmp_path):
    save(tmp_path / "images/P1/a.jpg", picture(), dpi=(4800, 4800))
    assert list(start("", mpp=0.25)[0].mpp) == ["0.25"]


def test_photographs_stay_rows_of_their_own(start, monkeypatch):
    monkeypatch.setattr("cscc_tf.intake.pooling.LARGEST_TILE", 60)
    draft = start("P1_a.png P1_b.jpg P2.bmp", "Patient,Mets\nP1,Y\nP2,N\n")[2]
    assert patients(draft) == {"P1_a.png": "P1", "P1_b.jpg": "P1", "P2.bmp": "P2"}


def test_patients_are_taken_from_names_only_by_a_pattern(start):
    names = "cyst/GT71-1.png cyst/gt71-2.png scc/GT71-3.png scc/GT82-1.png"
    assert [problem.column for problem in start(names)[2].problems] == ["patient_id"]
    draft = start(names, patient=r"(\d+)-", overwrite=True)[2]
    assert list(patients(draft).values()) == ["71", "71", "71", "82"]


def test_the_scale_is_asked_for_once_and_never_guessed(start, tmp_path):
    with pytest.raises(InputError, match="--mpp"):
        start("P1/a.png P2/a.jpg", mpp=None)
    assert not (tmp_path / "study").exists()
    asked = []
    cohort, settings, _ = start("P1/a.png P2/a.jpg", mpp=None, ask=lambda text: asked.append(text) or "2,5")
    assert len(asked) == 1 and list(cohort.mpp) == ["2.5", "2.5"] and settings.tile.mpp == 2.5


def test_the_tables_scale_and_the_users_settings_are_kept(start):
    table, chosen = "file,patient_id,mpp\na.png,1,0.25\nb.png,2,\n", load_settings(None, ["tile.size=48"])
    cohort, settings, _ = start("a.png b.png", table, settings=chosen)
    assert list(cohort.mpp) == ["0.25", "0.5"] and settings.tile.size == 48


@pytest.mark.parametrize(
    ("side", "mpp", "tiles"),
    [
        (50, 1, (50, 1)),
        (224, 0.25, (224, 0.25)),
        (1024, 0.25, (512, 0.5)),
        (1536, 2, (224, 2)),
        (1536, 0.5, ()),
    ],
)
def test_small_images_are_one_tile_and_are_not_enlarged(side, mpp, tiles):
    assert tuple(tile_settings([side], [mpp])[0].values()) == tiles


def test_a_table_of_tiles_with_roi_marks_trains_and_predicts(start, tmp_path, quick):
    rows = [
        (f"s{patient}_x_{64 * n}_y_0.png", ("No", "Yes")[patient % 2], ("No", "Yes")[n < 3], f"P{patient}")
        for patient in range(8)
        for n in range(5)
    ]
    table = "\n".join(map(",".join, [("File", "Outcome", "ROI", "Patient"), *rows]))
    _, settings, draft = start(" ".join(row[0] for row in rows), table, settings=quick)
    slides = cscc_tf.check(draft.cohort, out=tmp_path / "check", settings=settings).tables["slides"]
    assert slides[["status", "n_tissue", "n_roi"]].to_numpy().tolist() == [["usable", 5, 3]] * 8
    cscc_tf.train("risk", draft.cohort, out=tmp_path / "model", settings=settings)
    save_all(tmp_path / "new", ["A.1/t_x0_y0.png", "A.1/t_x64_y0.png", "photo.jpg"])
    tumours = cscc_tf.predict(tmp_path / "model", tmp_path / "new", out=tmp_path / "out", mpp=0.5).tables[
        "tumours"
    ]
    assert dict(zip(tumours.tumour_id, tumours.n_tissue, strict=True)) == {"A.1": 2, "photo": 1}
    with pytest.raises(InputError, match="tiles of several slides"):
        prediction_inputs(tmp_path / "images", settings, 0.5)


def test_one_tile_under_two_patients_is_refused(start, tmp_path):
    _, settings, draft = start("P1/a.png P1/b.png P2/c.png P2/d.png")
    shutil.copy(tmp_path / "images/P1/a.png", tmp_path / "images/P2/e.png")
    problems = cscc_tf.check(draft.cohort, out=tmp_path / "check", settings=settings).tables["problems"]
    (error,) = problems.problem[problems.severity == "error"]
    assert "share 1 image: 'a.png = e.png'" in error


def test_from_labelled_images_to_a_report(cscc, tmp_path, tiny_backbone):
    rows = [
        (f"{kind}/{case}-{n}.jpg", kind, case, n)
        for case in range(101, 111)
        for n, kind in enumerate(["normal", "poor"])
    ]
    for number, (name, kind, *_) in enumerate(rows):
        save(tmp_path / "images" / name, picture(number, (48, 48), kind))
    pd.DataFrame(rows, columns=["file", "label", "group", "grade"]).to_csv(
        tmp_path / "images/labels.csv", index=False
    )
    start = [
        "init",
        tmp_path,
        "--slides",
        tmp_path / "images",
        "--mpp",
        0.5,
        "--set",
        f"backbone={tiny_backbone}",
    ]
    study = [tmp_path / "cohort.csv", "--config", tmp_path / "study.yaml", "--out"]
    for words in (
        start,
        ["check", *study, tmp_path / "check"],
        ["validate", "grade", *study, tmp_path / "out"],
    ):
        assert (done := cscc(*words)).exit_code == 0, done.output
    predictions = pd.read_csv(tmp_path / "out/predictions.csv")
    assert len(predictions) == 20 and (predictions.groupby("patient_id").fold.nunique() == 1).all()
    other = load_settings(tmp_path / "study.yaml").with_options({"outcome": "grade", "classes": "0,1"})
    assert (other.levels, other.classes) == (None, ("0", "1"))
