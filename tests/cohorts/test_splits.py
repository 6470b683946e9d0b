import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.files import write_csv
from cohorts.outcome import GRADE
from cohorts.splits import (
    SPLITS,
    Fold,
    choose_fold,
    held_out_unit,
    inner_folds,
    make_folds,
    read_splits,
    read_test_patients,
    splits_table,
    training_fold,
)

CORE = [(centre, outcome, 1) for centre in "AB" for outcome in (0, 0, 1, 1)]
PATIENTS = st.tuples(st.sampled_from("ABC"), st.sampled_from([0, 1, None]), st.integers(1, 3))
COHORTS = st.lists(PATIENTS, max_size=40).map(lambda extra: cohort_of(CORE + extra))
SEEDS = st.integers(0, 2**31 - 1)


def cohort_of(patients):
    rows = [
        (f"p{n}", centre, outcome)
        for n, (centre, outcome, slides) in enumerate(patients)
        for _ in range(slides)
    ]
    return pd.DataFrame(rows, columns=["patient_id", "centre", "metastasis"]).astype({"metastasis": "Int64"})


def typed(rows):
    return Cohort(rows.assign(tumour_id=rows.patient_id))


def folds_of(cohort, method, **options):
    return make_folds(typed(cohort), method, **{"k": 3} | options)


@given(COHORTS, st.sampled_from(SPLITS), SEEDS)
def test_everyone_has_exactly_one_role_whatever_the_row_order(cohort, method, seed):
    folds, everyone = folds_of(cohort, method, seed=seed), sorted(set(cohort.patient_id))
    for fold in folds:
        assert sorted(fold.train + fold.validation + fold.test) == everyone
        for part in (fold.train, fold.validation):
            assert set(cohort.metastasis[cohort.patient_id.isin(part)].dropna()) == {0, 1}
    if method != "holdout":
        assert sorted(patient for fold in folds for patient in fold.test) == everyone
    assert folds_of(cohort.sample(frac=1, random_state=seed), method, seed=seed) == folds


@given(COHORTS, SEEDS)
def test_folds_are_balanced_on_outcome_and_centre(cohort, seed):
    tested = splits_table(inner_folds(typed(cohort), k=3, seed=seed)).query("role == 'test'")
    patients = tested.merge(cohort.drop_duplicates().fillna(-1))
    assert sorted(patients.patient_id) == sorted(set(cohort.patient_id))
    for strata in ([patients.metastasis], [patients.metastasis, patients.centre]):
        assert np.ptp(pd.crosstab(strata, patients.fold).to_numpy(), axis=1).max() <= 1


@given(COHORTS, SEEDS)
def test_a_held_out_centre_has_no_say_in_its_own_fold(cohort, seed):
    changed = pd.concat([cohort, pd.DataFrame({"patient_id": ["new"], "centre": "A"})], ignore_index=True)
    changed.loc[changed.centre == "A", "metastasis"] = 1
    (before,), (after,) = (folds_of(c, "centre", seed=seed, test_centres=["a"]) for c in (cohort, changed))
    assert (before.train, before.validation) == (after.train, after.validation)
    assert training_fold(typed(cohort), seed=seed, test_centres=["A"]) == before


@given(st.lists(st.tuples(st.sampled_from("ABCDEFGH"), st.sampled_from([0, 1, None]), st.just(1))), SEEDS)
def test_inner_folds_keep_centres_whole_only_if_every_fit_can_learn(extra, seed):
    rows = cohort_of(CORE + extra)
    folds = inner_folds(typed(rows), k=3, seed=seed, by="auto")
    assert sorted(patient for fold in folds for patient in fold.test) == sorted(rows.patient_id)
    assert all(fold.test for fold in folds)
    assert inner_folds(typed(rows[::-1]), k=3, seed=seed, by="auto") == folds
    if folds != inner_folds(typed(rows), k=3, seed=seed):
        assert held_out_unit(typed(rows), [fold.test for fold in folds]) == "centre"
        for fold in folds:
            kept = rows.patient_id.isin(fold.train).groupby(rows.metastasis).mean()
            assert kept.min() >= 0.4


@pytest.mark.parametrize(
    ("centres", "needed", "unit", "count"),
    [
        (dict.fromkeys("ABC", (6, 4)), (), "centre", 3),
        (dict.fromkeys("ABCDEFGHIJ", (3, 1)), (), "centre", 5),
        (dict.fromkeys("AB", (6, 4)), (), "patient", 5),
        ({"A": (2, 9), "B": (9, 1), "C": (9, 1)}, (), "patient", 5),
        (dict.fromkeys("ABC", (6, 4)), ("p0", "p1", "p2"), "patient", 5),
    ],
)
def test_inner_folds_are_of_whole_centres_where_there_are_enough(centres, needed, unit, count):
    patients = [
        (c, event, 1) for c, sizes in centres.items() for event in (0, 1) for _ in range(sizes[event])
    ]
    cohort = typed(cohort_of(patients))
    groups = [fold.test for fold in inner_folds(cohort, by="auto", needed=needed)]
    assert (held_out_unit(cohort, groups), len(groups)) == (unit, count)
    assert np.ptp([len(group) for group in groups]) <= 1


def test_a_holdout_is_a_fair_fifth():
    cohort = cohort_of([(centre, int(n < 10), 1) for centre in "ABCD" for n in range(25)])
    tests = [folds_of(cohort, "holdout", seed=seed)[0].test for seed in range(40)]
    held = cohort[cohort.patient_id.isin(tests[0])]
    assert pd.crosstab(held.centre, held.metastasis).to_numpy().tolist() == [[3, 2]] * 4
    assert len(set(tests)) == 40 and set().union(*tests) == set(cohort.patient_id)


def test_grades_are_balanced_by_each_patients_worst():
    cohort = pd.DataFrame(
        {"patient_id": list("aabbccddeeff"), "grade": ["normal", "poor"] * 3 + ["well", "normal"] * 3}
    )
    for fold in make_folds(Cohort(cohort, GRADE), "kfold", k=3):
        assert [patient in "abc" for patient in fold.test] == [True, False]


def test_training_centres_can_be_named():
    cohort = cohort_of(CORE + [("C", 0, 1), ("D", 1, 1)])
    (fold,) = folds_of(cohort, "centre", test_centres=["C"], train_centres=["A"])
    assert (fold.learning, fold.test) == (("p0", "p1", "p2", "p3"), ("p8",))
    assert [fold.name for fold in folds_of(cohort, "centre", train_centres=["A", "B"])] == ["C", "D"]


@pytest.mark.parametrize(
    ("patients", "method", "options", "message"),
    [
        (CORE[:4], "centre", {}, "another to train on"),
        (CORE + [(None, 0, 1)], "centre", {}, "1 have none: 'p8'"),
        (CORE, "centre", {"test_centres": ["Z"]}, "no centre 'Z'.*'A', 'B'"),
        (CORE[:6], "centre", {}, "fold 'A' include 2 with metastasis no"),
        (CORE, "kfold", {"k": 9}, "9 folds from 8 patient"),
        (CORE, "kfold", {"test_centres": ["A"]}, "only with --split centre"),
    ],
)
def test_an_impossible_split_is_refused(patients, method, options, message):
    with pytest.raises(InputError, match=message):
        folds_of(cohort_of(patients), method, **options)


def test_no_fold_with_a_patient_on_two_sides_can_exist():
    with pytest.raises(InputError, match="'a' in both train and test"):
        Fold("1", ("a",), (), ("a",))


@given(COHORTS, st.sampled_from(SPLITS))
def test_a_saved_split_is_read_back(tmp_path_factory, cohort, method):
    path, folds = tmp_path_factory.mktemp("split") / "splits.csv", folds_of(cohort, method)
    write_csv(splits_table(folds), path)
    assert read_splits(path, typed(cohort)) == folds


def read(tmp_path, text):
    (tmp_path / "splits.csv").write_text(text)
    return read_splits(tmp_path / "splits.csv", typed(cohort_of(CORE)))


def test_a_users_split_needs_only_roles_or_only_folds(tmp_path):
    (fold,) = read(tmp_path, "Patient ID;Set\np0;Training\np1;train\np2;TEST\n")
    assert (len(fold.validation), fold.learning, fold.test) == (1, ("p0", "p1"), ("p2",))
    folds = read(tmp_path, "patient_id,fold\np0,1\np1,2\np2,2.0\n")
    assert (choose_fold(folds, "2").learning, choose_fold(folds, "2").test) == (("p0",), ("p1", "p2"))
    with pytest.raises(InputError, match="--fold: '1', '2'"):
        choose_fold(folds, None)


def test_several_folds_may_test_one_patient_who_never_trains_in_them(tmp_path):
    folds = read(tmp_path, "patient_id,fold\np0,1\np1,1\np1,2\np2,2\np3,3\n")
    assert [(fold.learning, fold.test) for fold in folds[:2]] == [
        (("p2", "p3"), ("p0", "p1")),
        (("p0", "p3"), ("p1", "p2")),
    ]


def test_a_frozen_models_split_needs_no_training_patients(tmp_path):
    (tmp_path / "splits.csv").write_text("fold,patient_id,role\n1,p2,test\n2,p0,test\n2,p1,validation\n")
    assert read_test_patients(tmp_path / "splits.csv", typed(cohort_of(CORE))) == ["p0", "p2"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,p0,train\n1,p0,test", "rows 2, 3: Patient 'p0' has the roles"),
        ("1,P0,train", "no patient 'P0'"),
        ("1,p0,spare", "not one of train, validation, test"),
        ("1,p0,NA", "role is unknown"),
        (",p0,train", "row 2: The fold is unknown"),
        ("1,p0,test", "no training patients"),
    ],
)
def test_a_users_split_cannot_leak(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, "fold,patient_id,role\n" + rows)
