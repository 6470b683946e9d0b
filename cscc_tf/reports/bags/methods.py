"""A bag model's features and training, in words."""

import pandas as pd

from analysis.report import Section
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.data import BagInputs
from cscc_tf.methods.bags.method import BagMethod
from cscc_tf.methods.bags.model import BagModel
from cscc_tf.methods.bags.variants import describe
from cscc_tf.methods.base import Inputs
from cscc_tf.reports.grade import plots
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen


def model_options(evaluation: Evaluation) -> GradeOptions:
    """Those of the study's method, or of its frozen model."""
    method = evaluation.study.method
    owner = method.model if isinstance(method, Frozen) else method
    assert isinstance(owner, BagModel | BagMethod)
    return owner.options


def describe_features(inputs: Inputs) -> str:
    assert isinstance(inputs, BagInputs)
    source = inputs.source
    if source.spec is None:
        return f"Ready-made bags gave {source.width:,} features per tile."
    stain = source.spec.stain.method
    return (
        f"Tissue was cut into tiles of {source.spec.size} px at {source.spec.mpp:g} µm per pixel, with "
        f"{'no' if stain == 'none' else stain.capitalize()} stain normalisation. A frozen encoder gave "
        f"{source.width:,} features per tile."
    )


def describe_training(options: GradeOptions) -> str:
    members = options.members or 1
    networks = (
        "One network was trained"
        if members == 1
        else f"{members} networks, each validated on other patients, were averaged. Each was trained"
    )
    return (
        f"{describe(options)}. {networks} with Adam at rate {options.learning_rate:g} on "
        f"{options.batch_size} slides per step, drawn "
        f"{'with class balancing' if options.balance else 'evenly'}, and kept from the epoch with the best "
        "macro F1 on its validation patients."
    )


def add_history(section: Section, history: pd.DataFrame) -> None:
    caption = "One line per network, with a dot at the epoch kept. Any ranking losses start a few epochs in."
    section.figure(plots.history_plot(history), "history", caption)
