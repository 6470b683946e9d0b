"""The confounding checks of a risk study: tumour size, the centre, and the centre's mark on the features."""

import pandas as pd

from analysis import text
from analysis.report import Report, Section
from analysis.rows import ALPHA
from cscc_tf.reports.risk.words import happened, measure, ranking_text
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.evaluation.confounding import FOLDS

TITLE = "Could something else explain the result?"


def add_checks(report: Report, evaluation: Evaluation) -> None:
    section, outcome, index = (
        report.section(TITLE, "Tumour size, and the centre.", part="Checks"),
        evaluation.outcome,
        measure(evaluation.outcome),
    )
    section.paragraph(
        "A model can look good for the wrong reason. Tumours that do badly tend to be larger, so a score "
        "might only measure size. Hospitals differ in staining and in the cases they send, so it might only "
        "recognise the hospital. These checks show how far each shortcut gets alone."
    )
    data = evaluation.tables["confounding"]
    shown = pd.DataFrame(
        [
            (row["predictor"], row["n"], row["events"], ranking_text(row, outcome))
            for row in data.to_dict("records")
        ],
        columns=[f"Predictor of {outcome.name}", "Tumours", "Events", f"{index} (95% CI)"],
    )
    section.table(
        shown,
        "The score beside the shortcuts. The score and the tile counts compare tumours of one centre and "
        "fold, unless stated. Chance is 0.5; for a tile count, less means that fewer tiles go with the "
        "event.",
        name="confounding",
        data=data,
    )
    section.heading("Tumour size")
    _size(report, section, evaluation)
    section.heading("Centre")
    _centre(report, section, evaluation)
    _features(section, evaluation)


def _size(report: Report, section: Section, evaluation: Evaluation) -> None:
    (alone, gain), outcome = evaluation.findings["size"], evaluation.outcome
    if pd.isna(gain["ci_low"]):
        section.paragraph(f"The score could not be compared with the number of tiles. {gain['note']}")
        return
    difference = text.interval(gain["difference"], gain["ci_low"], gain["ci_high"], signed=True)
    better = gain["ci_low"] > 0
    section.paragraph(
        f"The score {'outranked' if better else 'was not shown to outrank'} the number of tiles: the "
        f"difference in {measure(outcome)} was {difference}, {text.p_phrase(gain['p'])}."
    )
    if not better and (alone["low"] > 0.5 or alone["high"] < 0.5):
        report.warning(
            f"The number of tiles alone predicts the outcome: its {measure(outcome)} is "
            f"{ranking_text(alone, outcome)}. The score was not shown to do better, so the model may be "
            "measuring tumour size.",
            paper=True,
        )


def _centre(report: Report, section: Section, evaluation: Evaluation) -> None:
    if "centre_rates" not in evaluation.findings:
        section.paragraph(
            "The tested tumours do not span two centres and both outcomes, so no rates compare."
        )
        return
    (*rates, p), mixed = evaluation.findings["centre_rates"], evaluation.findings["mixes_centres"]
    low, high = map(text.percent, rates)
    spread = f"was {low} in every centre" if low == high else f"ran from {low} to {high} across centres"
    outcome = evaluation.outcome
    section.paragraph(
        f"The share of tumours that {happened(outcome)} {spread} "
        f"({'log-rank' if outcome.time else 'Fisher’s'} test, {text.p_phrase(p)}). The {measure(outcome)} "
        "of the centre alone uses those same rates, so it is an upper limit. "
        + (
            "A comparison of tumours from different centres can gain from this; one among tumours of one "
            "centre cannot."
            if mixed
            else "The score is compared only within a centre, so it cannot gain from this."
        )
    )
    if mixed and p < ALPHA:
        report.warning(
            "The centres differ in how often the event occurs, so any figure that compares tumours across "
            "centres can flatter a model that recognises the centre.",
            paper=True,
        )


def _features(section: Section, evaluation: Evaluation) -> None:
    if "centre_guessed" not in evaluation.findings:
        why = (
            "It needs the frozen features that the fast recipe trains on."
            if not evaluation.findings["has_features"]
            else f"It needs two centres of at least {FOLDS} patients."
        )
        section.paragraph(f"Whether the slides give away their centre was not checked. {why}")
        return
    overall, chance = evaluation.findings["centre_guessed"]
    section.paragraph(
        "From the features of a patient's slides, a simple classifier named the right centre for "
        f"{overall.x} of {overall.n} patients: "
        f"{text.percent_interval(overall.estimate, overall.low, overall.high)}. Always naming the largest "
        f"centre would give {text.percent(chance)}. "
        + (
            "So the slides carry their centre's mark, which is usual, and only a test at a centre that the "
            "model has not seen shows whether it travels."
            if overall.low > chance
            else "So no mark of the centre was found in the features."
        )
    )
    data = evaluation.tables["centre_from_features"]
    section.details("By centre").table(
        data.set_axis(["Centre", "Named correctly", "Patients"], axis=1),
        f"Ridge classifier on each patient's mean tile features, cross-validated in {FOLDS} folds.",
        name="centre_from_features",
        data=data,
    )
