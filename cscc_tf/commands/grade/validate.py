"""`cscc validate grade`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from cohorts.splits import Fold, splits_table
from cscc_tf.commands.common.inputs import load_cohort
from cscc_tf.commands.common.leaks import refuse_seen
from cscc_tf.commands.common.study import Design, Tables, frozen_fold, gather, run_folds
from cscc_tf.commands.grade.export import export_bags
from cscc_tf.commands.grade.fold import in_table_order, tested, train_and_test
from cscc_tf.commands.grade.inputs import checked_fingerprints, planned_study, refuse_bag_leaks, slide_hashes
from cscc_tf.commands.grade.predict import ignored_settings
from cscc_tf.core.models import RECORD
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Result, Run, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.grading.data import (
    GradeData,
    graded_rows,
    prepare,
    prepare_training,
    refuse_copies,
    require_slides,
)
from cscc_tf.grading.model import GradeModel
from cscc_tf.grading.training import resolved
from cscc_tf.reports.grade.study import GradeStudy, study_report

FROZEN = "applying it, frozen, to patients it has not seen"


def validate_grade(
    cohort: Path,
    *,
    out: Path,
    settings: Settings,
    design: Design,
    tune: int = 0,
    model: Path | None = None,
    overwrite: bool = False,
) -> Result:
    table = load_cohort(cohort, settings)
    if model is not None:
        return _validate_frozen(cohort, table, model, out, settings, design, overwrite)
    folds, inputs = planned_study(table, design, settings)
    if tune:
        from cscc_tf.commands.search.fold import check_search

        inputs |= check_search("grade", settings, tune)
    with open_run(
        out, "validate grade", settings, inputs | {"cohort": cohort, "tune": tune}, overwrite=overwrite
    ) as run:
        with open_executor(settings) as executor:
            with run.timed("encoding"):
                data = prepare_training(table, settings, executor)
            refuse_bag_leaks(data, folds, settings)
            with run.timed("folds"):
                results = run_folds(
                    partial(train_and_test, data, settings, tune), folds, run.work / data.key, executor
                )
        tables = _write_tables(run, data, folds, results, settings)
        study = GradeStudy(cohort, table, data, folds, tables, resolved(settings), design.describe(settings))
        return _finish(run, study, settings)


def _validate_frozen(
    cohort: Path,
    table: pd.DataFrame,
    model: Path,
    out: Path,
    settings: Settings,
    design: Design,
    overwrite: bool,
) -> Result:
    trained, fold = GradeModel.load(model), frozen_fold(table, design)
    fingerprints = checked_fingerprints(table, settings)
    refuse_seen(trained.seen, table, fingerprints, settings, test=fold.test)
    rows = graded_rows(table[table.patient_id.isin(fold.test)])
    inputs = design.inputs | slide_hashes(rows, fingerprints) | {"cohort": cohort, "model": model / RECORD}
    with open_run(out, "validate grade", settings, inputs, overwrite=overwrite) as run:
        with run.timed("encoding"), open_executor(settings) as executor:
            data = prepare(rows, settings, executor, trained.source)
            require_slides(data)
            refuse_copies(data)
            refuse_seen(trained.seen, data.cohort, data.cohort.fingerprint, settings)
            data.linked(data.bags, trained.grader.options, executor)
        with run.timed("grading"):
            results = [tested(trained.grader, trained.familiarity, data, fold)]
        tables = _write_tables(run, data, [fold], results, settings)
        study = GradeStudy(cohort, table, data, [fold], tables, trained.grader.options, FROZEN)
        return _finish(run, study, settings, ignored_settings(trained, settings))


def _write_tables(
    run: Run, data: GradeData, folds: Sequence[Fold], results: Sequence[Tables], settings: Settings
) -> Tables:
    names = dict.fromkeys(name for tables in results for name in tables)
    tables = {name: gather(results, folds, name) for name in names}
    run.exclusions.update(data.excluded)
    if "excluded" in tables:  # slides that only a fold's tuned tiling lost
        run.exclusions.update(tables.pop("excluded")[["slide", "reason"]].to_numpy())
    tables["predictions"] = in_table_order(tables["predictions"], data.cohort)
    for name, table in (tables | {"splits": splits_table(folds)}).items():
        run.table(name, table)
    if settings.grade.export_bags:
        export_bags(data, run)
    return tables


def _finish(run: Run, study: GradeStudy, settings: Settings, warnings: Sequence[str] = ()) -> Result:
    with run.timed("report"):
        report = study_report(study, settings, run.excluded)
        for warning in warnings:
            report.warning(warning)
        report.write(run.out, xlsx=settings.statistics.xlsx)
    run.tables.update(report.tables)
    return run.finish("\n".join([*report.answers, *report.warnings]))
