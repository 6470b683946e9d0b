"""The tables of a grading study, and of an ablation of one."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from analysis.groups import kruskal_dunn
from analysis.proportions import share
from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import Outcome
from cscc_tf.methods.bags.unseen import without_doubtful_levels
from cscc_tf.methods.bags.variants import PUBLISHED, TABLES
from cscc_tf.methods.base import Tables
from cscc_tf.methods.ranking import within_folds
from cscc_tf.methods.unseen import NOT_ASSESSABLE
from cscc_tf.study.evaluation import grade_metrics as metrics
from cscc_tf.study.evaluation.attention import compare_attention
from cscc_tf.study.evaluation.base import Evaluation, Named
from cscc_tf.study.evaluation.baseline import slides_by_level
from cscc_tf.study.evaluation.chance import agreement_check
from cscc_tf.study.evaluation.design import FlowStep, balance_table, flow_table
from cscc_tf.study.evaluation.groupings import evaluate_groupings
from cscc_tf.study.evaluation.localisation import localisation_table
from cscc_tf.study.predict import in_table_order


def with_truth(slides: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """The slides with their patient, tumour, centre and true level."""
    return cohort.rows[["slide", "patient_id", "tumour_id", "centre", cohort.outcome.name]].merge(
        slides, "right", "slide"
    )


def _ordered(predictions: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    if predictions.empty:
        raise InputError(
            "No test patient has a usable slide with an outcome. Change the split, or add slides."
        )
    first = ["slide", "patient_id", "fold"]
    return in_table_order(predictions, cohort, "slide")[[*first, *predictions.columns.drop(first)]]


def evaluate(evaluation: Evaluation, found: Tables) -> Iterator[Named]:
    """`found` holds the folds' tables, joined."""
    cohort, outcome, findings = evaluation.study.cohort, evaluation.outcome, evaluation.findings
    del found["scored"]
    yield (
        "predictions",
        (tested := without_doubtful_levels(_ordered(found.pop("predictions"), cohort), outcome)),
    )
    findings["assessed"] = predictions = _ordered(tested[tested.predicted != NOT_ASSESSABLE], cohort)
    yield from found.items()
    yield "confusion", metrics.confusion_table(predictions, outcome)
    yield "folds", (folds := metrics.by_group(predictions, outcome, "fold"))
    values = folds.drop(columns=["fold", "n"])
    summary = pd.DataFrame(
        {
            "mean": metrics.mean_over_folds(folds.set_index("fold")),
            "sd": values.std(),
            "folds": values.count(),
        }
    )
    # AUCs are not pooled, since each fold has its own model.
    summary["pooled"] = pd.Series(
        {k: v for k, v in metrics.summarise(predictions, outcome).items() if "auc" not in k}
    )
    yield "metrics", summary.assign(unweighted_mean=values.mean()).reset_index(names="metric")
    if predictions.centre.nunique() > 1:
        yield (
            "centres",
            metrics.by_group(predictions, outcome, "centre").sort_values("centre", ignore_index=True),
        )
    right, flagged = predictions[outcome.name] == predictions.predicted, predictions.unfamiliar != ""
    findings["right"] = share(right, cluster=predictions.patient_id)
    findings["chance"] = agreement_check(predictions, outcome)
    findings["accuracy_if_unfamiliar"] = right.groupby(flagged).mean().to_dict()
    findings["f1"] = metrics.limits(metrics.resampled_f1(predictions, outcome, evaluation.settings.seed))
    yield from evaluate_groupings(predictions, cohort, within_folds(predictions))
    yield "grade_sets", _sets_table(predictions, outcome)
    yield "set_aside", metrics.accuracy_when_setting_aside(predictions, outcome)
    yield from _depth_tables(evaluation, predictions[predictions.thickness_mm.notna()])
    rows = evaluation.inputs.cohort.rows
    outlined = rows[rows.annotation_path.notna() & (rows.grade != "normal")]
    attended = (
        evaluation.first_tests(found["tiles"])
        .reindex(columns=["slide", "x", "y", "size", "attention"])
        .dropna(subset="attention")
    )
    if len(table := localisation_table(outlined, attended, evaluation.settings.outlines)):
        yield "localisation", table
    yield from _design_tables(evaluation, tested, predictions)


def _design_tables(evaluation: Evaluation, tested: pd.DataFrame, assessed: pd.DataFrame) -> Iterator[Named]:
    cohort, name = evaluation.study.cohort, evaluation.outcome.name
    known = cohort.cases.rows.assign(code=cohort.cases.codes)
    usable = known[~known.slide.isin(evaluation.excluded.slide)]
    steps = [
        FlowStep("In the table", cohort.rows),
        FlowStep(f"With a known {name}", known, f"No {name}"),
        FlowStep("Usable", usable, "Could not be used"),
        FlowStep("Tested", usable[usable.slide.isin(tested.slide)], "In no test set"),
    ]
    if len(assessed) < len(tested):
        steps.append(FlowStep("Assessed", usable[usable.slide.isin(assessed.slide)], "Not assessable"))
    yield "flow", flow_table(steps)
    yield "balance", balance_table(evaluation.study, evaluation.inputs, usable, usable)
    described = Cohort(known[known.slide.isin(assessed.slide)], cohort.outcome)
    yield "baseline", slides_by_level(described, evaluation.settings.statistics.covariates)


def _sets_table(predictions: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """How often the sets of plausible levels hold the true one: for all slides, then for each level."""
    held, truth, rows = metrics.covered(predictions, outcome), predictions[outcome.name].to_numpy(), []
    for name, own in [
        ("all", np.ones(len(held), bool)),
        *((level, truth == level) for level in outcome.levels),
    ]:
        if own.any():
            found = share(held[own], cluster=predictions.patient_id[own])
            rows.append(
                (name, found.n, found.estimate, found.low, found.high, predictions.set_size[own].mean())
            )
    return pd.DataFrame(rows, columns=[outcome.name, "n", "coverage", "ci_low", "ci_high", "set_size"])


def _depth_tables(evaluation: Evaluation, measured: pd.DataFrame) -> Iterator[Named]:
    """The depth head's error, and whether thickness differs between the levels."""
    outcome = evaluation.outcome
    if "predicted_thickness_mm" in measured and len(both := measured.dropna(subset="predicted_thickness_mm")):
        evaluation.findings["depth_error"] = both, metrics.summarise(both, outcome)
    # A tumour has one thickness, so counting each of its slides would overstate the evidence.
    worst_last = measured.iloc[np.argsort(outcome.codes(measured[outcome.name]), kind="stable")]
    tumours = worst_last.drop_duplicates("tumour_id", keep="last")
    levels, thickness = tumours[outcome.name], tumours.thickness_mm
    if groups := {level: thickness[levels == level] for level in outcome.levels if (levels == level).any()}:
        test = kruskal_dunn(thickness, levels, list(groups))
        evaluation.findings["depth_by_level"] = groups, test.p
        yield "depth_by_grade", test.pairs


def compare_variants(evaluation: Evaluation, found: Tables) -> Iterator[Named]:
    """Each variant's metrics over the folds, with its paired difference in F1 from the reference.

    A slide whose level any variant withholds counts for none, so that all are judged on the same slides.
    """
    outcome = evaluation.outcome
    tested = without_doubtful_levels(found["predictions"], outcome)
    evaluation.findings["labels"] = dict(zip(tested.variant, tested.variant_label, strict=True))
    tested = tested.drop(columns=["comparison", "variant_label", "unfamiliar"]).set_index("variant")
    tables = {
        name: _ordered(own, evaluation.study.cohort) for name, own in tested.groupby(level=0, sort=False)
    }
    yield "predictions", pd.concat(tables, names=["variant", None]).reset_index(0).reset_index(drop=True)
    evaluation.findings["withheld"] = withheld = set(tested.slide[tested.predicted == NOT_ASSESSABLE])
    tables = {
        name: _ordered(own[~own.slide.isin(withheld)], evaluation.study.cohort)
        for name, own in tables.items()
    }
    reference, rows = next(name for name in (*PUBLISHED, *tables) if name in tables), []
    evaluation.findings["chance"] = {name: agreement_check(own, outcome) for name, own in tables.items()}
    folds = {
        name: metrics.by_group(table, outcome, "fold").set_index("fold") for name, table in tables.items()
    }
    resampled = {
        name: metrics.resampled_f1(table, outcome, evaluation.settings.seed) for name, table in tables.items()
    }
    for name, own in folds.items():
        values, gain = own.drop(columns="n"), own.f1 - folds[reference].f1
        row = {"variant": name, **metrics.mean_over_folds(own), **values.std().add_suffix("_sd")}
        row["f1_low"], row["f1_high"] = metrics.limits(resampled[name])
        row |= {
            "against": reference,
            "difference": np.average(gain, weights=own.n),
            "difference_sd": gain.std(),
        }
        row["difference_low"], row["difference_high"] = metrics.limits(resampled[name] - resampled[reference])
        rows.append(row | {"folds_better": int((gain > 1e-12).sum()), "folds": len(gain)})
    low, high = metrics.family_limits(np.array([own - resampled[reference] for own in resampled.values()]))
    yield "ablation", (summary := pd.DataFrame(rows).assign(adjusted_low=low, adjusted_high=high))
    yield "folds", pd.concat(folds, names=["variant"]).reset_index()
    for name, (_, variants) in TABLES.items():
        with_reference = (
            [*variants, reference] if name == "baselines" and reference in PUBLISHED else variants
        )
        if listed := [variant for variant in dict.fromkeys(with_reference) if variant in tables]:
            yield name, summary.set_index("variant").loc[listed].reset_index()
    yield from compare_attention(evaluation, found["attention"])
