import pytest

from cohorts import cohort as module
from cohorts.cases import Cohort
from cohorts.cohort import ALWAYS, inspect_cohort, read_cohort, tumour_table
from cohorts.errors import InputError
from cohorts.files import write_csv


@pytest.fixture
def table(tmp_path):
    def write(*lines):
        (tmp_path / "cohort.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "cohort.csv"

    return write


def test_two_columns_are_enough(table, tmp_path):
    (tmp_path / "e\u0301.svs").touch()
    cohort = read_cohort(table("Slide,Patient ID", r"scans\a b.svs,007", "é.svs,7"))
    assert set(ALWAYS) < set(cohort.columns)
    assert list(cohort.tumour_id) == ["007", "7"]
    assert cohort.path[2] == tmp_path.resolve() / "scans" / "a b.svs" and cohort.path[3].exists()
    assert list(cohort.annotation_path) == [None, None] and cohort.metastasis.isna().all()
    assert (cohort.metastasis.dtype, cohort.eligible.dtype) == ("Int64", "boolean")


def test_bags_may_stand_in_for_slides(table, tmp_path):
    row = read_cohort(table("features,patient_id", "bags/a.h5,1")).iloc[0]
    assert (row.slide, row.path, row.features_path) == ("bags/a.h5", None, tmp_path.resolve() / "bags/a.h5")


def test_one_column_may_be_both_slide_and_patient(table):
    cohort = read_cohort(
        table("slide,grade", "a.svs,poor"), columns={"patient_id": "slide", "differentiation": "grade"}
    )
    assert (
        list(cohort.iloc[0][["slide", "patient_id", "grade", "differentiation"]])
        == ["a.svs"] * 2 + ["poor"] * 2
    )


def test_all_problems_are_listed_at_once(table):
    path = table(
        "slide,patient_id,tumour_id,centre,metastasis,thickness_mm,invasion_level,bone_invasion",
        "a.svs,1,t1,A,1,2,,",
        "b.svs,1,t1,A,0,3,,",
        "./a.svs,2,t2,A,maybe,,,",
        "c.svs,2,t3,B,,,dermis,gross",
        "d.svs,,t4,B,,,,",
        "e.svs,3,t3,B,,,,",
    )
    found = {(problem.rows, problem.column) for problem in inspect_cohort(path)[1]}
    assert found == {
        *(((2, 3), "metastasis"), ((2, 3), "thickness_mm"), ((4,), "metastasis"), ((6,), "patient_id")),
        *(((2, 4), ""), ((4, 5), ""), ((5,), ""), ((5, 7), "")),
    }
    with pytest.raises(InputError, match="cohort.csv has 8 problems"):
        read_cohort(path)


def test_a_missing_column_names_the_likely_one(table):
    with pytest.raises(InputError, match="no patient_id column.*columns.patient_id=ID"):
        read_cohort(table("slide,ID", "a.svs,1"))


def test_centres_may_number_their_own_patients(table, tmp_path):
    path = table("slide,patient_id,tumour_id,centre", "a.svs,12,t,A", "b.svs,12,t,B", "c.svs,13,,B")
    with pytest.raises(
        InputError, match="rows 2, 3: Patient '12' is in the centres.*table.ids_per_centre=true"
    ):
        read_cohort(path)
    cohort = read_cohort(path, ids_per_centre=True)
    assert list(cohort.patient_id) == ["A:12", "B:12", "B:13"]
    assert list(cohort.tumour_id) == ["A:t", "B:t", "B:13"]
    write_csv(cohort[list(ALWAYS)], tmp_path / "again.csv")
    assert read_cohort(tmp_path / "again.csv", ids_per_centre=True).patient_id.equals(cohort.patient_id)


def test_tumours_may_be_numbered_within_patients(table):
    path = table("slide,patient_id,tumour_id", "a.svs,1,1", "b.svs,1,2", "c.svs,2,1", "d.svs,3,")
    assert list(read_cohort(path, tumour_ids_per_patient=True).tumour_id) == ["1:1", "1:2", "2:1", "3"]


def test_a_tumour_gathers_its_slides(table):
    path = table(
        "slide,patient_id,centre,metastasis,grade,eligible,age,block",
        "a.svs,1,,,poor,no,70,A1",
        "b.svs,1,Leeds,1,well,yes,,A2",
        "c.svs,01,York,,,,,B1",
    )
    cohort, problems = inspect_cohort(path)
    assert [(p.column, p.warning) for p in problems] == [("patient_id", True), ("block", True)]
    first, second = tumour_table(cohort).to_dict("records")
    assert [
        first[name] for name in ("centre", "metastasis", "grade", "eligible", "age", "block", "n_slides")
    ] == ["Leeds", 1, "poor", True, "70", None, 2]
    assert [second[name] for name in ("tumour_id", "metastasis", "grade", "block")] == [
        "01",
        None,
        None,
        "B1",
    ]


def test_the_number_of_slides_is_limited(table, monkeypatch):
    monkeypatch.setattr(module, "MOST_SLIDES", 1)
    with pytest.raises(InputError, match="at most 1 slides"):
        read_cohort(table("slide,patient_id", "a,1", "b,2"))


def test_a_tumour_is_ineligible_only_if_every_slide_says_so(table):
    cohort = read_cohort(table("slide,patient_id,eligible", "a,1,no", "b,1,", "c,2,no", "d,2,no"))
    assert list(tumour_table(cohort).eligible.fillna(True)) == [True, False]


def test_a_fault_in_pathology_stops_only_a_study_that_stages(table):
    path = table("slide,patient_id,grade,diameter_mm,pni", "a.svs,1,well,10,maybe", "b.svs,1,poor,12,no")
    graded = Cohort.read(path, uses=["grade"])
    assert list(graded.rows.grade) == ["well", "poor"] and len(graded.notes) == 2
    with pytest.raises(InputError, match="2 problems"):
        Cohort.read(path, uses=["bwh"])


def test_a_subject_id_is_the_patient_and_the_notes_say_so(table):
    cohort = Cohort.read(table("slide,Subject ID", "a.svs,1", "b.svs,2"))
    assert list(cohort.rows.patient_id) == ["1", "2"] and "'Subject ID' is taken" in cohort.notes[0]
