"""The report of `cscc validate risk`, in the order of a paper."""

from pathlib import Path

from analysis import text
from analysis.report import Report, Section
from analysis.sections import add_comparison
from analysis.writeup.cells import within
from cscc_tf.reports.bags.maps import add_risk_maps
from cscc_tf.reports.bags.methods import describe_risk_methods, graph_warnings
from cscc_tf.reports.cscc_net.area import add_area
from cscc_tf.reports.cscc_net.examples import add_tumours
from cscc_tf.reports.cscc_net.methods import describe_methods
from cscc_tf.reports.design import (
    add_balance,
    add_flow,
    describe_software,
    methods_section,
    new_study_report,
    warn_of_familiar_centres,
)
from cscc_tf.reports.models import yardsticks
from cscc_tf.reports.naming import study_name
from cscc_tf.reports.risk.certainty import add_certainty, add_local_cutoff, add_wrong_calls
from cscc_tf.reports.risk.checks import add_checks
from cscc_tf.reports.risk.folds import add_frozen, add_training
from cscc_tf.reports.risk.whole_cohort import add_whole_cohort
from cscc_tf.reports.risk.words import DESIGN_TITLE, happened, risk_title
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen

SMALL_FOLD = 5  # tumours of either outcome


def study_report(evaluation: Evaluation, out: Path) -> tuple[Report, list[str]]:
    """The images of the most telling tiles are saved under `out` on the way."""
    method, tables, comparison = evaluation.study.method, evaluation.tables, evaluation.findings["comparison"]
    model = study_name(evaluation)
    report = new_study_report(f"{risk_title(evaluation.outcome)} from H&E slides, by {model}", evaluation)
    has_area_model = not method.takes_bags and tables["cutoffs"].area_cutoff.any()
    scores, outcome = tables["predictions"].groupby("tumour_id").score.first(), evaluation.outcome
    _add_design(report, evaluation, has_area_model)
    _add_methods(methods_section(report), evaluation)
    add_comparison(report, comparison, yardsticks(evaluation))
    warn_of_familiar_centres(report, evaluation.study)
    if isinstance(method, Frozen):
        add_frozen(report, method, evaluation)
    else:
        add_training(report, evaluation)
    if has_area_model:
        add_area(report, evaluation)
    if "set_aside" in tables:
        add_certainty(report, evaluation)
    if isinstance(method, Frozen) and not outcome.time:
        add_local_cutoff(report, evaluation)
    add_checks(report, evaluation)
    if scores.notna().any():
        section = report.section(
            "What the model looked at" if outcome.time else "Wrong calls",
            "Single tumours, for a pathologist to look at.",
            part="Checks",
        )
        if "misclassified" in tables:
            add_wrong_calls(section, evaluation)
        if method.takes_bags:
            add_risk_maps(section, evaluation)
        else:
            add_tumours(section, evaluation, out)
    for warning in graph_warnings(evaluation) if method.takes_bags else ():
        report.warning(warning, paper=True)
    add_whole_cohort(report, evaluation)
    own = comparison.discrimination
    figure = (
        f"{own.measure}{within(comparison.sample)}: {text.number(own.estimate)} "
        f"({text.limits(own.low, own.high)})."
    )
    headline = f"{report.answers[0]} {figure}"
    scored = f"{scores.count():,} of {text.count(len(scores), 'test tumour')} got a score."
    return report, [headline, scored, *report.decisive]


def _add_methods(section: Section, evaluation: Evaluation) -> None:
    for paragraph in (describe_risk_methods if evaluation.study.method.takes_bags else describe_methods)(
        evaluation
    ):
        section.paragraph(paragraph)
    if evaluation.outcome.time and "history" in evaluation.tables:
        section.paragraph(
            "To learn from censored follow-up, each training tumour counted as an event if it had one, and "
            "as a non-event in proportion to the Nelson-Aalen cumulative hazard at its time. The fitted "
            "odds then estimate a hazard ratio (case-base sampling; Hanley and Miettinen, Int J Biostat "
            "2009)."
        )
    if "probability" in (predictions := evaluation.tables["predictions"]):
        at = (
            f"at {predictions.horizon.max():g} months"
            if "horizon" in predictions
            else "at its training prevalence"
        )
        section.paragraph(
            f"Each model's scores were turned into probabilities {at}, by Platt scaling on held-out scores "
            "of its training patients. This puts the folds on one scale."
        )
    section.paragraph(describe_software(evaluation))


def _overview(bags: bool, has_area_model: bool) -> str:
    if bags:
        return (
            "A slide is cut into small square tiles, each described by numbers (its features). The model "
            "turns them into"
        )
    first = "An area model picks the tiles that show tumour, and a" if has_area_model else "A"
    return (
        f"Each slide is cut into small square tiles. {first} risk model scores them, and they are merged into"
    )


def _add_design(report: Report, evaluation: Evaluation, has_area_model: bool) -> None:
    section, study, notes = (
        report.section(DESIGN_TITLE, part="Patients", open=True),
        evaluation.study,
        evaluation.notes,
    )
    predictions = evaluation.first_tests(evaluation.tables["predictions"])
    trained = not isinstance(study.method, Frozen)
    section.paragraph(
        f"{_overview(study.method.takes_bags, has_area_model)} one score for the tumour, from 0 to 1, and a "
        "tumour whose score is above a cut-off is called high risk."
    )
    if trained:
        section.paragraph(
            f"It was tested by {evaluation.design}. That makes {text.count(len(study.folds), 'fold')}: in "
            "a fold, the models and their cut-offs are learnt afresh from the training patients alone, and "
            "then score the test patients once. No tumour's result comes from a model that saw its patient."
        )
    else:
        section.paragraph(f"It was tested by {evaluation.design}. Nothing was learnt in this study.")
    report.finding(
        f"{text.count(len(predictions), 'tumour')} of "
        f"{text.count(predictions.patient_id.nunique(), 'patient')} were tested, of which "
        f"{predictions[evaluation.outcome.name].sum():,} {happened(evaluation.outcome)}."
        + (
            " Slides without an outcome, or not eligible, are not among them, but their outlines were used "
            "to train and check the area model."
            if trained and has_area_model and len(study.cohort.cases) < len(study.cohort)
            else ""
        )
    )
    add_flow(section, evaluation)
    _add_balance(section, evaluation)
    if len(evaluation.excluded):
        report.warning(
            f"{text.count(len(evaluation.excluded), 'slide')} could not be used: see “{DESIGN_TITLE}”."
        )
    if notes:
        report.warning(f"The input files raised {text.count(len(notes), 'doubt')}: see “{DESIGN_TITLE}”.")
        section.details("Doubts about the input files").bullets(notes)


def _add_balance(section: Section, evaluation: Evaluation) -> None:
    add_balance(section.details("Each fold's patients"), evaluation, "tumour")
    fewest = evaluation.tables["balance"].query("role == 'test'").set_index("fold").iloc[:, -2:].min(axis=1)
    if len(lacking := fewest.index[fewest == 0]):
        section.warning(
            f"The test tumours of fold {text.listing(lacking)} do not include both outcomes, so that fold "
            "says little or nothing about ranking. Their calls still count."
        )
    if len(small := fewest.index[(fewest > 0) & (fewest < SMALL_FOLD)]):
        section.note(
            f"Fewer than {SMALL_FOLD} test tumours have one of the outcomes in fold {text.listing(small)}, "
            "so the results of such a fold alone say little."
        )
