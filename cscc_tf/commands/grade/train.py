"""`cscc train grade`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from cohorts.errors import InputError
from cohorts.seen import Seen
from cscc_tf.commands.common.inputs import load_cohort, seen_in_training, training_patients
from cscc_tf.commands.grade.inputs import checked_fingerprints, training_hashes
from cscc_tf.core.hashes import digest
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.grading.data import GradeData, prepare_training
from cscc_tf.grading.grader import learn_familiarity
from cscc_tf.grading.model import GradeModel
from cscc_tf.grading.training import check_trainable, fit
from cscc_tf.reports.grade.training import training_report, write_grade_card


def train_grade(
    cohort: Path,
    *,
    out: Path,
    settings: Settings,
    test_centres: Sequence[str] = (),
    splits: Path | None = None,
    fold: str | None = None,
    overwrite: bool = False,
) -> Result:
    if settings.grade.export_bags:
        raise InputError(
            "A model folder is passed on to others, so grade.export_bags cannot write patients' features "
            "into it. Use that setting with `cscc predict` or `cscc validate grade`."
        )
    table = load_cohort(cohort, settings)
    chosen = training_patients(
        table, settings, outcome="grade", test_centres=test_centres, splits=splits, fold=fold
    )
    rows = table[table.patient_id.isin(chosen.learning)]
    check_trainable(rows, settings.grade)
    fingerprints = checked_fingerprints(table, settings)
    inputs = training_hashes(rows, fingerprints, settings) | {
        "cohort": cohort,
        "split": digest(chosen.train, chosen.validation),
    }
    with open_run(out, "train grade", settings, inputs, overwrite=overwrite) as run:
        with run.timed("encoding"), open_executor(settings) as executor:
            data = prepare_training(rows, settings, executor)
        run.exclusions.update(data.excluded)
        with run.timed("training"):
            fitted = fit(data, chosen, settings, run.work)
        seen = _seen(data, fingerprints, settings)
        model = GradeModel(fitted.grader, data.source, learn_familiarity(data.bags), seen)
        report = training_report(model, fitted, data, settings)
        run.table("history", fitted.history)
        write_grade_card(run.out, model, fitted, data, settings)
        report.write(run.out)
        model.save(run.out)
        return run.finish("\n".join([report.answers[0], *report.warnings, f"Model: {out}"]))


def _seen(data: GradeData, fingerprints: Mapping[str, str], settings: Settings) -> Seen:
    rows = data.cohort
    if data.source.encoder:
        return seen_in_training(rows, rows.fingerprint, settings)
    # `backbone` played no part in ready-made bags. A later table may name those bags, or their slides.
    of_bags = seen_in_training(rows, rows.fingerprint, settings.updated({"pretrained": False}))
    of_slides = Seen.of(rows[rows.slide.isin(fingerprints)], fingerprints, settings.table.name)
    return of_bags | of_slides | data.source.seen
