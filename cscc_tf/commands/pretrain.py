"""`cscc pretrain`: a NesT encoder from a cohort's own tiles, by DINO."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.files import atomic
from cohorts.seen import Seen
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.placement import open_executor
from cscc_tf.core.repeating import not_repeated
from cscc_tf.core.run import Result, Run, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.intake.inputs import content_hashes, load_cohort
from cscc_tf.intake.preflight import preflight
from cscc_tf.methods.bags.data import tile_spec
from cscc_tf.networks.survey import SurveyedSlide, slide_sources, survey_slides
from cscc_tf.networks.tile_stream import SlideTiles
from cscc_tf.networks.weights import PRETRAINED_NETWORK, record_seen
from cscc_tf.reports.pretraining import pretraining_report, write_encoder_card
from cscc_tf.reports.publish import publish
from cscc_tf.slides.tiles import TileSpec
from cscc_tf.study.leaks import check_reference
from cscc_tf.study.split_plan import SplitPlan


@not_repeated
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
    table = load_cohort(cohort, settings)
    table = replace(table, rows=table.rows.assign(annotation_path=None))
    chosen = SplitPlan.of(None, test_centres, splits).final_fold(table, fold, 0, settings.seed)
    check_reference(table, set(chosen.test), settings)
    if table.of(chosen.learning).rows.path.isna().any():
        raise InputError(
            f"{cohort}: pre-training needs the slides, not their features. Name the slide files."
        )
    table = table.with_fingerprints(preflight(table, settings, takes_bags=True).fingerprints).of(
        chosen.learning
    )
    spec = tile_spec(settings)
    inputs = content_hashes(table) | {"tiles": digest(spec)}
    with open_run(
        Path(out), "pretrain", settings, inputs, overwrite=overwrite, reads=table.files, shareable=True
    ) as run:
        with open_executor(settings) as executor:
            with run.timed("tiling"):
                table, tiles = _usable_tiles(table, spec, settings, executor, run)
            # NesT starts from random weights, so it inherits no patient from the `backbone` setting.
            seen = Seen.of(table) | Seen.from_json(settings.tuned_on)
            with run.timed("training"):
                history = executor.run(partial(_train, tiles, spec, settings, seen, run.out), run.work)
        run.table("history", history)
        write_encoder_card(run.out, table, history, spec, settings)
        report = pretraining_report(table.rows, history, settings, held_out=len(chosen.test))
        return publish(report, run, [*report.answers, *report.warnings, f"Encoder: {out}"])


def _train(
    tiles: list[SlideTiles], spec: TileSpec, settings: Settings, seen: Seen, out: Path, work: Path
) -> pd.DataFrame:
    """Train the encoder, save it in `out`, and return its history."""
    from cscc_tf.networks.pretraining import pretrain_nest

    trained = pretrain_nest(tiles, spec, settings, work)
    with atomic(out / PRETRAINED_NETWORK) as temporary:
        trained.encoder.save(temporary)
        record_seen(temporary, seen)
    return trained.history


def _usable_tiles(
    cohort: Cohort, spec: TileSpec, settings: Settings, executor: Executor, run: Run
) -> tuple[Cohort, list[SlideTiles]]:
    rows = cohort.rows
    surveys = dict(zip(rows.slide, survey_slides(slide_sources(rows), spec, settings, executor), strict=True))
    usable = {name: survey for name, survey in surveys.items() if isinstance(survey, SurveyedSlide)}
    run.exclusions.update({name: str(error) for name, error in surveys.items() if name not in usable})
    if not usable:
        raise InputError(f"No slide can be used. The first: {next(iter(surveys.values()), 'there is none')}")
    # Ordered by content, so that the order of the table's rows does not change the encoder.
    tiles = [
        SlideTiles(survey.source, survey.grid, np.arange(len(survey.grid)), np.zeros(len(survey.grid)))
        for survey in sorted(usable.values(), key=lambda survey: survey.fingerprint)
    ]
    return cohort.without(run.exclusions), tiles
