"""Which bags a model learns from, and how much each counts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.splits import inner_folds
from cscc_tf.methods.bags.bag import Bag, labels_of, make_bag


def training_examples(bags: Sequence[Bag], learners: Cohort) -> list[Bag]:
    """For levels, the bags. For risk, a tumour's weight as a "no" and as a "yes", shared among its bags.

    So a tumour with a time and an event gives two examples. Within each label, the mean weight is 1.
    """
    if learners.outcome.task == "grade":
        return list(bags)
    tumours = learners.tumours_of(pd.Series([bag.slide for bag in bags]))
    weights = pd.DataFrame(learners.outcome.loss_weights(learners.outcomes), learners.outcomes.index)
    weights = weights.loc[tumours].to_numpy() / tumours.map(tumours.value_counts()).to_numpy()[:, None]
    weights *= (weights > 0).sum(axis=0) / weights.sum(axis=0)
    return [
        replace(bags[at], label=int(label), weight=weights[at, label]) for at, label in np.argwhere(weights)
    ]


def plain_examples(numbers: Mapping[str, np.ndarray], learners: Cohort) -> list[Bag]:
    """`training_examples` of the slides that count and have `numbers`, each as a bag of that one row."""
    cases = learners.cases
    rows = sorted(zip(cases.rows.slide, cases.rows.patient_id, cases.codes, strict=True))
    bags = [
        make_bag(slide, numbers[slide][None], None, patient=patient, label=int(code))
        for slide, patient, code in rows
        if slide in numbers
    ]
    return training_examples(bags, learners)


def example_shares(examples: Sequence[Bag], beta: float) -> np.ndarray:
    """Each example's share of the loss: its weight over its class's effective size (Cui et al. 2019)."""
    labels = labels_of(examples)
    shares = (1 - beta) / (1 - beta ** np.bincount(labels)[labels]) * [bag.weight for bag in examples]
    return shares / shares.sum()


def inner_fold_numbers(examples: Sequence[Bag], learners: Cohort, seed: int) -> np.ndarray:
    """The inner fold of each example. Folds are whole centres where there are enough."""
    folds = inner_folds(learners, seed=seed, by="auto")
    fold_of = {patient: number for number, fold in enumerate(folds, 1) for patient in fold.test}
    return np.array([fold_of[bag.patient] for bag in examples])
