"""`cscc predict` with a risk model."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from analysis import text
from cscc_tf.commands.common.inputs import (
    content_hashes,
    fingerprints_of,
    overridden_scales,
    prediction_inputs,
)
from cscc_tf.commands.common.overruled import overruled_settings
from cscc_tf.core.models import RECORD
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.reports.maps.qupath import write_geojson
from cscc_tf.reports.risk.predictions import prediction_report
from cscc_tf.risk.inference import score_cohort
from cscc_tf.risk.model import RiskModel

UNCHECKED = "This model has no record of its training slides, so none was checked for being unlike them."


def predict_risk(
    model: Path, inputs: Sequence[Path], *, out: Path, mpp: float | None, settings: Settings, overwrite: bool
) -> Result:
    network = RiskModel.load(model)
    cohort = prediction_inputs(inputs, settings, mpp)
    fingerprints = fingerprints_of(cohort, settings)
    hashes = content_hashes(cohort, fingerprints)
    identity = {"model": model / RECORD, "slides": hashes["slides"]}
    with open_run(out, "predict", settings, identity, overwrite=overwrite) as run:
        with run.timed("scoring"), open_executor(settings) as executor:
            scores = score_cohort(network, cohort, settings, executor, run.work)
        run.exclusions.update(scores.excluded)
        seen = cohort.tumour_id[network.seen.marks(cohort, fingerprints, settings.table.name)]
        tumours = scores.tumours.assign(seen_in_training=scores.tumours.tumour_id.isin(seen))
        run.table("tumours", tumours)
        run.table("tiles", scores.tiles)
        run.record["tiles"] = _work_done(tumours, scores.tiles)
        warnings = [*overridden_scales(cohort, mpp), *ignored_settings(network, settings)]
        if network.familiarity is None:
            warnings.append(UNCHECKED)
        with run.timed("report"):
            write_geojson(scores.tiles, scores.slides, network.cutoffs, options=settings.report, out=run.out)
            report = prediction_report(
                tumours,
                scores.tiles,
                scores.slides,
                network.cutoffs,
                excluded=run.excluded,
                notes=[network.cutoffs.method, _describe_work(run.record["tiles"])],
                options=settings.report,
                out=run.out,
            )
            for warning in warnings:
                report.warning(warning)
            report.write(run.out)
        return run.finish("\n".join([_summary(tumours), *warnings]))


def ignored_settings(model: RiskModel, settings: Settings) -> list[str]:
    """Settings that contradict the model, which always wins."""
    cutoffs = model.cutoffs
    made_with = {
        "area.cutoff": cutoffs.roi,
        "risk.area_model": "area" in model.heads,
        "risk.band": cutoffs.band or "none",
        "risk.aggregate": cutoffs.aggregate,
        "risk.cutoff": cutoffs.risk,
    }
    return overruled_settings(settings, model.spec, made_with)


def _work_done(tumours: pd.DataFrame, tiles: pd.DataFrame) -> dict[str, int]:
    totals = {name: int(tumours[f"n_{name}"].sum()) for name in ("tissue", "screened", "roi", "rescored")}
    return totals | {
        str(name): int(n) for name, n in tiles.precision[tiles.status == "scored"].value_counts().items()
    }


def _describe_work(counts: dict[str, int]) -> str:
    scored = [f"{counts[name]:,} in {name}" for name in ("int8", "bfloat16", "float32") if name in counts]
    return (
        f"Of {text.count(counts['tissue'], 'tissue tile')}, the screen skipped {counts['screened']:,} and "
        f"{counts['roi']:,} were selected. Scores: {', '.join(scored) or 'none'}. "
        f"{counts['rescored']:,} were rescored in float32, as a spot check or to settle a call."
    )


def _summary(tumours: pd.DataFrame) -> str:
    calls = tumours.call.value_counts()
    flags = {
        "unlike the training slides": (tumours.unfamiliar != "").sum(),
        "seen in training": tumours.seen_in_training.sum(),
    }
    return (
        f"{text.count(len(tumours), 'tumour')}: {calls.get('high', 0)} high risk, "
        f"{calls.get('low', 0)} low risk, {calls.get('not_assessable', 0)} not assessable."
    ) + "".join(f" {count} {label}." for label, count in flags.items() if count)
