"""`cscc train risk`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cohorts.seen import Seen
from cscc_tf.commands.checking.preflight import preflight
from cscc_tf.commands.common.inputs import (
    content_hashes,
    feature_hashes,
    load_cohort,
    seen_in_training,
    training_patients,
)
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.placement import open_executor
from cscc_tf.core.progress import console
from cscc_tf.core.run import Result, Run, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.reports.risk.training import training_report, write_risk_card
from cscc_tf.risk import export
from cscc_tf.risk.data import RiskData, prepare, tile_spec
from cscc_tf.risk.model import RiskModel
from cscc_tf.risk.precision import choose_precision
from cscc_tf.risk.screen import train_screen
from cscc_tf.risk.training import Fitted, check_trainable, fit


def train_risk(
    cohort: Path,
    *,
    out: Path,
    settings: Settings,
    test_centres: Sequence[str] = (),
    splits: Path | None = None,
    fold: str | None = None,
    overwrite: bool = False,
) -> Result:
    table = load_cohort(cohort, settings)
    # As published, a final model learns from everyone unless a saved split sets some aside.
    chosen = training_patients(
        table,
        settings,
        outcome="metastasis",
        test_centres=test_centres,
        splits=splits,
        fold=fold,
        validation_share=0,
    )
    rows = table[table.patient_id.isin(chosen.learning)]
    check_trainable(rows, settings)
    checked = preflight(table, settings, task="risk")
    for note in checked.notes:
        console.print(f"Note: {note}")
    inputs = {"cohort": cohort, "split": digest(chosen.train, chosen.validation)}
    inputs |= content_hashes(rows, checked.fingerprints) | feature_hashes(tile_spec(settings), settings)
    with (
        open_run(out, "train risk", settings, inputs, overwrite=overwrite) as run,
        open_executor(settings) as executor,
    ):
        with run.timed("encoding"):
            data = prepare(rows, settings, executor)
        run.exclusions.update(data.excluded)
        with run.timed("training"):
            fitted = fit(data, chosen, settings, run.work)
        with run.timed("compiling"):
            seen = seen_in_training(data.cohort, data.cohort.fingerprint, settings)
            model = _build(fitted, data, seen, settings, executor, run)
        run.table("history", fitted.history)
        report = training_report(model, fitted, data)
        write_risk_card(model, fitted, data, settings)
        report.write(run.out)
        return run.finish(f"{report.answers[0]}\nModel: {out}")


def _build(
    fitted: Fitted, data: RiskData, seen: Seen, settings: Settings, executor: Executor, run: Run
) -> RiskModel:
    """The model folder, with all that makes `predict` fast. `data` holds training patients only."""
    classifiers = {name: net for name, net in (("area", fitted.area), ("risk", fitted.risk)) if net}
    networks = {name: (net.store.encoder, net.head) for name, net in classifiers.items()}
    model = export.assemble(
        run.out.absolute(),
        networks,
        recipe=settings.recipe,
        spec=data.spec,
        cutoffs=fitted.cutoffs,
        seen=seen,
    )
    patients = set(data.cohort.patient_id)
    slides, tiles = data.of(patients), fitted.score(data, patients)
    model = export.learn_familiarity(model, fitted.area or fitted.risk, slides, tiles)
    if settings.precision == "auto":
        model = export.calibrate(model, [slide.survey for slide in slides], settings.seed)
    if settings.precision == "auto" and settings.risk.screen:
        precision = choose_precision(model, "auto")
        if trained := train_screen(model, slides, tiles, precision, settings, executor, run.work):
            screen, head = trained
            model = export.with_record(replace(model, heads=model.heads | {"screen": head}), screen=screen)
    return export.save(model)
