"""The report for each kind of result. Each is imported on use, so that `predict` starts quickly."""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from analysis import text
from analysis.report import Report
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.reports.publish import name_viewer

if TYPE_CHECKING:
    from cscc_tf.study.evaluation.base import Evaluation
    from cscc_tf.study.predict import Prediction
    from cscc_tf.study.train import Training


def training_report(training: Training, folder: Path) -> Report:
    """Also writes the model card."""
    kind = "bags" if training.model.takes_bags else "cscc_net"
    report = import_module(f"cscc_tf.reports.{kind}.training").training_report(training, folder)
    if training.clinical:
        from cscc_tf.reports.models import add_clinical_model

        add_clinical_model(report, training.clinical)
    return _warned(report, training.inputs.warnings)


def prediction_report(prediction: Prediction, options: ReportOptions, out: Path) -> Report:
    """Also writes each slide's heatmaps and QuPath file."""
    kind = "bags" if prediction.model.takes_bags else "cscc_net"
    report = import_module(f"cscc_tf.reports.{kind}.predictions").prediction_report(prediction, options, out)
    if "combined_filled" in prediction.calls:
        from cscc_tf.reports.models import add_combined_calls

        add_combined_calls(report, prediction.calls, prediction.model.outcome)
    name_viewer(report, out)
    return _warned(report, [*prediction.inputs.warnings, *prediction.inputs.notes])


def study_report(evaluation: Evaluation, out: Path) -> tuple[Report, list[str]]:
    """The report, and the lines of it to print."""
    from cscc_tf.reports.groupings import add_groupings
    from cscc_tf.reports.models import add_models, predictor_answers
    from cscc_tf.reports.pretraining import add_pretraining
    from cscc_tf.reports.tripod import add_tripod

    task = f"cscc_tf.reports.{evaluation.outcome.task}"
    report, lines = import_module(f"{task}.study").study_report(evaluation, out)
    lines += add_models(report, evaluation)
    warnings = [
        *add_groupings(report, evaluation),
        *add_pretraining(report, evaluation),
        *evaluation.inputs.warnings,
    ]
    # Last, so that it can point to every table and figure.
    add_tripod(
        report, import_module(f"{task}.tripod").tripod_answers(evaluation) | predictor_answers(evaluation)
    )
    name_viewer(report, out)
    return _warned(report, warnings), [*lines, *warnings]


def ablation_report(evaluation: Evaluation) -> Report:
    report = import_module(f"cscc_tf.reports.{evaluation.outcome.task}.ablation").ablation_report(evaluation)
    for label, reason in evaluation.findings["skipped"].items():
        report.warning(f"{label} was left out: {reason}")
    if count := len(evaluation.excluded):
        report.warning(f"{text.count(count, 'slide')} could not be used in some variant: see excluded.csv.")
    return _warned(report, evaluation.inputs.warnings)


def _warned(report: Report, warnings: list[str]) -> Report:
    for warning in warnings:
        report.warning(warning)
    return report
