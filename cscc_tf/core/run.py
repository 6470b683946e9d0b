"""One run of a command: what it depends on, what it writes, and its record in run.json."""

import json
import platform
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.errors import InputError
from cohorts.files import write_csv, write_json
from cohorts.ledger import open_ledgers
from cohorts.locks import locked
from cscc_tf.core.device_log import on_device_used
from cscc_tf.core.folder import EXCLUDED_HASH, RECORD, WORK, claim, complete, open_ledger
from cscc_tf.core.hashes import file_hash
from cscc_tf.core.progress import console, progress
from cscc_tf.core.repeating import note_result, stop_if_unchanged
from cscc_tf.core.result import Result
from cscc_tf.core.settings import Settings
from cscc_tf.core.sharing import shareable_settings, write_excluded

FORMAT = 1
# What the console calls a stage while no step of it has a bar.
STAGES = {
    "cohort": "Drawing the synthetic slides",
    "encoding": "Preparing the slides and the encoder",
    "training": "Training",
    "compiling": "Compiling the model",
    "calibrating": "Calibrating reduced precision",
    "scoring": "Scoring",
    "statistics": "Computing statistics",
    "report": "Writing the report",
}
LIBRARIES = (
    *("cscc-tf", "numpy", "pandas", "scipy", "statsmodels", "lifelines", "scikit-learn"),
    *("tensorflow", "keras", "keras-hub", "keras-tuner", "tensorflow-gnn", "openvino", "openslide-bin"),
)


@dataclass
class Run:
    """An open output folder. `work` keeps finished pieces across a kill; `record` goes to run.json."""

    out: Path
    record: dict[str, Any]
    cache: Path
    shareable: bool = False
    repeat_key: str | None = None
    nested: bool = False
    """Whether it is part of another run, which then speaks of the devices."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    exclusions: dict[str, str] = field(default_factory=dict)
    _devices_shown: set[str] = field(default_factory=set)
    _record_lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def work(self) -> Path:
        return self.out / self.record["work"]

    @property
    def excluded(self) -> pd.DataFrame:
        return pd.DataFrame(self.exclusions.items(), columns=["slide", "reason"])

    def exclude(self, slide: str, reason: str) -> None:
        self.exclusions[slide] = reason

    def table(self, name: str, frame: pd.DataFrame) -> None:
        """Write `name`.csv."""
        self.tables[name] = frame
        write_csv(frame, self.out / f"{name}.csv")

    def add_device(self, name: str) -> None:
        """Name a device on the console and in run.json, the first time that it is used."""
        with self._record_lock:
            if name not in self._devices_shown and not self.nested:
                self._devices_shown.add(name)
                console.print(f"Running on {name}.")
            if name not in self.record["devices"]:
                self.record["devices"].append(name)
                write_json(self.out / RECORD, self.record)

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        with progress(STAGES[stage]) if stage in STAGES else nullcontext():
            yield
        self.record["timings"][stage] = round(time.perf_counter() - start, 3)

    def finish(self, summary: str = "") -> Result:
        """Write excluded.csv and return the result, once report.html is written."""
        path: Path | None
        if not self.shareable:
            write_csv(self.excluded, path := self.out / "excluded.csv")
        elif path := write_excluded(
            self.excluded, self.out, self.record.pop(EXCLUDED_HASH, None), self.cache
        ):
            self.record[EXCLUDED_HASH] = file_hash(path)
        result = Result(self.out, self.out / "report.html", self.tables, self.excluded, summary, path)
        note_result(self.record, self.repeat_key, result)
        return result


@contextmanager
def open_run(
    out: Path,
    command: str,
    settings: Settings,
    inputs: Mapping[str, Any],
    *,
    overwrite: bool = False,
    reads: Iterable[Path] = (),
    shareable: bool = False,
) -> Iterator[Run]:
    """Claim `out` for a run, or resume the same run there.

    `inputs` names all that the result depends on besides the settings: arguments and hashes of
    content. A `Path` value stands for that file's content. `run.work` goes when the run succeeds.
    `reads` names further input files, such as slides, which `overwrite` must not remove.
    A `shareable` folder, such as a model's, gets no id or path: those go beside it or are withheld.
    A `not_repeated` command ends here if its finished run is in `out` and nothing has changed.
    """
    out = Path(out)
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Name a folder with --out.")
    repeat_key = stop_if_unchanged(out, inputs, reads := list(reads))
    files = [*reads, *_files_named_in(settings), *(v for v in inputs.values() if isinstance(v, Path))]
    hashed = {name: file_hash(value) if isinstance(value, Path) else value for name, value in inputs.items()}
    record = {
        "format": FORMAT,
        "command": command,
        "status": "running",
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "seed": settings.seed,
        "settings": shareable_settings(settings) if shareable else settings.model_dump(mode="json"),
        "inputs": json.loads(json.dumps(hashed, default=str)),
        "versions": _versions(),
        "devices": [],
        # A name of its own keeps this run apart from any other content of the hidden folder.
        "work": f"{WORK}/{uuid.uuid4().hex}",
        "timings": {},
    }
    busy = f"Another run is writing to {out}. Wait for it, or name another --out."
    with locked(out, busy), open_ledger(out, shareable=shareable) as ledger:
        claim(ledger, record, files, overwrite)
        run = Run(out, record, settings.cache_folder, shareable, repeat_key, nested=len(open_ledgers) > 1)
        run.work.mkdir(parents=True, exist_ok=True)
        with run.timed("total"), on_device_used(run.add_device):
            yield run
        complete(ledger, record)


def _files_named_in(settings: Settings) -> list[Path]:
    named = [Path(str(name)).expanduser() for name in (settings.backbone, settings.stain.reference) if name]
    return [*named, *(file for path in named for file in path.glob("*.keras"))]


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found
