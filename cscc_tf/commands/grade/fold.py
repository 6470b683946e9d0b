"""Testing a grader on the test patients of one fold."""

from pathlib import Path

import pandas as pd

from cohorts.errors import InputError
from cohorts.splits import Fold
from cscc_tf.commands.common.study import Tables
from cscc_tf.core.executor import Executor
from cscc_tf.core.settings import Settings
from cscc_tf.grading.data import GradeData, prepare_training, tumour_depths
from cscc_tf.grading.grader import Grader, learn_familiarity, unfamiliar
from cscc_tf.grading.training import fit
from cscc_tf.networks.familiarity import Familiarity


def train_and_test(data: GradeData, settings: Settings, tune: int, fold: Fold, work: Path) -> Tables:
    """All that `validate` keeps of a fold. With `tune`, settings are searched for without its test set."""
    tables = {}
    if tune:
        from cscc_tf.commands.search.fold import same_tiles, tune_in_fold

        tuned, tables["trials"] = tune_in_fold("grade", data.cohort, fold, settings, tune, work / "search")
        data = data if same_tiles(settings, tuned) else prepare_training(data.cohort, tuned, Executor())
        tables["excluded"] = pd.DataFrame(data.excluded.items(), columns=["slide", "reason"])
        settings = tuned
    fitted = fit(data, fold, settings, work)
    familiarity = learn_familiarity(data.of(fold.learning, settings.grade))
    return tables | {"history": fitted.history} | tested(fitted.grader, familiarity, data, fold)


def tested(grader: Grader, familiarity: Familiarity | None, data: GradeData, fold: Fold) -> Tables:
    bags = data.of(fold.test, grader.options)
    slides, tiles = grader.explain(bags)
    calibration = {
        "calibration_patients": grader.calibration_patients,
        "plausible_from": grader.plausible_from,
        "learnt_grades": "|".join(grader.learnt_grades),
    }
    return {
        "predictions": _with_truth(slides, grader, data).assign(unfamiliar=unfamiliar(familiarity, bags)),
        "tiles": tiles,
        "calibration": pd.DataFrame([calibration]),
    }


def train_and_predict(data: GradeData, settings: Settings, fold: Fold, work: Path) -> Tables:
    """The little that `ablate` keeps of a fold."""
    grader = fit(data, fold, settings, work).grader
    return {"predictions": _with_truth(grader.predict(data.of(fold.test, grader.options)), grader, data)}


def in_table_order(predictions: pd.DataFrame, cohort: pd.DataFrame) -> pd.DataFrame:
    if predictions.empty:
        raise InputError("No test patient has a usable slide with a grade. Change the split, or add slides.")
    first = ["slide", "patient_id", "fold"]
    rows = predictions.iloc[pd.Index(cohort.slide).get_indexer(predictions.slide).argsort()]
    return rows[[*first, *rows.columns.drop(first)]].reset_index(drop=True)


def _with_truth(slides: pd.DataFrame, grader: Grader, data: GradeData) -> pd.DataFrame:
    truth = data.cohort[["slide", "patient_id", "tumour_id", "centre", "grade"]]
    table = truth.merge(slides, "right", "slide")
    table["thickness_mm"] = table.slide.map(tumour_depths(data.cohort).set_axis(data.cohort.slide))
    return table.assign(training_median_mm=grader.median_depth) if grader.options.depth else table
