"""Tissue that two rows share although their slides differ: a tile in both, or cores that overlap."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.problems import Problem, counted, quoted
from cscc_tf.intake.files import Findings
from cscc_tf.slides.descriptions import CORE_SUFFIX, Core
from cscc_tf.slides.formats import read_core
from cscc_tf.slides.source import SlideError

# Centres are whole pixels, so discs that touch may seem to overlap by this many.
ROUNDING = 2


def shared_tiles(cohort: pd.DataFrame, found: Sequence[Findings]) -> Iterator[Problem]:
    """The same image in the slides of two patients, which would put it on both sides of a split."""
    holders: dict[str, dict[int, str]] = defaultdict(dict)
    # Slides that are wholly the same are reported as duplicates.
    for item in {item.fingerprint: item for item in found if item.fingerprint}.values():
        for name, content in (item.images or {Path(item.slide): str(item.fingerprint)}).items():
            holders[content][item.row] = name.name
    shared: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for names in holders.values():
        if len(names) > 1 and cohort.patient_id[list(names)].nunique() > 1:
            shared[tuple(names)].append(" = ".join(names.values()))
    for rows, copies in shared.items():
        patients = quoted(cohort.patient_id[list(rows)].unique())
        cause = f"The patients {patients} share {counted(len(copies), 'image')}: {quoted(copies, 3)}."
        yield Problem(cause, "Keep each image under its own patient only.", rows, "slide")


def cores_by_array(cohort: pd.DataFrame) -> dict[Path, dict[int, Core]]:
    """For the slide of each microarray, the core of each row that lies on it."""
    arrays: dict[Path, dict[int, Core]] = defaultdict(dict)
    for row, path in cohort.path.dropna().items():
        if path.suffix.lower() == CORE_SUFFIX:
            with suppress(SlideError, OSError):  # Named when the core is opened.
                core, array = read_core(path)
                arrays[array.resolve()][row] = core
    return arrays


def overlapping_cores(cohort: pd.DataFrame) -> Iterator[Problem]:
    """Two patients' cores that share part of an array, or a core whose whole array is a row too."""
    arrays = cores_by_array(cohort)
    for array, cores in arrays.items():
        rows, discs = np.array(list(cores)), np.array([(c.x + 1j * c.y, c.radius) for c in cores.values()])
        centres, radii, patients = discs[:, 0], discs[:, 1].real, cohort.patient_id[rows].to_numpy()
        apart = abs(centres - centres[:, None])
        overlap = (apart > 0) & (apart < radii + radii[:, None] - ROUNDING) | (apart == 0) & (
            radii != radii[:, None]
        )
        for pair in rows[np.argwhere(np.triu(overlap & (patients != patients[:, None])))].tolist():
            cause = f"These cores of different patients overlap on {array.name}."
            yield Problem(cause, "Write them again with `cscc init`.", tuple(pair), "slide")
    for row, path in cohort.path.dropna().items() if arrays else ():
        if path.resolve() in arrays:
            yield Problem(
                "This is the array that other rows' cores lie on.", "Delete the row.", (row,), "slide"
            )
