"""What the commands start from: a cohort table, or the slides to predict on."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from cohorts.cases import Cohort
from cohorts.cohort import ALWAYS, PATHS, doubts
from cohorts.errors import InputError
from cohorts.outcome import METASTASIS, Outcome
from cohorts.problems import Problem, quoted
from cohorts.stages import SYSTEMS
from cscc_tf.core.hashes import digest, file_hash
from cscc_tf.core.settings import Settings
from cscc_tf.intake.finding import BAG, TABLE_SUFFIXES, find_slides
from cscc_tf.intake.outcomes import implied_task, task_outcome
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.positions import named_position
from cscc_tf.slides.reader import SlideError, SlideSource, open_slide
from cscc_tf.slides.source import printable


def columns_used(outcome: Outcome, settings: Settings, compared: bool) -> list[str]:
    """The columns whose faults stop a study. `compared`: its scores are to be compared with staging."""
    if outcome.task == "grade":
        return [*outcome.columns, *settings.clinical_predictors, *["thickness_mm"] * settings.grade.depth]
    options = settings.statistics
    named = [*settings.validation.against, *options.adjust, *options.covariates, *options.subgroups]
    return [*outcome.columns, *settings.clinical_predictors, *([*SYSTEMS, *named] if compared else [])]


def load_cohort(
    path: Path | str, settings: Settings, outcome: Outcome = METASTASIS, compared: bool = False
) -> Cohort:
    uses = columns_used(outcome, settings, compared)
    return Cohort.read(path, outcome, settings.table.name, uses, **settings.layout)


def inspect_table(path: Path, settings: Settings, task: str | None) -> tuple[Cohort, list[Problem]]:
    """The cohort as far as it can be read for a study of `task`, and every problem and doubt of its table."""
    outcome = task_outcome(task or implied_task(settings), settings)
    uses = columns_used(outcome, settings, compared=True)
    cohort, problems = Cohort.inspect(path, outcome, settings.table.name, uses, **settings.layout)
    return cohort, [*problems, *doubts(cohort.rows)]


def prediction_inputs(
    inputs: Path | str | Sequence[Path | str],
    settings: Settings,
    mpp: float | None,
    outcome: Outcome = METASTASIS,
    uses: Sequence[str] = (),
) -> Cohort:
    """A fingerprinted cohort from one table, or from slides and folders, with a tumour for each slide.

    `mpp` overrides the files' own scale, but not the table's.
    """
    paths = [Path(inputs)] if isinstance(inputs, str | Path) else list(map(Path, inputs))
    if mpp is not None and not 0 < mpp < math.inf:
        raise InputError(f"--mpp {mpp}: give microns per pixel, such as 0.25 for 40x or 0.5 for 20x.")
    if not any(path.exists() for path in paths):
        raise InputError(
            f"There is no file or folder {quoted(map(str, paths))}. Name slides, folders or a table."
        )
    if any(path.suffix.lower() in TABLE_SUFFIXES and not path.is_dir() for path in paths):
        if len(paths) > 1:
            raise InputError("Name either one cohort table, or slides and folders.")
        cohort = Cohort.read(paths[0], outcome, settings.table.name, uses, **settings.layout)
    else:
        rows = _rows_of_files([file for path in paths for file in _slides_at(path)])
        cohort = Cohort(rows.assign(**dict.fromkeys(outcome.columns)), outcome, name=settings.table.name)
    if mpp is not None:
        cohort = replace(cohort, rows=cohort.rows.assign(mpp=cohort.rows.mpp.fillna(mpp)))
    return fingerprinted(cohort, settings.cache_folder)


def overridden_scales(cohort: pd.DataFrame, mpp: float | None) -> list[str]:
    """A warning if `--mpp` replaced a scale that a file states and that looks right."""
    names = []
    for name, path in cohort.loc[cohort.mpp == mpp, ["slide", "path"]].dropna().itertuples(index=False):
        with suppress(SlideError), open_slide(SlideSource(path)) as slide:
            if mpp and not math.isclose(slide.mpp, mpp, rel_tol=0.05):
                names.append(name)
    return [f"--mpp {mpp} replaced the different scale stated in {quoted(names)}."] if names else []


def fingerprinted(cohort: Cohort, cache: Path) -> Cohort:
    """With the fingerprints of the slides that can be opened."""
    found = {}
    for name, path in cohort.rows[["slide", "path"]].dropna().itertuples(index=False):
        with suppress(SlideError):
            found[name] = fingerprint(path, cache)
    return cohort.with_fingerprints(found)


def content_hashes(cohort: Cohort) -> dict[str, str]:
    """For `open_run`: what changes when a slide, its scale, ids, outline or bag does. It names nobody."""
    rows = cohort.rows
    hashes = {
        "slides": digest(
            rows[["slide", "patient_id", "tumour_id", "mpp"]].to_numpy().tolist(), list(rows.fingerprint)
        )
    }
    for name, paths in (("outlines", rows.annotation_path), ("bags", rows.features_path)):
        hashes[name] = digest([file_hash(path) if path and path.is_file() else None for path in paths])
    return hashes


def _slides_at(path: Path) -> list[Path]:
    """A subfolder that cannot be searched stands for its slides, so that it is excluded by name."""
    if not path.is_dir():
        return [path]
    found = find_slides(path)
    files = [path / name for name in found.files]
    return [
        *(_tile_folders(files) if found.are_images else files),
        *(path / name for name in found.unreadable),
    ]


def _tile_folders(images: list[Path]) -> list[Path]:
    """Each image, but the folder for those whose names say that they are the tiles of one slide."""
    folders: dict[Path, list[Path]] = defaultdict(list)
    for image in images:
        folders[image.parent].append(image)
    outer, slides = {parent for folder in folders for parent in folder.parents}, []
    for folder, own in folders.items():
        tiles = Counter(slide for slide, position in map(named_position, own) if position)
        if max(tiles.values(), default=0) < 2:
            slides += own
        elif len(tiles) == 1 and tiles.total() == len(own) and folder not in outer:
            slides.append(folder)
        else:
            raise InputError(
                f"{folder} holds the tiles of several slides, or tiles and other images. Sort them into "
                "slides with `cscc init`, and name the table that it writes."
            )
    return slides


def _rows_of_files(files: Sequence[Path]) -> pd.DataFrame:
    unique = list({file.resolve(): file for file in files}.values())
    names = {file: file.resolve().name if file.is_dir() else file.stem for file in unique}
    uses = Counter(names.values())
    cohort = pd.DataFrame(
        None, range(len(unique)), [*dict.fromkeys([*ALWAYS, *PATHS, *PATHS.values()])], object
    )
    cohort = cohort.where(cohort.notna(), None)
    for column, is_bag in (("path", False), ("features_path", True)):
        cohort[column] = [
            file.absolute() if (file.suffix.lower() == BAG) == is_bag else None for file in unique
        ]
    return cohort.assign(
        slide=list(map(printable, unique)),
        tumour_id=[printable(names[file] if uses[names[file]] == 1 else file) for file in unique],
        mpp=math.nan,
    )
