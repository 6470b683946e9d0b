"""Reading any column as an outcome, and the weights that let a classifier learn from censored times."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lifelines import NelsonAalenFitter
from sklearn.linear_model import LogisticRegression

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import GRADE, METASTASIS, Outcome

TIMED = Outcome("event", "time", time="months")


def read(tmp_path, outcome, layout=None, **columns):
    table = pd.DataFrame(columns)
    table.insert(0, "slide", [f"{number}.svs" for number in table.index])
    table.assign(patient_id=table.get("patient_id", table.index)).to_csv(tmp_path / "cohort.csv", index=False)
    return Cohort.read(tmp_path / "cohort.csv", outcome, **layout or {})


def test_levels_are_read_as_typed_and_keep_the_users_spelling(tmp_path):
    outcome = Outcome("Budding", "levels", ("Low", "High"))
    cohort = read(tmp_path, outcome, budding=["low", " HIGH ", "", "unknown"])
    assert cohort.codes.tolist() == [0, 1, -1, -1] and cohort.cases.rows.Budding.tolist() == ["Low", "High"]


@pytest.mark.parametrize("fourth", ["G4", "grade 4", "Undifferentiated"])
def test_a_fourth_grade_is_merged_only_when_asked(tmp_path, fourth):
    cells = {"grade": ["G1", "G3", fourth]}
    with pytest.raises(InputError, match=f"(?s){fourth}.*columns.grade.values"):
        read(tmp_path, GRADE, **cells)
    merged = read(tmp_path, GRADE, {"columns": {"grade": {"values": {fourth: "poor"}}}}, **cells)
    assert merged.rows.grade.tolist() == ["well", "poor", "poor"]
    own = Outcome("grade", "levels", ("G1", "G3", fourth))
    assert read(tmp_path, own, **cells).codes.tolist() == [0, 1, 2]


def test_a_time_is_brought_to_months_or_refused(tmp_path):
    days = Outcome("event", "time", time="time (days) in months")
    found = read(tmp_path, days, **{"event": ["Dead", "Alive"], "time (days)": [365.25, 730.5]}).outcomes
    assert found.to_numpy().tolist() == [[1, pytest.approx(12)], [0, pytest.approx(24)]]
    for months, cause in (([900, 1500], "too long"), ([3, -1], "negative"), ([3, None], "no event")):
        with pytest.raises(InputError, match=cause):
            read(tmp_path, TIMED, event=[1, 0], months=months)


def test_metastasis_takes_its_time_from_both_of_its_columns(tmp_path):
    outcome = Outcome("metastasis", "time", time="followup_months")
    cohort = read(
        tmp_path, outcome, metastasis=[1, 0], months_to_metastasis=[5, None], followup_months=[30, 40]
    )
    assert cohort.outcomes.followup_months.tolist() == [5, 40]


def test_the_slides_of_a_tumour_must_agree(tmp_path):
    with pytest.raises(InputError, match="disagree"):
        read(tmp_path, Outcome("relapse"), patient_id=["a", "a"], relapse=["yes", "no"])


def test_an_ineligible_slide_is_no_case(tmp_path):
    cohort = read(
        tmp_path, METASTASIS, patient_id=list("aab"), metastasis=[1, 1, 0], eligible=["", "no", "no"]
    )
    assert cohort.codes.tolist() == [1, -1, -1]


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 6)), min_size=1, max_size=30))
def test_a_timed_case_weighs_its_cumulative_hazard(cases):
    cases = pd.DataFrame(cases, columns=TIMED.columns)
    no, yes = TIMED.loss_weights(cases).T
    hazard = NelsonAalenFitter(nelson_aalen_smoothing=False).fit(cases.months, cases.event)
    assert no == pytest.approx(hazard.cumulative_hazard_at_times(cases.months).to_numpy())
    assert no.sum() == pytest.approx(yes.sum())


def test_the_weights_give_the_hazard_ratio_even_if_one_group_is_lost_early():
    rng, exposed = np.random.default_rng(0), np.arange(20_000) % 2
    onset, lost = rng.exponential(1 / (1 + exposed)), rng.exponential(np.where(exposed, 0.1, 1))
    cases = pd.DataFrame({"event": onset < lost, "months": np.minimum(onset, lost)})
    assert cases.event[exposed == 1].mean() < cases.event[exposed == 0].mean()
    weights, labels = TIMED.loss_weights(cases).T.ravel(), np.repeat([0, 1], len(cases))
    fitted = LogisticRegression(C=1e6).fit(np.tile(exposed, 2)[:, None], labels, weights)
    assert 1.6 < np.exp(fitted.coef_.item()) < 2.1
