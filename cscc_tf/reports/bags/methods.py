"""A bag model's features and training, in words."""

import pandas as pd

from analysis import text
from analysis.report import Section
from cohorts.outcome import Outcome
from cscc_tf.core.options.grade import BlendOptions, GradeOptions
from cscc_tf.methods.bags.bag import graph_of
from cscc_tf.methods.bags.data import BagInputs
from cscc_tf.methods.bags.method import BagMethod
from cscc_tf.methods.bags.model import BagModel
from cscc_tf.methods.base import Inputs
from cscc_tf.methods.calls import cutoff_aim
from cscc_tf.reports.grade import plots
from cscc_tf.reports.naming import study_name
from cscc_tf.reports.risk.words import span
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen

INNER_FOLDS = "up to 5 inner folds of the training patients (whole centres, where there were enough)"


def model_options(evaluation: Evaluation) -> GradeOptions:
    """Those of the study's method, or of its frozen model."""
    method = evaluation.study.method
    owner = method.model if isinstance(method, Frozen) else method
    assert isinstance(owner, BagModel | BagMethod)
    return owner.options_for(evaluation.inputs) if isinstance(owner, BagMethod) else owner.options


def graph_warnings(evaluation: Evaluation, any_model: bool = False) -> list[str]:
    """With `any_model`, or after a search, some model may have read a graph even if the one set does not."""
    reads_graph = any_model or evaluation.trials or graph_of(model_options(evaluation))
    return unplaced_warnings(evaluation.inputs) if reads_graph else []


def unplaced_warnings(inputs: Inputs) -> list[str]:
    if not inputs.unplaced:
        return []
    return [
        f"{inputs.unplaced:,} of {text.count(len(inputs.cohort), 'bag')} have no tile coordinates, so the "
        "graph has its semantic links alone: it joins tiles that look alike, and not those that lie close."
    ]


def describe_features(inputs: Inputs) -> str:
    assert isinstance(inputs, BagInputs)
    source = inputs.source
    if source.spec is None:
        return f"Ready-made bags gave {source.width:,} features per tile."
    stain = source.spec.stain.method
    return (
        f"Tissue was cut into tiles of {source.spec.size} px at {source.spec.mpp:g} µm per pixel, with "
        f"{'no' if stain == 'none' else stain.capitalize()} stain normalisation. A frozen encoder gave "
        f"{source.width:,} features per tile, in {source.precision} arithmetic."
    )


def describe_training(options: GradeOptions, outcome: Outcome) -> str:
    balanced = "with class balancing" if options.balance else "evenly"
    if options.model == "ridge":
        penalty = f"was {options.l2:g}" if options.l2 else f"had the lowest loss in {INNER_FOLDS}"
        return (
            "A logistic regression was fitted to the mean of each slide's tile features, weighted "
            f"{balanced}. Its ridge penalty {penalty}."
        )
    if options.model == "blend":
        return _describe_blend(options.blend, balanced)
    members = options.members or 1
    networks = (
        "One network was trained"
        if members == 1
        else f"{members} networks, each validated on other patients, were averaged. Each was trained"
    )
    return (
        f"{networks} with Adam at rate {options.learning_rate:g} on "
        f"{options.batch_size} slides per step, drawn "
        f"{balanced}, and kept from the epoch with the "
        f"{'best macro F1' if outcome.task == 'grade' else 'lowest loss'} on its validation patients."
    )


def _describe_blend(options: BlendOptions, balanced: str) -> str:
    moved = (
        " Each slide's features were moved at random along the differences between training centres, so that "
        "a centre's look could not be learnt."
    )
    return (
        f"Each of {INNER_FOLDS} was left out of ridge logistic regressions on mean tile features, and of an "
        f"attention network with {options.width} hidden units. The networks were trained with AdamW at rate "
        f"{options.learning_rate:g} on random tiles of slides drawn {balanced}, with an offset for each "
        f"centre's case mix.{moved * bool(options.centre_shift)} Their weights were averaged over each of "
        "four lengths of training. All these models' logits were summed with positive weights, fitted to "
        "their predictions of the inner folds that they had left out."
    )


def describe_fitting(evaluation: Evaluation) -> str:
    opening = f"The model was {study_name(evaluation)}."
    if evaluation.trials:
        return f"{opening} No search saw its fold's test patients; trials.csv has every trial."
    return f"{opening} {describe_training(model_options(evaluation), evaluation.outcome)}"


def describe_risk_methods(evaluation: Evaluation) -> list[str]:
    """The paragraphs on features, the model, calls and validation."""
    cutoffs, sensitivity = evaluation.tables["cutoffs"], evaluation.settings.risk.sensitivity
    frozen, fixed = isinstance(evaluation.study.method, Frozen), evaluation.settings.risk.cutoff is not None
    chosen = (
        f"chosen for {cutoff_aim(evaluation.outcome, sensitivity)} on held-out scores of the training "
        "patients"
    )
    return [
        f"{describe_features(evaluation.inputs)} {describe_fitting(evaluation)}",
        "A tumour's score was the mean of its slides' logits, weighted by their tiles, on a scale from 0 "
        f"to 1. It was called high risk above {span(cutoffs.risk_cutoff, 3)}, a cut-off "
        f"{'fixed beforehand' if frozen or fixed else chosen}.",
        f"The model was tested by {evaluation.design}. All slides of a patient stayed on one side of every "
        "split.",
    ]


def add_history(section: Section, history: pd.DataFrame) -> None:
    """After a search, some folds may have networks and others the ridge model or the blend."""
    if "epoch" in history:
        caption = (
            "One line per network, with a dot at the epoch kept. Any ranking losses start a few epochs in."
        )
        section.figure(plots.history_plot(history.dropna(subset="epoch")), "history", caption)
    if "candidate" in history:
        rows = history.dropna(subset="candidate")
        shares = rows.groupby("candidate", sort=False).share.sum() / rows.share.sum()
        shown = pd.DataFrame({"Part": shares.index, "Share": [text.percent(share) for share in shares]})
        section.table(shown, "How much each part of the blend counted, on average.")
    if "l2" in history:
        caption = "The loss on training patients left out of the fit, with a dot at the penalty kept."
        section.figure(plots.penalty_plot(history.dropna(subset="l2")), "penalty", caption)
