"""`cscc ablate risk`: cSCCNet with one thing changed at a time, on the same folds."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from cohorts.errors import InputError
from cohorts.splits import Fold, splits_table
from cscc_tf.commands.checking.preflight import preflight
from cscc_tf.commands.common.inputs import feature_hashes, load_cohort
from cscc_tf.commands.common.leaks import refuse_leaks
from cscc_tf.commands.common.study import Design, Tables, choose_variants, gather, plan_folds, run_folds
from cscc_tf.commands.risk.folds import (
    StudyData,
    check_testable,
    check_training,
    outcomes_of,
    prepare_study,
    study_inputs,
)
from cscc_tf.core.hashes import digest
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.reports.risk_study.ablation import ablation_report
from cscc_tf.risk.aggregate import call_tumours
from cscc_tf.risk.data import tile_spec
from cscc_tf.risk.training import fit
from cscc_tf.risk.variants import COMPARISONS, REFERENCE, Variant, aggregate_rules, retrained_variants


def ablate_risk(
    cohort: Path,
    *,
    out: Path,
    settings: Settings,
    design: Design,
    only: Sequence[str] = (),
    overwrite: bool = False,
) -> Result:
    comparisons = choose_variants(COMPARISONS, only)
    variants = retrained_variants(settings, comparisons)
    table = load_cohort(cohort, settings)
    folds = plan_folds(table, design, settings, outcome="metastasis")
    check_testable(table, folds)
    checked = preflight(table, settings, task="risk")
    inputs = study_inputs(cohort, table, checked.fingerprints, design) | {"only": comparisons}
    inputs |= {own.name: _checked_inputs(own, table, folds, checked.fingerprints) for own in variants}
    with open_run(out, "ablate risk", settings, inputs, overwrite=overwrite) as run:
        run.table("splits", splits_table(folds))
        results: list[Tables] = []
        with open_executor(settings) as executor:
            for variant in variants:
                is_reference = variant.name == REFERENCE
                with run.timed(variant.name):
                    data = prepare_study(table, folds, variant.settings, executor)
                    aggregates = is_reference and "aggregate" in comparisons
                    task = partial(_run_fold, data=data, variant=variant, aggregates=aggregates)
                    work = run.work / digest(variant.name, data.key)
                    results += run_folds(task, folds, work, executor, variant.label)
                for slide, reason in data.excluded.items():
                    run.exclusions.setdefault(
                        slide, reason if is_reference else f"In {variant.name}: {reason}"
                    )
        calls, training = (gather(results, folds * len(variants), name) for name in ("calls", "aggregates"))
        run.table("predictions", calls)
        report = ablation_report(calls, training, run.excluded, cohort, design.describe(settings), settings)
        report.write(run.out, xlsx=settings.statistics.xlsx)
        run.tables.update(report.tables)
        return run.finish("\n".join(report.answers[:2]))


def _checked_inputs(
    variant: Variant, cohort: pd.DataFrame, folds: Sequence[Fold], fingerprints: Mapping[str, str]
) -> str:
    """What a variant's features depend on. It is refused now if it would fail after the others have run."""
    settings = variant.settings
    try:
        check_training(cohort, folds, settings)
        refuse_leaks(cohort, folds, settings, fingerprints)
        return digest(feature_hashes(tile_spec(settings), settings))
    except InputError as error:
        if variant.name == REFERENCE:
            raise
        raise InputError(
            f"{error}\nOr go without `{variant.comparison}`: name the other comparisons with --only."
        ) from None


def _run_fold(fold: Fold, work: Path, *, data: StudyData, variant: Variant, aggregates: bool) -> Tables:
    """The test tumours' `calls`. With `aggregates`, also under every other way to merge the tile scores."""
    fitted = fit(data.learning, fold, variant.settings, work)
    tiles, outcomes = fitted.score(data.testing, fold.test), outcomes_of(data.table, fold.test)
    rules, tables = [(variant, fitted.cutoffs)], {}
    if aggregates:
        learning = data.learning
        known = fitted.out_of_fold if len(fitted.out_of_fold) else fitted.score(learning, fold.learning)
        others, tables["aggregates"] = aggregate_rules(
            known, learning.outcomes(fold.learning), fitted.cutoffs.roi, variant.settings
        )
        rules += others
    owners = data.table.groupby("tumour_id")[["patient_id", "centre"]].first().loc[outcomes.index]
    tumours = owners.assign(metastasis=outcomes).reset_index()
    calls = [
        tumours.assign(comparison=own.comparison, variant=own.name, label=own.label, cutoff=rule.risk).join(
            call_tumours(tiles, rule, outcomes.index, intervals=False)[["score", "call", "n_roi"]]
        )
        for own, rule in rules
    ]
    return tables | {"calls": pd.concat(calls, ignore_index=True)}
