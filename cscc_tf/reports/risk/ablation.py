"""The report of `cscc ablate risk`: each variant against the method as set, on the same test tumours."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from analysis import text
from analysis.chance import against_chance
from analysis.plots import ForestRow
from analysis.report import Report, Section
from analysis.rows import ALPHA
from analysis.summary_plots import change_plot
from cscc_tf.core.settings import Settings
from cscc_tf.methods.base import REFERENCE
from cscc_tf.methods.cscc_net.cutoffs import is_fitted
from cscc_tf.methods.cscc_net.data import tile_spec
from cscc_tf.methods.cscc_net.variants import AGGREGATES, borderline_band
from cscc_tf.reports.design import new_study_report
from cscc_tf.reports.naming import study_name
from cscc_tf.reports.risk.words import measure, rate_columns, span
from cscc_tf.study.evaluation.base import Evaluation


def ablation_report(evaluation: Evaluation) -> Report:
    report = new_study_report(f"What each part contributes to {study_name(evaluation)}", evaluation)
    table, settings = evaluation.tables["ablation"], evaluation.settings
    index, metric = measure(evaluation.outcome), evaluation.outcome.metric
    limits = table[[metric, f"{metric}_low", f"{metric}_high"]].to_numpy()
    ranked = [text.interval(value, low, high, 3) for value, low, high in limits]
    _add_summary(report, table, limits[0], index, len(evaluation.study.folds) > 1)
    section = report.section("One change at a time", open=True)
    section.paragraph(
        ("" if evaluation.study.method.takes_bags else f"{_describe(settings)} ")
        + "Each variant is tested on the same folds, with its models and cut-offs learnt from the training "
        f"patients alone. The {index} is taken within centres and folds. A difference compares the tumours "
        "that both could score, by a paired test, and Holm's correction allows for the number of variants: "
        "among the ways to merge tile scores, and among the others."
    )
    section.table(
        _differences(table, ranked, index), "The variants on the test tumours.", name="ablation", data=table
    )
    section.details("The calls of each variant").table(
        pd.DataFrame({"Variant": table.label, "Not assessable": table.not_assessable} | rate_columns(table)),
        "Each variant with its own cut-off. Every call is in predictions.csv.",
    )
    if (training := evaluation.tables.get("aggregates")) is not None:
        _add_aggregates(report.section("Merging tile scores, on the training patients"), training, evaluation)
    return report


def _describe(settings: Settings) -> str:
    spec = tile_spec(settings)
    stain = "no" if spec.stain.method == "none" else spec.stain.method.capitalize()
    return (
        "The method as set uses "
        f"{'an area model and a risk model' if settings.risk.area_model else 'one model'} (the "
        f"{settings.recipe} recipe) on {settings.backbone} with "
        f"{'pre-trained' if settings.pretrained else 'random'} weights, tiles of {spec.size} pixels, "
        f"{stain} stain normalisation, and the {AGGREGATES[settings.risk.aggregate]} of a tumour's tile "
        "scores."
    )


def _add_summary(
    report: Report, table: pd.DataFrame, as_set: Sequence[float], index: str, folded: bool
) -> None:
    """`as_set` is the reference's estimate and limits."""
    reference, others = table.iloc[0], table.iloc[1:]
    clear = others[others.p_holm < ALPHA]
    sides = {"better": clear[clear.difference > 0], "worse": clear[clear.difference < 0]}
    report.answer(
        f"Of {text.count(len(others), 'variant')}, {len(sides['better']) or 'none'} did clearly better than "
        f"the method as set and {len(sides['worse']) or 'none'} clearly worse, after allowing for the "
        "number of comparisons."
    )
    estimate, low, high = as_set
    report.fact(f"{index} as set", text.number(estimate, 3), text.limits(low, high, digits=3))
    report.fact("Tumours tested", f"{reference.n:,}")
    for side, rows in sides.items():
        if len(rows):
            report.answer(f"Clearly {side}: {'; '.join(rows.label)}.")
    if against_chance(estimate, low, high, folded=folded) != "above":
        report.warning(
            "The method as set was not shown to beat chance, so a change that makes no difference says "
            "nothing about that part.",
            decisive=True,
        )
    if len(clear) < len(others):
        report.warning("No clear difference is not proof of none: the figure shows what remains possible.")
    report.warning(
        "The best variant's figure is too good, since the test patients chose it. To choose settings and "
        "test them fairly, use `cscc validate risk --tune N`."
    )
    rows = [
        ForestRow(r.label, estimate=r.difference, low=r.ci_low, high=r.ci_high, summary=r.p_holm < ALPHA)
        for r in others.itertuples()
    ]
    caption = (
        f"Each variant's {index} minus that of the method as set, with its 95% CI. Right is better; blue is "
        "a clear difference."
    )
    report.summary.figure(change_plot(rows, f"Change in {index}"), "ablation", caption)


def _differences(table: pd.DataFrame, ranked: list[str], index: str) -> pd.DataFrame:
    rows = [
        (row.label, row.n, own)
        + ((None, None) if row.variant == REFERENCE else (_change(row), text.p_value(row.p_holm)))
        for row, own in zip(table.itertuples(), ranked, strict=True)
    ]
    return pd.DataFrame(
        rows, columns=["Variant", "Tumours", f"{index} (95% CI)", "Difference (95% CI)", "p (Holm)"]
    )


def _change(row: Any) -> str:
    return text.interval(row.difference, row.ci_low, row.ci_high, 3, signed=True)


def _add_aggregates(section: Section, training: pd.DataFrame, evaluation: Evaluation) -> None:
    settings, outcome = evaluation.settings, evaluation.outcome
    low, high = borderline_band(settings)
    scored = (
        "out of fold" if is_fitted(settings) else "by the model that was trained on them, which flatters them"
    )
    section.paragraph(
        "The cSCCNet paper chose how to merge tile scores on its training cohort. This is the same "
        f"comparison, with each fold's training patients scored {scored}. Borderline tiles score from "
        f"{low:g} to {high:g}. These are no test results."
    )
    groups = training.groupby("label", sort=False)
    shown = {measure(outcome): groups[outcome.metric].mean().map("{:.3f}".format)}
    if "threshold" in training:
        shown |= {
            "Most accurate threshold": groups.threshold.agg(span),
            "Its accuracy": groups.accuracy.mean().map(text.percent),
        }
    section.table(
        pd.DataFrame(shown).reset_index(names="Tumour score"),
        "Means over the folds' training sets, and the range of any thresholds.",
        name="aggregates",
        data=training,
    )
