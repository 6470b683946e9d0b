"""The `Learner` of the blend. Its first member is the linear part with the projection; the rest, networks."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax

from cohorts.cases import Cohort
from cohorts.files import atomic
from cohorts.splits import Fold
from cscc_tf.core.options.grade import BlendOptions, GradeOptions
from cscc_tf.methods.bags.bag import Bag, labels_of
from cscc_tf.methods.bags.examples import example_shares, inner_fold_numbers
from cscc_tf.methods.bags.learner import Ensemble, Members, Outputs, held_out_table
from cscc_tf.methods.blend.attention import Weights
from cscc_tf.methods.blend.batches import SLIDES_PER_STEP, Batches
from cscc_tf.methods.blend.pool import Pool, Projection
from cscc_tf.methods.mixing import Mix, fit_mix, leaning_for_f1
from cscc_tf.methods.ridge.fitting import UNLEARNT_LOGIT, LinearFits
from cscc_tf.networks.half import widened

EPOCHS = 32
# A small cohort needs as many steps as this one to find a small focus.
LEAST_SLIDES_PER_EPOCH = 400
LENGTHS = (1 / 8, 1 / 4, 1 / 2, 1)
PENALTIES_PER_FEATURE = (2e-3, 4e-4)
# Of the mix, unless held-out patients show that another does better.
RIDGE_SHARE = 0.7
FILE = "blend.npz"


def train(
    examples: Sequence[Bag],
    learners: Cohort,
    fold: Fold,
    options: GradeOptions,
    epochs: int | None,
    seed: int,
    work: Path,
) -> Ensemble:
    """Each inner fold is left out of a network and of the ridge models. Their logits there decide the mix."""
    labels, folds = labels_of(examples), inner_fold_numbers(examples, learners, seed)
    shares, classes = example_shares(examples, options.balance), len(learners.outcome.levels)
    rng, slides = np.random.default_rng(seed), pd.Series([bag.slide for bag in examples])
    pool, linear = Pool.of(examples, rng), LinearFits.of_means(examples, classes, options)
    penalties = [each * len(examples[0].mean) for each in PENALTIES_PER_FEATURE]
    centres = pd.factorize(slides.map(learners.rows.set_index("slide").centre), sort=True)[0]
    steps = (epochs or EPOCHS) * max(slides.nunique(), LEAST_SLIDES_PER_EPOCH) / SLIDES_PER_STEP
    ends = sorted({max(1, round(steps * length)) for length in LENGTHS})
    networks = _networks(pool, folds, labels, shares, centres, classes, ends, options.blend, rng)
    candidates = np.array(
        [*linear.held_out(folds, penalties), *(_held_out(own, pool, folds) for own in networks)]
    )
    learnt = np.unique(labels)
    usual = np.r_[
        np.full(len(penalties), RIDGE_SHARE / len(penalties)),
        np.full(len(ends), (1 - RIDGE_SHARE) / len(ends)),
    ]

    def mix_of(used: np.ndarray) -> Mix:
        patients = len({bag.patient for bag in compress(examples, used)})
        logits, truth = candidates[:, used][..., learnt], learnt.searchsorted(labels[used])
        mix = fit_mix(logits, usual, truth, shares[used], patients)
        return leaning_for_f1(mix, logits, truth) if learners.outcome.task == "grade" else mix

    # A mix flatters the slides that it was fitted to, so each fold is scored by that of the others.
    logits = np.full(candidates.shape[1:], UNLEARNT_LOGIT)
    for own in (folds == number for number in np.unique(folds)):
        logits[np.ix_(own, learnt)] = mix_of(~own).logits(candidates[:, own][..., learnt])
    mix = mix_of(np.ones(len(examples), bool))
    names = [f"Ridge, penalty {each:.2g}" for each in penalties]
    names += [f"Networks, {length:.0%} trained" for length in LENGTHS[-len(ends) :]]
    return Ensemble(
        _members(mix, learnt, list(linear.path(penalties)), networks, pool.projection),
        pd.DataFrame({"candidate": names, "share": mix.shares}),
        held_out_table(examples, softmax(logits, axis=1), folds, learners.outcome),
    )


def _networks(
    pool: Pool,
    folds: np.ndarray,
    labels: np.ndarray,
    shares: np.ndarray,
    centres: np.ndarray,
    classes: int,
    ends: Sequence[int],
    options: BlendOptions,
    rng: np.random.Generator,
) -> list[list[Weights]]:
    """For each length of training, the network that left out each inner fold."""
    from cscc_tf.methods.blend.training import train_networks

    sources = [
        Batches(pool, folds != number, labels, shares, centres, classes, options)
        for number in np.unique(folds)
    ]
    return train_networks(pool.tiles, sources, classes, ends, options, rng)


def _held_out(networks: Sequence[Weights], pool: Pool, folds: np.ndarray) -> np.ndarray:
    places = np.unique(folds, return_inverse=True)[1]
    found = (networks[place].attend(pool.tiles_of(example)) for example, place in enumerate(places))
    return np.array([(attention * scores).sum(axis=0) for attention, scores in found])


def _members(
    mix: Mix,
    learnt: np.ndarray,
    linear: Sequence[tuple[np.ndarray, np.ndarray]],
    networks: Sequence[Sequence[Weights]],
    projection: Projection,
) -> Members:
    """The mix multiplied into the weights, so that their logits only need adding. A network has its share."""
    weights, bias = (np.tensordot(mix.factors[: len(linear)], own, 1) for own in zip(*linear, strict=True))
    offsets = np.full(len(bias), UNLEARNT_LOGIT)
    offsets[learnt] = bias[learnt] + mix.bias
    members: Members = [[weights, offsets, *projection]]
    shares = mix.shares[len(linear) :] / mix.shares[len(linear) :].sum()
    for factor, share, group in zip(mix.factors[len(linear) :], shares, networks, strict=True):
        scale = (np.isin(range(len(bias)), learnt) * factor / len(group)).astype(np.float32)
        members += [
            [
                *own._replace(score=own.score * scale, score_bias=own.score_bias * scale),
                np.array(share / len(group)),
            ]
            for own in group
        ]
    return members


def outputs(members: Members, bags: Sequence[Bag], classes: int, options: GradeOptions) -> list[Outputs]:
    """`attention` is that of the slide's likeliest level."""
    (weights, bias, *projection), narrow = members[0], members[0][0].astype(np.float32)
    networks, found = [(Weights(*own), share) for *own, share in members[1:]], []
    for bag in bags:
        features = widened(np.asarray(bag.features))
        tiles, logits = Projection(*projection)(features), bag.mean @ weights + bias
        of_tiles, attended = features @ narrow + bias, np.zeros((bag.tiles, classes))
        for network, share in networks:
            attention, scores = network.attend(tiles)
            logits += (attention * scores).sum(axis=0)
            of_tiles += scores
            attended += share * attention
        found.append(
            {
                "probabilities": softmax(logits),
                "attention": attended[:, logits.argmax()].astype(np.float32),
                "tile_probabilities": softmax(of_tiles, axis=1).astype(np.float32),
            }
        )
    return found


def save(members: Members, features: int, classes: int, options: GradeOptions, folder: Path) -> list[str]:
    with atomic(folder / FILE) as partial:
        np.savez(partial, *members[0], *(np.stack(own) for own in zip(*members[1:], strict=True)))
    return [FILE]


def load(count: int, features: int, classes: int, options: GradeOptions, folder: Path) -> Members:
    with np.load(folder / FILE) as stored:
        arrays, first = list(stored.values()), 2 + len(Projection._fields)
    return [arrays[:first], *map(list, zip(*arrays[first:], strict=True))]
