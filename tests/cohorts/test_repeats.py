"""Tables with several rows for one patient."""

import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohorts.clinical import read_clinical
from cohorts.errors import InputError
from cohorts.values import parse_yes_no

REDCAP = """record_id,redcap_event_name,diameter_mm,score,metastasis,followup_months,weight
1,baseline_arm_1,12,0.2,,,70
1,year_1_arm_1,,,0,12,71
1,year_2_arm_1,,,0,24,
2,baseline_arm_1,30,0.9,,,80
2,year_1_arm_1,,,1,11,
2,year_2_arm_1,,,0,25,
3,baseline_arm_1,8,0.1,unknown,,60
"""
GDC = """\
cases.submitter_id,demographic.vital_status,diagnoses.diagnosis_is_primary_disease,stage,treatment
A,Dead,false,Stage IV,Drug
A,Dead,true,Stage IB,Surgery
A,Dead,true,Stage IB,Radiation
B,Alive,true,--,Surgery
B,Alive,true,Stage I,Drug
"""


def typed(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def copies(header):
    return pd.DataFrame({header: [f"p{n // 4}" for n in range(48)], "score": [n // 4 for n in range(48)]})


@pytest.mark.parametrize(
    "header",
    [
        "record_id",
        "MRN",
        "Study ID",
        "Case ID",
        "subject_id",
        "Participant",
        "pt no",
        "NHS number",
        "USUBJID",
        "ID",
    ],
)
def test_an_id_that_repeats_is_the_patient(header):
    table = read_clinical(copies(header))
    assert table.patient_id.nunique() == 12
    assert "and 28 more, column" in table.attrs["warnings"][1]
    assert len(read_clinical(copies(header), repeats="merge")) == 12


def test_of_several_ids_the_one_that_groups_most_rows_is_the_patient():
    table = copies("MRN").assign(**{"Case ID": [n // 2 for n in range(48)], "Study ID": "scc_2020"})
    assert read_clinical(table).attrs["headers"] == {"patient_id": "MRN"}


def test_copies_under_an_unknown_id_are_named():
    table = read_clinical(copies("Kennung"))
    assert "patient_id" not in table
    assert (
        table.attrs["warnings"][0].startswith("rows 1, 2, 3, 5")
        and "patient_id=Kennung" in table.attrs["warnings"][0]
    )


def test_a_redcap_export_has_one_row_per_record():
    table = read_clinical(typed(REDCAP), expect=("metastasis", "score"))
    assert list(table.index) == [0, 3, 6] and list(table.diameter_mm) == [12, 30, 8]
    assert table.metastasis.tolist() == [0, 1, pd.NA] and list(table.followup_months.dropna()) == [24, 11]
    assert list(table.weight) == [None, "80", "60"]
    assert len(read_clinical(typed(REDCAP), repeats="keep")) == 7


def test_rows_that_differ_in_a_column_in_use_need_a_choice():
    with pytest.raises(InputError, match="row 0, column 'weight'.*differ: '70', '71'.*table.repeats=last"):
        read_clinical(typed(REDCAP), expect=("weight",))
    for how, weight in (("first", "70"), ("last", "71")):
        assert read_clinical(typed(REDCAP), expect=("weight",), repeats=how).weight[0] == weight


def test_a_records_own_row_holds_for_each_of_its_tumours():
    text = (
        "record_id,redcap_repeat_instance,age,tumour_id,diameter_mm\n1,,70,,\n1,1,,a,10\n1,2,,b,25\n2,,60,,\n"
    )
    table = read_clinical(typed(text))
    assert table[["patient_id", "age", "tumour_id"]].to_numpy().tolist() == [
        *(["1", "70", "a"], ["1", "70", "b"], ["2", "60", None])
    ]


def test_a_gdc_export_has_one_row_per_case_with_its_primary_diagnosis():
    table = read_clinical(typed(GDC), expect=("stage",))
    assert (list(table.patient_id), list(table.stage)) == (["A", "B"], ["Stage IB", "Stage I"])
    assert list(parse_yes_no(table["demographic.vital_status"])) == [1, 0]


def test_the_same_id_in_two_centres_is_not_merged():
    table = typed("patient_id,centre,a,b\n1,York,x,\n1,,,y\n1,Hull,z,\n")
    merged = read_clinical(table, repeats="merge", ids_per_centre=True)
    assert merged[["patient_id", "a", "b"]].to_numpy().tolist() == [
        ["York:1", "x", "y"],
        ["Hull:1", "z", None],
    ]


@given(st.permutations(range(7)))
def test_the_order_of_rows_and_columns_changes_no_merged_value(order):
    wanted = ["diameter_mm", "score", "metastasis", "followup_months"]
    shuffled = read_clinical(typed(REDCAP).iloc[order, order]).set_index("record_id").sort_index()
    assert shuffled[wanted].equals(read_clinical(typed(REDCAP)).set_index("record_id")[wanted])


def test_the_public_exports_are_read(shared):
    assert len(read_clinical(shared / "cases" / "gdc_clinical.tsv")) == 33
    table = read_clinical(shared / "cases" / "cbioportal_patients.txt")
    assert (len(table), parse_yes_no(table.OS_STATUS).sum()) == (494, 10)
