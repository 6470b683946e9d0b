"""The section whose figures count training tumours too."""

import pandas as pd

from analysis import text
from analysis.report import Report, Section
from cscc_tf.reports.risk.words import measure, ranking_text, rate_columns
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.evaluation.whole_cohort import NAME


def add_whole_cohort(report: Report, evaluation: Evaluation) -> None:
    if (table := evaluation.tables.get(NAME)) is None:
        return
    section, outcome = (
        report.section("Whole cohort, including training data", "Not a test.", part="Checks"),
        evaluation.outcome,
    )
    section.warning(
        "These figures are not a test. They count tumours that the model was trained on, which it scores too "
        "well. They are here only for comparison with papers that report them."
    )
    if len(evaluation.study.folds) > 1:
        section.paragraph(
            "Each fold's model scored its own training and test tumours, so the counts take a tumour once "
            "for each fold. The intervals count each patient once."
        )
    ranked = [ranking_text(row, outcome) for row in table.to_dict("records")]
    shown = {"Tumours": table.tumours, "Number": table.n, f"{measure(outcome)} (95% CI)": ranked}
    section.table(
        pd.DataFrame(shown | rate_columns(table)),
        "Centres are pooled. Only the first row says how the model does on new patients.",
        name=NAME,
        data=table,
    )
    if (staging := evaluation.tables.get(f"{NAME}_staging")) is not None:
        _add_staging(section, staging)


def _add_staging(section: Section, table: pd.DataFrame) -> None:
    rows = list(table.itertuples())
    shown = pd.DataFrame(
        {
            "Predictor": table.label,
            "Number": table.n,
            f"{table.measure.iloc[0]} (95% CI)": [text.interval(r.estimate, r.low, r.high) for r in rows],
            "The score's lead (95% CI)": [
                "" if pd.isna(r.difference) else text.interval(r.difference, r.ci_low, r.ci_high, signed=True)
                for r in rows
            ],
            "p": table.p.map(text.p_value, na_action="ignore"),
        }
    )
    calls = table.dropna(subset="accuracy") if "accuracy" in table else table.iloc[:0]
    section.table(
        shown.join(pd.DataFrame(rate_columns(calls), calls.index)).fillna(""),
        "The score against staging on the whole cohort, including training data, which favours the score. "
        f"The p-values are not adjusted. {NAME}_regression.csv has the regressions.",
        name=f"{NAME}_staging",
        data=table,
    )
