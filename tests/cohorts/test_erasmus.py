from math import exp

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cscc_tf
from cohorts.clinical import read_clinical
from cohorts.erasmus import erasmus_notes, erasmus_risk
from cohorts.staging import Variants

MILD = {
    **{"age": 75, "sex": "male", "earlier_csccs": 0, "site": "face", "diameter_mm": 15},
    **{"invasion_level": "dermis", "differentiation": "well", "pni": "no", "lvi": "no"},
}
SEVERE = MILD | {
    **{"age": 80, "earlier_csccs": 2, "diameter_mm": 30},
    **{"invasion_level": "beyond_fat", "differentiation": "poor", "lvi": "yes"},
}
MILD_PREDICTOR = 1.0342


def risk(*rows, **options):
    return erasmus_risk(read_clinical(pd.DataFrame(rows)), **options)


def test_stage_gives_the_two_worked_values_of_the_authors_calculator():
    staged = cscc_tf.stage(pd.DataFrame([MILD, SEVERE]))
    percent = (100 * staged.table[["erasmus_1y", "erasmus_3y", "erasmus_5y"]]).round(1)
    assert percent.to_numpy().tolist() == [[0.6, 1.1, 1.2], [77.9, 94.0, 95.8]]
    assert any("not been verified against the article" in note for note in staged.notes)


@pytest.mark.parametrize(
    ("change", "step"),
    [
        ({}, 0),
        ({"age": 85}, 0.25),
        ({"sex": "F"}, -0.51),
        ({"earlier_csccs": 7}, 4 * 0.57),
        ({"site": "left ear"}, 0),
        ({"site": "neck"}, -0.72 - 0.52),
        ({"site": "hand"}, -0.52),
        ({"diameter_mm": ">40"}, 2.5 * 0.54),
        ({"invasion_level": "fat"}, 0.33),
        ({"pni": "yes", "nerve_diameter_mm": 0.1}, 0.8),
        ({"pni": "yes", "nerve_diameter_mm": 0.05}, 0),
        ({"pni": "yes", "lvi": "yes"}, 0.8),
    ],
)
def test_each_term_moves_the_risk_by_its_coefficient(change, step):
    expected = 1 - 0.973 ** exp(MILD_PREDICTOR + step - 1.86)
    assert risk(MILD | change).iloc[0].tolist() == [pytest.approx(expected), pytest.approx(expected), ""]


@given(st.sampled_from([MILD, SEVERE]), st.sets(st.sampled_from(list(MILD)), min_size=1, max_size=4))
def test_unknown_inputs_give_a_range_that_holds_the_risk(patient, unknown):
    whole, partial = erasmus_risk(pd.DataFrame([patient, patient | dict.fromkeys(unknown)])).itertuples()
    assert partial.low <= whole.low <= partial.high
    assert bool(partial.needs) == (partial.low < partial.high)


def test_patients_outside_the_model_get_no_risk():
    rows = [MILD | change for change in ({"age": 17}, {"site": "vulva"}, {"site": "vermilion"}, {"lvi": ""})]
    table = cscc_tf.stage(pd.DataFrame(rows)).table
    assert table.erasmus_5y.isna().all()
    assert list(table.erasmus_range) == [*["out_of_scope"] * 3, "0.0119..0.0263"]


def test_age_and_sex_are_found_or_mapped_and_stay_the_users_columns():
    typed = pd.DataFrame([MILD]).rename(columns={"age": "Age (years)", "sex": "Geschlecht"})
    table = read_clinical(
        typed.assign(Geschlecht=1), columns={"sex": {"header": "Geschlecht", "values": {1: "m"}}}
    )
    assert "Age (years)" in table and erasmus_risk(table).equals(risk(MILD))
    assert (
        "'1' is not one of female, male" in erasmus_notes(read_clinical(pd.DataFrame([MILD | {"sex": 1}])))[1]
    )


def test_unreported_history_may_be_taken_as_none():
    bare = MILD | {"earlier_csccs": None, "lvi": None}
    assert risk(bare, variants=Variants(unreported="absent")).equals(risk(MILD))
