"""Kappa against scikit-learn and statsmodels, and `compare` on a reader study."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats.inter_rater import cohens_kappa

import cscc_tf
from analysis.agreement import cross_table, kappa, kappa_of, patient_weights

LEVELS = np.array(["normal", "well", "moderate", "poor"])


def interval(first, second, patients=None, levels=4, rng=None):
    patients, rng = np.arange(len(first)) if patients is None else patients, rng or np.random.default_rng(0)
    weights = patient_weights(patients.max() + 1, rng)
    return kappa(first, second, levels, "quadratic", patients=patients, weights=weights, rng=rng).limits


def noisy(truth, rng, slip=0.3):
    return np.clip(truth + rng.choice([-1, 0, 1], len(truth), p=[slip / 2, 1 - slip, slip / 2]), 0, 3)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3))),
    st.sampled_from(["quadratic", "linear", "none"]),
)
def test_kappa_is_scikit_learns(pairs, weighting):
    first, second = np.array([*pairs, (0, 1)]).T
    expected = cohen_kappa_score(
        first, second, labels=range(4), weights=None if weighting == "none" else weighting
    )
    assert kappa_of(cross_table(first, second, 4), weighting) == pytest.approx(expected)


def test_a_large_study_has_the_asymptotic_interval_and_repeats_of_a_patient_do_not_narrow_it():
    rng = np.random.default_rng(1)
    first = rng.integers(4, size=800)
    second = noisy(first, rng, 0.6)
    known = cohens_kappa(cross_table(first, second, 4), wt="quadratic")
    assert interval(first, second) == pytest.approx((known.kappa_low, known.kappa_upp), abs=0.008)
    repeated = (np.tile(own, 4) for own in (first, second, np.arange(800)))
    assert interval(*repeated) == pytest.approx((known.kappa_low, known.kappa_upp), abs=0.008)


def test_perfect_agreement_on_few_cases_is_not_certain():
    low, high = interval(*[np.arange(12) % 4] * 2)
    assert low < 0.8 and high == 1


def test_the_interval_covers_in_a_small_study():
    rng = np.random.default_rng(2)

    def study(cases):
        truth = rng.choice(4, cases, p=[0.1, 0.4, 0.35, 0.15])
        return noisy(truth, rng), noisy(truth, rng)

    truth = kappa_of(cross_table(*study(200_000), 4), "quadratic")
    limits = [interval(*study(30), rng=rng) for _ in range(150)]
    assert np.mean([low <= truth <= high for low, high in limits]) >= 0.92


@pytest.fixture
def answers():
    """Three readers who all take the model's grade once they see it."""
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=60)
    model = noisy(truth, rng, 0.1)
    cases = {
        "case": [f"{n:03}" for n in range(60)],
        "patient_id": np.arange(60) // 2,
        "levels": "|".join(LEVELS),
    }
    cases |= {"model": LEVELS[model], "reference": LEVELS[truth], "seconds": 9.0}
    given = [(reader, "blind", noisy(truth, rng, 0.7)) for reader in "ABC"] + [
        (reader, "aided", model) for reader in "ABC"
    ]
    tables = [
        pd.DataFrame(cases).assign(reader=who, reading=how, answer=LEVELS[own]) for who, how, own in given
    ]
    return pd.concat(tables, ignore_index=True)


def test_compare_measures_a_reader_study(answers, cscc, tmp_path):
    answers.loc[0, "answer"] = ""
    resaved = answers.sample(frac=1, random_state=0).rename(columns=str.capitalize)
    resaved.to_csv(tmp_path / "readers.csv", index=False, sep=";", decimal=",")
    result = cscc("compare", tmp_path / "readers.csv", "--out", tmp_path / "stats")
    assert result.exit_code == 0 and "3 readers read 60 cases" in result.output
    assert "agreement with the model rose" in result.output
    table = pd.read_csv(tmp_path / "stats" / "agreement.csv").query(
        "reading == 'blind' and between == 'readers'"
    )
    first, second = (answers.query(f"reader == '{name}' and reading == 'blind'").answer[1:] for name in "AB")
    mean, pair = table.iloc[0], table.iloc[1]
    assert (pair["first"], pair.second, pair.n) == ("A", "B", 59)
    assert pair.kappa == pytest.approx(cohen_kappa_score(first, second, labels=LEVELS, weights="quadratic"))
    assert mean.kappa == pytest.approx(table.kappa[1:].mean()) and mean.ci_low < mean.kappa < mean.ci_high
    times = pd.read_csv(tmp_path / "stats" / "reader_times.csv").query("reading == 'aided'")
    assert (times.changed == times.changed_to_model).all() and (times.changed > 10).all()
    in_order = cscc_tf.compare(answers, out=tmp_path / "in order").tables["agreement"]
    assert in_order.ci_low[0] == pytest.approx(mean.ci_low)


def test_classes_have_no_weights_and_one_answer_throughout_has_no_kappa(answers, tmp_path):
    table = (
        cscc_tf.compare(answers.assign(ordered="no"), out=tmp_path / "classes")
        .tables["agreement"]
        .dropna(subset="first")
    )
    assert np.allclose(table.kappa, table.kappa_unweighted)
    alike = answers.assign(answer="well", model="well", reference="")
    assert "No agreement can be measured" in cscc_tf.compare(alike, out=tmp_path / "alike").summary


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        ("answer", "G2", "must be empty, or one of"),
        ("case", "001", "answered that before"),
        ("levels", "a|b", "differs"),
    ],
)
def test_a_faulty_answer_is_refused_by_its_row(answers, column, cell, cause, cscc, tmp_path):
    answers.loc[2, column] = cell
    answers.to_csv(tmp_path / "readers.csv", index=False)
    result = cscc("compare", tmp_path / "readers.csv", "--out", tmp_path / "stats")
    assert result.exit_code == 2 and "row 4" in result.output and cause in result.output
