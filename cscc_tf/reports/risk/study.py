"""The report of `cscc validate risk`, in the order of a paper."""

from importlib.metadata import version
from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Report, Section
from analysis.sections import add_comparison
from cscc_tf.reports.cscc_net.area import add_area
from cscc_tf.reports.cscc_net.examples import add_tumours
from cscc_tf.reports.cscc_net.folds import add_frozen, add_training, add_whole_cohort
from cscc_tf.reports.cscc_net.methods import describe_methods
from cscc_tf.reports.design import add_balance, add_flow, new_study_report
from cscc_tf.reports.risk.certainty import add_certainty, add_local_cutoff
from cscc_tf.reports.risk.checks import add_checks
from cscc_tf.reports.risk.tripod import tripod_answers
from cscc_tf.reports.risk.words import DESIGN_TITLE, METHODS_TITLE
from cscc_tf.reports.tripod import add_tripod
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Frozen, Study

SMALL_FOLD = 5  # tumours of either outcome


def study_report(evaluation: Evaluation, out: Path) -> tuple[Report, list[str]]:
    """The images of the most telling tiles are saved under `out` on the way."""
    method, tables, comparison = evaluation.study.method, evaluation.tables, evaluation.findings["comparison"]
    report = new_study_report("Predicting metastasis from H&E slides", evaluation)
    has_area_model, scores = tables["cutoffs"].area_cutoff.any(), tables["predictions"].score
    _add_design(report, evaluation, has_area_model)
    if isinstance(method, Frozen):
        add_frozen(report, method, evaluation)
    else:
        add_training(report, evaluation)
    if has_area_model:
        add_area(report, evaluation)
    add_comparison(report, comparison)
    # With stages the headline is the verdict on them, and the AUC comes second.
    headline = " ".join(report.answers[: 2 if comparison.sample.primaries else 1])
    if not isinstance(method, Frozen) and (caveat := _familiar_centres(evaluation.study)):
        report.answer(
            f"{caveat}, so this does not show how the model does at a hospital that it has not seen."
        )
    if scores.notna().any():
        add_certainty(report, evaluation)
    if isinstance(method, Frozen):
        add_local_cutoff(report, evaluation)
    add_checks(report, evaluation)
    if scores.notna().any():
        add_tumours(report, evaluation, out)
    if "including_training_data" in tables:
        add_whole_cohort(report, tables["including_training_data"])
    _add_methods(report.section(METHODS_TITLE), evaluation)
    add_tripod(report, tripod_answers(evaluation))
    return report, [headline, f"{scores.count():,} of {text.count(len(scores), 'test tumour')} got a score."]


def _add_methods(section: Section, evaluation: Evaluation) -> None:
    section.note(
        "Written from this run's settings, to be adapted for a paper together with the statistical methods "
        "above. run.json holds every setting, library version and input hash."
    )
    for paragraph in describe_methods(evaluation):
        section.paragraph(paragraph)
    section.paragraph(
        f"The analysis used cscc-tf {version('cscc-tf')}, with seed {evaluation.settings.seed}."
    )


def _familiar_centres(study: Study) -> str:
    """Empty if all test patients are of a centre that is new to their fold. A lone referral may be."""
    centres = study.cohort.rows.groupby("patient_id").centre.first().fillna("")
    new = pd.concat(
        ~centres[list(fold.test)].isin({"", *centres[list(fold.learning)]}) for fold in study.folds
    )
    if not new.any():
        return "No centre was held out"
    return "" if new.all() else f"Only {new.sum():,} of {len(new):,} test patients are of a held-out centre"


def _add_design(report: Report, evaluation: Evaluation, has_area_model: bool) -> None:
    section, study, notes = report.section(DESIGN_TITLE), evaluation.study, evaluation.notes
    predictions, trained = evaluation.tables["predictions"], not isinstance(study.method, Frozen)
    section.paragraph(
        "The method, cSCCNet, cuts each slide into small square tiles. "
        + ("An area model picks the tiles that show tumour, and a" if has_area_model else "A")
        + " risk model scores them. Their scores are merged into one score for the tumour, from 0 to 1, and "
        "a tumour whose score is above a cut-off is called high risk."
    )
    if trained:
        section.paragraph(
            f"It was tested by {evaluation.design}. That makes {text.count(len(study.folds), 'fold')}: in "
            "a fold, the models and their cut-offs are learnt afresh from the training patients alone, and "
            "then score the test patients once. No tumour's result comes from a model that saw its patient."
        )
    else:
        section.paragraph(f"It was tested by {evaluation.design}. Nothing was learnt in this study.")
    section.paragraph(
        f"{text.count(len(predictions), 'tumour')} of "
        f"{text.count(predictions.patient_id.nunique(), 'patient')} were tested, of which "
        f"{predictions[evaluation.outcome.name].sum():,} metastasised."
        + (
            " Slides without an outcome, or not eligible, are not among them, but their outlines still teach "
            "and check the area model."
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
    add_balance(section, evaluation, "tumour")
    fewest = evaluation.tables["balance"].query("role == 'test'").set_index("fold").iloc[:, -2:].min(axis=1)
    if len(lacking := fewest.index[fewest == 0]):
        section.warning(
            f"The test tumours of fold {text.listing(lacking)} do not include both outcomes, so no AUC is "
            "defined there. Their calls still count."
        )
    if len(small := fewest.index[(fewest > 0) & (fewest < SMALL_FOLD)]):
        section.note(
            f"Fewer than {SMALL_FOLD} test tumours have one of the outcomes in fold {text.listing(small)}, "
            "so the results of such a fold alone say little."
        )
