"""WSInfer's time for a job, and the limits that imitate an older CPU."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks.harness import PEER_PYTHON, PEER_SIDE, SHARED, Row, is_asked_for, mosaic, process

AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
NO_BFLOAT16 = {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI"}


def wsinfer(name: str, slide: Path, tiles: int, passes: float = 1, **env: str) -> Row | None:
    """Its time per tile of `slide`, or of a smaller one with --peer-side, times `tiles` and `passes`."""
    if PEER_PYTHON is None:
        return None
    if side := os.environ.get(PEER_SIDE):
        slide = mosaic("slide", slide.with_name(f"peer-{side}.svs"), "--side", side)
    whole = process(name, PEER_PYTHON, SHARED / "tools" / "wsinfer_baseline.py", slide, env=env)
    found = json.loads(whole.note)
    note = f"{tiles:,} tiles x {found['ms_per_tile']:.0f} ms x {passes:g}"
    if found["tiles"] < tiles:
        name, note = f"{name} (scaled)", f"{note}; scaled from {found['tiles']:,} tiles, warm-up included"
    return Row(name, passes * tiles * found["ms_per_tile"] / 1000, whole.peak_mb, note=note)


def beside(peer: Callable[[], Row | None], cases: Mapping[str, Callable[[str], Row]]) -> list[Row]:
    """The peer and each case that is asked for, measured under its name."""
    rows = [measure(name) for name, measure in cases.items() if is_asked_for(name)]
    base = peer() if rows else None
    return [base, *(row.versus(base) for row in rows)] if base else rows
