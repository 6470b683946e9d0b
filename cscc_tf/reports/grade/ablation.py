"""The report of `cscc ablate grade`: the paper's three tables, with spread and paired differences."""

import pandas as pd

from analysis import text
from analysis.plots import ForestRow
from analysis.report import Report
from analysis.summary_plots import change_plot
from cscc_tf.methods.bags.variants import TABLES
from cscc_tf.reports.bags.methods import graph_warnings
from cscc_tf.reports.design import new_study_report
from cscc_tf.reports.grade.attention import add_attention
from cscc_tf.reports.grade.performance import FEWEST_ERRORS, rounded
from cscc_tf.reports.grade.words import noun
from cscc_tf.reports.naming import features_name
from cscc_tf.study.evaluation.base import Evaluation

OVERALL = {"precision": "Precision", "recall": "Recall", "auc": "AUC", "macro_auc": "Macro AUC"}
OVERALL |= {"mcc": "MCC", "kappa": "Kappa"}
NOTES = (
    "Fixed and Learnt are RACR-MIL with the graph's own edge weights, or with attention over its links. "
    "Rank adds the two ranking losses, and depth adds the task of predicting thickness.",
    "“ABMIL + rank alone” differs from ABMIL only in the ranking losses. “No graph + rank” is what the paper "
    "calls ABMIL + rank: RACR-MIL without its graph, whose pooling and classifier also differ from ABMIL's.",
    "F1, precision and recall are macro means. For the four grades, the AUC is for moderate or poor "
    "against the rest. MCC is Matthews correlation, and kappa has quadratic weights. Folds count by their "
    "slides; SD is over folds.",
    "The 95% intervals come from resampling the test patients within each fold. They leave out the "
    "variation that training on other patients would add.",
    "Differences are paired by patient. The tables show each interval alone. The first "
    "screen uses intervals that hold for all models at once (max-t; adjusted_low and adjusted_high in "
    "ablation.csv).",
    "Every network has the same sampler, optimiser settings and choice of epoch; none was tuned for itself.",
)


def ablation_report(evaluation: Evaluation) -> Report:
    features = features_name(evaluation.settings, evaluation.inputs)
    report, tables = (
        new_study_report(
            f"Comparison of models of {evaluation.outcome.name} on {features} features", evaluation
        ),
        evaluation.tables,
    )
    summary, labels = tables["ablation"], evaluation.findings["labels"]
    reference, withheld = summary.against[0], evaluation.findings["withheld"]
    tested = tables["predictions"][~tables["predictions"].slide.isin(withheld)]
    _add_answers(
        report,
        summary.set_index(summary.variant.map(labels)),
        labels[reference],
        tested[tested.variant == reference],
    )
    checks = evaluation.findings["chance"]
    if at_chance := [labels[name] for name, check in checks.items() if not check.above_chance]:
        which = "every model" if len(at_chance) == len(checks) else text.listing(at_chance)
        report.warning(
            f"The calls of {which} cannot be told from chance.", decisive=not checks[reference].above_chance
        )
    errors = (
        (tested[evaluation.outcome.name] != tested.predicted)
        .groupby(tested.variant.map(labels), sort=False)
        .sum()
    )
    if len(few := errors.index[errors < FEWEST_ERRORS]):
        report.warning(
            f"{text.listing(few)} made fewer than {FEWEST_ERRORS} errors, which gives too narrow an interval."
        )
    report.warning(
        "The best model's figure is too good, since the test patients chose it. To choose a model and test "
        "it fairly, use `cscc validate grade --tune N`."
    )
    report.term(
        "Rows of the figure", "Published models, and RACR-MIL with parts changed. See “How to read this”."
    )
    _add_tables(report, evaluation, labels[reference])
    add_attention(report, evaluation)
    if withheld:
        report.warning(
            f"{text.count(len(withheld), 'slide')} could not be assessed by every model, because too much "
            "tissue was not scored. The figures omit them, and the `note` in predictions.csv says what to "
            "rescan."
        )
    for warning in graph_warnings(evaluation, any_model=True):
        report.warning(warning)
    report.section("How to read this").bullets(NOTES)
    return report


def _add_answers(report: Report, summary: pd.DataFrame, reference: str, tested: pd.DataFrame) -> None:
    own, others = summary.loc[reference], summary.drop(reference)
    sides = {"better": others.index[others.adjusted_low > 0], "worse": others.index[others.adjusted_high < 0]}
    report.answer(
        f"Of {text.count(len(others), 'other model')}, {len(sides['better']) or 'none'} did clearly better "
        f"than “{reference}” and {len(sides['worse']) or 'none'} clearly worse."
    )
    for side, names in sides.items():
        if len(names):
            report.answer(f"Clearly {side}: {'; '.join(names)}.")
    report.fact(
        f"Macro F1 of “{reference}”", text.number(own.f1, 3), text.limits(own.f1_low, own.f1_high, digits=3)
    )
    report.fact("Slides tested", f"{len(tested):,}", text.count(tested.patient_id.nunique(), "patient"))
    clear = {*sides["better"], *sides["worse"]}
    if rows := [
        ForestRow(row.Index, "", "", row.difference, row.adjusted_low, row.adjusted_high, row.Index in clear)
        for row in others.itertuples()
    ]:
        caption = (
            f"Each model's macro F1 minus that of “{reference}”, with a 95% CI that allows for the number of "
            "models. Right is better; blue is a clear difference."
        )
        report.summary.figure(change_plot(rows, "Change in macro F1"), "ablation", caption)


def _add_tables(report: Report, evaluation: Evaluation, reference: str) -> None:
    shown, outcome = set[str](), evaluation.outcome
    for name, (title, _) in TABLES.items():
        table = evaluation.tables.get(name)
        if table is None or (
            len(table) == 1 and table.variant[0] in shown
        ):  # `--only` left nothing to compare
            continue
        shown.update(table.variant)
        section, models = report.section(title, open=True), table.variant.map(evaluation.findings["labels"])
        section.table(
            pd.concat(
                [
                    models.rename("Model"),
                    _f1_columns(table),
                    rounded(table, {k: v for k, v in OVERALL.items() if k in table}),
                ],
                axis=1,
            ),
            f"Means over folds. Differences in F1 are from {reference}.",
            name=name,
            data=table,
        )
        by_grade = pd.concat(
            [
                models.rename("Model"),
                rounded(table, dict(zip(outcome.recall_columns, outcome.levels, strict=True))),
            ],
            axis=1,
        )
        section.details(f"Recall of each {noun(outcome)}").table(
            by_grade, "Means over the folds that have it."
        )


def _f1_columns(table: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for row in table.itertuples():
        spread = "" if pd.isna(row.f1_sd) else f" ({row.f1_sd:.3f})"
        gain = text.interval(row.difference, row.difference_low, row.difference_high, 3, signed=True)
        rows.append((f"{row.f1:.3f}{spread}", None if row.variant == row.against else gain))
    return pd.DataFrame(
        rows, columns=["F1 (SD)" if table.f1_sd.notna().any() else "F1", "Difference (95% CI)"]
    )
