from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from cohorts.outcome import GRADE
from cohorts.schema import GRADES
from cscc_tf.methods.bags.conformal import grade_sets, plausible_from
from cscc_tf.methods.bags.examples import example_shares
from cscc_tf.methods.mil.batches import draw_epoch
from cscc_tf.methods.mil.selection import Judge
from cscc_tf.study.evaluation import grade_metrics as metrics
from cscc_tf.study.evaluation.localisation import heat, localisation


def table(truth, probabilities, fold="1"):
    names, rows = np.array(GRADES), pd.DataFrame(probabilities, columns=GRADE.probability_columns)
    return rows.assign(
        grade=names[truth],
        predicted=names[probabilities.argmax(1)],
        fold=fold,
        patient_id=rows.index.astype(str),
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(
    st.lists(st.integers(0, 3), min_size=2, max_size=40).filter(lambda grades: len(set(grades)) > 1),
    st.integers(0, 99),
)
def test_metrics_match_scikit_learn(truth, seed):
    truth = np.array(truth)
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(4), len(truth))
    found, called = metrics.summarise(table(truth, probabilities), GRADE), probabilities.argmax(1)
    macro = sk.precision_recall_fscore_support(
        truth, called, labels=np.unique(truth), average="macro", zero_division=0
    )
    assert [found["precision"], found["recall"], found["f1"]] == pytest.approx(macro[:3])
    assert found["mcc"] == pytest.approx(sk.matthews_corrcoef(truth, called))
    assert found["kappa"] == pytest.approx(
        sk.cohen_kappa_score(truth, called, labels=range(4), weights="quadratic")
    )
    risk, tumour = probabilities[:, 2:].sum(1), truth > 0
    assert found["auc"] == pytest.approx(sk.roc_auc_score(truth > 1, risk), nan_ok=True)
    among = sk.roc_auc_score(truth[tumour] > 1, (risk / (1 - probabilities[:, 0]))[tumour])
    assert found["auc_tumours"] == pytest.approx(among, nan_ok=True)
    assert [np.isnan(found[name]) for name in GRADES] == [c not in truth for c in range(4)]


def test_kappa_and_correlation_by_hand():
    truth, called = np.array([0, 0, 1, 3, 3]), np.array([0, 1, 1, 1, 3])
    # Level 2 is absent and still counts as a step: squared distances average 1, and 2.84 by chance.
    assert metrics.weighted_kappa(truth, called, 4) == pytest.approx(1 - 1 / 2.84)
    assert metrics.matthews(truth, called) == pytest.approx((3 * 5 - 7) / np.sqrt(14 * 16))
    same = np.ones(5, int)
    assert metrics.matthews(truth, same) == metrics.weighted_kappa(same, called, 4) == 0
    assert np.isnan([metrics.matthews(same, called), metrics.weighted_kappa(same, same, 4)]).all()


def test_resampling_centres_on_the_estimate_and_counts_patients_not_slides():
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=200)
    rows = table(truth, np.eye(4)[np.where(rng.random(200) < 0.7, truth, rng.integers(4, size=200))])
    resampled = metrics.resampled_f1(rows, GRADE, 0)
    assert resampled.mean() == pytest.approx(metrics.summarise(rows, GRADE)["f1"], abs=0.005)
    assert resampled.std() == pytest.approx(np.sqrt(0.775 * 0.225 / 200), rel=0.2)
    assert metrics.resampled_f1(pd.concat([rows] * 3).iloc[::-1], GRADE, 0) == pytest.approx(resampled)


def test_setting_aside_drops_the_least_certain_of_each_fold():
    top = np.r_[np.linspace(0.3, 0.5, 10), np.linspace(0.7, 0.9, 10)]
    rows = table(
        np.tile([1] + [0] * 9, 2), np.c_[top, np.outer(1 - top, [1 / 3] * 3)], np.repeat(["a", "b"], 10)
    )
    found = metrics.accuracy_when_setting_aside(rows, GRADE).set_index("set_aside")
    assert found.loc[[0, 0.1, 0.5], ["n", "accuracy"]].to_numpy().tolist() == [[20, 0.9], [18, 1], [10, 1]]


def test_sampling_shares_at_the_papers_class_sizes():
    grades = np.repeat(range(4), [96, 245, 69, 49])  # the 64% of its cohort that trains
    bags = [SimpleNamespace(label=grade, weight=1.0) for grade in grades]
    shares = example_shares(bags, 0.999)
    assert np.bincount(grades, shares) == pytest.approx([0.248, 0.266, 0.244, 0.242], abs=6e-4)
    assert example_shares(bags, 0) == pytest.approx([1 / 459] * 459)
    assert list(map(len, draw_epoch(shares, 16, np.random.default_rng(0)))) == [16] * 28 + [11]


def test_the_conformal_threshold_by_hand():
    true, patients = np.arange(1, 20) / 20, list("abcdefghijklmnopqrs")
    assert plausible_from(true, patients, 0.9) == 0.1  # the 18th highest of 19: 18 / 20 = 0.9
    assert plausible_from(np.repeat(true, 5), list(np.repeat(patients, 5)), 0.9) == 0.1
    assert plausible_from(true[:8], patients[:8], 0.9) == plausible_from(true[:0], [], 0.9) == 0
    probabilities = np.array([[0.5, 0.3, 0.15, 0.05], [0.2, 0.2, 0.31, 0.29]])
    assert (
        grade_sets(probabilities, 0, np.array([1, 1, 0, 1], bool)).tolist() == [[True, True, False, True]] * 2
    )
    sets = grade_sets(probabilities, 0.3, np.ones(4, bool))
    assert sets.tolist() == [[True, True, False, False], [False, False, True, False]]


def test_choosing_the_epoch_does_not_spoil_coverage():
    """Every epoch is noise, so the best of many looks good on the slides that chose it and on no others."""
    rng, patients, honest, naive = np.random.default_rng(0), np.arange(19), [], []
    for _ in range(100):
        scores, truth = rng.dirichlet(np.ones(4), (40, 19)), rng.integers(4, size=19)
        held = Judge(truth).held_out(scores, patients)
        for found, chosen in ((honest, held), (naive, scores[Judge(truth).best_epoch(scores)])):
            found.append(
                (1 - plausible_from(chosen[patients, truth], patients, 0.5)) ** 3
            )  # the true coverage
    assert np.mean(naive) < 0.4 < 0.46 < np.mean(honest) < 0.6


def test_the_best_epoch_has_the_best_f1_then_the_lowest_loss():
    sure = np.array([0.4, 0.6, 0.9, 0.7, 0.3])
    scores = np.stack([sure, 1 - sure, 0 * sure, 0 * sure], -1)[:, None]
    judge = Judge(np.array([0]))
    assert judge.best_epoch(scores) == judge.epochs_without_gain(scores) == 2
    assert Judge(np.array([], int)).best_epoch(scores[:, :0]) == 4


def test_no_epoch_of_the_warm_up_is_kept_or_counts_against_patience():
    sure = np.array([0.99, 0.9, 0.3, 0.6, 0.4])
    scores = np.stack([sure, 1 - sure], -1)[:, None].repeat(2, axis=1)
    judge = Judge(np.array([0, 0]), warm_up=2)
    assert (judge.best_epoch(scores), judge.epochs_without_gain(scores)) == (3, 1)
    assert judge.epochs_without_gain(scores[:2]) == 0
    assert judge.held_out(scores, np.array(["a", "b"]))[:, 0].tolist() == [0.6, 0.6]


def test_localisation_by_hand():
    attention = np.array([0.1, 0.1, 0.2, 0.5, 0.1])
    found = localisation(attention, np.array([0, 1, 1, 1, 0]), np.array([0, 1, 1, 3, 0]))
    expected = {"area_inside": 0.6, "attention_inside": 0.8, "tile_auc": 5 / 6, "hot_inside": 1 / 3}
    expected |= {"area_worst": 0.2, "attention_worst": 0.5}
    expected |= {"heat_normal": 0, "heat_well": 0.125, "heat_moderate": np.nan, "heat_poor": 1}
    assert found == pytest.approx(expected, nan_ok=True)
    assert heat(np.full(3, 1 / 3)).tolist() == [0, 0, 0]


def test_incomplete_outlines_do_not_put_all_attention_inside():
    labels = np.array([1, np.nan, np.nan])
    found = localisation(np.array([0.1, 0.2, 0.7]), labels, labels)
    assert {name for name, value in found.items() if not np.isnan(value)} == {"hot_inside", "heat_well"}


def test_a_tiny_fold_hardly_moves_the_mean():
    folds = pd.DataFrame({"n": [99, 1], "f1": [0.5, 1.0], "auc": [0.7, np.nan]})
    assert metrics.mean_over_folds(folds).tolist() == pytest.approx([0.505, 0.7])


def test_intervals_for_many_models_hold_at_once():
    low, high = metrics.family_limits(np.random.default_rng(0).normal(size=(17, 20_000)))
    assert high == pytest.approx(2.97, abs=0.1) and low == pytest.approx(-2.97, abs=0.1)  # Sidak's limit
