"""Putting a comparison into a report."""

from __future__ import annotations

from collections.abc import Sequence

from analysis.comparison import Comparison
from analysis.plots import ForestRow
from analysis.report import Report
from analysis.writeup import follow_up, horizons, models, population, ranking, staging
from analysis.writeup.findings import findings
from analysis.writeup.first_screen import add_first_screen
from analysis.writeup.methods import methods


def add_comparison(report: Report, comparison: Comparison, yardsticks: Sequence[ForestRow] = ()) -> None:
    """Add the first screen, the sections, and each table as a CSV.

    `yardsticks` are further models for the first screen's figure, each from `first_screen.ranked_row`.
    """
    for name, table in comparison.tables.items():
        report.data(name, table)
    add_first_screen(report, comparison, yardsticks)
    for sentence in findings(comparison):
        report.finding(sentence)
    ranking.add_claims(report.section("The primary comparisons", open=True), comparison)
    timed = [
        (follow_up.add_follow_up, "Time to the event", "Incidence curves, C-indices and Cox models."),
        (horizons.add_horizons, "Prediction by a fixed time", "Ranking, calibration and net benefit."),
    ]
    for add, title, gist in [
        *(timed if comparison.sample.plan.time else ()),
        (ranking.add_discrimination, "Discrimination", "ROC curves, AUCs and their tests."),
        (ranking.add_calls, "High- and low-risk calls", "Sensitivity, specificity and predictive values."),
        (models.add_regression, "What the score adds", "Odds ratios, alone and beside other predictors."),
        (staging.add_gain, "Staging with and without the score", "The gain from combining them."),
        (staging.add_criteria, "The marks of a staging system", "How well each system's stages separate."),
        (population.add_groups, "Centres, stages and subgroups", "Whether the result holds in each."),
        (ranking.add_usefulness, "Calibration and net benefit", "Whether the risks are right, and useful."),
        (staging.add_imputed, "With missing pathology imputed", "A sensitivity analysis."),
        (staging.add_size, "How large a study it takes", "For planning the next one."),
    ]:
        add(report.section(title, gist), comparison)
    described = report.section(
        "Who was analysed", "Characteristics by outcome, and who was left out.", part="Patients"
    )
    population.add_population(described, comparison)
    section = report.section("Statistical methods", part="Methods", paper=True)
    section.bullets(methods(comparison))
    if notes := comparison.sample.plan.notes:
        section.bullets(notes)
