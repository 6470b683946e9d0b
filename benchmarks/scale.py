"""Encoding, training and prediction at two sizes: time must follow the tissue, and memory hardly grow."""

import json
import shutil
import uuid
from pathlib import Path

import pandas as pd

import cscc_tf
from benchmarks.harness import Row, call, cli, mosaic
from benchmarks.predict import predicted, trained


def training(work: Path, cohort: Path) -> list[Row]:
    cache, rows = work / f"cache-{uuid.uuid4().hex}", []
    words = ("train", "risk", cohort, "--set", "tile.size=224", "--set", f"cache={cache}", "--overwrite")
    slides = len(pd.read_csv(cohort))
    for state in ("cold", "warm"):
        row = cli(f"train risk, {slides} slides, {state}", *words, "--out", work / "model")
        timings = json.loads((work / "model" / "run.json").read_text())["timings"]
        rows.append(row.noting(", ".join(f"{stage} {timings[stage]:.0f} s" for stage in list(timings)[:-1])))
    settings = cscc_tf.load_settings(None, {"tile.size": 224, "cache": cache})
    again = lambda: cscc_tf.train("risk", cohort, out=work / "model", settings=settings, overwrite=True)  # noqa: E731
    rows.append(call(f"train risk, {slides} slides, warm, Python API", again))
    rows.append(cli(f"predict, {slides} slides", "predict", work / "model", cohort, "--out", cache / "out"))
    shutil.rmtree(cache)
    return rows


def run(work: Path) -> list[Row]:
    rows = []
    for cases in (34, 335):
        rows += training(work, mosaic("cohort", work / f"mosaic-{cases}", "--cases", cases) / "cohort.csv")
    model = trained(work / "fast", mosaic("skin", work / "skin") / "cohort.csv")
    for side in (45, 142):
        slide = mosaic("slide", work / f"{side}.svs", "--side", side, "--seed", 7)
        rows.append(predicted(work, f"predict, {side * side:,} tiles", model, slide))
    return rows
