"""Both error rates of the unfamiliar-slide flag, on real tissue of four organs. About ten minutes."""

import tempfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

import cscc_tf
from benchmarks.harness import Row, cli, mosaic
from benchmarks.support.organs import ORGANS, TILE, write_patient
from cscc_tf.core.placement import open_executor
from cscc_tf.networks.familiarity import Appearance, Familiarity
from cscc_tf.networks.features import FeatureStore, SlideFeatures
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.tiles import TileSpec

PATIENTS = {"colon": 100, "breast": 60, "oral": 54, "skin": 17}
# The first of each organ are never trained on, and are written at 40x too.
HELD_OUT = 24


def organ_slides(work: Path, organ: str) -> tuple[list[Path], list[Path]]:
    """The slides to train on, and the held-out ones."""
    training, held_out = [], []
    for number, tiles in enumerate(islice(ORGANS[organ](np.random.default_rng(0)), PATIENTS[organ])):
        for zoom in (1, 2) if number < HELD_OUT else (1,):
            path = write_patient(work / organ / f"{number}-{zoom}.svs", tiles, zoom)
            (held_out if number < HELD_OUT else training).append(path)
    return training, held_out


def appearances(paths: Sequence[Path]) -> list[Appearance]:
    """Of the slides that are not excluded."""
    settings = cscc_tf.load_settings(None, {"tile.size": TILE})
    with open_executor(settings) as executor:
        sources = list(map(SlideSource, paths))
        slides = FeatureStore.of_backbone(TileSpec.of(settings), settings, executor).fill(
            sources, settings, executor
        )
    return [
        Appearance.of(slide.features, slide.stain) for slide in slides if isinstance(slide, SlideFeatures)
    ]


def flagged(name: str, flags: dict[str, Sequence[bool]]) -> Row:
    return Row(name, 0, note="; ".join(f"{organ} {sum(each)}/{len(each)}" for organ, each in flags.items()))


def by_organ(slides: dict[str, tuple[list[Path], list[Path]]]) -> Iterator[Row]:
    """The flag alone, fitted to each organ in turn."""
    tests = {organ: appearances(held_out) for organ, (_, held_out) in slides.items()}
    for organ, (paths, _) in slides.items():
        training = appearances(paths)
        if known := Familiarity.fit(training, list(map(str, range(len(training))))):
            flags = {name: [bool(known.reason(slide)) for slide in test] for name, test in tests.items()}
            yield flagged(f"Fitted to {len(training)} {organ} slides", flags)


def through_predict(work: Path, slides: dict[str, tuple[list[Path], list[Path]]]) -> Row:
    """`train risk` on two thirds of the mosaic cohort, then `predict` on the rest and on the other organs."""
    folder = mosaic("cohort", work / "mosaic").resolve()
    cohort = pd.read_csv(folder / "cohort.csv", dtype=str)
    cohort[["slide", "annotation"]] = f"{folder}/" + cohort[["slide", "annotation"]]
    held_out = cohort.index % 3 == 0
    cohort[~held_out].to_csv(work / "training.csv", index=False)
    if not (work / "model" / "model.json").exists():
        cli("", "train", "risk", work / "training.csv", "--out", work / "model", f"--set=tile.size={TILE}")
    tests = {organ: test for organ, (_, test) in slides.items()} | {"colon": list(cohort.slide[held_out])}
    flags = {}
    for organ, paths in tests.items():
        with tempfile.TemporaryDirectory() as out:
            cli("", "predict", work / "model", *paths, "--out", out)
            flags[organ] = pd.read_csv(Path(out) / "tumours.csv").query("n_tissue > 0").unfamiliar.notna()
    return flagged(f"`predict`, trained on {(~held_out).sum()} mosaic slides", flags)


def run(work: Path) -> list[Row]:
    slides = {organ: organ_slides(work, organ) for organ in ORGANS}
    return [*by_organ(slides), through_predict(work, slides)]
