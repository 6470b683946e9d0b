import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from cscc_tf.methods.calls import sigmoid
from cscc_tf.methods.cscc_net.head_fitting import Shifts, fit_heads


@pytest.fixture
def problem():
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(2500, 200)) + 2 * rng.normal(size=(2500, 1)) + 3).astype(np.float32)
    labels = features[:, 0] - features[:, 1] + rng.normal(size=2500) > 0.5
    return features, labels, np.arange(2500)[:, None] % 3 != np.arange(-1, 3)


def test_each_column_is_scikit_learns_fit_on_its_own_rows(problem):
    features, labels, used = problem
    heads, curve = fit_heads(features.copy(), labels, used, 0.03)
    standard = (features - features.mean(0)) / features.std(0)
    for head, rows in zip(heads, used.T, strict=True):
        peer = LogisticRegression(C=1 / (0.03 * rows.sum()), tol=1e-8, max_iter=1000).fit(
            standard[rows], labels[rows]
        )
        assert sigmoid(head.logits(features)) == pytest.approx(peer.predict_proba(standard)[:, 1], abs=5e-3)
    assert curve[-1][0] < curve[0][0] and curve[-1][0] < curve[-1][1]


def test_the_steadiness_penalty_is_at_its_optimum_and_only_in_the_columns_that_own_the_shift(problem):
    features, labels, used = problem
    shift = np.eye(200, dtype=np.float32)[:1]
    plain, _ = fit_heads(features.copy(), labels, used, 0.03)
    steady, _ = fit_heads(
        features.copy(), labels, used, 0.03, Shifts(shift, np.array([[1, 0, 1, 1]], bool), 3)
    )
    weight, error = steady[0].weights[0], sigmoid(steady[0].logits(features)) - labels
    slope = error @ features[:, 0] / len(labels) + (0.03 * features[:, 0].var() + 3) * weight
    assert slope == pytest.approx(0, abs=5e-3) and 0 < weight < plain[0].weights[0] / 3
    assert steady[1].weights == pytest.approx(plain[1].weights, abs=2e-3)


def test_the_number_of_cores_changes_nothing(problem, monkeypatch):
    features, labels, used = problem
    several = fit_heads(features.copy(), labels, used, 0.03)[0][0]
    monkeypatch.setenv("CSCC_THREADS", "1")
    assert np.array_equal(fit_heads(features.copy(), labels, used, 0.03)[0][0].weights, several.weights)


def test_a_constant_feature_gets_no_weight(problem):
    features, labels, used = problem
    features[:, 5] = 7
    assert fit_heads(features, labels, used, 0.03)[0][0].weights[5] == pytest.approx(0, abs=1e-4)
