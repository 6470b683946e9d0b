"""The confounding checks of a risk study: tumour size, the centre, and the centre's mark on the features."""

from dataclasses import asdict

import pandas as pd

from analysis import text
from analysis.auc import Auc, auc, paired_difference
from analysis.proportions import proportion
from analysis.report import Report, Section
from analysis.rows import ALPHA
from cscc_tf.reports.risk_study.words import auc_text
from cscc_tf.risk.confounding import FOLDS, centre_alone

TITLE = "Could something else explain the result?"
COUNTS = {"n_tissue": "Number of tissue tiles alone", "n_roi": "Number of selected tiles alone"}


def add_checks(report: Report, predictions: pd.DataFrame, guesses: pd.DataFrame | None) -> None:
    """`guesses` holds each patient's centre and the one guessed from the features, if there are features."""
    section = report.section(TITLE)
    section.paragraph(
        "A model can look good for the wrong reason. Tumours that metastasise tend to be larger, so a score "
        "might only measure size. Hospitals differ in staining and in the cases they send, so it might only "
        "recognise the hospital. These checks show how far each shortcut gets alone."
    )
    scored = predictions.dropna(subset=["score"])
    results = _shortcuts(scored)
    data = pd.DataFrame([{"predictor": name, **asdict(result)} for name, result in results.items()])
    shown = pd.DataFrame(
        [(name, result.n, result.events, auc_text(result)) for name, result in results.items()],
        columns=["Predictor of metastasis", "Tumours", "Metastasised", "AUC (95% CI)"],
    )
    section.table(
        shown,
        "The score beside the shortcuts. An AUC of 0.5 is chance; for a tile count, below 0.5 means that "
        "fewer tiles go with metastasis.",
        name="confounding",
        data=data.drop(columns="variance"),
    )
    section.heading("Tumour size")
    _size(report, section, scored)
    section.heading("Centre")
    _centre(report, section, scored)
    _features(section, guesses)


def _shortcuts(scored: pd.DataFrame) -> dict[str, Auc]:
    def within(column: str, strata: pd.Series) -> Auc:
        return auc(scored.metastasis, scored[column], cluster=scored.patient_id, fold=strata)

    results = {"The model's score": within("score", scored.fold)}
    if _mixes_centres(scored):
        strata = scored.groupby(["fold", "centre"], dropna=False).ngroup()
        results["The model's score, among tumours of one centre"] = within("score", strata)
    results |= {name: within(column, scored.fold) for column, name in COUNTS.items()}
    if centre := centre_alone(scored):
        results["Centre alone (its rate of metastasis)"] = centre.auc
    return results


def _mixes_centres(scored: pd.DataFrame) -> bool:
    return bool((scored.groupby("fold").centre.nunique() > 1).any())


def _size(report: Report, section: Section, scored: pd.DataFrame) -> None:
    """Against the stronger of the two counts, in whichever direction it points."""
    strata = {"cluster": scored.patient_id, "fold": scored.fold}
    areas = {column: auc(scored.metastasis, scored[column], **strata) for column in COUNTS}
    column = max(areas, key=lambda name: abs(areas[name].auc - 0.5))
    size = scored[column] * (1 if areas[column].auc >= 0.5 else -1)
    gain = paired_difference(scored.metastasis, scored.score, size, **strata)
    if pd.isna(gain.ci_low):
        section.paragraph(f"The score could not be compared with the number of tiles. {gain.note}")
        return
    difference = text.interval(gain.difference, gain.ci_low, gain.ci_high, signed=True)
    better = gain.ci_low > 0
    section.paragraph(
        f"The score {'ranked' if better else 'was not shown to rank'} tumours better than the stronger of "
        f"the two tile counts: the difference in AUC was {difference}, {text.p_phrase(gain.p)}."
    )
    if not better and (areas[column].low > 0.5 or areas[column].high < 0.5):
        report.warning(
            f"The number of tiles alone predicts metastasis (AUC {auc_text(areas[column])}), and the score "
            "was not shown to do better. The model may be measuring tumour size."
        )


def _centre(report: Report, section: Section, scored: pd.DataFrame) -> None:
    centre = centre_alone(scored)
    if centre is None:
        section.paragraph(
            "The tested tumours do not span two centres and both outcomes, so no rates compare."
        )
        return
    rates = scored.metastasis.astype(float).groupby(scored.centre).mean()
    low, high = text.percent(rates.min()), text.percent(rates.max())
    spread = f"was {low} in every centre" if low == high else f"ran from {low} to {high} across centres"
    section.paragraph(
        f"The share of tumours that metastasised {spread} (Fisher's test, {text.p_phrase(centre.p)}). The "
        "AUC of the centre alone uses those same rates, so it is an upper limit. "
        + (
            "The main AUC compares tumours of different centres, so it can gain from this; the AUC among "
            "tumours of one centre cannot."
            if _mixes_centres(scored)
            else "The main AUC compares tumours only within a centre, so it cannot gain from this."
        )
    )
    if _mixes_centres(scored) and centre.p < ALPHA:
        report.warning(
            "The centres differ in their rates of metastasis, and the test compares tumours across centres, "
            f"which can flatter a model that recognises the centre. See “{TITLE}”"
        )


def _features(section: Section, guesses: pd.DataFrame | None) -> None:
    if guesses is None or guesses.empty:
        why = (
            "It needs the frozen features that the fast recipe trains on."
            if guesses is None
            else f"It needs two centres of at least {FOLDS} patients."
        )
        section.paragraph(f"Whether the slides give away their centre was not checked. {why}")
        return
    hits = (guesses.centre == guesses.guessed).groupby(guesses.centre).agg(["sum", "size"])
    overall = proportion(hits["sum"].sum(), len(guesses))
    chance = hits["size"].max() / len(guesses)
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
    data = hits.set_axis(["named_correctly", "patients"], axis=1).reset_index()
    section.details("By centre").table(
        data.set_axis(["Centre", "Named correctly", "Patients"], axis=1),
        f"Ridge classifier on each patient's mean tile features, cross-validated in {FOLDS} folds.",
        name="centre_from_features",
        data=data,
    )
