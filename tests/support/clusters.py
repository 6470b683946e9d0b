"""Real Dask processes on loopback, and a stand-in for SLURM's `sbatch` and `scancel`."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LOOPBACK_ONLY = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]

# The job's id is its process group, which is what `scancel` ends.
SBATCH = """#!{python}
import pathlib, subprocess, sys, uuid
folder = pathlib.Path(__file__).parent
script = folder / f"job-{{uuid.uuid4().hex}}.sh"
script.write_text(pathlib.Path(sys.argv[-1]).read_text())
with script.with_suffix(".log").open("w") as log:
    job = subprocess.Popen(["bash", script], stdout=log, stderr=log, start_new_session=True)
(folder / f"{{job.pid}}.id").touch()
print("Submitted batch job", job.pid)
"""
SCANCEL = '#!/bin/bash\nkill -TERM -- "-$1"\n'


def wait_until(condition: Callable[[], object], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def stand_in_slurm(folder: Path) -> dict[str, str]:
    """Write `sbatch` and `scancel`, which run a job on this machine. Returns the variables that find them."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in {"sbatch": SBATCH.format(python=sys.executable), "scancel": SCANCEL}.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}


@dataclass(frozen=True)
class Scheduler:
    address: str
    process: subprocess.Popen
    workers: list[subprocess.Popen]


@contextmanager
def dask_scheduler(folder: Path, workers: int = 2) -> Iterator[Scheduler]:
    """A scheduler and worker processes as a user would start them. A killed worker stays dead."""
    folder.mkdir(parents=True, exist_ok=True)
    card, started = folder / "scheduler.json", []
    card.unlink(missing_ok=True)

    def start(program: str, *words: object) -> subprocess.Popen:
        command = [sys.executable, "-m", f"distributed.cli.{program}", *map(str, words), *LOOPBACK_ONLY]
        with (folder / f"{program}-{len(started)}.log").open("w") as log:
            environment = os.environ | {"PYTHONPATH": str(ROOT)}
            started.append(subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log))
        return started[-1]

    try:
        scheduler = start("dask_scheduler", "--port", 0, "--scheduler-file", card)
        wait_until(lambda: card.exists() and card.read_text().endswith("}"))
        address = json.loads(card.read_text())["address"]
        options = ["--nthreads", 1, "--no-nanny", "--memory-limit", 0, "--local-directory", folder]
        pool = [start("dask_worker", address, *options) for _ in range(workers)]
        wait_until(lambda: (folder / "dask_scheduler-0.log").read_text().count("Register worker") >= workers)
        yield Scheduler(address, scheduler, pool)
    finally:
        for process in started:
            process.send_signal(signal.SIGKILL)
            process.wait()
