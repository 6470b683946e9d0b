"""Measuring a whole process or a Python call."""

import gc
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cscc_tf

SHARED = Path(__file__).resolve().parents[2] / "shared"
# A Python with torch, wsinfer and torch_geometric; rows that need a peer are left out without it.
PEER_PYTHON = os.environ.get("CSCC_PEER_PYTHON")
# Set by --case and --peer-side, so that they reach each benchmark's own process.
CASES, PEER_SIDE = "CSCC_BENCHMARK_CASES", "CSCC_PEER_SIDE"


@dataclass(frozen=True)
class Row:
    """One measurement. `ratio` is how many times faster it is than what `against` names."""

    name: str
    seconds: float
    peak_mb: float | None = None
    ratio: float | None = None
    against: str = ""
    note: str = ""
    growth: str = ""
    cpu_seconds: float = 0.0

    def grown_from(self, small: "Row", job: float) -> "Row":
        """Compare with the same case at a size `job` times smaller."""
        growth = f"{job:.1f}x the job: {self.seconds / small.seconds:.1f}x time"
        if self.peak_mb and small.peak_mb:
            growth += f", {self.peak_mb / small.peak_mb:.1f}x memory"
        if self.seconds > job * small.seconds:
            growth += " (grows faster than its job)"
        return replace(self, growth=growth)

    def versus(self, peer: "Row") -> "Row":
        return replace(self, ratio=peer.seconds / self.seconds, against=peer.name)

    def noting(self, note: str) -> "Row":
        return replace(self, note=note)


def process(name: str, *argv: object, env: dict[str, str] | None = None) -> Row:
    """Wall time and peak memory of a command, start-up included. `note` is its last line of output."""
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("w+") as peak:
        # A child's peak counts its parent's memory at the fork, so a small go-between starts it.
        between = (
            "import resource, subprocess, sys; code = subprocess.call(sys.argv[2:]); "
            "used = resource.getrusage(resource.RUSAGE_CHILDREN); "
            "print(used.ru_maxrss, used.ru_utime + used.ru_stime, file=open(sys.argv[1], 'w'), flush=True); "
            "sys.exit(code)"
        )
        command = [sys.executable, "-S", "-c", between, peak.name, *map(str, argv)]
        start = time.perf_counter()
        done = subprocess.run(command, stdout=output, stderr=subprocess.PIPE, env=os.environ | (env or {}))
        seconds = time.perf_counter() - start
        if done.returncode not in (0, 3):
            raise RuntimeError(f"{name} failed:\n{done.stderr.decode()}")
        output.seek(0)
        (kilobytes, cpu), last = map(float, peak.read().split()), ["", *output.read().splitlines()][-1]
        return Row(name, seconds, kilobytes / 1024, note=last, cpu_seconds=cpu)


def cli(name: str, *words: object, env: dict[str, str] | None = None) -> Row:
    """Measure `cscc WORDS`."""
    return process(name, sys.executable, "-m", "cscc_tf", *words, env=env).noting("")


def call(name: str, function: Callable[[], object]) -> Row:
    """Wall time of a call in this process."""
    gc.collect()  # or it may pay for the garbage of earlier calls
    start = time.perf_counter()
    function()
    return Row(name, time.perf_counter() - start)


def both_ways(
    name: str, command: str, *arguments: Any, changes: Mapping[str, Any] | None = None, **options: Any
) -> list[Row]:
    """`cscc COMMAND`, then its function, with these `changes` of settings. A list repeats an option.

    Each way has its own folder in the `cache`, so neither gains from the other's work.
    """
    changes = changes or {}
    for_cli, for_python = (
        {**changes, "cache": changes["cache"] / way} if "cache" in changes else changes
        for way in ("cli", "python")
    )
    words = [f"--set={key}={value}" for key, value in for_cli.items()]
    for key, value in options.items():
        repeats = (
            value if isinstance(value, list) else [",".join(value) if isinstance(value, tuple) else value]
        )
        option = (key.removesuffix("s") if isinstance(value, list) else key).replace("_", "-")
        words += [f"--{option}" if each is True else f"--{option}={each}" for each in repeats]
    function, settings = getattr(cscc_tf, command), cscc_tf.load_settings(None, for_python)
    return [
        cli(f"cscc {command}, {name}", command, *arguments, *words, "--overwrite"),
        call(
            f"cscc_tf.{command}, {name}",
            lambda: function(*arguments, **options, settings=settings, overwrite=True),
        ),
    ]


def is_asked_for(case: str) -> bool:
    """Whether the case's name holds one of the texts of --case. Without that option, every case runs."""
    return any(text in case for text in os.environ.get(CASES, "").split("\n"))


def at_two_sizes(measure: Callable[[int], Sequence[Row]], small: int, large: int) -> list[Row]:
    """The rows of `measure(small)`, then those of `measure(large)` with how each has grown."""
    before, after = measure(small), measure(large)
    return [*before, *(row.grown_from(base, large / small) for base, row in zip(before, after, strict=True))]


def chosen_at_two_sizes(cases: Mapping[str, tuple[Callable[[int], Sequence[Row]], int]]) -> list[Row]:
    """Each case that is asked for, at its size and at ten times that."""
    chosen = [own for case, own in cases.items() if is_asked_for(case)]
    return [row for measure, size in chosen for row in at_two_sizes(measure, size, 10 * size)]


def mosaic(kind: str, out: Path, *options: object) -> Path:
    """Build a cohort or a slide from the public test data, once."""
    if not out.exists():
        tool = SHARED / "tools" / "mosaic.py"
        subprocess.run([sys.executable, tool, kind, out, *map(str, options)], check=True)
    return out
