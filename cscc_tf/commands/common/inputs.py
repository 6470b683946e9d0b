"""What the commands start from: a cohort, the slides to predict on, and the patients who may train."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.cohort import ALWAYS, PATHS, read_cohort
from cohorts.errors import InputError
from cohorts.problems import quoted
from cohorts.seen import Seen
from cohorts.splits import Fold, choose_fold, read_splits, training_fold
from cscc_tf.commands.common.leaks import check_reference
from cscc_tf.commands.drafting.gathering import BAG, find_slides
from cscc_tf.core.hashes import digest, file_hash
from cscc_tf.core.settings import Settings
from cscc_tf.networks.weights import backbone_identity, pretraining_seen
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.reader import SlideError, SlideSource, open_slide
from cscc_tf.slides.tiles import TileSpec

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")


def load_cohort(path: Path | str, settings: Settings) -> pd.DataFrame:
    return read_cohort(path, **settings.layout)


def prediction_inputs(
    inputs: Sequence[Path | str], settings: Settings, mpp: float | None = None
) -> pd.DataFrame:
    """A cohort from one table, or from slides and folders, each slide being a tumour of its own.

    `mpp` overrides the files' own scale, but not the table's.
    """
    paths = [Path(path) for path in inputs]
    if mpp is not None and not 0 < mpp < math.inf:
        raise InputError(f"--mpp {mpp}: give microns per pixel, such as 0.25 for 40x or 0.5 for 20x.")
    if not any(path.exists() for path in paths):
        raise InputError(
            f"There is no file or folder {quoted(map(str, paths))}. Name slides, folders or a table."
        )
    if any(path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir() for path in paths):
        if len(paths) > 1:
            raise InputError("Name either one cohort table, or slides and folders.")
        cohort = load_cohort(paths[0], settings)
    else:
        cohort = _cohort_of_files([file for path in paths for file in _slides_at(path)])
    return cohort if mpp is None else cohort.assign(mpp=cohort.mpp.fillna(mpp))


def overridden_scales(cohort: pd.DataFrame, mpp: float | None) -> list[str]:
    """A warning if `--mpp` replaced a scale that a file states and that looks right."""
    names = []
    for name, path in cohort.loc[cohort.mpp == mpp, ["slide", "path"]].dropna().itertuples(index=False):
        with suppress(SlideError), open_slide(SlideSource(path)) as slide:
            if mpp and not math.isclose(slide.mpp, mpp, rel_tol=0.05):
                names.append(name)
    return [f"--mpp {mpp} replaced the different scale stated in {quoted(names)}."] if names else []


def fingerprints_of(cohort: pd.DataFrame, settings: Settings) -> dict[str, str]:
    """By slide name, for the slides that can be opened."""
    found = {}
    for name, path in cohort[["slide", "path"]].dropna().itertuples(index=False):
        with suppress(SlideError):
            found[name] = fingerprint(path, settings.cache_folder)
    return found


def content_hashes(cohort: pd.DataFrame, fingerprints: Mapping[str, str]) -> dict[str, Any]:
    """For `open_run`: what changes when a slide, its scale, its ids or its outline does. It names nobody."""
    outlines = [file_hash(path) if path and path.is_file() else None for path in cohort.annotation_path]
    rows = cohort[["slide", "patient_id", "tumour_id", "mpp"]].to_numpy().tolist()
    return {
        "slides": digest(rows, [fingerprints.get(name) for name in cohort.slide]),
        "outlines": digest(outlines),
    }


def feature_hashes(spec: TileSpec, settings: Settings) -> dict[str, str]:
    """For `open_run`: the content of the weights and the stain reference, which the settings only name."""
    backbone = backbone_identity(settings.backbone, pretrained=settings.pretrained, seed=settings.seed)
    return {"backbone": backbone, "tiles": digest(spec)}


def training_patients(
    cohort: pd.DataFrame,
    settings: Settings,
    *,
    outcome: str | None,
    test_centres: Sequence[str] = (),
    splits: Path | str | None = None,
    fold: str | None = None,
    validation_share: float | None = None,
) -> Fold:
    """Who may be learnt from: everyone, all but some centres, or one fold of a saved split."""
    share = settings.validation.validation_share if validation_share is None else validation_share
    options: dict[str, Any] = {"outcome": outcome, "seed": settings.seed, "validation_share": share}
    if splits is None:
        if fold is not None:
            raise InputError("--fold picks one fold of a saved split. Name that file with --splits.")
        centres = [test_centres] if isinstance(test_centres, str) else test_centres
        chosen = training_fold(cohort, test_centres=centres, **options)
    elif test_centres:
        raise InputError("--splits already says who is held out. Leave out --test-centre.")
    else:
        chosen = choose_fold(read_splits(splits, cohort, **options), fold)
    if chosen.test:
        # A model cannot record whose tissue an image shows, so a later test could not refuse it.
        check_reference(cohort, set(chosen.test), settings)
    return chosen


def seen_in_training(cohort: pd.DataFrame, fingerprints: Any, settings: Settings) -> Seen:
    """These rows, and whoever shaped the settings or the backbone that they were trained with."""
    inherited = Seen.from_json(settings.tuned_on) | pretraining_seen(settings)
    return Seen.of(cohort, fingerprints, settings.table.name) | inherited


def _slides_at(path: Path) -> list[Path]:
    return [path / file for file in find_slides(path)] if path.is_dir() else [path]


def _cohort_of_files(files: Sequence[Path]) -> pd.DataFrame:
    unique = list({file.resolve(): file for file in files}.values())
    stems = Counter(file.stem for file in unique)
    cohort = pd.DataFrame(
        None, range(len(unique)), [*dict.fromkeys([*ALWAYS, *PATHS, *PATHS.values()])], object
    )
    cohort = cohort.where(cohort.notna(), None)
    for column, is_bag in (("path", False), ("features_path", True)):
        cohort[column] = [
            file.absolute() if (file.suffix.lower() == BAG) == is_bag else None for file in unique
        ]
    return cohort.assign(
        slide=list(map(str, unique)),
        tumour_id=[file.stem if stems[file.stem] == 1 else str(file) for file in unique],
        mpp=math.nan,
    )
