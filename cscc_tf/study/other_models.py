"""What a fold fits beside its model: the ridge yardstick, and the models with clinical predictors."""

from collections.abc import Mapping
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import softmax

from cohorts.cases import Cohort
from cohorts.splits import Fold
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.methods.bags.examples import inner_fold_numbers, plain_examples
from cscc_tf.methods.bags.method import BagMethod
from cscc_tf.methods.bags.tables import tumour_scores
from cscc_tf.methods.base import FittedModel, Inputs, Model, Tables
from cscc_tf.methods.clinical.columns import Coding, clinical_table
from cscc_tf.methods.clinical.model import ClinicalModel, estimates
from cscc_tf.methods.ridge.fitting import LinearFits
from cscc_tf.study.study import Frozen, Study

YARDSTICK = GradeOptions(model="ridge", standardise=True)


def check_predictors(study: Study) -> None:
    """Refuse clinical predictors that some fold could not use, before any slide is read."""
    if isinstance(study.method, Frozen):
        if clinical := ClinicalModel.load(study.method.folder):
            clinical.cells(study.cohort)
    elif names := study.settings.clinical_predictors:
        table = clinical_table(study.cohort, names, study.settings.staging.variants)
        for fold, name in ((fold, name) for fold in study.folds for name in table):
            coding = Coding.fit(table.loc[study.cohort.of(fold.learning).cases.rows.tumour_id.unique()], name)
            coding.numbers(table)


def other_predictions(
    study: Study, inputs: Inputs, fold: Fold, model: Model, predictions: pd.DataFrame
) -> Tables:
    """`model_predictions`: each other `model`'s estimates for the cases of the fold's `predictions`."""
    if predictions.empty:
        return {}
    method, found, tables = study.method, {}, {}
    if isinstance(method, Frozen):
        clinical = ClinicalModel.load(method.folder)
    else:
        is_ridge = isinstance(method, BagMethod) and method.options_for(inputs).model == YARDSTICK.model
        if not is_ridge and (means := inputs.mean_features()):
            found["ridge"] = _ridge(
                means, inputs.cohort.of(fold.learning), inputs, predictions, study.settings.seed
            )
        clinical = fit_clinical(study, inputs, fold, cast(FittedModel, model))
    if clinical:
        found |= clinical.predict(predictions, study.cohort)
        tables["clinical_terms"] = clinical.terms.assign(slide_share=clinical.shares[0])
    cases = predictions[[study.cohort.outcome.case_column]]
    parts = [cases.assign(model=name).join(own) for name, own in found.items()]
    return tables | ({"model_predictions": pd.concat(parts, ignore_index=True)} if parts else {})


def fit_clinical(study: Study, inputs: Inputs, fold: Fold, model: FittedModel) -> ClinicalModel | None:
    """None without `clinical_predictors`. A value may stand on the row of a slide that could not be used."""
    if not study.settings.clinical_predictors:
        return None
    learners = study.cohort.of(set(fold.learning) & set(inputs.cohort.cases.rows.patient_id))
    return ClinicalModel.fit(model.held_out, learners, study.settings)


def _ridge(
    means: Mapping[str, np.ndarray], learners: Cohort, inputs: Inputs, predictions: pd.DataFrame, seed: int
) -> pd.DataFrame:
    outcome, examples = learners.outcome, plain_examples(means, learners)
    fits = LinearFits.of_means(examples, len(outcome.levels), YARDSTICK)
    weights, bias, *_ = fits.search(inner_fold_numbers(examples, learners, seed))
    slides = [slide for slide in inputs.cohort.cases.rows.slide if slide in means]
    probabilities = softmax(np.array([means[slide] for slide in slides]) @ weights + bias, axis=1)
    table = estimates(probabilities, outcome).set_axis(slides)
    if outcome.task == "risk":
        sizes = pd.Series(inputs.tile_counts()).reindex(slides).to_numpy()
        each = pd.DataFrame({"slide": slides, "p_yes": probabilities[:, 1], "n_tiles": sizes})
        table = tumour_scores(each, inputs.cohort)[["score"]]
    return table.reindex(predictions[outcome.case_column]).set_axis(predictions.index)
