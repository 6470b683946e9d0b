"""The blend, its mixing, and what keeps it from learning the centre."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from cohorts.cases import Cohort
from cohorts.outcome import GRADE, Outcome
from cscc_tf.core.options.grade import BlendOptions, GradeOptions
from cscc_tf.core.settings import Settings
from cscc_tf.methods.bags.bag import make_bag
from cscc_tf.methods.bags.method import BagMethod
from cscc_tf.methods.blend import learner
from cscc_tf.methods.blend.batches import Batches, case_mix_offsets
from cscc_tf.methods.blend.pool import MOST_FEATURES, Pool, Projection
from cscc_tf.methods.mixing import fit_mix, leaning_for_f1

KINDS = Outcome("kind", "classes", ("plain", "focal", "never"))
OPTIONS = GradeOptions(model="blend", standardise=True, blend=BlendOptions(width=32, learning_rate=0.01))


def focal_bags(count, seed):
    """Half have two odd tiles, one on each side of the rest, so that their mean gives nothing away."""
    rng, bags = np.random.default_rng(seed), []
    for number in range(count):
        tiles = rng.normal(size=(16, 6))
        tiles[:2, 0] += np.array([6, -6]) * (number % 2)
        bags.append(
            make_bag(f"s{number}", tiles.astype(np.float16), None, patient=f"p{number}", label=number % 2)
        )
    return bags


def cohort_of(bags):
    rows = pd.DataFrame({"slide": [bag.slide for bag in bags], "patient_id": [bag.patient for bag in bags]})
    centres, kinds = [f"C{n // 2 % 3}" for n in range(len(bags))], [KINDS.levels[bag.label] for bag in bags]
    return Cohort(rows.assign(tumour_id=rows.patient_id, centre=centres, kind=kinds), KINDS)


def train(bags):
    return learner.train(bags, cohort_of(bags), None, OPTIONS, 6, 0, None)


@pytest.fixture(scope="module")
def trained():
    return train(focal_bags(90, 0))


def test_it_finds_a_focus_that_the_mean_hides_and_attends_to_it(trained):
    bags = focal_bags(60, 1)
    found = learner.outputs(trained.members, bags, 3, OPTIONS)
    assert roc_auc_score([bag.label for bag in bags], [own["probabilities"][1] for own in found]) > 0.97
    assert trained.history.share[trained.history.candidate.str.startswith("Networks")].sum() > 0.7
    assert np.mean([own["attention"][:2].sum() for own in found[1::2]]) > 0.5
    assert np.allclose([own["attention"].sum() for own in found], 1, atol=1e-4)
    assert max(own["probabilities"][2] for own in found) < 1e-6, "a level that no slide had"


def test_its_held_out_scores_leave_out_whole_centres(trained):
    held_out = trained.held_out.merge(cohort_of(focal_bags(90, 0)).rows)
    assert len(held_out) == 90 and (held_out.groupby("centre").fold.nunique() == 1).all()
    assert held_out.fold.nunique() == 3


def test_it_repeats_after_other_training_and_reloads(trained, tmp_path):
    train(focal_bags(90, 2))
    learner.save(train(focal_bags(90, 0)).members, 6, 3, OPTIONS, tmp_path)
    bags, again = focal_bags(4, 1), learner.load(len(trained.members), 6, 3, OPTIONS, tmp_path)
    for first, second in zip(
        *(learner.outputs(own, bags, 3, OPTIONS) for own in (trained.members, again)), strict=True
    ):
        assert all(np.array_equal(first[name], second[name]) for name in first)


def test_slides_are_moved_along_the_difference_between_centres_and_not_between_outcomes():
    rng, labels, centres = np.random.default_rng(0), np.arange(80) % 2, np.arange(80) // 40
    tiles = rng.normal(0, 0.1, (80, 5, 3)) + np.column_stack([labels, centres, 0 * labels])[:, None]
    pool = Pool.of([make_bag(str(n), own.astype(np.float16), None) for n, own in enumerate(tiles)], rng)
    batches = Batches(pool, np.ones(80, bool), labels, np.ones(80), centres, 2, BlendOptions())
    of_outcome, of_centre, _ = np.vstack([batches.draw(rng).shift for _ in range(20)]).std(axis=0)
    assert of_centre > 3 and of_outcome < 0.2


def test_a_centres_case_mix_is_given_to_the_network_as_an_offset():
    labels = np.array([1] * 30 + [0] * 10 + [1] * 10 + [0] * 30)
    offsets = case_mix_offsets(labels, np.ones(80), np.arange(80) // 40, 2)
    assert softmax(offsets[[0, -1]], axis=1) == pytest.approx(np.array([[0.3, 0.7], [0.7, 0.3]]))


def test_wide_features_keep_their_distances_when_narrowed():
    rng = np.random.default_rng(0)
    tiles = (rng.normal(size=(200, 20)) @ rng.choice([-1, 1], (20, 600))).astype(np.float16)
    narrow = Projection.fit([make_bag(str(n), own, None) for n, own in enumerate(np.split(tiles, 20))], rng)(
        tiles
    )
    assert narrow.shape == (200, MOST_FEATURES)
    far = [np.linalg.norm(own[1:].astype(float) - own[0], axis=1) for own in (tiles, narrow)]
    assert np.corrcoef(*far)[0, 1] > 0.99


def candidates(strengths, seed, cases=400):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(cases) % 2
    return np.array([rng.normal(size=(cases, 2)) + each * np.eye(2)[labels] for each in strengths]), labels


def test_the_mix_follows_strong_evidence_and_keeps_the_usual_shares_without_any():
    usual = np.array([0.2, 0.7, 0.1])
    strong, weak = (
        fit_mix(own, usual, labels, np.ones(400), 400)
        for own, labels in (candidates((2, 0, 0), 0), candidates((0, 0, 0), 0))
    )
    assert strong.shares[0] > 0.85
    assert weak.shares == pytest.approx(usual, abs=0.05) and weak.factors.max() < 0.2


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0.01, 1), st.floats(-3, 3), st.sampled_from([0, 1, 8]))
def test_the_mix_ignores_a_candidates_scale_and_offset_and_never_reverses_one(seed, scale, offset, strength):
    logits, labels = candidates((strength, -1), seed, 60)
    changed = np.array([logits[0] * scale + [offset, 0], logits[1]])
    first, second = (fit_mix(own, np.full(2, 0.5), labels, np.ones(60), 60) for own in (logits, changed))
    assert (first.factors > 0).all() and np.isfinite(first.factors).all()
    assert softmax(second.logits(changed), 1) == pytest.approx(softmax(first.logits(logits), 1), abs=0.01)


def test_a_good_model_leans_towards_the_common_level_and_a_useless_one_does_not():
    rng, labels, leanings = np.random.default_rng(0), (np.arange(2000) < 200).astype(int), []
    for strength in (2, 0):
        logits = (rng.normal(size=(2000, 2)) + strength * np.eye(2)[labels])[None]
        mix = fit_mix(logits, np.ones(1), labels, 1 / np.bincount(labels)[labels], 2000)
        leanings.append((leaning_for_f1(mix, logits, labels).bias - mix.bias)[0])
    assert leanings[0] > 0.5 and leanings[1] < leanings[0]


@pytest.mark.parametrize(
    ("outcome", "unplaced", "changes", "model"),
    [
        (GRADE, 0, {}, "racr"),
        (GRADE, 0, {"grade.blend.width": 8}, "blend"),
        (GRADE, 1, {"grade.coverage": 0.8, "epochs": 3}, "blend"),
        (GRADE, 1, {"grade.depth": True}, "racr"),
        (KINDS, 0, {}, "blend"),
        (KINDS, 0, {"recipe": "paper"}, "racr"),
        (KINDS, 0, {"grade.edges": "fixed", "grade.model": "abmil"}, "abmil"),
        (Outcome("metastasis"), 0, {}, "blend"),
    ],
)
def test_the_default_model_suits_the_outcome_and_the_bags(outcome, unplaced, changes, model):
    method = BagMethod(outcome, Settings().updated(changes))
    assert method.options_for(SimpleNamespace(unplaced=unplaced)).model == model
