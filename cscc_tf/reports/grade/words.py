"""How a grading report names an outcome's levels and metrics."""

from cohorts.outcome import GRADE, Outcome


def noun(outcome: Outcome) -> str:
    """What one value of the outcome is called."""
    return "grade" if outcome.name == GRADE.name else "level" if outcome.kind == "levels" else "class"


def nouns(outcome: Outcome) -> str:
    return "classes" if noun(outcome) == "class" else f"{noun(outcome)}s"


def metric_labels(outcome: Outcome) -> dict[str, str]:
    recalls = zip(outcome.recall_columns, outcome.levels, strict=True)
    return {
        "f1": "Macro F1",
        "precision": "Macro precision",
        "recall": "Macro recall",
        **{column: f"Recall, {level}" for column, level in recalls},
        "accuracy": "Accuracy",
        "auc": "AUC, moderate or poor against the rest" if outcome == GRADE else "AUC",
        "auc_tumours": "AUC, among tumour slides",
        "macro_auc": "Macro AUC, each against the rest",
        "mcc": "Matthews correlation",
        "kappa": "Weighted kappa (quadratic)",
        "coverage": f"Sets that hold the true {noun(outcome)}",
        "set_size": f"{nouns(outcome).capitalize()} per set",
        "depth_mae": "Depth error (mean absolute, mm)",
        "depth_mae_of_median": "The same, for the training median",
    }
