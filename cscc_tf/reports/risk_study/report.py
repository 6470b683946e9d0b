"""The report of `cscc validate risk`, in the order of a paper."""

from pathlib import Path

import pandas as pd

from analysis import text
from analysis.comparison import Comparison
from analysis.report import Report, Section
from analysis.sections import add_comparison
from cohorts.splits import Fold
from cscc_tf.reports.design import Step, add_balance, add_flow, new_study_report
from cscc_tf.reports.risk_study.area import add_area
from cscc_tf.reports.risk_study.certainty import add_certainty, add_local_cutoff
from cscc_tf.reports.risk_study.checks import add_checks
from cscc_tf.reports.risk_study.findings import Frozen, RiskFindings, Training
from cscc_tf.reports.risk_study.methods import add_methods
from cscc_tf.reports.risk_study.training import add_frozen, add_training, add_whole_cohort
from cscc_tf.reports.risk_study.tripod import tripod_answers
from cscc_tf.reports.risk_study.tumours import add_tumours
from cscc_tf.reports.risk_study.words import DESIGN_TITLE, OUTCOMES, cutoff_aim
from cscc_tf.reports.tripod import add_tripod
from cscc_tf.risk.data import eligible_outcomes

SMALL_FOLD = 5  # tumours of either outcome


def risk_report(findings: RiskFindings, comparison: Comparison, out: Path) -> Report:
    """The images of the most telling tiles are saved under `out` on the way."""
    settings, origin, predictions = findings.settings, findings.origin, findings.predictions
    report = new_study_report(
        "Predicting metastasis from H&E slides", findings.source, findings.design, settings
    )
    tiles = _marked_tiles(findings)
    _add_design(report, findings)
    if isinstance(origin, Training):
        add_training(report, origin, settings)
    else:
        add_frozen(report, origin, predictions)
    if findings.has_area_model:
        add_area(report, tiles)
    add_comparison(report, comparison)
    if isinstance(origin, Training) and (caveat := _familiar_centres(findings)):
        report.answer(
            f"{caveat}, so this does not show how the model does at a hospital that it has not seen."
        )
    add_certainty(report, predictions)
    if isinstance(origin, Frozen):
        add_local_cutoff(report, origin.local, origin.record.cutoffs.risk, cutoff_aim(settings))
    add_checks(report, predictions, origin.centre_guesses if isinstance(origin, Training) else None)
    add_tumours(report, findings, tiles, out)
    if isinstance(origin, Training) and len(origin.in_sample):
        add_whole_cohort(report, origin.in_sample, predictions)
    add_methods(report, findings)
    add_tripod(report, tripod_answers(findings, comparison))
    return report


def _familiar_centres(findings: RiskFindings) -> str:
    """Empty if all test patients are of a centre that is new to their fold. A lone referral may be."""
    centres = findings.cohort.groupby("patient_id").centre.first().fillna("")
    new = pd.concat(
        ~centres[list(fold.test)].isin({"", *centres[list(fold.learning)]}) for fold in findings.folds
    )
    if not new.any():
        return "No centre was held out"
    return "" if new.all() else f"Only {new.sum():,} of {len(new):,} test patients are of a held-out centre"


def _marked_tiles(findings: RiskFindings) -> pd.DataFrame:
    """The test tiles with their patient, and whether their own fold's cut-off selected them."""
    tiles = findings.tiles
    cutoff = tiles.fold.map({name: rule.roi for name, rule in findings.cutoffs.items()})
    return tiles.assign(
        patient_id=tiles.slide.map(findings.cohort.set_index("slide").patient_id),
        selected=(tiles.roi_score >= cutoff) & tiles.risk_score.notna(),
    )


def _flow(findings: RiskFindings) -> list[Step]:
    cohort, predictions = findings.cohort, findings.predictions
    known = cohort[cohort.tumour_id.isin(cohort.tumour_id[cohort.metastasis.notna()])]
    eligible = known[known.tumour_id.isin(eligible_outcomes(cohort).index)]
    tested = eligible[eligible.tumour_id.isin(predictions.tumour_id)]
    usable = tested[tested.slide.isin(findings.tiles.slide.unique())]
    scored = usable[usable.tumour_id.isin(predictions.tumour_id[predictions.score.notna()])]
    return [
        Step("In the cohort table", cohort),
        Step("With a known outcome", known, "No outcome"),
        Step("Eligible", eligible, "Marked as not eligible"),
        Step("Held out for testing", tested, "Not in any test set"),
        Step("With a usable slide", usable, "Slide could not be used"),
        Step("Tested and given a score", scored, "Not assessable: no tile selected"),
    ]


def _add_design(report: Report, findings: RiskFindings) -> None:
    section, cohort = report.section(DESIGN_TITLE), findings.cohort
    predictions, trained = findings.predictions, isinstance(findings.origin, Training)
    section.paragraph(
        "The method, cSCCNet, cuts each slide into small square tiles. "
        + ("An area model picks the tiles that show tumour, and a" if findings.has_area_model else "A")
        + " risk model scores them. Their scores are merged into one score for the tumour, from 0 to 1, and "
        "a tumour whose score is above a cut-off is called high risk."
    )
    if trained:
        section.paragraph(
            f"It was tested by {findings.design}. That makes {text.count(len(findings.folds), 'fold')}: in "
            "a fold, the models and their cut-offs are learnt afresh from the training patients alone, and "
            "then score the test patients once. No tumour's result comes from a model that saw its patient."
        )
    else:
        section.paragraph(f"It was tested by {findings.design}. Nothing was learnt in this study.")
    section.paragraph(
        f"{text.count(len(predictions), 'tumour')} of "
        f"{text.count(predictions.patient_id.nunique(), 'patient')} were tested, of which "
        f"{predictions.metastasis.sum():,} metastasised."
        + (
            " Slides without an outcome, or not eligible, are not among them, but their outlines still teach "
            "and check the area model."
            if trained
            and findings.has_area_model
            and not cohort.tumour_id.isin(eligible_outcomes(cohort).index).all()
            else ""
        )
    )
    add_flow(section, _flow(findings), findings.excluded)
    _add_balance(section, findings)
    if len(findings.excluded):
        report.warning(
            f"{text.count(len(findings.excluded), 'slide')} could not be used: see “{DESIGN_TITLE}”."
        )
    if findings.notes:
        report.warning(
            f"The input files raised {text.count(len(findings.notes), 'doubt')}: see “{DESIGN_TITLE}”."
        )
        section.details("Doubts about the input files").bullets(findings.notes)


def _tumours(slides: pd.DataFrame) -> pd.DataFrame:
    outcomes = eligible_outcomes(slides)
    tumours = slides[slides.tumour_id.isin(outcomes.index)].drop_duplicates("tumour_id")
    return tumours.assign(metastasis=tumours.tumour_id.map(outcomes))


def _add_balance(section: Section, findings: RiskFindings) -> None:
    cohort, folds = findings.cohort, findings.folds
    if isinstance(findings.origin, Training) and findings.settings.recipe == "fast":
        # This recipe has no epoch to choose, so it trains on the validation patients too.
        folds = [Fold(fold.name, fold.learning, (), fold.test) for fold in folds]
    learnt = _tumours(cohort[~cohort.slide.isin(findings.excluded.slide)])
    tested = _tumours(cohort[cohort.tumour_id.isin(findings.tiles.tumour_id.unique())])
    add_balance(section, learnt, folds, outcome="metastasis", classes=OUTCOMES, unit="tumour", tested=tested)
    counts = pd.crosstab(findings.predictions.fold, findings.predictions.metastasis)
    fewest = counts.reindex(index=[fold.name for fold in folds], columns=list(OUTCOMES), fill_value=0).min(
        axis=1
    )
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
