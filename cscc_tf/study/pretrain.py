"""Pre-training an encoder on a cohort's own tiles: all of `cscc pretrain`, or each fold of a study."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.files import atomic
from cohorts.seen import Seen
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.names import file_stems
from cscc_tf.core.run import Run
from cscc_tf.core.settings import Settings
from cscc_tf.methods.base import Method, Tables
from cscc_tf.networks.survey import SurveyedSlide, slide_sources, survey_slides
from cscc_tf.networks.tile_stream import SlideTiles
from cscc_tf.networks.weights import PRETRAINED_NETWORK, record_seen
from cscc_tf.slides.tiles import TileSpec
from cscc_tf.study.folds import gather, run_folds
from cscc_tf.study.study import Study

FOLDER = "encoders"
Surveys = Mapping[str, SurveyedSlide]


def check_pretraining(cohort: Cohort, method: Method) -> None:
    """Refuse a `validate --pretrain` whose encoders would not be what the models read."""
    settings, rows = method.settings, cohort.rows
    if rows.path.isna().any():
        raise InputError(f"{cohort}: --pretrain needs the slides, not their features. Name the slide files.")
    if method.takes_bags and rows.features_path.notna().any():
        raise InputError(
            f"{cohort} names ready-made features, which a bag model would read instead of the new encoder's. "
            "Leave out --pretrain, or that column with --set columns.features=null."
        )
    if settings.backbone != Settings().backbone or not settings.pretrained:
        raise InputError(
            "--pretrain makes each fold's encoder. Leave out the settings backbone and pretrained."
        )
    if settings.grade.export_bags:
        raise InputError("With --pretrain each fold has features of its own. Leave out grade.export_bags.")


def usable_surveys(
    cohort: Cohort, spec: TileSpec, settings: Settings, executor: Executor, run: Run
) -> Surveys:
    """By slide. The slides that cannot be used are entered in the run's exclusions."""
    rows = cohort.rows
    surveys = dict(zip(rows.slide, survey_slides(slide_sources(rows), spec, settings, executor), strict=True))
    usable = {name: survey for name, survey in surveys.items() if isinstance(survey, SurveyedSlide)}
    run.exclusions.update({name: str(error) for name, error in surveys.items() if name not in usable})
    if not usable:
        raise InputError(f"No slide can be used. The first: {next(iter(surveys.values()), 'there is none')}")
    return usable


def train_encoder(
    learners: Cohort, surveys: Surveys, spec: TileSpec, settings: Settings, out: Path, work: Path
) -> pd.DataFrame:
    """Train on the surveyed slides of `learners`, save the encoder in `out`, and return its history."""
    from cscc_tf.networks.pretraining import pretrain_nest

    learners = learners.where(learners.rows.slide.isin(surveys))
    # Ordered by content, so that the order of the table's rows does not change the encoder.
    tiles = [
        SlideTiles(survey.source, survey.grid, np.arange(len(survey.grid)), np.zeros(len(survey.grid)))
        for survey in sorted((surveys[name] for name in learners.rows.slide), key=lambda own: own.fingerprint)
    ]
    trained = pretrain_nest(tiles, spec, settings, work)
    with atomic(out / PRETRAINED_NETWORK) as temporary:
        trained.encoder.save(temporary)
        # NesT starts from random weights, so it inherits no patient from the `backbone` setting.
        record_seen(temporary, Seen.of(learners) | Seen.from_json(settings.tuned_on))
    return trained.history


def pretrain_folds(study: Study, executor: Executor, run: Run) -> tuple[list[Study], pd.DataFrame]:
    """A study of each fold alone, on an encoder that saw only its training patients; and their histories."""
    learners = study.cohort.of([patient for fold in study.folds for patient in fold.learning])
    surveys = usable_surveys(learners, study.trainable.spec, study.settings, executor, run)
    stems = file_stems(fold.name for fold in study.folds)
    folders = {name: run.out.absolute() / FOLDER / stem for name, stem in stems.items()}
    task = partial(_pretrain_fold, study=study, surveys=surveys, folders=folders)
    results = run_folds(task, study.folds, run.work / FOLDER, executor, "Pre-training the folds' encoders")
    # Making each study checks its encoder's record against the fold's test patients.
    studies = [
        study.with_settings(study.settings.updated({"backbone": str(folders[fold.name])}), [fold])
        for fold in study.folds
    ]
    return studies, gather(results, study.folds, "pretraining")


def _pretrain_fold(
    fold: Fold, work: Path, *, study: Study, surveys: Surveys, folders: dict[str, Path]
) -> Tables:
    learners, spec = study.cohort.of(fold.learning), study.trainable.spec
    return {"pretraining": train_encoder(learners, surveys, spec, study.settings, folders[fold.name], work)}
