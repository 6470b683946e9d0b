"""`cscc import-weights`: the cSCCNet authors' two networks as a model folder."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from cohorts.errors import InputError
from cohorts.seen import Seen
from cscc_tf.core.hashes import digest
from cscc_tf.core.placement import open_executor
from cscc_tf.core.repeating import not_repeated
from cscc_tf.core.run import Result, Run, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.intake.inputs import prediction_inputs
from cscc_tf.methods.cscc_net import export
from cscc_tf.methods.cscc_net.cutoffs import given_cutoffs
from cscc_tf.methods.cscc_net.heads import Head
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.networks.encoder import Encoder
from cscc_tf.networks.published import TILE_SIZE, PublishedNetwork, build_network, read_arrays
from cscc_tf.networks.survey import SurveyedSlide, slide_sources, survey_slides
from cscc_tf.reports.cscc_net.imported import imported_report, write_imported_card
from cscc_tf.reports.publish import publish
from cscc_tf.slides.tiles import TileSpec


@not_repeated
def import_weights(
    *,
    roi: Path | str,
    risk: Path | str,
    out: Path | str,
    slides: Sequence[Path | str] = (),
    mpp: float | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Make the model folder `out` from the authors' area (`roi`) and `risk` networks, as `.h5` files.

    `slides` (files, folders or one cohort table) calibrate int8 and bfloat16. Without them the model
    predicts in float32.
    """
    settings, files = settings or Settings(), {"area": Path(roi), "risk": Path(risk)}
    spec = _published_spec(settings)
    cohort = prediction_inputs(slides, settings, mpp).rows.dropna(subset="path") if slides else None
    networks = _read_networks(files)
    calibration = None if cohort is None else digest(list(cohort.fingerprint), list(cohort.mpp))
    inputs = {"roi": files["area"], "risk": files["risk"], "slides": calibration}
    with open_run(Path(out), "import-weights", settings, inputs, overwrite=overwrite, shareable=True) as run:
        with run.timed("compiling"):
            model = _assemble(networks, spec, settings, run)
        if cohort is not None and settings.precision == "auto":
            with run.timed("calibrating"):
                model = export.calibrate(model, _survey(cohort, spec, settings, run), settings.seed)
        model = export.save(model)
        hashes = {name: run.record["inputs"][name] for name in ("roi", "risk")}
        write_imported_card(model, hashes)
        report = imported_report(model, hashes, calibrated=cohort is not None)
        return publish(report, run, [*report.answers, *report.warnings, f"Model: {out}"])


def _published_spec(settings: Settings) -> TileSpec:
    """The authors' tiles. A study's own settings must not silently feed their networks other ones."""
    spec, published = (TileSpec.of(each, TILE_SIZE, scope="tile") for each in (settings, Settings()))
    differences = {
        "tile.size": spec.size != published.size,
        "tile.mpp": spec.mpp != published.mpp,
        "stain.method": spec.stain.method != published.stain.method,
        "stain.reference": settings.stain.reference is not None,
        "risk.area_model": not settings.risk.area_model,
        "risk.sensitivity": settings.risk.sensitivity is not None,
        "risk.cutoffs": settings.risk.cutoffs == "fitted",
    }
    if changed := [key for key, differs in differences.items() if differs]:
        raise InputError(
            f"The published networks work as a pair on {TILE_SIZE}-px tiles at {published.mpp} µm per pixel, "
            f"in the authors' colours, and nothing is fitted here. Leave out {', '.join(changed)}."
        )
    return spec


def _read_networks(files: dict[str, Path]) -> dict[str, PublishedNetwork]:
    area, risk = arrays = [read_arrays(path) for path in files.values()]
    if area and [array.tobytes() for array in area.values()] == [array.tobytes() for array in risk.values()]:
        raise InputError(
            f"{files['area']} and {files['risk']} hold the same network. Give the authors' Model 1, which "
            "finds the tumour, as --roi, and Model 2, which scores its risk, as --risk."
        )
    return {name: build_network(files[name], own) for name, own in zip(files, arrays, strict=True)}


def _assemble(
    networks: dict[str, PublishedNetwork], spec: TileSpec, settings: Settings, run: Run
) -> CompiledNetworks:
    compiled = {
        name: (Encoder.save(encoder, TILE_SIZE, run.work / name), Head(weights, bias))
        for name, (encoder, weights, bias) in networks.items()
    }
    # Cut-offs from a search's best.yaml were fitted on that search's patients.
    cutoffs, seen = given_cutoffs(settings.updated({"time": None})), Seen.from_json(settings.tuned_on)
    return export.assemble(
        run.out.absolute(), compiled, recipe="imported", spec=spec, cutoffs=cutoffs, seen=seen
    )


def _survey(cohort: pd.DataFrame, spec: TileSpec, settings: Settings, run: Run) -> list[SurveyedSlide]:
    chosen = cohort.sample(min(len(cohort), export.SAMPLE_SLIDES), random_state=settings.seed)
    with open_executor(settings) as executor:
        surveys = survey_slides(slide_sources(chosen), spec, settings, executor)
    for name, survey in zip(chosen.slide, surveys, strict=True):
        if not isinstance(survey, SurveyedSlide):
            run.exclude(name, str(survey))
    return [survey for survey in surveys if isinstance(survey, SurveyedSlide)]
