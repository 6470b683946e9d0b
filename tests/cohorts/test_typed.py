"""Findings and outcomes as people type them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cscc_tf
from cohorts.clinical import read_clinical
from cohorts.errors import InputError
from cohorts.files import write_csv
from cohorts.staging import stage_table
from cohorts.values import competing_deaths, parse_covariate, parse_numbers, parse_yes_no

AS_TYPED = """patient_id,site,diameter_mm,thickness_mm,differentiation,invasion_level,pni,bone_invasion
a,Right cheek,18 x 12 mm,> 6mm,mod-poor,Clark level V,PNI <0.1mm,
b,left ear,25,at least 7,moderate to poor,skeletal muscle,not present,not identified
c,lower lip,10-15,at least 3,well,reticular dermis,no PNI,
"""


def column(*cells):
    return pd.Series(cells, range(2, len(cells) + 2), name="x")


def read(name, cell):
    row = read_clinical(pd.DataFrame({name: [cell]})).iloc[0].dropna()
    return row.iloc[0] if len(row) == 1 else row.to_dict()


def test_a_typed_table_is_staged_and_its_bounds_survive_being_saved(tmp_path):
    (tmp_path / "typed.csv").write_text(AS_TYPED)
    stages = cscc_tf.stage(tmp_path / "typed.csv").table[["ajcc8", "bwh"]].to_numpy().tolist()
    assert stages == [["T3", "T2a"], ["T3", "T2b"], ["T1..T3", "T1"]]
    write_csv(read_clinical(tmp_path / "typed.csv"), tmp_path / "again.csv")
    assert stage_table(read_clinical(tmp_path / "again.csv"))[["ajcc8", "bwh"]].to_numpy().tolist() == stages


@pytest.mark.parametrize(
    ("name", "readings"),
    [
        (
            "diameter_mm",
            {"15x10 mm": 15, "1 × 2,5 cm": 25, "10mm x 12mm x 3mm": 12, "~12": 12, "approx. 2cm": 20},
        ),
        ("diameter_mm", {">2 cm": ">20", "1-2 cm": "10..20", "less than 20": "<20", "≤ 20": "<=20"}),
        ("thickness_mm", {">6 mm": ">6", "at least 7": ">=7", "6+": ">=6", "≥4,5": ">=4.5", "up to 4 mm": 4}),
        ("Thickness (cm)", {">0.6": ">6", "0.2 to 0.7": "2..7"}),
        ("margin_mm", {"<1": "<1", "involved": 0, "Clear": ">0"}),
        (
            "differentiation",
            {"mod-poor": "poor", "Well/moderately differentiated": "moderate", "G2-3": "poor"},
        ),
        (
            "differentiation",
            {"poorly to moderately diff.": "poor", "2 - Moderate": "moderate", "Grade I": "well"},
        ),
        (
            "invasion_level",
            {"Clark V": "subcutaneous_fat", "Clark's level 4": "dermis", "cartilage": "beyond_fat"},
        ),
        (
            "invasion_level",
            {"into fat and muscle": "beyond_fat", "beyond the subcutaneous fat": "beyond_fat"},
        ),
        ("invasion_level", {"bone": {"invasion_level": "beyond_fat", "bone_invasion": "yes"}}),
        (
            "site",
            {"left ear": "ear", "Lower lip": "lip", "R lower leg": "limb", "back of left hand": "hand_foot"},
        ),
        ("site", {"vermilion of lower lip": "lip_vermilion", "Skin of scalp": "scalp", "Lt shin": "shin"}),
        ("pni", {"not present": "no", "Not seen": "no", "PNI present": "yes", "-ve": "no", "0, No": "no"}),
        ("pni", {"PNI <0.1mm": {"pni": "yes", "nerve_diameter_mm_range": "<0.1"}}),
        ("pni", {"Yes (0.3 mm)": {"pni": "yes", "nerve_diameter_mm": 0.3}}),
        ("immunosuppression", {"renal transplant recipient": "transplant", "nil": "none"}),
        ("died", {"1:DECEASED": 1, "0:LIVING": 0, "1:Alive": 0, "--": {}, "[Not Available]": {}}),
    ],
)
def test_findings_are_read_as_reports_word_them(name, readings):
    assert {cell: read(name, cell) for cell in readings} == readings


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *(("invasion_level", cell) for cell in ("not into fat", "beyond dermis", "Clark I", "fat?")),
        *(("differentiation", cell) for cell in ("not poor", "differentiated", "2")),
        *(("pni", cell) for cell in ("PNI", "suspicious", "0.1", "-1", "yes/no")),
        *(("thickness_mm", cell) for cell in ("3x4", "7-3", ">6 kg", "thick")),
    ],
)
def test_a_phrase_with_an_unknown_word_is_refused(name, cell):
    with pytest.raises(InputError, match=f"row 0, column '{name}'"):
        read(name, cell)


@pytest.mark.parametrize(
    "row",
    [{"pni": "PNI <0.1 mm", "nerve_diameter_mm": "0.4"}, {"invasion_level": "bone", "bone_invasion": "no"}],
)
def test_a_cell_must_not_contradict_the_column_that_it_fills(row):
    with pytest.raises(InputError, match="contradicts the column"):
        read_clinical(pd.DataFrame([row]))


@given(st.integers(1, 90), st.integers(0, 30), st.integers(0, 30))
def test_the_stage_of_a_bound_holds_that_of_every_size_within_it(size, below, above):
    cells = [
        str(size),
        f">={max(size - below, 0)}",
        f"<={size + above}",
        f"{max(size - below, 0)}-{size + above}",
    ]
    table = pd.DataFrame({"diameter_mm": cells, "thickness_mm": 2, "invasion_level": "dermis", "pni": "no"})
    exact, *ranges = stage_table(read_clinical(table, columns={"diameter_mm": {"unit": "mm"}})).uicc8
    assert all(stage[:2] <= exact <= stage[-2:] for stage in ranges)


@pytest.mark.parametrize(
    ("cells", "events", "deaths"),
    [
        (("0:LIVING", "1:DECEASED"), [0, 1], None),
        (("Alive", "Dead", "--"), [0, 1, pd.NA], None),
        (("0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR"), [0, 1], None),
        (("0:DiseaseFree", "1:Recurred/Progressed", "9: unknown"), [0, 1, pd.NA], None),
        (("1 = Alive", "2 = Dead"), [0, 1], None),
        (("censored", "metastasis", "death"), [0, 1, 0], [0, 0, 1]),
        (("Alive", "Died of disease", "Died of other causes"), [0, 1, 0], [0, 0, 1]),
        (("0:censored", "1:local failure", "2:death"), [0, 1, 0], [0, 0, 1]),
    ],
)
def test_a_status_gives_events_and_competing_deaths(cells, events, deaths):
    found = competing_deaths(column(*cells))
    assert parse_yes_no(column(*cells)).tolist() == events
    assert (found if found is None else found.tolist()) == deaths


@pytest.mark.parametrize(
    "cells", [("0", "1", "2"), ("yes", "no", "dead"), ("0:Dead", "1:Well"), ("1:A", "2:B")]
)
def test_a_status_that_could_mean_two_things_is_refused(cells):
    with pytest.raises(InputError, match="columns.x.values"):
        parse_yes_no(column(*cells))


def test_one_entry_reads_a_metastasis_column_of_three_levels():
    entry = {"header": "status", "values": {"2": "competing"}}
    table = read_clinical(pd.DataFrame({"status": [0, 1, 2]}), columns={"metastasis": entry})
    assert table.to_dict("list") == {"metastasis": [0, 1, 0], "died": [0, 0, 1]}


@pytest.mark.parametrize(
    "levels",
    [
        ["Class 1", "Class 2A", "Class 2B"],
        ["Stage 0", "Stage I", "Stage IB", "Stage II", "Stage IIIA", "Stage IV"],
        ["T2A", "pT2c", "T3A", "T4"],
        ["N0", "N1"],
        ["G1", "G2", "G3"],
        ["Low risk", "Intermediate", "High"],
    ],
)
def test_classes_and_stages_have_their_order(levels):
    typed = parse_covariate(column(*reversed(levels), "NX", ""))
    assert typed.cat.ordered and list(typed.cat.categories) == levels and typed.isna().sum() == 2


def test_labels_of_two_scales_have_no_order():
    assert parse_covariate(column("T1", "N1")).dtype == object


def test_percentages_are_fractions_unless_some_lack_the_sign():
    np.testing.assert_array_equal(parse_numbers(column("16.4%", "5 %", "0", "")), [0.164, 0.05, 0, np.nan])
    with pytest.raises(InputError, match="row 3.*no % sign"):
        parse_numbers(column("16.4%", "0.3"))


def months(start, *seen, **layout):
    table = pd.DataFrame({"Surgery": start, "Date last seen": seen, "Scan": seen})
    table = read_clinical(table, expect=("Scan",), dates_from="surgery", **layout)
    assert list(table.Scan.round(6).dropna()) == list(table.followup_months.round(6).dropna())
    return list((table.followup_months.dropna() * 365.25 / 12).round())


@pytest.mark.parametrize(
    ("start", "seen"),
    [
        ("2020-02-03", "2020-03-13 00:00:00"),
        ("03/02/2020", "13/03/2020"),
        ("2/3/20", "3/13/20"),
        ("03.02.2020", "13.03.2020"),
        ("3-Feb-20", "March 13, 2020"),
        ("43864", "2020-03-13"),
        ("03FEB2020", "13 March 2020"),
    ],
)
def test_dates_become_months_since_the_start(start, seen):
    assert months(start, seen, "n/a") == [39]


@pytest.mark.parametrize("seen", ["43903", "43903.5", "20200313"])
def test_a_number_is_a_date_only_under_a_header_that_says_so(seen):
    typed = pd.DataFrame({"start": ["2020-02-03"], "Date last seen": seen, "n": seen})
    table = read_clinical(typed, expect=("n",), dates_from="start")
    assert (table.followup_months[0], table.n[0]) == (pytest.approx(39 * 12 / 365.25), seen)


def test_a_doubtful_date_is_never_guessed():
    with pytest.raises(InputError, match="day or the month first.*table.date_order=dmy"):
        months("03/02/2020", "04/03/2020")
    assert [months("03/02/2020", "04/03/2020", date_order=order) for order in ("dmy", "mdy")] == [[30], [32]]
    with pytest.raises(InputError, match="'03/13/2020' is not a whole date"):
        months("03/02/2020", "03/13/2020", date_order="dmy")
    with pytest.raises(InputError, match="row 0, column 'Date last seen'.*not a number from 0"):
        months("2020-02-03", "2019-01-01")
    with pytest.raises(InputError, match="is a date.*table.dates_from"):
        read_clinical(pd.DataFrame({"followup_months": ["2020-01-01"]}))
