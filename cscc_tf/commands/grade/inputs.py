"""What the grading commands check and record before they spend any time."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from cohorts.splits import Fold
from cscc_tf.commands.checking.preflight import preflight
from cscc_tf.commands.common.inputs import content_hashes, feature_hashes
from cscc_tf.commands.common.leaks import refuse_leaks
from cscc_tf.commands.common.study import Design, plan_folds
from cscc_tf.core.hashes import digest, file_hash
from cscc_tf.core.progress import console
from cscc_tf.core.settings import Settings
from cscc_tf.grading.data import GradeData, has_bags, tile_spec
from cscc_tf.grading.training import check_trainable


def checked_fingerprints(cohort: pd.DataFrame, settings: Settings) -> dict[str, str]:
    checked = preflight(cohort, settings, task="grade")
    for note in checked.notes:
        console.print(note)
    return checked.fingerprints


def slide_hashes(cohort: pd.DataFrame, fingerprints: Mapping[str, str]) -> dict[str, Any]:
    """For `open_run`: what changes when a slide, an outline or a ready-made bag does."""
    bags = [file_hash(path) if path and path.is_file() else None for path in cohort.features_path]
    return content_hashes(cohort, fingerprints) | {"bags": digest(bags)}


def training_hashes(
    cohort: pd.DataFrame, fingerprints: Mapping[str, str], settings: Settings
) -> dict[str, Any]:
    graded = cohort[cohort.grade.notna()]
    if has_bags(graded):
        return slide_hashes(graded, fingerprints)
    return slide_hashes(graded, fingerprints) | feature_hashes(tile_spec(settings), settings)


def planned_study(
    cohort: pd.DataFrame, design: Design, settings: Settings
) -> tuple[list[Fold], dict[str, Any]]:
    """The folds, once each is known to be trainable and free of leaks, and the inputs for `open_run`."""
    folds = plan_folds(cohort, design, settings, outcome="grade")
    for fold in folds:
        check_trainable(cohort[cohort.patient_id.isin(fold.learning)], settings.grade)
    fingerprints = checked_fingerprints(cohort, settings)
    refuse_leaks(cohort, folds, settings, fingerprints)
    return folds, design.inputs | training_hashes(cohort, fingerprints, settings)


def refuse_bag_leaks(data: GradeData, folds: Sequence[Fold], settings: Settings) -> None:
    """Ready-made bags show who they are, and whom their encoder saw, only once they have been read."""
    if data.source.encoder is None:
        refuse_leaks(data.cohort, folds, settings, data.cohort.fingerprint, bags_seen=data.source.seen)
