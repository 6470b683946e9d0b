"""`cscc ablate grade`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from cohorts.errors import InputError
from cohorts.splits import Fold, splits_table
from cscc_tf.commands.common.inputs import load_cohort
from cscc_tf.commands.common.study import Design, choose_variants, gather, run_folds
from cscc_tf.commands.grade.fold import in_table_order, train_and_predict
from cscc_tf.commands.grade.inputs import planned_study, refuse_bag_leaks
from cscc_tf.core.executor import Executor
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Result, Run, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.grading.data import GradeData, prepare_training
from cscc_tf.grading.training import check_trainable
from cscc_tf.grading.variants import VARIANTS
from cscc_tf.reports.design import new_study_report
from cscc_tf.reports.grade.ablation import add_ablation


def ablate_grade(
    cohort: Path,
    *,
    out: Path,
    settings: Settings,
    design: Design,
    only: Sequence[str] = (),
    overwrite: bool = False,
) -> Result:
    names, table = choose_variants(VARIANTS, only), load_cohort(cohort, settings)
    plain = VARIANTS["mean"].apply(settings)  # asks nothing of the cohort that some variant can do without
    folds, inputs = planned_study(table, design, plain)
    with (
        open_run(
            out, "ablate grade", settings, inputs | {"cohort": cohort, "variants": names}, overwrite=overwrite
        ) as run,
        open_executor(settings) as executor,
    ):
        with run.timed("encoding"):
            data = prepare_training(table, plain, executor)
        run.exclusions.update(data.excluded)
        refuse_bag_leaks(data, folds, settings)
        skipped = {
            name: why for name in names if (why := _obstacle(data, folds, VARIANTS[name].apply(settings)))
        }
        if only and skipped:
            raise InputError("\n".join(f"--only {name}: {why}" for name, why in skipped.items()))
        found = {
            name: _predictions(name, data, folds, run, executor, settings)
            for name in names
            if name not in skipped
        }
        run.table(
            "predictions", pd.concat(found, names=["variant", None]).reset_index(0).reset_index(drop=True)
        )
        run.table("splits", splits_table(folds))
        report = new_study_report("Comparison of grading models", cohort, design.describe(settings), settings)
        add_ablation(report, found, skipped, len(run.excluded), settings.seed)
        report.write(run.out, xlsx=settings.statistics.xlsx)
        run.tables.update(report.tables)
        return run.finish("\n".join([*report.answers, *report.warnings]))


def _predictions(
    name: str, data: GradeData, folds: Sequence[Fold], run: Run, executor: Executor, settings: Settings
) -> pd.DataFrame:
    variant = VARIANTS[name]
    own, work = variant.apply(settings), run.work / data.key / name
    with run.timed(name):
        data.linked(data.bags, own.grade, executor)
        results = run_folds(partial(train_and_predict, data, own), folds, work, executor, variant.label)
    return in_table_order(gather(results, folds, "predictions"), data.cohort)


def _obstacle(data: GradeData, folds: Sequence[Fold], settings: Settings) -> str:
    """Why this cohort cannot train a variant, or ""."""
    try:
        data.require_positions(data.bags, settings.grade)
        for fold in folds if settings.grade.depth else ():
            check_trainable(data.cohort[data.cohort.patient_id.isin(fold.learning)], settings.grade)
    except InputError as error:
        return str(error)
    return ""
