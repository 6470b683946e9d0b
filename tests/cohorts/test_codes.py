"""Codes for "missing", and columns that no analysis uses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohorts.clinical import read_clinical, reread_clinical
from cohorts.codes import missing_codes
from cohorts.errors import InputError
from cohorts.headers import find_column
from cohorts.staging import stage_table

AGES = list(range(60, 98))


@pytest.mark.parametrize(
    ("name", "real", "code", "times"),
    [
        ("thickness_mm", [3, 2], 99, 1),
        ("diameter_mm", [8, 12, 70], 99, 5),
        ("Diameter (cm)", [0.8, 1.2, 2], "99", 1),
        ("nerve_diameter_mm", [0.1], "99,9", 1),
        ("followup_months", list(range(40)), 99, 1),
        ("followup_months", list(range(130)), 99, 9),
        ("followup_months", [12, 30], 9999, 1),
        ("score", [0.2, 0.5, 0.7], "-999.0", 2),
        ("score", [-2.1, 0.4, 1.7], -99, 1),
        ("score", [0.2, 0.5, 0.7], -1, 1),
        ("age", AGES, 999, 1),
        ("age", AGES, 99, 8),
        ("age", AGES, 888, 2),
        ("ecog", [0, 1, 2] * 4, 9, 2),
    ],
)
def test_a_code_in_a_column_in_use_is_refused_with_its_cells(name, real, code, times):
    table = pd.DataFrame({name: [code] * times + [type(code)(v) if code == str(code) else v for v in real]})
    with pytest.raises(InputError, match=r"rows? 0.*looks like a code for missing"):
        read_clinical(table, expect=(name,))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("age", [*AGES, 99, 88, 77, 77]),
        ("followup_months", list(range(130))),
        ("diameter_mm", [9, 9, 20, 77, 95, 99]),
        ("score", [-1, 0, 1, -1]),
        ("score", [-1, -0.4, 2.2]),
        ("score", list(range(101))),
        ("matched_set", [*range(20), 99, 99]),
    ],
)
def test_the_same_numbers_are_kept_where_they_fit_the_column(name, values):
    table = read_clinical(pd.DataFrame({name: values}), expect=(name,))
    assert list(table[name]) == values and not table.attrs["warnings"]


@given(st.integers(0, 2**16), st.sampled_from([(75, 11), (50, 30), (900, 500), (0, 2)]))
def test_whole_numbers_from_a_smooth_distribution_hold_no_code(seed, shape):
    assert not missing_codes(pd.Series(np.random.default_rng(seed).normal(*shape, 300).round()))


def test_a_code_in_another_column_is_unknown_and_named():
    table = read_clinical(pd.DataFrame({"age": [999, *AGES]}))
    assert table.age.isna().tolist()[:2] == [True, False]
    assert table.attrs["warnings"][0].startswith("row 0, column 'age': '999' looks like a code")


def test_a_value_declared_real_is_not_questioned_again():
    columns = {"diameter_mm": {"values": {"99": "99"}}}
    table = read_clinical(pd.DataFrame({"diameter_mm": [8, 12, 99]}), columns=columns)
    assert list(reread_clinical(table).diameter_mm) == [8, 12, 99]


@pytest.mark.parametrize(
    ("header", "cells"), [("SUBTYPE", ["PRAD"] * 3), ("site", ["Liver", "Lung", "Head"])]
)
def test_another_studys_column_under_one_of_our_headers_stays_a_covariate(header, cells):
    table = read_clinical(pd.DataFrame({header: cells}))
    assert list(table[find_column(table, header.lower())]) == cells and header.lower() not in table
    assert f"not used as {header.lower()}" in table.attrs["warnings"][0]


@pytest.mark.parametrize(
    "faulty",
    [
        {"differentiation": ["well", "2", "poor"]},
        {"site": ["face", "ear", "liver"], "diameter_mm": [10, 20, 30]},
        {"thickness_mm": [2, 99, 3]},
        {"diameter_mm": [1.0, 2.0, 1.5]},
        {"pni": ["no"] * 3, "nerve_diameter_mm": [0.3] * 3},
        {"PNI": ["no"] * 3, "pni": ["yes"] * 3},
    ],
)
def test_a_fault_stops_only_an_analysis_that_uses_the_column(faulty):
    table = pd.DataFrame({"y": [0, 1, 0], "score": [1, 2, 3], "bwh": ["T1", "T3", "T1"]} | faulty)
    for uses in (["y", "score"], ["y", "score", "bwh"]):
        read = read_clinical(table, uses=uses)
        assert list(stage_table(read).bwh) == ["T1", "T3", "T1"] and read.attrs["warnings"]
    with pytest.raises(InputError):
        stage_table(read_clinical(table, uses=["y", "score", "bad"]))
