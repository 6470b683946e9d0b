"""Encoding, training and prediction at two sizes: time must follow the tissue, and memory hardly grow."""

import json
import math
import shutil
import uuid
from functools import partial
from pathlib import Path

import cscc_tf
from benchmarks.harness import Row, at_two_sizes, call, cli, mosaic
from benchmarks.predict import predicted, predicted_in_python, trained

OFF_GRID_MPP = 0.46  # as on many real scanners: every tile has to be resampled


def cohort_rows(work: Path, slides: int) -> list[Row]:
    cohort = mosaic("cohort", work / f"mosaic-{slides}", "--cases", slides) / "cohort.csv"
    cache, model, rows = work / f"cache-{uuid.uuid4().hex}", work / "model", []
    words = ("train", "risk", cohort, "--set", "tile.size=224", "--set", f"cache={cache}", "--overwrite")
    for state in ("cold", "warm"):
        row = cli(f"train risk, {slides} slides, {state}", *words, "--out", model)
        timings = json.loads((model / "run.json").read_text())["timings"]
        rows.append(row.noting(", ".join(f"{stage} {timings[stage]:.0f} s" for stage in list(timings)[:-1])))
    settings = cscc_tf.load_settings(None, {"tile.size": 224, "cache": cache})
    train = partial(cscc_tf.train, "risk", cohort, out=model, settings=settings, overwrite=True)
    rows.append(call(f"cscc_tf.train, {slides} slides, warm", train))
    rows.append(cli(f"predict, {slides} slides", "predict", model, cohort, "--out", cache / "out"))
    shutil.rmtree(cache)
    return rows


def slide_rows(work: Path, model: Path, tiles: int) -> list[Row]:
    slide = mosaic("slide", work / f"{tiles}.svs", "--side", math.isqrt(tiles), "--seed", 7)
    return [
        predicted(work, f"predict, {tiles:,} tiles", model, slide),
        predicted_in_python(work, f"cscc_tf.predict, at {OFF_GRID_MPP} µm", model, slide, OFF_GRID_MPP),
    ]


def run(work: Path) -> list[Row]:
    model = trained(work / "fast", mosaic("skin", work / "skin") / "cohort.csv")
    return [
        *at_two_sizes(partial(cohort_rows, work), 34, 335),
        *at_two_sizes(partial(slide_rows, work, model), 45**2, 142**2),
    ]
