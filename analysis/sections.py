"""Putting a comparison into a report."""

from __future__ import annotations

from analysis.comparison import Comparison
from analysis.report import Report
from analysis.writeup import follow_up, horizons, models, population, ranking, staging, summary
from analysis.writeup.methods import methods


def add_comparison(report: Report, comparison: Comparison) -> None:
    """Add the first screen's answers, facts and warnings, the sections, and each table as a CSV."""
    for name, table in comparison.tables.items():
        report.data(name, table)
    summary.add_summary(report, comparison)
    if comparison.sample.plan.time:
        follow_up.add_follow_up(report.section("Time to the event"), comparison)
        horizons.add_horizons(report.section("Prediction by a fixed time"), comparison)
    ranking.add_discrimination(report.section("Discrimination"), comparison)
    ranking.add_calls(report.section("High- and low-risk calls"), comparison)
    models.add_regression(report.section("What the score adds"), comparison)
    staging.add_gain(report.section("Staging with and without the score"), comparison)
    staging.add_criteria(report.section("The marks of a staging system"), comparison)
    population.add_groups(report.section("Centres, stages and subgroups"), comparison)
    ranking.add_usefulness(report.section("Calibration and net benefit"), comparison)
    staging.add_imputed(report.section("With missing pathology imputed"), comparison)
    staging.add_size(report.section("How large a study it takes"), comparison)
    population.add_population(report.section("Who was analysed"), comparison)
    report.section("Statistical methods").bullets(methods(comparison))
