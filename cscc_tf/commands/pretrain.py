"""`cscc pretrain`: a NesT encoder from a cohort's own tiles, by DINO."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from cohorts.errors import InputError
from cscc_tf.core.hashes import digest
from cscc_tf.core.placement import open_executor
from cscc_tf.core.repeating import not_repeated
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.intake.inputs import content_hashes, load_cohort
from cscc_tf.intake.preflight import preflight
from cscc_tf.methods.bags.data import tile_spec
from cscc_tf.reports.pretraining import pretraining_report, write_encoder_card
from cscc_tf.reports.publish import publish
from cscc_tf.study.leaks import check_reference
from cscc_tf.study.pretrain import train_encoder, usable_surveys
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
                surveys = usable_surveys(table, spec, settings, executor, run)
            table = table.without(run.exclusions)
            with run.timed("training"):
                history = executor.run(
                    partial(train_encoder, table, surveys, spec, settings, run.out), run.work
                )
        run.table("history", history)
        write_encoder_card(run.out, table, history, spec, settings)
        report = pretraining_report(table.rows, history, settings, held_out=len(chosen.test))
        return publish(report, run, [*report.answers, *report.warnings, f"Encoder: {out}"])
