"""`cscc validate risk`: cSCCNet trained and tested fold by fold."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from analysis import text
from cohorts.splits import Fold, splits_table
from cscc_tf.commands.checking.preflight import preflight
from cscc_tf.commands.common.inputs import feature_hashes, load_cohort
from cscc_tf.commands.common.leaks import refuse_leaks
from cscc_tf.commands.common.study import Design, Tables, gather, plan_folds, run_folds
from cscc_tf.commands.risk.comparison import check_comparison, compare_predictions, with_stages
from cscc_tf.commands.risk.folds import (
    StudyData,
    check_testable,
    check_training,
    outcomes_of,
    prepare_study,
    study_inputs,
    with_clinical,
)
from cscc_tf.commands.search.fold import check_search, same_tiles, tune_in_fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.placement import open_executor
from cscc_tf.core.progress import console
from cscc_tf.core.run import Result, Run, open_run
from cscc_tf.core.settings import Settings, flatten
from cscc_tf.reports.risk_study.findings import RiskFindings, Training
from cscc_tf.reports.risk_study.report import risk_report
from cscc_tf.risk.aggregate import Cutoffs, call_tumours
from cscc_tf.risk.confounding import centre_from_features, mean_features
from cscc_tf.risk.data import RiskData, tile_spec, without_slides
from cscc_tf.risk.scored import ScoredSlide
from cscc_tf.risk.training import Fitted, fit
from cscc_tf.slides.tiles import TileGrid


def validate_risk(
    cohort: Path, *, out: Path, settings: Settings, design: Design, tune: int = 0, overwrite: bool = False
) -> Result:
    table = load_cohort(cohort, settings)
    folds = plan_folds(table, design, settings, outcome="metastasis")
    check_testable(table, folds)
    check_training(table, folds, settings)
    check_comparison(table, settings)
    search = check_search("risk", settings, tune)
    checked = preflight(table, settings, task="risk")
    refuse_leaks(table, folds, settings, checked.fingerprints)
    if checked.notes:
        console.print(
            f"{text.count(len(checked.notes), 'doubt')} about the files; `cscc check` lists all. "
            f"{checked.notes[0]}"
        )
    inputs = study_inputs(cohort, table, checked.fingerprints, design)
    inputs |= feature_hashes(tile_spec(settings), settings) | search | {"tune": tune}
    with open_run(out, "validate risk", settings, inputs, overwrite=overwrite) as run:
        run.table("splits", splits_table(folds))
        with open_executor(settings) as executor:
            with run.timed("encoding"):
                data = prepare_study(table, folds, settings, executor)
            with run.timed("folds"):
                task = partial(_run_fold, data=data, settings=settings, trials=tune, whole=len(folds) == 1)
                results = run_folds(task, folds, run.work / data.key, executor)
        lost = gather(results, folds, "excluded").reindex(columns=["slide", "reason"])
        run.exclusions.update(dict(lost.to_numpy()) | data.excluded)
        tiles = gather(results, folds, "tiles")
        findings = RiskFindings(
            source=cohort,
            cohort=table,
            folds=folds,
            design=design.describe(settings),
            settings=settings,
            spec=data.testing.spec,
            predictions=_predictions(table, folds, results),
            tiles=tiles,
            slides=_scored_slides(data.testing, tiles),
            cutoffs={fold.name: _cutoffs_of(own) for fold, own in zip(folds, results, strict=True)},
            excluded=run.excluded,
            notes=[*checked.notes, *data.notes],
            origin=_training(data.testing, folds, results, settings, tune),
        )
        return conclude_study(run, findings)


def conclude_study(run: Run, findings: RiskFindings) -> Result:
    """Write the predictions first, so that they outlive a failure of the report; then all the rest."""
    settings, predictions = findings.settings, findings.predictions
    run.table("predictions", with_stages(predictions, settings))
    run.table("tiles", findings.tiles)
    with run.timed("statistics"):
        comparison = compare_predictions(predictions, findings.cohort, settings)
    with run.timed("report"):
        report = risk_report(findings, comparison, run.out)
        report.write(run.out, xlsx=settings.statistics.xlsx)
    run.tables.update(report.tables)
    scored = (
        f"{predictions.score.notna().sum():,} of {text.count(len(predictions), 'test tumour')} got a score."
    )
    # With stages the headline is the verdict on them, and the AUC comes second.
    headline = " ".join(report.answers[: 2 if comparison.sample.primaries else 1])
    return run.finish(f"{headline}\n{scored}")


def _run_fold(
    fold: Fold, work: Path, *, data: StudyData, settings: Settings, trials: int, whole: bool
) -> Tables:
    """With `whole`, the training patients are scored too, for the figures labelled as including them."""
    tables: Tables = {}
    if trials:
        settings, data, tables = _tuned(fold, work / "search", data, settings, trials)
    fitted = fit(data.learning, fold, settings, work / "fit")
    if whole:
        tables["in_sample"] = _in_sample(fitted, data.learning, fold)
    return tables | {
        "tiles": fitted.score(data.testing, fold.test),
        "history": fitted.history,
        "cutoffs": _cutoffs_table(fitted.cutoffs),
    }


def _tuned(
    fold: Fold, work: Path, data: StudyData, settings: Settings, trials: int
) -> tuple[Settings, StudyData, Tables]:
    """The settings that a search of the fold's training patients chooses, and the data for them."""
    tuned, tried = tune_in_fold("risk", data.learning.cohort, fold, settings, trials, work)
    tables = {"trials": tried, "chosen": _changes(settings, tuned)}
    usable = data.testing.cohort
    # The search may have picked another encoder, with a past of its own.
    refuse_leaks(data.table, [fold], tuned, dict(zip(usable.slide, usable.fingerprint, strict=True)))
    if not same_tiles(settings, tuned):
        data = prepare_study(without_slides(data.table, data.testing.excluded), [fold], tuned, Executor())
        lost = [(slide, f"With the tiles of fold {fold.name}: {why}") for slide, why in data.excluded.items()]
        tables["excluded"] = pd.DataFrame(lost, columns=["slide", "reason"])
    return tuned, data, tables


def _in_sample(fitted: Fitted, data: RiskData, fold: Fold) -> pd.DataFrame:
    known = data.outcomes(fold.learning)
    calls = call_tumours(fitted.score(data, fold.learning), fitted.cutoffs, known.index, intervals=False)
    patients = calls.tumour_id.map(data.cohort.groupby("tumour_id").patient_id.first())
    return calls.assign(patient_id=patients, metastasis=known.to_numpy())


def _cutoffs_table(cutoffs: Cutoffs) -> pd.DataFrame:
    low, high = cutoffs.band or (np.nan, np.nan)
    rule = {"area_cutoff": cutoffs.roi, "band_low": low, "band_high": high, "risk_cutoff": cutoffs.risk}
    return pd.DataFrame([rule | {"aggregate": cutoffs.aggregate, "method": cutoffs.method}])


def _cutoffs_of(tables: Tables) -> Cutoffs:
    rule = tables["cutoffs"].iloc[0]
    band = None if pd.isna(rule.band_low) else (float(rule.band_low), float(rule.band_high))
    return Cutoffs(float(rule.area_cutoff), band, float(rule.risk_cutoff), rule["aggregate"], rule.method)


def _predictions(cohort: pd.DataFrame, folds: Sequence[Fold], results: Sequence[Tables]) -> pd.DataFrame:
    """A row for each tumour that a fold tests, whether or not it could be scored."""
    calls, scored = [], set()
    for fold, tables in zip(folds, results, strict=True):
        cutoffs, tumours = _cutoffs_of(tables), outcomes_of(cohort, fold.test).index
        calls.append(
            call_tumours(tables["tiles"], cutoffs, tumours).assign(fold=fold.name, cutoff=cutoffs.risk)
        )
        scored.update(tables["tiles"].slide.unique())
    return with_clinical(calls, cohort, set(cohort.slide) - scored)


def _changes(settings: Settings, tuned: Settings) -> pd.DataFrame:
    before, after = (flatten(own.model_dump(mode="json", exclude={"tuned_on"})) for own in (settings, tuned))
    changed = [(key, str(value)) for key, value in after.items() if value != before.get(key)]
    return pd.DataFrame(changed, columns=["setting", "value"])


def _scored_slides(data: RiskData, tiles: pd.DataFrame) -> list[ScoredSlide]:
    """The test slides, on the grid that scored them: a fold's search may have chosen another tile size."""
    slides, scored = {slide.name: slide for slide in data.slides}, []
    for name, own in tiles.groupby("slide", sort=False):
        slide, extent = slides[name], int(own["size"].iloc[0])
        grid, xy = slide.survey.grid, own[["x", "y"]].to_numpy(int)
        if extent != grid.extent:
            grid = TileGrid(xy, extent, np.rint(xy / extent).astype(int), {})
        scored.append(ScoredSlide(name, slide.tumour_id, slide.survey.source, grid))
    return scored


def _training(
    data: RiskData, folds: Sequence[Fold], results: Sequence[Tables], settings: Settings, tune: int
) -> Training:
    means = {name: mean_features(slide.features) for name, slide in data.features.items()}
    return Training(
        **{
            name: gather(results, folds, name)
            for name in ("history", "cutoffs", "trials", "chosen", "in_sample")
        },
        trials_per_fold=tune,
        precision=data.store.precision if data.store else None,
        centre_guesses=centre_from_features(data.cohort, means, settings.seed) if means else None,
    )
