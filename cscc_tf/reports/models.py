"""The study's model beside the ridge yardstick and, with clinical predictors, beside those."""

from typing import Any

import pandas as pd

from analysis import text
from analysis.plots import ForestRow
from analysis.report import Report
from analysis.writeup.first_screen import ranked_row
from cohorts.outcome import Outcome
from cscc_tf.methods.clinical.model import ClinicalModel
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.evaluation.models import SLIDES

TITLE = "Beside other models"
LABELS = {
    SLIDES: "This model (slides alone)",
    "ridge": "Ridge model (slides alone)",
    "clinical": "Clinical columns alone",
    "combined": "Slides and clinical columns",
}
MEASURES = {"f1": "macro F1", "c_index": "C-index", "auc": "AUC"}
CLINICAL_METHOD = (
    "The clinical model was a ridge logistic regression on {}. Unknown values were filled with the training "
    "patients' median, or for labels with each label's share. The combined model was a weighted sum of the "
    "logits of that model and of the slide model, with weights fitted to their predictions of training "
    "patients whom they had not learnt from."
)


def yardsticks(evaluation: Evaluation) -> list[ForestRow]:
    """The other models, for the first screen's figure."""
    if (models := evaluation.tables.get("models")) is None:
        return []
    rows, metric = models.itertuples(), _metric(models)
    return [ranked_row(LABELS[r.model], getattr(r, metric), r.low, r.high) for r in rows if r.model != SLIDES]


def _metric(models: pd.DataFrame) -> str:
    return next(name for name in MEASURES if name in models)


def add_models(report: Report, evaluation: Evaluation) -> list[str]:
    """The section, and its sentences, which are also returned."""
    if (models := evaluation.tables.get("models")) is None:
        return []
    metric, differences = _metric(models), evaluation.tables["model_differences"]
    measure, results = MEASURES[metric], models.set_index("model")[metric].map(text.number)
    gains = {(row.model, row.against): row for row in differences.itertuples()}
    said = []
    if "ridge" in results:
        said.append(
            f"This model {_verdict(gains[SLIDES, 'ridge'])} than a ridge model on the same folds ({measure} "
            f"{results[SLIDES]} against {results['ridge']})."
        )
    if "combined" in results:
        said.append(
            f"The {measure} was {results[SLIDES]} from slides alone, {results['clinical']} from the clinical "
            f"columns alone and {results['combined']} from both. Both together "
            f"{_verdict(gains['combined', 'clinical'], plural=True)} than the columns alone."
        )
    for sentence in said:
        report.answer(sentence)
    section = report.section(TITLE, "The same folds and cases, scored by simpler models.")
    area = next((name for name in models if "auc" in name and name != metric), None)
    shown = {
        "Model": models.model.map(LABELS),
        "Cases": models.n,
        f"{measure[0].upper()}{measure[1:]} (95% CI)": [
            text.interval(getattr(row, metric), row.low, row.high, 3) for row in models.itertuples()
        ],
    }
    if evaluation.outcome.task == "grade":
        shown["Macro AUC" if area == "macro_auc" else "AUC"] = [text.number(each, 3) for each in models[area]]

    section.table(
        pd.DataFrame(shown),
        "Cases that every model scored, measured as on the first screen. model_predictions.csv has each "
        "estimate.",
        name="models",
        data=models,
        paper="The model beside simpler ones",
    )
    paired = {
        "Model": differences.model.map(LABELS),
        "Against": differences.against.map(LABELS),
        f"Difference in {measure} (95% CI)": [
            text.interval(row.difference, row.low, row.high, 3, signed=True) for row in gains.values()
        ],
    }
    caption = "Paired differences, not adjusted for there being several."
    section.table(pd.DataFrame(paired), caption, name="model_differences", data=differences)
    _add_methods(report, evaluation, "ridge" in results)
    return said


def predictor_answers(evaluation: Evaluation) -> dict[str, str]:
    """What clinical predictors change in the TRIPOD+AI checklist."""
    names = clinical_names(evaluation)
    answer = f"The main model uses the H&E image alone. Two further models use {text.listing(names)}."
    return {"9a": answer} if names else {}


def add_clinical_model(report: Report, model: ClinicalModel) -> None:
    """For the report of `train`."""
    section = report.section("Clinical predictors", "What is combined with the slides.", part="Methods")
    section.paragraph(CLINICAL_METHOD.format(text.listing(model.names)))
    section.paragraph(
        f"The slides count for {text.percent(model.shares[0])} of the combined model. `cscc predict` applies "
        "it when it is given a table that has these columns."
    )
    section.table(model.terms, "The clinical model's weights, per unit or step.", name="clinical_terms")


def add_combined_calls(report: Report, calls: pd.DataFrame, outcome: Outcome) -> None:
    """For the report of `predict`."""
    section = report.section("With the clinical columns", "The calls above use the slides alone.", open=True)
    own = ["score", "combined_score", "combined_probability", outcome.name, "combined_predicted"]
    shown = calls.filter([outcome.case_column, *own, "combined_filled"])
    section.table(shown, "`combined_filled` names the columns whose value was unknown, and was filled in.")
    if gaps := int((calls.combined_filled != "").sum()):
        report.warning(
            f"Clinical values had to be filled in for {gaps:,} of {text.count(len(calls), 'case')}."
        )


def _verdict(gain: Any, plural: bool = False) -> str:
    if gain.low > 0 or gain.high < 0:
        return "did better" if gain.low > 0 else "did worse"
    return f"{'were' if plural else 'was'} not shown to do better"


def clinical_names(evaluation: Evaluation) -> list[str]:
    """The columns that were predictors, if any."""
    terms = evaluation.tables.get("clinical_terms")
    return [] if terms is None else list(terms.column.unique())


def _add_methods(report: Report, evaluation: Evaluation, has_ridge: bool) -> None:
    section = report.section("The other models", "How they were fitted.", part="Methods", paper=True)
    if has_ridge:
        tiles = "tiles" if evaluation.study.method.takes_bags else "tiles (a random sample of them)"
        section.paragraph(
            "As a yardstick, a ridge logistic regression was fitted in each fold to the mean features of "
            f"each slide's {tiles}, with its penalty chosen in inner folds of the training patients."
        )
    if names := clinical_names(evaluation):
        section.paragraph(CLINICAL_METHOD.format(text.listing(names)))
        tested = evaluation.first_tests(evaluation.tables["model_predictions"].query("model == 'clinical'"))
        if gaps := tested.filled[tested.filled != ""].str.split("|").explode().value_counts().to_dict():
            counts = text.listing(f"{name} in {count:,}" for name, count in gaps.items())
            report.warning(
                f"Clinical values had to be filled in: {counts} of {len(tested):,} tested cases.", paper=True
            )
