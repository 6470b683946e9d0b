"""`cscc pretrain`: a NesT encoder from a cohort's own tiles, by DINO."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cohorts.files import atomic
from cscc_tf.commands.checking.preflight import preflight
from cscc_tf.commands.common.inputs import content_hashes, load_cohort, seen_in_training, training_patients
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Result, Run, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.grading.data import tile_spec
from cscc_tf.networks.survey import SurveyedSlide, slide_sources, survey_slides
from cscc_tf.networks.tile_stream import SlideTiles
from cscc_tf.networks.weights import PRETRAINED_NETWORK, record_seen
from cscc_tf.reports.pretraining import pretraining_report, write_encoder_card
from cscc_tf.slides.tiles import TileSpec


def pretrain(
    cohort: Path | str,
    *,
    out: Path | str,
    test_centres: Sequence[str] = (),
    splits: Path | str | None = None,
    fold: str | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Pre-train NesT on a cohort's tissue, into the folder `out`, which can then be a `backbone`.

    No label or outline is used. Every patient's slides are, except those of `test_centres` or the test
    patients of one `fold` of `splits`. The encoder records whom it saw.
    """
    settings = settings or Settings()
    table = load_cohort(cohort, settings).assign(annotation_path=None)
    chosen = training_patients(
        table, settings, outcome=None, test_centres=test_centres, splits=splits, fold=fold, validation_share=0
    )
    rows, spec = table[table.patient_id.isin(chosen.learning)], tile_spec(settings)
    if rows.path.isna().any():
        raise InputError(
            f"{cohort}: pre-training needs the slides, not their features. Name the slide files."
        )
    inputs = content_hashes(rows, preflight(table, settings, task="grade").fingerprints)
    with open_run(Path(out), "pretrain", settings, inputs, overwrite=overwrite) as run:
        with run.timed("tiling"):
            rows, tiles = _usable_tiles(rows, spec, settings, run)
        from cscc_tf.networks.pretraining import pretrain_nest

        with run.timed("training"):
            trained = pretrain_nest(tiles, spec, settings, run.work)
        with atomic(run.out / PRETRAINED_NETWORK) as partial:
            trained.encoder.save(partial)
            # NesT starts from random weights, so it inherits no patient from the `backbone` setting.
            record_seen(
                partial, seen_in_training(rows, rows.fingerprint, settings.updated({"pretrained": False}))
            )
        run.table("history", trained.history)
        write_encoder_card(run.out, rows, trained.history, spec, settings)
        report = pretraining_report(rows, trained.history, settings, held_out=len(chosen.test))
        report.write(run.out)
        return run.finish("\n".join([*report.answers, *report.warnings, f"Encoder: {out}"]))


def _usable_tiles(
    rows: pd.DataFrame, spec: TileSpec, settings: Settings, run: Run
) -> tuple[pd.DataFrame, list[SlideTiles]]:
    with open_executor(settings) as executor:
        surveys = dict(
            zip(rows.slide, survey_slides(slide_sources(rows), spec, settings, executor), strict=True)
        )
    usable = {name: survey for name, survey in surveys.items() if isinstance(survey, SurveyedSlide)}
    run.exclusions.update({name: str(error) for name, error in surveys.items() if name not in usable})
    if not usable:
        raise InputError(f"No slide can be used. The first: {next(iter(surveys.values()), 'there is none')}")
    # Ordered by content, so that the order of the table's rows does not change the encoder.
    tiles = [
        SlideTiles(survey.source, survey.grid, np.arange(len(survey.grid)), np.zeros(len(survey.grid)))
        for survey in sorted(usable.values(), key=lambda survey: survey.fingerprint)
    ]
    fingerprints = [survey.fingerprint for survey in usable.values()]
    return rows[rows.slide.isin(usable)].assign(fingerprint=fingerprints), tiles
