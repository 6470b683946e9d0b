"""Putting a comparison into a report."""

from __future__ import annotations

from analysis.comparison import Comparison
from analysis.report import Report
from analysis.writeup import models, population, ranking, summary
from analysis.writeup.methods import methods


def add_comparison(report: Report, comparison: Comparison) -> None:
    """Add the first screen's answers, facts and warnings, the sections, and each table as a CSV."""
    for name, table in comparison.tables.items():
        report.data(name, table)
    summary.add_summary(report, comparison)
    ranking.add_discrimination(report.section("Discrimination"), comparison)
    ranking.add_calls(report.section("High- and low-risk calls"), comparison)
    models.add_regression(report.section("What the score adds"), comparison)
    population.add_groups(report.section("Centres, stages and subgroups"), comparison)
    ranking.add_usefulness(report.section("Calibration and net benefit"), comparison)
    if comparison.sample.plan.time:
        models.add_follow_up(report.section("Time to the event"), comparison)
    population.add_population(report.section("Who was analysed"), comparison)
    report.section("Statistical methods").bullets(methods(comparison))
