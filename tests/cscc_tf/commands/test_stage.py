import pandas as pd
import pytest

import cscc_tf
from cohorts.clinical import read_clinical

TABLE = """Pathology, 2024

Tumor ID;Diameter (cm);Thickness (mm);Differentiation;Level of invasion;PNI;Mets;Note
=1+1;2,0;3;Poorly differentiated;dermis;No;pending;<b>
007;1,1;;Well;Subcutis;;no;
"""


@pytest.fixture
def table(tmp_path):
    (tmp_path / "table.csv").write_text(TABLE)
    return tmp_path / "table.csv"


def test_all_48_cases_in_every_variant(shared, cscc, tmp_path):
    cases = shared / "stats" / "staging_cases.csv"
    assert cscc("stage", cases, "--out", tmp_path / "a.csv").exit_code == 0
    other = ("--set", "staging.ajcc8=first_printing", "--set", "staging.uicc8=named_nerve_only")
    assert cscc("stage", cases, "--out", tmp_path / "b.csv", *other).exit_code == 0
    usual, variant = pd.read_csv(tmp_path / "a.csv"), pd.read_csv(tmp_path / "b.csv")
    assert len(usual) == 48
    for name in ("ajcc8", "uicc8", "bwh", "bad"):
        assert list(usual[name]) == list(usual[f"expected_{name}"])
    assert list(variant.ajcc8) == list(variant.expected_ajcc8_first_printing)
    assert list(variant.uicc8) == list(variant.expected_uicc8_named_nerve_only)


def test_stages_are_added_to_the_table_as_typed(cscc, table, tmp_path):
    done = cscc("stage", table, "--out", tmp_path / "staged.csv")
    assert done.exit_code == 0 and "scope of AJCC8 and UICC8 is unchecked" in done.output
    written = pd.read_csv(tmp_path / "staged.csv", dtype=str, keep_default_na=False)
    assert list(written["Tumor ID"]) == ["'=1+1", "007"] and list(written["Diameter (cm)"]) == ["2,0", "1,1"]
    assert list(written.bwh) == ["T2b", "T1..T2a"] and list(written.bwh_needs) == [
        "",
        "pni nerve_diameter_mm",
    ]
    assert list(read_clinical(tmp_path / "staged.csv", columns={"metastasis": None}).tumour_id) == [
        "=1+1",
        "007",
    ]


def test_an_assumption_travels_with_the_staged_table(table, tmp_path):
    absent = cscc_tf.load_settings(None, ["staging.unreported=absent"])
    first = cscc_tf.stage(table, out=tmp_path / "staged.csv", settings=absent)
    assert list(first.table.bwh) == ["T2b", "T1"] and any("treated as absent" in note for note in first.notes)
    assert any("staging.unreported=absent" in note for note in cscc_tf.stage(first.out).notes)


def test_no_other_file_is_replaced_unasked(cscc, table, tmp_path):
    out = tmp_path / "staged.csv"
    out.write_text("mine")
    assert cscc("stage", table, "--out", out).exit_code == 2 and out.read_text() == "mine"
    assert cscc("stage", table, "--out", out, "--overwrite").exit_code == 0
    assert cscc("stage", table, "--out", out).exit_code == 0
    assert cscc("stage", table, "--out", table, "--overwrite").exit_code == 2 and table.read_text() == TABLE


def test_a_header_without_a_unit_gets_advice_that_works(cscc, tmp_path):
    (tmp_path / "t.csv").write_text("id,Size\na,25\n")
    words = ("stage", tmp_path / "t.csv", "--out", tmp_path / "o.csv")
    refused = cscc(*words)
    assert refused.exit_code == 2 and "none of the staging columns" in refused.output
    assert cscc(*words, "--set", refused.output.split("--set '")[1].split("'")[0]).exit_code == 0
    assert pd.read_csv(tmp_path / "o.csv").bwh[0] == "T2a..T3"


def test_staging_again_keeps_the_assumption_behind_the_given_stages(table):
    first = cscc_tf.stage(table, settings=cscc_tf.load_settings(None, ["staging.unreported=absent"])).table
    first.loc[first.index[1], "ajcc8"] = None
    again = cscc_tf.stage(first, settings=cscc_tf.load_settings(None, ["staging.ajcc8=first_printing"]))
    assert list(again.table.staging_settings) == [
        "staging.unreported=absent",
        "staging.unreported=absent staging.ajcc8=first_printing",
    ]


def test_true_and_false_can_be_translated():
    settings = cscc_tf.load_settings(
        None, ["columns.pni={header: Nerve free, values: {true: no, false: yes}}"]
    )
    table = pd.DataFrame({"Nerve free": ["TRUE", "FALSE"]})
    assert list(read_clinical(table, **settings.layout).pni) == ["no", "yes"]


def test_a_column_that_holds_something_else_is_not_overwritten():
    staged = cscc_tf.stage(pd.DataFrame({"NCCN": ["intermediate"], "diameter_mm": [45]})).table
    assert (staged["NCCN (as typed)"][0], staged.nccn[0]) == ("intermediate", "very_high")
