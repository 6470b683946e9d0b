import json
import re

import hypothesis
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cscc_tf
from cohorts.cohort import read_cohort
from cohorts.core_maps import read_core_maps
from cohorts.errors import InputError
from cscc_tf.core.settings import load_settings
from cscc_tf.slides.reader import SlideSource, open_slide
from tests.support.pictures import ARRAY_MPP, RADIUS, SPACING, array_slide, save
from tests.support.slide_files import write_tiff

OWNERS = np.array([["p1", "p1", "p2", "p2"], ["p3", "p3", "", "p4"], ["liver", "p5", "", ""]])
GRID = "\n".join(map(",".join, OWNERS))
CELLS = [(row, column, owner) for (row, column), owner in np.ndenumerate(OWNERS) if owner]


def plan_of(owners):
    return ["".join("#" if owner else "." for owner in row) for row in owners]


def start(folder, plan, text=GRID, drawing=None, **options):
    """Runs init on one array. Gives its draft, and whose core it found at each place of the plan."""
    image, centres = array_slide(plan, **drawing or {})
    save(folder / "arrays/TMA1.png", image)
    (folder / "map.csv").write_text(text)
    options = {"cores": folder / "map.csv", "mpp": ARRAY_MPP, "overwrite": True} | options
    draft = cscc_tf.init(folder / "study", slides=folder / "arrays", **options)
    cohort, found = read_cohort(draft.cohort, **load_settings(draft.config).layout), {}
    for path, patient in zip(cohort.path, cohort.patient_id, strict=True):
        core = json.loads(path.read_text())
        distances = abs(centres - complex(core["x"], core["y"]))
        assert distances.min() < RADIUS / 2
        found[divmod(int(distances.argmin()), centres.shape[1])] = patient
    return draft, found


def expected(owners):
    return {place: owner for place, owner in np.ndenumerate(owners) if owner.startswith("p")}


@pytest.mark.parametrize(
    "text",
    [
        GRID,
        "Block 7\n\n;1;2;3;4;;Notes\nA;p1;p1;p2;p2\nB;p3;p3;blank;p4;;recut\nC;Liver;p5;-;x\n\n;cut in May",
        "A,B,C,D\n" + GRID,
        "Row,Col,Patient ID\n"
        + "\n".join(f"{row + 1}.0,{column + 1},{owner}" for row, column, owner in CELLS[::-1]),
        "Case,Core\n" + "\n".join(f"{owner},{'ABC'[row]}-{column + 1:02}" for row, column, owner in CELLS),
    ],
    ids=["bare", "labelled", "lettered", "rows and columns", "named"],
)
def test_every_form_of_map_gives_the_same_cores(tmp_path, text):
    assert start(tmp_path, plan_of(OWNERS), text)[1] == expected(OWNERS)


def test_patients_numbered_from_one_are_not_taken_for_a_header(tmp_path):
    (tmp_path / "map.csv").write_text("1,2,3\n4,5,\n")
    assert list(read_core_maps(tmp_path / "map.csv")[0].cores.owner) == list("12345")


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("flip", [1, -1])
def test_a_section_may_lie_any_way_up(tmp_path, turns, flip):
    on_glass = np.rot90(OWNERS[:, ::flip], turns)
    assert start(tmp_path, plan_of(on_glass), drawing={"tilt": 7, "jitter": 0.08})[1] == expected(on_glass)


@hypothesis.settings(max_examples=15)
@given(st.sets(st.integers(0, 29), max_size=12), st.integers(0, 3), st.integers(-15, 15), st.integers(0, 99))
def test_whatever_is_lost_no_core_goes_to_another_patient(tmp_path_factory, lost, turns, tilt, seed):
    owners = np.array([f"p{n}" * (n not in (0, 1, 8, 20)) for n in range(30)]).reshape(5, 6)
    on_glass = np.rot90(np.where(np.isin(np.arange(30), list(lost)).reshape(5, 6), "", owners), turns)
    text, drawing = "\n".join(map(",".join, owners)), {"tilt": tilt, "jitter": 0.1, "seed": seed}
    try:
        found = start(tmp_path_factory.mktemp("array"), plan_of(on_glass), text, drawing)[1]
    except InputError as error:
        assert lost and re.search("--orientation|centres", str(error))
    else:
        assert found == expected(on_glass)


def test_lost_and_partial_cores_in_two_sectors(tmp_path):
    text = "p1,p2,p3,p4\np5,p6,p7,p8\np9,p10,p11,p12\np13,p14,,"
    draft, found = start(tmp_path, ["#(.#", "####", "....", "####", "##.."], text)
    assert (found[0, 1], found[3, 0], len(found)) == ("p2", "p9", 13)
    assert draft.unmatched.name.tolist() == ["TMA1 r1c3"]


def test_cores_that_touch_are_told_apart(tmp_path):
    assert start(tmp_path, plan_of(OWNERS), drawing={"radius": SPACING / 2 + 1})[1] == expected(OWNERS)


def test_a_symmetric_map_needs_its_orientation(tmp_path):
    with pytest.raises(InputError, match="--orientation top-left-across"):
        start(tmp_path, ["###", "###"], "p1,p2,p3\np4,p5,p6")
    assert not (tmp_path / "study").exists()
    assert (
        start(tmp_path, ["###", "###"], "p1,p2,p3\np4,p5,p6", orientation="bottom-right-across")[1][0, 0]
        == "p6"
    )


@pytest.mark.parametrize(
    ("plan", "text", "orientation", "message"),
    [
        (["####"] * 3, GRID, (), "cores where the map has none"),
        (plan_of(OWNERS), GRID, "bottom-right-across", "cores where the map has none"),
        (plan_of(OWNERS[:2]), GRID, "top-left-across", "3 rows and 4 columns.*shows 2 and 4"),
        (["##.", "###"], "p1,p2,p3\n,p4,p5", (), "--orientation"),
        (["##"], "core,patient_id\nA1,p1\nA-1,p2", (), "rows 2, 3.*share a position"),
        (
            ["..#.", "####", "###."],
            "p1,p2,p3,p4\np5,p6,p7,p8\np9,p10,p11,",
            "top-left-across",
            "only one of its cores",
        ),
        (["##"], "core,patient_id\nA1,p1\n17,p2", (), "'17' is no position"),
        (["##"], ",1,2\nA,p1,p2\nB,p3,p4\n\n,1,2\nA,p5,p6\nB,p7,p8", (), "several grids"),
    ],
)
def test_a_doubtful_match_is_refused(tmp_path, plan, text, orientation, message):
    with pytest.raises(InputError, match=message):
        start(tmp_path, plan, text, orientation=orientation)


def test_centres_from_a_dearrayer_need_no_grid(tmp_path):
    rows = [
        f"TMA1.png\t{r}-{c}\t{(c + 1) * SPACING * ARRAY_MPP}\t{(r + 1) * SPACING * ARRAY_MPP}\t{o}"
        for r, c, o in CELLS
    ]
    text = "\n".join(["Image\tName\tCentroid X µm\tCentroid Y µm\tUnique ID", *rows])
    assert start(tmp_path, plan_of(OWNERS), text)[1] == expected(OWNERS)


def test_a_core_shows_none_of_its_neighbours(tmp_path):
    save(tmp_path / "a.png", np.zeros((100, 100, 3), np.uint8))
    (tmp_path / "a.core").write_text(json.dumps({"array": "a.png", "x": 10, "y": 50, "radius": 20}))
    with open_slide(SlideSource(tmp_path / "a.core", 1)) as core:
        dark = core.read(0, 0, 40, 40)[..., 0] == 0
        assert core.offset == (10, -30)
    y, x = np.mgrid[:40, :40] + 0.5
    assert np.array_equal(dark, (np.hypot(x - 20, y - 20) <= 20) & (x > 10))


def test_two_arrays_are_checked_and_validated_core_by_core(tmp_path, quick):
    book, folder = openpyxl.Workbook(), tmp_path / "arrays"
    folder.mkdir()
    for number, name in enumerate(["TMA 1", "TMA 10"]):
        sheet = book.create_sheet(name)
        for row in OWNERS:
            sheet.append([owner.replace("p", f"P{number}") for owner in row])
        write_tiff(
            folder / f"{name} HE.tif", array_slide(plan_of(OWNERS), jitter=0.1, seed=number)[0], mpp=ARRAY_MPP
        )
    book.create_sheet("Read me").append(["Cut in May"])
    book.save(tmp_path / "maps.xlsx")
    rows = [f"p{array}{n},{n % 2}" for array in (0, 1) for n in range(1, 7)]
    (tmp_path / "clinical.csv").write_text("\n".join(["Patient,Mets", *rows]))
    files = {"slides": folder, "cores": tmp_path / "maps.xlsx", "table": tmp_path / "clinical.csv"}
    chosen = quick.updated({"tile.size": 24, "risk.model": "ridge", "validation.folds": 2})
    draft = cscc_tf.init(tmp_path / "study", settings=chosen, **files)
    settings = load_settings(draft.config)
    assert "map" not in set(draft.unmatched.kind)
    checked = cscc_tf.check(draft.cohort, out=tmp_path / "check", settings=settings)
    assert list(checked.tables["slides"].status) == ["usable"] * 16
    assert "TMA 10 HE.tif: 8 cores of 5 patients" in checked.report.read_text()
    result = cscc_tf.validate("risk", draft.cohort, out=tmp_path / "out", split="kfold", settings=settings)
    assert sorted(result.tables["predictions"].n_slides) == [1] * 4 + [2] * 6
    first, *_, other = sorted((tmp_path / "study/cores").glob("TMA_1_*"))
    for shift, message in ((0, "are the same slide"), (9, "overlap on TMA 1 HE.tif")):
        other.write_text(json.dumps((core := json.loads(first.read_text())) | {"x": core["x"] + shift}))
        with pytest.raises(InputError, match=message):
            cscc_tf.validate("risk", draft.cohort, out=tmp_path / "again", split="kfold", settings=settings)
