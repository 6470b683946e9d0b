"""Where the report of a grading study answers each item of TRIPOD+AI."""

from analysis import text
from cscc_tf.reports.bags.methods import model_options
from cscc_tf.reports.grade.words import noun
from cscc_tf.reports.risk.words import DESIGN_TITLE, METHODS_TITLE
from cscc_tf.study.evaluation.base import Evaluation


def tripod_answers(evaluation: Evaluation) -> dict[str, str]:
    """By item number."""
    options, level, methods = model_options(evaluation), noun(evaluation.outcome), f"See “{METHODS_TITLE}”."
    tested = evaluation.findings["assessed"]
    answers = {
        "7": methods,
        "9a": "The image alone: no clinical variable was a predictor.",
        "10": (
            f"{text.count(tested.slide.nunique(), 'test slide')} of "
            f"{text.count(tested.patient_id.nunique(), 'patient')}."
        ),
        "11": "Slides without an outcome, and unreadable ones, were left out and are counted in the flow.",
        "12a": f"The model was tested by {evaluation.design}; splits.csv gives each patient's side.",
        "12b": "Features were standardised on the training slides."
        if options.standardise
        else "Features were used unscaled.",
        "12c": methods,
        "12e": "Macro F1, and the other measures in metrics.csv.",
        "12f": "The model was not updated.",
        "12g": f"Tile features were pooled into one probability per {level} and slide.",
        "13": (
            "The outcome's values were balanced in training, so the probabilities do not reflect prevalence."
        )
        if options.balance
        else "No correction was made.",
        "15": f"The most probable {level}, and a conformal set of plausible ones.",
        "18f": "The software is cscc-tf; run.json has its version and settings.",
        "20a": f"See “{DESIGN_TITLE}”.",
        "20b": f"The test slides by {evaluation.outcome.name}.",
        "21": f"See “{DESIGN_TITLE}”.",
        "23a": "Macro F1 and accuracy with 95% intervals, and the other measures.",
    }
    if "centres" in evaluation.tables:
        answers |= {"12d": "Every metric was computed for each centre.", "23b": "See centres.csv."}
    return answers
