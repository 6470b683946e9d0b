"""Slide to risk call, whole process and cold cache, beside WSInfer's two passes. About an hour."""

import json
import shutil
import uuid
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import cscc_tf
from benchmarks.harness import PEER_PYTHON, SHARED, Row, call, cli, mosaic, process
from cscc_tf.methods.cscc_net.model import CompiledNetworks
from cscc_tf.methods.cscc_net.precision import choose_precision
from cscc_tf.networks.engine import encode
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.tiles import open_tiles

PEER_PASSES = 1.27  # the area model on every tile, then the risk model on the 27% that are ROI
EXACT = ("--set", "precision=float32")
NO_SCREEN = ("--set", "risk.screen=false")
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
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
    """Whether the shortcuts change any call of a whole cohort."""
    rows, calls = [], []
    for name, options in (("float32", EXACT), ("default", ())):
        out = work / "runs" / uuid.uuid4().hex
        rows.append(cli(f"mosaic cohort, {name}", "predict", model, cohort, "--out", out, *options))
        calls.append(pd.read_csv(out / "tumours.csv").call)
    exact, default = rows
    return [exact, default.noting(f"{calls[0].eq(calls[1]).sum()} of {len(calls[0])} calls equal float32's")]


def wsinfer(name: str, slide: Path, **env: str) -> Row | None:
    if PEER_PYTHON is None:
        return None
    whole = process(name, PEER_PYTHON, SHARED / "tools" / "wsinfer_baseline.py", slide, env=env)
    found = json.loads(whole.note)
    seconds = PEER_PASSES * found["tiles"] * found["ms_per_tile"] / 1000
    note = f"{found['tiles']} tiles x {found['ms_per_tile']:.0f} ms x {PEER_PASSES}"
    return Row(name, seconds, whole.peak_mb, note=note)


def beside(peer: Row | None, *rows: Row) -> list[Row]:
    return [peer, *(row.versus(peer) for row in rows)] if peer else list(rows)


def with_weaker_screen(model: Path, slide: Path, rejected: float) -> Path:
    """A copy of the model whose screen skips only this share of the slide's unselected tiles."""
    loaded = CompiledNetworks.load(model)
    screen = loaded.record.screen
    assert screen is not None
    engine = loaded.passes[0][0].engine(screen.size, choose_precision(loaded, "auto"))
    with open_tiles(SlideSource(slide), loaded.spec) as tiled:
        features = encode(engine, partial(tiled.read, size=screen.size), np.arange(len(tiled)))
    threshold = float(np.quantile(loaded.heads["screen"].logits(features), rejected * (2 - PEER_PASSES)))
    copy = shutil.copytree(model, model.with_name("weaker-screen"), dirs_exist_ok=True)
    record = json.loads((copy / "model.json").read_text())
    record["screen"]["threshold"] = threshold
    (copy / "model.json").write_text(json.dumps(record))
    return copy


def run(work: Path) -> list[Row]:
    skin = mosaic("skin", work / "skin") / "cohort.csv"
    slide = mosaic("slide", work / "20x.svs", "--side", 40)
    fine = mosaic("slide", work / "40x.svs", "--side", 40, "--mpp", 0.25)
    model, two = trained(work / "fast", skin), trained(work / "paper", skin, *FINE_TUNED)
    cohort = mosaic("cohort", work / "mosaic") / "cohort.csv"
    colon = trained(work / "colon", cohort, "tile.size=224")
    rejected = json.loads((colon / "model.json").read_text())["screen"]["rejected"]
    weaker, predict = with_weaker_screen(model, slide, rejected), partial(predicted, work)
    return [
        *beside(
            wsinfer("WSInfer", slide),
            predict("default", model, slide),
            predict("default, 40x (the peer reads the 20x copy)", model, fine),
            predict("two fine-tuned networks, no screen", two, slide),
            predict("no screen", model, slide, *NO_SCREEN),
            predict(f"screen rejecting {rejected:.0%}, as on the mosaic cohort", weaker, slide),
            predicted_in_python(work, "cscc_tf.predict", model, slide),
            predict("float32, no screen", model, slide, *EXACT),
            predict("two fine-tuned networks, float32", two, slide, *EXACT),
        ),
        *beside(wsinfer("WSInfer on AVX2", slide, **AVX2), predict("default on AVX2", model, slide, **AVX2)),
        *cohort_agreement(work, colon, cohort),
    ]
