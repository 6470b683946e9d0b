"""`cscc predict`: a saved model of either kind on new slides."""

from collections.abc import Sequence
from pathlib import Path

from analysis.text import listing
from cohorts.errors import InputError
from cscc_tf.core.hashes import digest
from cscc_tf.core.models import model_files
from cscc_tf.core.repeating import not_repeated
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.intake.inputs import content_hashes, overridden_scales, prediction_inputs
from cscc_tf.methods.registry import load_model
from cscc_tf.reports.chance import add_saved_checks
from cscc_tf.reports.choose import prediction_report
from cscc_tf.reports.publish import publish
from cscc_tf.study.predict import predict_cohort
from cscc_tf.viewer.sources import record_sources


@not_repeated
def predict(
    model: Path | str,
    inputs: Path | str | Sequence[Path | str],
    *,
    out: Path | str,
    mpp: float | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Apply a model folder to slides, folders of slides, or one cohort table.

    Tiles, stain and cut-offs come from the model. `mpp` overrides the scale in the files. A risk model's
    result has the tables "tumours" and "tiles", and a grade model's has "slides".
    """
    settings, saved = settings or Settings(), load_model(Path(model))
    if settings.risk.prevalence and saved.outcome.kind != "binary":
        raise InputError("risk.prevalence is for a yes/no outcome without a time. Leave it out.")
    files, clinical, warnings = model_files(Path(model)), None, saved.overruled(settings)
    if "clinical" in files:
        from cscc_tf.methods.clinical.model import ClinicalModel

        clinical = ClinicalModel.load(Path(model))
    cohort = prediction_inputs(inputs, settings, mpp, saved.outcome, clinical.names if clinical else ())
    identity = content_hashes(cohort) | files
    if clinical and cohort.file:
        identity |= {"predictors": digest(clinical.cells(cohort).to_csv())}
    elif clinical:
        warnings.append(
            f"These calls use the slides alone. To add {listing(clinical.names)}, name a table that has them."
        )
        clinical = None
    with open_run(Path(out), "predict", settings, identity, overwrite=overwrite, reads=cohort.files) as run:
        prediction = predict_cohort(saved, cohort, settings, run, clinical)
        record_sources(run.out, cohort, saved, model)
        report = prediction_report(prediction, settings.report, run.out)
        for warning in (
            *overridden_scales(cohort.rows, mpp),
            *warnings,
        ):
            report.warning(warning)
        add_saved_checks(report, Path(model))
        return publish(report, run, [report.answers[0], *report.warnings])
