"""A whole study with a cold cache, report included, beside one pass of WSInfer over its tiles; and `demo`.

CSCC_STUDY names the folder of a `mosaic.py study` cohort to use, if one is already built. About 90 minutes.
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, is_asked_for, mosaic, process
from benchmarks.support.weak_screen import REJECTED
from benchmarks.support.wsinfer import AVX2, NO_BFLOAT16, beside, wsinfer
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.tiles import TileSpec, open_tiles

SIDE = 32
GRADE = ("--outcome", "metastasis", "--classes", "0,1")


def cold(work: Path, *words: object, module: str = "cscc_tf", **env: str) -> partial[Row]:
    """A case that runs `cscc WORDS` with an empty cache."""
    return partial(_cold, work, words, module, env)


def _cold(work: Path, words: tuple[object, ...], module: str, env: dict[str, str], name: str) -> Row:
    out = Path(tempfile.mkdtemp(dir=work))
    with tempfile.TemporaryDirectory(dir=work) as cache:
        row = process(
            name, sys.executable, "-m", module, *words, "--out", out, env=env | {"CSCC_CACHE": cache}
        )
        files = [path for path in Path(cache, "features").rglob("*.npy") if ".tiles." not in path.name]
        counts = pd.Series([len(np.load(path, "r")) for path in files])
        shrunken = np.array(["px." in str(path.relative_to(cache)) for path in files])
    timings = json.loads((out / "run.json").read_bytes())["timings"]
    stages = ", ".join(f"{stage} {seconds:.0f} s" for stage, seconds in timings.items() if stage != "total")
    return row.noting(
        f"{counts[~shrunken].sum():,} tiles encoded, {counts[shrunken].sum():,} shrunken; {stages}; "
        f"{row.cpu_seconds / row.seconds:.2f} cores busy"
    )


def run(work: Path) -> list[Row]:
    folder = Path(os.environ.get("CSCC_STUDY") or mosaic("study", work / "cohort", "--side", SIDE))
    table, first = folder / "cohort.csv", work / "first.svs"
    first.unlink(missing_ok=True)
    first.symlink_to((folder / "S00.svs").absolute())
    with open_tiles(SlideSource(first), TileSpec()) as tiled:
        tiles = len(tiled) * len(pd.read_csv(table))
    risk, grade = (("validate", task, table, "--split", "centre") for task in ("risk", "grade"))
    cases = {
        "risk, default": cold(work, *risk),
        "risk, bfloat16 disabled": cold(work, *risk, **NO_BFLOAT16),
        f"risk, screen rejecting {REJECTED:.0%}": cold(work, *risk, module="benchmarks.support.weak_screen"),
        "grade, default": cold(work, *grade, *GRADE),
    }
    demo = "cscc demo, without bfloat16"
    return [
        *beside(partial(wsinfer, "WSInfer", first, tiles), cases),
        *beside(
            partial(wsinfer, "WSInfer on AVX2", first, tiles, **AVX2),
            {"risk on AVX2": cold(work, *risk, **AVX2)},
        ),
        *([cold(work, "demo", **NO_BFLOAT16)(demo)] if is_asked_for(demo) else []),
    ]
