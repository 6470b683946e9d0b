"""One run of a command: what it depends on, what it writes, and its record in run.json."""

import json
import platform
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.errors import InputError
from cohorts.files import write_csv, write_json
from cscc_tf.core.folder import RECORD, WORK, claim, discard_work, exclusive, visible_files
from cscc_tf.core.hashes import file_hash
from cscc_tf.core.settings import Settings

FORMAT = 1
LIBRARIES = (
    *("cscc-tf", "numpy", "pandas", "scipy", "statsmodels", "lifelines", "scikit-learn"),
    *("tensorflow", "keras", "keras-hub", "keras-tuner", "tensorflow-gnn", "openvino", "openslide-bin"),
)


@dataclass(frozen=True)
class Result:
    """What a command wrote. `tables` holds each CSV under its name without the suffix."""

    out: Path
    report: Path
    tables: dict[str, pd.DataFrame] = field(repr=False)
    excluded: pd.DataFrame = field(repr=False)
    summary: str = ""


@dataclass
class Run:
    """An open output folder. `work` keeps finished pieces across a kill; `record` goes to run.json."""

    out: Path
    record: dict[str, Any]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    exclusions: dict[str, str] = field(default_factory=dict)

    @property
    def work(self) -> Path:
        return self.out / WORK

    @property
    def excluded(self) -> pd.DataFrame:
        return pd.DataFrame(self.exclusions.items(), columns=["slide", "reason"])

    def exclude(self, slide: str, reason: str) -> None:
        self.exclusions[slide] = reason

    def table(self, name: str, frame: pd.DataFrame) -> None:
        """Write `name`.csv."""
        self.tables[name] = frame
        write_csv(frame, self.out / f"{name}.csv")

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.record["timings"][stage] = round(time.perf_counter() - start, 3)

    def finish(self, summary: str = "") -> Result:
        """Write excluded.csv and return the result, once report.html is written."""
        write_csv(self.excluded, self.out / "excluded.csv")
        return Result(self.out, self.out / "report.html", self.tables, self.excluded, summary)


@contextmanager
def open_run(
    out: Path,
    command: str,
    settings: Settings,
    inputs: Mapping[str, Any],
    *,
    overwrite: bool = False,
) -> Iterator[Run]:
    """Claim `out` for a run, or resume the same run there.

    `inputs` names all that the result depends on besides the settings: arguments and hashes of
    content. A `Path` value stands for that file's content. `run.work` goes when the run succeeds.
    """
    out = Path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder with --out.")
    files = [value for value in inputs.values() if isinstance(value, Path)]
    hashed = {name: file_hash(value) if isinstance(value, Path) else value for name, value in inputs.items()}
    record = {
        "format": FORMAT,
        "command": command,
        "status": "running",
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": settings.seed,
        "settings": settings.model_dump(mode="json"),
        "inputs": json.loads(json.dumps(hashed, default=str)),
        "versions": {"python": platform.python_version()} | {name: version(name) for name in LIBRARIES},
        "timings": {},
    }
    with exclusive(out):
        record["kept"] = claim(out, record, files, overwrite)
        run = Run(out, record)
        write_json(out / RECORD, record)
        run.work.mkdir(exist_ok=True)
        with run.timed("total"):
            yield run
        written = sorted(visible_files(out).difference(record["kept"]))
        write_json(out / RECORD, record | {"status": "done", "files": written})
        discard_work(out)
