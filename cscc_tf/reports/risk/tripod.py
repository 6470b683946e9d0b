"""Where the report of a risk study answers each item of TRIPOD+AI."""

from analysis import text
from cscc_tf.reports.risk import certainty, checks, folds
from cscc_tf.reports.risk.words import DESIGN_TITLE, METHODS_TITLE, happened
from cscc_tf.reports.tripod import comparison_answers
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen


def tripod_answers(evaluation: Evaluation) -> dict[str, str]:
    """By item number. An item is answered only if this run produced what it asks for."""
    methods, design = f"See “{METHODS_TITLE}”.", f"See “{DESIGN_TITLE}”."
    predictions, method = evaluation.tables["predictions"], evaluation.study.method
    outcomes = evaluation.first_tests(predictions)[evaluation.outcome.name]
    answers = comparison_answers(evaluation.findings["comparison"]) | {
        "7": methods,
        "9a": "The only predictor is the H&E image. Stage and other findings are comparators, never inputs.",
        "9b": f"Tiles of the tumour's slides. {methods}",
        "10": (
            f"{text.count(len(outcomes), 'test tumour')}, of which {outcomes.sum():,} "
            f"{happened(evaluation.outcome)}."
        ),
        "11": "The primary analyses impute nothing. excluded.csv and dropped.csv say what was left out.",
        "12b": methods,
        "12g": f"{methods} Every score is in predictions.csv.",
        "15": f"A score from 0 to 1 and a high- or low-risk call. {methods}",
        "20a": design,
        "27a": "An unusable slide is excluded, with its reason. A tumour without tiles gets no call.",
    }
    if "12d" in answers:
        answers["12d"] += f" See also “{checks.TITLE}”"
    if isinstance(method, Frozen):
        return answers | _frozen_answers(method, "local_cutoff" in evaluation.tables)
    return answers | {
        "12a": f"Tested by {evaluation.design}; splits.csv. {design}",
        "12c": f"{methods} The curves are in “{folds.TITLE}”.",
        "12f": "No model was updated after it had been tested.",
        "13": "The outcomes were balanced in training; the probability is calibrated to their real frequency."
        if method.takes_bags
        else "The outcomes were not balanced; the tiles per tumour were capped.",
        "16": f"Centres and outcomes on each side of each fold. {design}",
        "20c": f"Outcomes only. {design}",
        "24": "No model was updated.",
    }


def _frozen_answers(frozen: Frozen, local_cutoff: bool) -> dict[str, str]:
    updated = (
        f"Only the cut-off, and only in “{certainty.LOCAL_TITLE}”."
        if local_cutoff
        else "No model was updated."
    )
    return {
        "12a": "All the tested patients were used for evaluation only.",
        "12c": "The model was not built in this study: see its model card.",
        "12f": updated,
        "13": "The evaluation neither resampled nor weighted classes.",
        "22": f"The model folder {frozen.name}.",
        "24": updated,
    }
