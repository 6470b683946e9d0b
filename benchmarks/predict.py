"""Slide to risk call, whole process and cold cache, beside WSInfer's two passes. About an hour."""

import json
import shutil
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import cscc_tf
from benchmarks.harness import Row, call, cli, is_asked_for, mosaic
from benchmarks.support.weak_screen import REDUCTION, REJECTED
from benchmarks.support.wsinfer import AVX2, beside, wsinfer
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.methods.cscc_net.precision import choose_precision
from cscc_tf.networks.engine import encode
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.tiles import open_tiles

PEER_PASSES = 1.27  # the area model on every tile, then the risk model on the 27% that are ROI
EXACT = ("--set", "precision=float32")
NO_SCREEN = ("--set", "risk.screen=false")
SIDE = 40
FINE_TUNED = (
    "recipe=paper",
    "risk.folds=1",
    "epochs=1",
    "finetune.batch_size=8",
    "stain.scope=slide",
    "risk.screen=false",
)


def trained(out: Path, cohort: Path, *settings: str) -> Path:
    if not (out / "model.json").exists():
        cli("", "train", "risk", cohort, "--out", out, *(f"--set={setting}" for setting in settings))
    return out


def outcome(out: Path) -> str:
    """The call in a finished `predict`, and the work that it took."""
    counts = json.loads((out / "run.json").read_text())["tiles"]
    tumour = pd.read_csv(out / "tumours.csv").iloc[0]
    precision = next(name for name in ("int8", "bfloat16", "float32") if name in counts)
    return (
        f"{tumour.call} ({tumour.score:.3f}), {precision}; {counts['tissue']} tiles, "
        f"{counts['screened']} skipped, {counts['roi']} selected, {counts['rescored']} rescored"
    )


def predicted(work: Path, name: str, model: Path, slide: Path, *options: str, **env: str) -> Row:
    out = work / "runs" / uuid.uuid4().hex
    row = cli(name, "predict", model, slide, "--out", out, *options, env=env | {"CSCC_CACHE": f"{out}-cache"})
    return row.noting(outcome(out))


def predicted_in_python(work: Path, name: str, model: Path, slide: Path, mpp: float | None = None) -> Row:
    out = work / "runs" / uuid.uuid4().hex
    settings = cscc_tf.load_settings(None, {"cache": f"{out}-cache"})
    row = call(name, lambda: cscc_tf.predict(model, slide, out=out, mpp=mpp, settings=settings))
    return row.noting(outcome(out))


def cohort_agreement(work: Path, model: Path, cohort: Path) -> list[Row]:
    """How many calls of a whole cohort are the same with every tile in float32."""
    rows, calls = [], []
    for name, options in (("float32", EXACT), ("default", ())):
        out = work / "runs" / uuid.uuid4().hex
        rows.append(cli(f"mosaic cohort, {name}", "predict", model, cohort, "--out", out, *options))
        calls.append(pd.read_csv(out / "tumours.csv").call)
    exact, default = rows
    return [exact, default.noting(f"{calls[0].eq(calls[1]).sum()} of {len(calls[0])} calls equal float32's")]


def with_weaker_screen(model: Path, slide: Path) -> Path:
    """A copy of the model whose screen costs and skips what the mosaic cohort's does."""
    loaded = CompiledNetworks.load(model)
    size = loaded.spec.size // REDUCTION
    engine = loaded.passes[0][0].engine(size, choose_precision(loaded, "auto"), many=True)
    with open_tiles(SlideSource(slide), loaded.spec) as tiled:
        features = encode(engine, partial(tiled.read, size=size), np.arange(len(tiled)))
    threshold = float(np.quantile(loaded.heads["screen"].logits(features), REJECTED * (2 - PEER_PASSES)))
    copy = shutil.copytree(model, model.with_name("weaker-screen"), dirs_exist_ok=True)
    record = json.loads((copy / "model.json").read_text())
    record["screen"] |= {"threshold": threshold, "size": size}
    (copy / "model.json").write_text(json.dumps(record))
    return copy


def run(work: Path) -> list[Row]:
    skin = mosaic("skin", work / "skin") / "cohort.csv"
    slide, model = mosaic("slide", work / "20x.svs", "--side", SIDE), trained(work / "fast", skin)
    # These are built only for the cases that are asked for.
    fine = partial(mosaic, "slide", work / "40x.svs", "--side", SIDE, "--mpp", 0.25)
    two, predict = partial(trained, work / "paper", skin, *FINE_TUNED), partial(predicted, work)
    cases: dict[str, Callable[[str], Row]] = {
        "default settings": lambda name: predict(name, model, slide),
        "40x (the peer reads the 20x copy)": lambda name: predict(name, model, fine()),
        "two fine-tuned networks, no screen": lambda name: predict(name, two(), slide),
        "no screen": lambda name: predict(name, model, slide, *NO_SCREEN),
        f"screen rejecting {REJECTED:.0%}": lambda name: predict(
            name, with_weaker_screen(model, slide), slide
        ),
        "cscc_tf.predict": lambda name: predicted_in_python(work, name, model, slide),
        "all tiles in float32": lambda name: predict(name, model, slide, *EXACT),
        "two fine-tuned networks, float32": lambda name: predict(name, two(), slide, *EXACT),
    }
    peer = partial(wsinfer, slide=slide, tiles=SIDE**2, passes=PEER_PASSES)
    rows = beside(partial(peer, "WSInfer"), cases)
    rows += beside(
        partial(peer, "WSInfer on AVX2", **AVX2),
        {"on AVX2": lambda name: predict(name, model, slide, **AVX2)},
    )
    if is_asked_for("mosaic cohort"):
        cohort = mosaic("cohort", work / "mosaic") / "cohort.csv"
        rows += cohort_agreement(work, trained(work / "colon", cohort, "tile.size=224"), cohort)
    return rows
