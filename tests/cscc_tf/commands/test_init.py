import re

import openpyxl
import pytest

import cscc_tf
from cohorts.cohort import read_cohort
from cohorts.errors import InputError
from cohorts.outcome import GRADE
from cscc_tf.core.settings import Settings, flatten, load_settings
from cscc_tf.intake.inputs import load_cohort


@pytest.fixture
def start(tmp_path):
    """Runs init on empty files with these names, and a table with this text."""

    def run(slides, table=None, outlines="", **options):
        for folder, names in (("slides", slides), ("outlines", outlines)):
            for name in filter(None, names.split("|")):
                (tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / folder / name).touch()
                options[folder] = tmp_path / folder
        if table:
            options["table"] = tmp_path / "clinical.csv"
            options["table"].write_text(table)
        return cscc_tf.init(tmp_path / "study", **options)

    return run


def cohort_of(draft, *overrides):
    return read_cohort(draft.cohort, **load_settings(draft.config, overrides).layout)


def pairs(cohort, column="patient_id"):
    return {
        slide.removeprefix("../slides/"): value
        for slide, value in zip(cohort.slide, cohort[column], strict=True)
    }


def test_the_template_holds_every_setting_at_its_default(cscc, tmp_path):
    assert cscc("init", tmp_path).exit_code == 0
    config = tmp_path / "study.yaml"
    assert (
        load_settings(config) == Settings()
        and Settings.model_fields["seed"].description in config.read_text()
    )
    config.write_text(re.sub(r"(?m)^# ", "", config.read_text()))
    live = load_settings(config)
    assert live.model_dump() == Settings().model_dump()
    assert set(flatten(live.model_dump(exclude_unset=True))) == set(flatten(Settings().model_dump())) - {
        "tuned_on"
    }
    assert (tmp_path / "cohort.csv").read_text().startswith("slide,patient_id,tumour_id,centre,")


def test_a_filled_table_is_never_replaced_by_the_template(cscc, tmp_path):
    (tmp_path / "cohort.csv").write_text("slide,Study ID\na.svs,1\n")
    assert cscc("init", tmp_path).exit_code == 0
    assert cscc("init", tmp_path).exit_code == 2
    draft = cscc_tf.init(tmp_path, overwrite=True, settings=load_settings(None, ["tile.size=224"]))
    assert list(cohort_of(draft).patient_id) == ["1"] and load_settings(draft.config).tile.size == 224


def test_from_a_workbook_and_folders_to_a_working_cohort(cscc, small_cohort, tmp_path):
    truth = read_cohort(small_cohort)
    book = openpyxl.Workbook()
    for row in (["patient_id", "died"], ["x", 1]):
        book.active.append(row)
    sheet = book.create_sheet("Cases")
    sheet.append(["Our cases"])
    sheet.append(["Scan", "Study ID", "Lesion ID", "Hospital", "Mets (Y/N)", "Size"])
    for row in truth.itertuples():
        outcome = {"1": "Y", "0": "N"}.get(str(row.metastasis))
        sheet.append([row.path.stem, row.patient_id, row.tumour_id, row.centre, outcome, 1.5])
    book.save(tmp_path / "cases.xlsx")
    words = ["init", tmp_path / "study", "--table", tmp_path / "cases.xlsx"]
    words += ["--slides", small_cohort.parent, "--outlines", small_cohort.parent]
    assert "several sheets" in cscc(*words).output
    done = cscc(*words, "--sheet", "Cases")
    assert done.exit_code == 0 and "Is it in cm?" in done.output and "Still to fix" not in done.output
    cohort = read_cohort(tmp_path / "study/cohort.csv", **load_settings(tmp_path / "study/study.yaml").layout)
    for name in ("path", "annotation_path", "patient_id", "tumour_id", "centre", "metastasis"):
        assert cohort[name].equals(truth[name]), name
    assert set(cohort.diameter_mm) == {15}


def test_files_are_matched_to_patients_by_whole_ids(start):
    draft = start(
        "1.svs|1_b.svs|10.svs|1.5.svs|007 - HE.ndpi|7/x.svs|12-19.svs|._1.svs|99.svs",
        "No.,patient_id\n99,1\n98,10\n97,007\n96,7\n95,12/19\n94,55\n",
    )
    assert pairs(cohort_of(draft)) == {
        "1.svs": "1",
        "1_b.svs": "1",
        "10.svs": "10",
        "007 - HE.ndpi": "007",
        "7/x.svs": "7",
        "12-19.svs": "12/19",
    }
    assert set(draft.unmatched.name) == {"7", "1.5.svs", "99.svs"}
    assert (draft.cohort.parent / "unmatched.csv").exists()


def test_namesakes_are_told_apart_or_left_out(start):
    draft = start(
        "A/1.svs|B/1.svs|B/2.svs|a.svs|a.tiff|b.svs|b.tiff|x/c.svs|y/c.svs",
        "slide,patient_id,centre\n1,p,A\n1,q,B\n2,r,A\na,s,A\nB.TIFF,t,A\nD:\\y\\c.svs,u,A\n",
        "A/1.geojson|B/1.geojson|b.geojson|b.tiff.xml|c.geojson",
    )
    cohort = cohort_of(draft)
    assert pairs(cohort) == {"A/1.svs": "p", "B/1.svs": "q", "b.tiff": "t", "y/c.svs": "u"}
    assert list(cohort.annotation) == [
        "../outlines/A/1.geojson",
        "../outlines/B/1.geojson",
        "../outlines/b.tiff.xml",
        None,
    ]


def test_a_slide_is_not_given_to_one_of_a_patients_two_tumours(start):
    draft = start("p.svs|q.svs", "patient_id,tumour_id,metastasis\np,t1,1\np,t2,0\nq,t3,0\n")
    assert pairs(cohort_of(draft)) == {"q.svs": "q"}
    assert "Its name fits rows 2, 3." in list(draft.unmatched.reason)


def test_patients_are_never_guessed_from_file_names(start):
    draft = start("a.svs|b.ndpi", outlines="a_annotations.geojson|b.ndpi.ndpa")
    assert [(problem.rows, problem.column) for problem in draft.problems] == [((2, 3), "patient_id")]
    assert cohort_of(draft, "columns.patient_id=slide").annotation.notna().all()


def test_a_folder_of_bags_fills_the_features_column(start):
    assert cohort_of(start("p.h5", "patient_id,grade\np,poor\n")).features_path[2].is_file()


def test_a_table_alone_keeps_its_paths(start, tmp_path):
    cohort = cohort_of(start("", "slide,annotation,patient_id\nscans/a.svs,NA,1\n"))
    assert (cohort.path[2], cohort.annotation_path[2]) == (tmp_path.resolve() / "scans/a.svs", None)


def test_doubtful_columns_are_offered_and_the_offer_can_be_taken(start):
    draft = start("p.svs|q.svs", "patient_id,Site,Outcome,Follow-up\np,Leeds,M,3\nq,York,0,5\n")
    cohort = cohort_of(draft)
    assert cohort.metastasis.isna().all() and cohort.followup_months.isna().all() and "site" not in cohort
    assert len(draft.questions) == 3
    edited = re.sub(r"(?m)^  # ", "  ", draft.config.read_text()).replace("MEANING", "yes")
    draft.config.write_text(edited.replace("unit: months", "unit: years"))
    assert cohort_of(draft)[["metastasis", "followup_months"]].to_numpy().tolist() == [[1, 36], [0, 60]]


@pytest.mark.parametrize(
    ("slides", "table", "outlines", "message"),
    [
        ("a.svs", "patient_id,age\np,70\n", "", "No column .* names a file"),
        ("a.txt", None, "", "holds no slides"),
        ("", None, "a.xml", "Add --slides"),
    ],
)
def test_nothing_is_written_if_nothing_fits(start, tmp_path, slides, table, outlines, message):
    with pytest.raises(InputError, match=message):
        start(slides, table, outlines)
    assert not (tmp_path / "study").exists()


def test_a_given_map_is_kept_however_it_spells_the_headers(start):
    stated = ["columns.patient_id=study no", "columns.diameter_mm.unit=cm", "columns.metastasis=spread"]
    table = "Study No,Tumour size (mm),Spread\np,1.5,yes\n"
    row = cohort_of(start("p.svs", table, settings=load_settings(None, stated))).iloc[0]
    assert (row.patient_id, row.diameter_mm, row.metastasis) == ("p", 15, 1)


def test_a_map_given_without_a_table_is_kept(start):
    draft = start("a.svs", settings=load_settings(None, ["columns.patient_id=slide"]))
    assert list(cohort_of(draft).patient_id) == ["../slides/a.svs"]


def test_one_outline_is_not_given_to_all_of_a_patients_slides(start):
    draft = start("p_1.svs|p_2.svs|q.svs", "patient_id,annotation\np,p.xml\nq,q.xml\n")
    assert list(cohort_of(draft).annotation) == [None, None, "../q.xml"]
    assert list(draft.unmatched.name) == ["p.xml"]


def test_a_named_outline_that_is_not_in_the_folder_is_listed(start):
    draft = start("p.svs|q.svs", "patient_id,annotation\np,first.xml\nq,second.xml\n", "first.xml")
    assert list(draft.unmatched.name) == ["second.xml"]


def test_a_faulty_thickness_stops_only_a_grade_study_that_learns_depth(tmp_path):
    (table := tmp_path / "cohort.csv").write_text("slide,patient_id,grade,thickness_mm\na.svs,1,poor,deep\n")
    assert "not used as thickness_mm" in load_cohort(table, Settings(), GRADE).notes[0]
    with pytest.raises(InputError, match="thickness_mm"):
        load_cohort(table, load_settings(None, ["grade.depth=true"]), GRADE)
