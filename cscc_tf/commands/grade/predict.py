"""`cscc predict` with a grade model."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cscc_tf.commands.common.inputs import fingerprints_of, overridden_scales, prediction_inputs
from cscc_tf.commands.common.overruled import overruled_settings
from cscc_tf.commands.grade.export import export_bags
from cscc_tf.commands.grade.inputs import slide_hashes
from cscc_tf.core.models import RECORD
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings, flatten
from cscc_tf.grading.data import prepare
from cscc_tf.grading.grader import unfamiliar
from cscc_tf.grading.model import GradeModel
from cscc_tf.reports.grade.predictions import prediction_report


def predict_grade(
    model: Path, inputs: Sequence[Path], *, out: Path, mpp: float | None, settings: Settings, overwrite: bool
) -> Result:
    cohort = prediction_inputs(inputs, settings, mpp)
    trained = GradeModel.load(model)
    fingerprints = fingerprints_of(cohort, settings)
    identity = slide_hashes(cohort, fingerprints) | {"model": model / RECORD}
    with open_run(out, "predict", settings, identity, overwrite=overwrite) as run:
        with run.timed("encoding"), open_executor(settings) as executor:
            data = prepare(cohort, settings, executor, trained.source)
            bags = data.linked(data.bags, trained.grader.options, executor)
        run.exclusions.update(data.excluded)
        with run.timed("grading"):
            slides, tiles = trained.grader.explain(bags)
        seen = trained.seen.marks(cohort, fingerprints, settings.table.name)[data.cohort.index]
        seen |= trained.seen.marks(data.cohort, data.cohort.fingerprint, settings.table.name)
        slides = slides.rename(columns={"predicted": "grade"}).assign(
            unfamiliar=pd.Series(unfamiliar(trained.familiarity, bags), dtype=object),
            seen_in_training=seen.to_numpy(bool),
        )
        run.table("slides", slides)
        run.table("tiles", tiles)
        if settings.grade.export_bags:
            export_bags(data, run)
        with run.timed("report"):
            report = prediction_report(slides, tiles, data, trained, settings, run.excluded, run.out)
            for warning in (*overridden_scales(cohort, mpp), *ignored_settings(trained, settings)):
                report.warning(warning)
            report.write(run.out)
        return run.finish("\n".join([report.answers[0], *report.warnings]))


def ignored_settings(model: GradeModel, settings: Settings) -> list[str]:
    """Settings that contradict the model, which always wins."""
    made_with = flatten({"grade": model.grader.options.model_dump(exclude={"export_bags"})})
    return overruled_settings(settings, model.source.spec, made_with)
