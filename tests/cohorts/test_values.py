import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohorts.clinical import read_clinical, reread_clinical
from cohorts.errors import InputError
from cohorts.headers import find_column
from cohorts.values import parse_covariate, parse_numbers, parse_yes_no


def column(*cells):
    return pd.Series(cells, range(2, len(cells) + 2), name="x")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (("1,5", "2.5", "", "n/a", "-"), [1.5, 2.5, np.nan, np.nan, np.nan]),
        (("0,125", "1,250"), [0.125, 1.25]),
        (("1,250", "12.5", "1,234.5"), [1250, 12.5, 1234.5]),
        (("1.234,5", "1 234,5", "\u22123", "１２", "1,5E-02"), [1234.5, 1234.5, -3, 12, 0.015]),
    ],
)
def test_numbers_in_local_forms(cells, numbers):
    np.testing.assert_array_equal(parse_numbers(column(*cells)), numbers)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (("1,250", "7"), "two ways"),
        (("1.250", "7,5"), "two ways"),
        ((">6", "1"), "not a number"),
        (("inf", "1"), "not a number"),
        (("1_0", "1"), "not a number"),
        (("5 kg", "1"), "not a plain number"),
    ],
)
def test_doubtful_numbers_are_refused_with_row_and_column(cells, message):
    with pytest.raises(InputError, match=f"row 2, column 'x'.*{message}"):
        parse_numbers(column(*cells))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_every_digit_of_a_score_is_kept(scores):
    assert list(parse_numbers(column(*map(repr, scores)))) == scores


def test_an_empty_cell_is_unknown_and_never_no():
    assert parse_yes_no(column("Yes", "no", "TRUE", "1.0", "", "NA")).tolist() == [1, 0, 1, 1, pd.NA, pd.NA]
    assert parse_yes_no(column(1.0, np.nan, 0.0)).tolist() == [1, pd.NA, 0]


@pytest.mark.parametrize("cell", ["2", "-1", "0.1", "-", "no?", "yes/no"])
def test_other_answers_are_errors(cell):
    with pytest.raises(InputError, match="row 3, column 'x'.*not one of yes, no"):
        parse_yes_no(column("1", cell))


def test_covariates_are_numbers_or_labels():
    assert parse_covariate(column("1,5", "2")).tolist() == [1.5, 2]
    assert parse_covariate(column("Yes", "no")).tolist() == [1, 0]
    assert parse_covariate(column("Male", "male.", "Ｍale", "Male", "Female", "NA")).tolist() == [
        *["Male"] * 4,
        "Female",
        None,
    ]
    assert parse_covariate(column("1", "2a", "2b", "3")).tolist() == ["1", "2a", "2b", "3"]
    with pytest.raises(InputError, match="row 10, column 'x': 'about 70'"):
        parse_covariate(column(*map(str, range(60, 68)), "about 70"))


def test_pathology_words_are_understood():
    typed = {
        "Differentiation": ["Poorly differentiated", "G1", "mod."],
        "AJCC8": ["pT4", "t4B", "TX"],
        "BAD": ["Very high risk", "low..high", "Low"],
        "Time to metastasis (years)": ["1.5", "", "6 months"],
    }
    table = read_clinical(pd.DataFrame(typed))
    assert list(table.differentiation) == ["poor", "well", "moderate"]
    assert list(table.ajcc8) == ["T4a..T4b", "T4b", None]
    assert list(table.bad) == ["very_high", "low..high", "low"]
    assert list(table.months_to_metastasis.dropna()) == [18, 6]
    pd.testing.assert_frame_equal(read_clinical(table), table)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"bwh": [1, 2, 3]}, "'2' is not one of T1, T2a"),
        ({"differentiation": [1]}, "columns.differentiation.values"),
        ({"diameter_mm": [12, 999, 20]}, "row 1, column 'diameter_mm': '999'"),
        ({"diameter_mm": [0]}, "not a number above 0"),
        ({"diameter_mm": [1.2, 2.5, 0.8, 4.1]}, "looks like centimetres.*columns.diameter_mm.unit"),
        ({"diameter_cm": [12, 25, 18]}, "looks like millimetres"),
        ({"followup_months": [900, 1400, 700]}, "looks like days"),
    ],
)
def test_codes_and_wrong_units_are_questioned(typed, message):
    with pytest.raises(InputError, match=message):
        read_clinical(pd.DataFrame(typed))


def test_a_map_gives_headers_units_and_codes():
    typed = pd.DataFrame({"Size": ["0.7", "2", "4"], "Outcome": ["2", "1", "9"], "Site": list("AAB")})
    columns = {
        "diameter_mm": {"header": "size", "unit": "cm"},
        "metastasis": {"header": "Outcome", "values": {"1": "no", "2": "yes", "9": ""}},
        "centre": "Site",
    }
    table = read_clinical(typed, columns=columns)
    assert table.to_dict("list") == {
        "diameter_mm": [7, 20, 40],
        "metastasis": [1, 0, None],
        "centre": list("AAB"),
    }
    assert find_column(table, "outcome") == "metastasis"
    pd.testing.assert_frame_equal(read_clinical(table, columns=columns), table)


def test_a_stated_unit_settles_the_question():
    small = pd.DataFrame({"diameter_mm": [2, 3, 3]})
    small["Thickness (cm)"] = 1
    table = read_clinical(small, columns={"diameter_mm": {"unit": "mm"}, "thickness_mm": None})
    assert list(table.diameter_mm) == [2, 3, 3] and "thickness_mm" not in table
    pd.testing.assert_frame_equal(reread_clinical(table), table)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"metastasis": "Mets 5y"}, "Name one of 'Mets 5yr'"),
        ({"metastatis": "Mets 5yr"}, "Did you mean columns.metastasis"),
        ({"diameter_mm": {"unit": "inch"}}, "takes mm, cm"),
    ],
)
def test_a_mistake_in_the_map_is_not_passed_over(columns, message):
    with pytest.raises(InputError, match=message):
        read_clinical(pd.DataFrame({"metastasis": [0], "Mets 5yr": [1]}), columns=columns)


def test_columns_that_only_look_known_stay_covariates():
    table = read_clinical(
        pd.DataFrame({"grade": ["1"], "site": ["Leeds"], "Diameter": ["2"]}), columns={"site": None}
    )
    assert table.to_dict("records") == [{"grade": "1", "site (as typed)": "Leeds", "Diameter": "2"}]
    with pytest.raises(InputError, match="no column 'grde'. Did you mean 'grade'"):
        find_column(table, "grde")


def test_a_studys_map_is_not_applied_again_to_its_predictions():
    columns = {
        "died": {"header": "Died", "values": {"1": "no", "2": "yes"}},
        "followup_months": {"unit": "days"},
    }
    cohort = read_clinical(
        pd.DataFrame({"Died": [1, 2], "Follow-up months": [365.25, 730.5]}), columns=columns
    )
    predictions = read_clinical(cohort.assign(n_slides=1, n_informative=9), columns=columns)
    assert (list(predictions.died), list(predictions.followup_months)) == ([0, 1], [12, 24])
