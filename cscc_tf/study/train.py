"""Training a final model into a folder."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial

import pandas as pd

from analysis.auc import auc
from cscc_tf.core.executor import Executor
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Run
from cscc_tf.core.settings import Settings
from cscc_tf.methods.base import FittedModel, Inputs, Method, SavedModel
from cscc_tf.methods.clinical.model import ClinicalModel
from cscc_tf.methods.cscc_net.fitted import FittedCsccNet
from cscc_tf.methods.ranking import ranking
from cscc_tf.networks.weights import pretraining_seen
from cscc_tf.study.evaluation import grade_metrics
from cscc_tf.study.evaluation.chance import ChanceCheck, agreement_check, ranking_check
from cscc_tf.study.other_models import fit_clinical
from cscc_tf.study.study import Study


@dataclass(frozen=True, eq=False)
class Training:
    """A saved model, and how it did on training patients whom a fit had left out."""

    model: SavedModel
    inputs: Inputs
    settings: Settings
    history: pd.DataFrame
    held_out: pd.DataFrame
    figures: dict[str, float]
    """Metrics of `held_out`; none if it is empty."""
    confusion: pd.DataFrame | None
    method: Method
    chance: pd.DataFrame
    """A row for each `ChanceCheck` of `held_out`."""
    clinical: ClinicalModel | None


def train_model(study: Study, run: Run) -> Training:
    with open_executor(study.settings) as executor:
        with run.timed("encoding"):
            inputs = study.prepare(executor, run.work)
        run.exclusions.update(inputs.excluded)
        # The workers have the GPUs. Saving such a model encodes every training tile, so it needs one too.
        trainer = executor if study.trainable.trains_all_layers else Executor()
        with run.timed("training"):
            fitted = trainer.run(partial(study.trainable.fit, inputs, study.folds[0]), run.work)
        if clinical := fit_clinical(study, inputs, study.folds[0], fitted):
            clinical.save(run.out)
        of_encoder = pretraining_seen(study.settings) if inputs.encoder_seen is None else inputs.encoder_seen
        with run.timed("compiling"):
            save = partial(fitted.save, run.out, inputs, study.seen(inputs) | of_encoder, executor)
            model = trainer.run(save, run.work)
    run.table("history", history := fitted.learnt["history"])
    if (checked := fitted.learnt.get("cross_validation")) is not None:
        run.table("cross_validation", checked)
    held_out, outcome = fitted.held_out, model.outcome
    confusion = grade_metrics.confusion_table(held_out, outcome) if outcome.task == "grade" else None
    checks = list(_chance_checks(fitted, inputs)) if len(held_out) else []
    figures, chance = _figures(fitted, model, checks) if checks else {}, pd.DataFrame(checks)
    if checks:
        run.table("chance", chance)
    return Training(
        model,
        inputs,
        study.settings,
        history,
        held_out,
        figures,
        confusion,
        study.trainable,
        chance,
        clinical,
    )


def _chance_checks(fitted: FittedModel, inputs: Inputs) -> Iterator[ChanceCheck]:
    held_out, outcome = fitted.held_out, inputs.cohort.outcome
    if outcome.task == "grade":
        yield agreement_check(held_out, outcome)
        return
    ranked = ranking(outcome, held_out, held_out.score, fold=held_out.fold, cluster=held_out.patient_id)
    folded = held_out.fold.nunique() > 1
    yield ranking_check("risk", "C-index" if outcome.time else "AUC", ranked, folded=folded)
    if isinstance(fitted, FittedCsccNet) and fitted.area and len(fitted.out_of_fold):
        tiles = fitted.out_of_fold[fitted.out_of_fold.sampled]
        patients = tiles.slide.map(inputs.cohort.rows.set_index("slide").patient_id)
        found = asdict(auc(tiles.label, tiles.roi_score, cluster=patients))
        yield ranking_check("area", "AUC", found, folded=folded)


def _figures(fitted: FittedModel, model: SavedModel, checks: list[ChanceCheck]) -> dict[str, float]:
    held_out, outcome = fitted.held_out, model.outcome
    if outcome.task == "grade":
        # AUCs would pool the scales of several networks.
        return {k: value for k, value in grade_metrics.summarise(held_out, outcome).items() if "auc" not in k}
    figures = {"area" if check.model == "area" else "tumours": check.estimate for check in checks}
    if (checked := fitted.learnt.get("cross_validation")) is not None:
        figures |= checked.groupby("network").validation_accuracy.mean().add_suffix("_accuracy").to_dict()
    return figures
