"""Fitting and testing each fold of a study, and turning the folds' tables into an `Evaluation`."""

from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.cases import Cohort
from cohorts.splits import Fold, splits_table
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.models import read_record
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Run
from cscc_tf.core.settings import Settings
from cscc_tf.intake.inputs import load_cohort
from cscc_tf.intake.outcomes import frozen_outcome, task_outcome
from cscc_tf.methods.base import Inputs, Method, Model, Tables
from cscc_tf.methods.registry import choose_method, load_model
from cscc_tf.study.evaluation import grade, risk
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.evaluation.models import model_tables
from cscc_tf.study.evaluation.staging import check_comparison
from cscc_tf.study.export import export_bags, export_rejected
from cscc_tf.study.folds import gather, run_folds
from cscc_tf.study.other_models import check_predictors, other_predictions
from cscc_tf.study.pretrain import check_pretraining, pretrain_folds
from cscc_tf.study.split_plan import SplitPlan
from cscc_tf.study.study import Frozen, Study

TASKS = {"risk": risk, "grade": grade}


def plan_study(
    task: str,
    table: Path,
    plan: SplitPlan,
    settings: Settings,
    trials: int,
    model: Path | None,
    pretrain: bool,
) -> tuple[Study, str, dict[str, Any]]:
    """The checked study, its design in words, and what its resume depends on. A `model` is tested frozen."""
    method: Method | Frozen
    if model:
        read_record(model, task)
        method = Frozen(load_model(model), model, settings)
        cohort = load_cohort(table, settings, frozen_outcome(method.model.outcome, settings), compared=True)
        folds = [plan.frozen_fold(cohort)]
        design = f"applying the frozen model “{method.name}”"
    else:
        cohort = load_cohort(table, settings, task_outcome(task, settings), compared=True)
        method = choose_method(cohort, settings)
        if pretrain:
            check_pretraining(cohort, method)
        plan = plan.for_cohort(cohort)
        folds = plan.folds(cohort, settings.validation, settings.seed)
        design = plan.describe(settings.validation)
    if task == "risk":
        check_comparison(cohort, settings)
    study, searches = replace(Study.checked(cohort, folds, method), pretrains=pretrain), {}
    check_predictors(study)
    if trials:
        from cscc_tf.study.tune import check_searches

        searches = check_searches(study, trials)
    return study, design, study.dependencies | vars(plan) | searches | {"tune": trials}


def validate_study(study: Study, design: str, trials: int, run: Run) -> Evaluation:
    """Every result table is written to `run`. With `trials`, each fold first searches for its settings."""
    run.table("splits", splits_table(study.folds))
    with open_executor(study.settings) as executor:
        studies = [study]
        if study.pretrains:
            with run.timed("pretraining"):
                studies, history = pretrain_folds(study, executor, run)
            run.table("pretraining", history)
        with run.timed("encoding"):
            prepared = [own.prepare(executor, run.work) for own in studies]
            inputs = prepared[0]
            if len(studies[0].involved) < len(study.involved):
                inputs = studies[0].method.prepare(study.involved, study.folds, executor, run.work)
        with run.timed("folds"):
            of_fold = {
                fold: (own, ready) for own, ready in zip(studies, prepared, strict=True) for fold in own.folds
            }
            task = partial(_fit_and_test, of_fold=of_fold, trials=trials)
            results = run_folds(task, study.folds, run.work / digest([own.key for own in prepared]), executor)
    found = {
        name: gather(results, study.folds, name) for name in dict.fromkeys(n for own in results for n in own)
    }
    lost = found.pop("excluded", pd.DataFrame(columns=["slide", "reason"]))
    run.exclusions.update(dict(lost[["slide", "reason"]].to_numpy()) | inputs.excluded)
    export_rejected(inputs, run)
    export_bags(inputs, study.settings.grade.export_bags, run)
    evaluation = Evaluation(study, inputs, design, run.excluded, trials)
    if study.pretrains:
        evaluation.tables["pretraining"] = history
    with run.timed("statistics"):
        # Each is written as soon as it is made, so that the predictions outlive a failure further on.
        for name, table in chain(
            TASKS[study.cohort.outcome.task].evaluate(evaluation, found), model_tables(evaluation)
        ):
            run.table(name, evaluation.tables.setdefault(name, table))
    return evaluation


def tested_tables(model: Model, inputs: Inputs, cohort: Cohort) -> Tables:
    """The model's `tiles`, and its `predictions` of the cases that count, with their patient and outcome."""
    tables = model.predict(inputs, cohort)
    return tables | {"predictions": TASKS[cohort.outcome.task].with_truth(tables["predictions"], cohort)}


def _fit_and_test(
    fold: Fold, work: Path, *, of_fold: dict[Fold, tuple[Study, Inputs]], trials: int
) -> Tables:
    study, inputs = of_fold[fold]
    tables: Tables = {}
    # Beside training all layers, scoring the training slides too costs little.
    whole_cohort = len(of_fold) == 1 or study.trainable.trains_all_layers
    if trials:
        study, inputs, tables = _tuned(study, inputs, fold, trials, work / "search")
    model, tested = study.method.fit(inputs, fold, work / "fit"), study.cohort.of(fold.test)
    if whole_cohort and fold.learning and tested.outcome.task == "risk":
        tables["in_sample"] = tested_tables(model, inputs, inputs.cohort.of(fold.learning))["predictions"]
    tables["scored"] = tested.rows.loc[tested.rows.slide.isin(inputs.usable), ["slide"]]
    tables |= model.learnt | tested_tables(model, inputs, tested)
    return tables | other_predictions(study, inputs, fold, model, tables["predictions"])


def _tuned(study: Study, inputs: Inputs, fold: Fold, trials: int, work: Path) -> tuple[Study, Inputs, Tables]:
    """The study under the settings that a search of the fold's training patients chooses, and its inputs."""
    from cscc_tf.study.tune import tune_in_fold

    tuned, tables = tune_in_fold(study, inputs, fold, trials, work)
    if tuned.trainable.tiling == study.trainable.tiling:
        return tuned, tuned.prepare(Executor(), work, ready=inputs), tables
    usable = tuned.cohort.without(set(inputs.excluded) - inputs.usable)
    inputs = replace(tuned, cohort=usable).prepare(Executor(), work)
    lost = [(slide, f"With the tiles of fold {fold.name}: {why}") for slide, why in inputs.excluded.items()]
    return tuned, inputs, tables | {"excluded": pd.DataFrame(lost, columns=["slide", "reason"])}
