"""The output folder of one command: who owns it, what can be resumed, and the record in run.json."""

import hashlib
import json
import platform
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from cohorts.errors import InputError
from cohorts.files import write_csv, write_json
from cscc_tf.core.settings import PLACEMENT, Settings, flatten

FORMAT = 1
WORK, LOCK, RECORD = ".work", ".lock", "run.json"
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


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(*parts: Any) -> str:
    """A short key for values that JSON, or `str`, can write."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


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
    with _exclusive(out):
        _claim(out, record, files, overwrite)
        run = Run(out, record)
        write_json(out / RECORD, record)
        run.work.mkdir(exist_ok=True)
        with run.timed("total"):
            yield run
        names = (str(path.relative_to(out)) for path in _contents(out))
        record["files"] = sorted(set(names) - set(record.get("kept", [])))
        write_json(out / RECORD, record | {"status": "done"})
        shutil.rmtree(run.work)


@contextmanager
def _exclusive(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(out / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {out}. Wait for it, or name another --out.") from None
    with held:
        yield


def _contents(out: Path) -> list[Path]:
    """The visible files under `out`, other than the record."""
    paths = (path for path in sorted(out.rglob("*")) if path.is_file() and path != out / RECORD)
    return [path for path in paths if not any(part.startswith(".") for part in path.relative_to(out).parts)]


def _claim(out: Path, record: dict[str, Any], inputs: list[Path], overwrite: bool) -> None:
    """Refuse a folder that holds something else, or clear an earlier run from it when asked to."""
    earlier = _earlier_record(out)
    if earlier is None:
        if any(not path.name.startswith(".") for path in out.iterdir()):
            raise InputError(f"{out} holds files that cscc did not write. Name a new or empty --out folder.")
        return
    written = set(earlier.get("files", []))
    # Files that the user has added since are theirs: never listed, so never removed.
    record["kept"] = earlier.get("kept", [])
    if earlier["status"] == "done":
        record["kept"] = [
            name for path in _contents(out) if (name := str(path.relative_to(out))) not in written
        ]
    own = [path for path in _contents(out) if str(path.relative_to(out)) not in record["kept"]]
    differences = _differences(earlier, record)
    if not differences and not overwrite:
        return
    if not overwrite and (own or any(path.is_file() for path in (out / WORK).rglob("*"))):
        raise InputError(
            f"{out} holds another run ({'; '.join(differences)}). "
            "Name another --out, or replace that run with --overwrite."
        )
    if clash := {path.resolve() for path in own} & {path.resolve() for path in inputs}:
        raise InputError(f"{min(clash)} is an input, and --overwrite would delete it. Name another --out.")
    for path in own:
        path.unlink()
    if (out / WORK).exists():
        shutil.rmtree(out / WORK)


def _earlier_record(out: Path) -> dict[str, Any] | None:
    try:
        earlier = json.loads((out / RECORD).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    ours = isinstance(earlier, dict) and {"command", "status", "settings", "inputs"} <= earlier.keys()
    return earlier if ours else None


def _differences(earlier: dict[str, Any], now: dict[str, Any], most: int = 5) -> list[str]:
    if earlier["command"] != now["command"]:
        return [f"it was `cscc {earlier['command']}`"]
    old, new = flatten(earlier["settings"]), flatten(now["settings"])
    found = [
        f"{key} was {old.get(key)}, now {new.get(key)}" if len(str(old.get(key))) < 60 else f"{key} changed"
        for key in sorted(old | new)
        if old.get(key) != new.get(key) and key.split(".")[0] not in PLACEMENT
    ]
    old, new = flatten(earlier["inputs"]), flatten(now["inputs"])
    found += [f"{key} changed" for key in sorted(old | new) if old.get(key) != new.get(key)]
    return found if len(found) <= most else [*found[:most], f"{len(found) - most} more differences"]
