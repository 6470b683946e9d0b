"""A ridge model of clinical columns, and its mix with the held-out scores of a model of the slides."""

from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, ValidationError
from scipy.special import softmax

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.files import write_json
from cohorts.outcome import Outcome
from cohorts.staging import Variants
from cscc_tf.core.models import CLINICAL, COPY_AGAIN
from cscc_tf.core.settings import Settings
from cscc_tf.methods.bags.bag import labels_of
from cscc_tf.methods.bags.examples import example_shares, inner_fold_numbers, plain_examples
from cscc_tf.methods.calls import CLIP, RiskScale, at_prevalence, fit_scale, logit, with_probability
from cscc_tf.methods.clinical.columns import Coding, clinical_table, design_matrix
from cscc_tf.methods.mixing import Mix, fit_mix
from cscc_tf.methods.ridge.fitting import LinearFits


class ClinicalModel(BaseModel, frozen=True):
    """The content of clinical.json. A case is a tumour for risk, and a slide for grade."""

    outcome: Outcome
    variants: Variants
    codings: tuple[Coding, ...]
    weights: list[list[float]]
    """(term, level), of the model of the columns alone."""
    bias: list[float]
    factors: list[float]
    """Of the slide model's logits and of those of the columns, in the mix."""
    mix_bias: list[float]
    shares: list[float]
    scale: RiskScale | None = None

    @classmethod
    def fit(cls, held_out: pd.DataFrame, learners: Cohort, settings: Settings) -> Self:
        """`held_out` has the slide model's predictions of training cases that it had not learnt from."""
        outcome, key, variants = learners.outcome, learners.outcome.case_column, settings.staging.variants
        cases = learners.cases.where(~learners.cases.rows[key].duplicated())
        table = clinical_table(learners, settings.clinical_predictors, variants).loc[cases.rows.tumour_id]
        codings = tuple(Coding.fit(table, name) for name in table)
        terms = dict(zip(cases.rows.slide, design_matrix(codings, table)[0], strict=True))
        examples, classes = plain_examples(terms, learners), len(outcome.levels)
        fits = LinearFits.of_columns(examples, classes, settings.grade.balance)
        folds = inner_fold_numbers(examples, learners, settings.seed)
        weights, bias, alone, _ = fits.search(folds)
        owners = cases.rows.set_index("slide", drop=False).loc[[bag.slide for bag in examples], key]
        scored = held_out.drop_duplicates(key).set_index(key).reindex(owners)
        both = np.array([slide_logits(scored, outcome), alone])
        known, labels = np.isfinite(both).all(axis=(0, 2)), labels_of(examples)
        if len(set(labels[known])) < 2:
            raise InputError(
                "clinical_predictors needs held-out scores of training patients with different outcomes, and "
                "this model gave none. For cSCCNet, leave out risk.cutoff and set risk.cutoffs=fitted."
            )
        shares = example_shares(examples, settings.grade.balance)
        mix = fit_mix(
            both[:, known], np.full(2, 0.5), labels[known], shares[known], scored.patient_id.nunique()
        )
        scale = None
        if outcome.task == "risk":
            tumours = scored.assign(score=softmax(mix.logits(both), axis=1)[:, 1])[known].reset_index()
            scale = fit_scale(tumours.drop_duplicates(key), learners, settings.statistics.horizons)
        return cls(
            outcome=outcome,
            variants=variants,
            codings=codings,
            weights=weights.tolist(),
            bias=bias.tolist(),
            factors=mix.factors.tolist(),
            mix_bias=mix.bias.tolist(),
            shares=mix.shares.tolist(),
            scale=scale,
        )

    @property
    def names(self) -> list[str]:
        return [coding.name for coding in self.codings]

    @property
    def terms(self) -> pd.DataFrame:
        """Each term's weight for each level, per unit, and what stands in for an unknown value."""
        terms = [(coding.name, term) for coding in self.codings for term in coding.terms]
        table = pd.DataFrame(terms, columns=["column", "term"])
        table["filled_with"] = [value for coding in self.codings for value in coding.fill]
        for level, weights in zip(self.outcome.levels, np.transpose(self.weights), strict=True):
            table[f"weight_{level}"] = weights
        return table

    def cells(self, cohort: Cohort) -> pd.DataFrame:
        """The model's columns of another table, by tumour. Missing or unreadable ones are refused."""
        table = clinical_table(cohort, self.names, self.variants).set_axis(self.names, axis=1)
        design_matrix(self.codings, table)
        return table

    def predict(
        self, predictions: pd.DataFrame, cohort: Cohort, prevalence: float | None = None
    ) -> dict[str, pd.DataFrame]:
        """The `clinical` and the `combined` estimates for the slide model's `predictions`, row for row.

        Where the slide model withheld its own, so does the mix.
        """
        outcome = self.outcome
        tumours = predictions.tumour_id if outcome.task == "risk" else cohort.tumours_of(predictions.slide)
        terms, filled = design_matrix(self.codings, self.cells(cohort).loc[tumours])
        alone, image = terms @ np.array(self.weights) + self.bias, slide_logits(predictions, outcome)
        if outcome.task == "grade":
            image[predictions.note != ""] = np.nan
        mix = Mix(*map(np.array, (self.factors, self.mix_bias, self.shares)))
        found = {
            name: estimates(softmax(logits, axis=1), outcome)
            .assign(filled=filled)
            .set_axis(predictions.index)
            for name, logits in (("clinical", alone), ("combined", mix.logits(np.array([image, alone]))))
        }
        if self.scale:
            stated = with_probability(found["combined"], self.scale)
            stated = at_prevalence(stated, prevalence) if prevalence else stated
            found["combined"].insert(1, "probability", stated.probability)
        return found

    def save(self, folder: Path) -> None:
        write_json(folder / CLINICAL, self.model_dump(mode="json"))

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """None for a model of the slides alone."""
        try:
            return cls.model_validate_json((folder / CLINICAL).read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise InputError(f"{folder / CLINICAL} is damaged. {COPY_AGAIN}") from None


def slide_logits(predictions: pd.DataFrame, outcome: Outcome) -> np.ndarray:
    """(case, level), from a model's `score` or its probabilities."""
    if outcome.task == "risk":
        return logit(predictions.score.to_numpy(float))[:, None] * [0, 1]
    return np.log(np.maximum(predictions[outcome.probability_columns].to_numpy(float), CLIP))


def estimates(probabilities: np.ndarray, outcome: Outcome) -> pd.DataFrame:
    """For risk the `score`; for grade the `predicted` level and each one's probability."""
    if outcome.task == "risk":
        return pd.DataFrame({"score": probabilities[:, 1]})
    table = pd.DataFrame(probabilities, columns=outcome.probability_columns)
    likeliest = pd.Series(np.array(outcome.levels, object)[probabilities.argmax(axis=1)])
    table.insert(0, "predicted", likeliest.where(np.isfinite(probabilities[:, 0]), None))
    return table
