"""Returns the result of a finished run when its command is given again and nothing at all has changed.

This asks more than resuming does: the same arguments, settings, code and libraries, input files that have
not been touched, and every output as it was written. In any doubt the run is repeated.
"""

import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import pandas as pd

from cohorts.files import column_types, read_csv
from cscc_tf.core.environment import SIBLING_PACKAGES
from cscc_tf.core.folder import earlier_record
from cscc_tf.core.hashes import digest, file_hash
from cscc_tf.core.progress import console
from cscc_tf.core.result import Result
from cscc_tf.core.resuming import RunJson
from cscc_tf.core.settings import Settings

Arguments = ParamSpec("Arguments")

RESULT = "result"
# Stands for the output folder in a stored summary, since a model's folder must name no path.
OUT = "{out}"
HASHED_BELOW_BYTES = 16 * 2**20


def _software() -> str:
    """A digest of cscc-tf's own files, which change without its version, and of every library's version."""
    root = Path(__file__).resolve().parents[2]
    files = (path for package in ("cscc_tf", *SIBLING_PACKAGES) for path in (root / package).rglob("*.*"))
    own = sorted(file_hash(path) for path in files if path.suffix != ".pyc" and path.is_file())
    installed = {path.name for folder in sys.path for path in Path(folder).glob("*.dist-info")}
    return digest(sys.version, own, sorted(installed))


# Taken on import, so that it describes the code that is running.
SOFTWARE = _software()


@dataclass(frozen=True)
class Call:
    """A command in progress: its `out` as given, and a digest of its arguments and the software."""

    out: str
    arguments: str
    overwrite: bool


class _Unchanged(Exception):
    """Carries the earlier result out of `open_run`, past the body of the command."""


_call: ContextVar[Call | None] = ContextVar("call", default=None)


def not_repeated(command: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let a command return its earlier result. It must give `open_run` all that it reads before its work."""

    @wraps(command)
    def once(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        bound = inspect.signature(command).bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        given.update(settings=given["settings"] or Settings(), watch=None)  # a watcher changes no result
        overwrite, out = given.pop("overwrite"), given["out"]
        arguments = digest(SOFTWARE, command.__name__, Path(out).resolve(), _state(given))
        token = _call.set(Call(str(out), arguments, overwrite))
        try:
            return command(*args, **kwargs)
        except _Unchanged as found:
            return found.args[0]
        finally:
            _call.reset(token)

    return once


def stop_if_unchanged(out: Path, inputs: Mapping[str, Any], reads: Iterable[Path] = ()) -> str | None:
    """End the command with the result in `out`, if that is whole and nothing has changed.

    Otherwise return a digest of all that the result depends on, or None if the command is always repeated.
    """
    if not (call := _call.get()):
        return None
    key = digest(call.arguments, _state(inputs), [_stamp(path) for path in reads])
    record = None if call.overwrite else earlier_record(out)
    if record and record["status"] == "done" and (result := _stored_result(out, record, key, call)):
        console.print(f"Nothing has changed since the run of {record['started']}. --overwrite repeats it.")
        raise _Unchanged(result)
    return key


def _stored_result(out: Path, record: RunJson, key: str, call: Call) -> Result | None:
    stored, hashes = record.get(RESULT), record.get("sha256", {})
    if not stored or stored["key"] != digest(key, stored["summary"], stored["tables"]):
        return None
    needed = {"report.html", *(f"{name}.csv" for name in stored["tables"])}
    if needed - hashes.keys() or not all(_has(out / name, expected) for name, expected in hashes.items()):
        return None
    return Result(
        out,
        out / "report.html",
        {name: read_csv(out / f"{name}.csv", types) for name, types in stored["tables"].items()},
        pd.DataFrame(columns=["slide", "reason"]),
        stored["summary"].replace(OUT, call.out),
        out / "excluded.csv" if "excluded.csv" in hashes else None,
    )


def note_result(record: RunJson, key: str | None, result: Result) -> None:
    """Keep in run.json what the files do not say. Slides that were left out deserve another try."""
    if (call := _call.get()) and key and result.excluded.empty:
        summary = result.summary.replace(f": {call.out}", f": {OUT}")
        tables = {name: column_types(frame) for name, frame in result.tables.items()}
        record[RESULT] = {"key": digest(key, summary, tables), "summary": summary, "tables": tables}


def _has(path: Path, content_hash: str) -> bool:
    return path.is_file() and file_hash(path) == content_hash


def _state(value: Any) -> Any:
    """An argument or a setting, with the present state of each file that it names."""
    if isinstance(value, Settings):
        return _state(value.model_dump())
    if isinstance(value, Mapping):
        return [(str(name), _state(each)) for name, each in value.items()]
    if isinstance(value, list | tuple):
        return [_state(each) for each in value]
    if isinstance(value, pd.DataFrame):
        return hashlib.sha256(value.to_csv().encode()).hexdigest(), list(map(repr, value.dtypes))
    # Unlike Path.is_file, this takes text of any length.
    if isinstance(value, str | Path) and os.path.isfile(value):  # noqa: PTH113
        path = Path(value)
        return str(value), file_hash(path) if path.stat().st_size < HASHED_BELOW_BYTES else _stamp(path)
    return str(value) if isinstance(value, str | Path) else repr(value)


def _stamp(path: Path) -> tuple[object, ...]:
    """The change time moves with every write, even when the modification time is set back."""
    try:
        state = path.stat()
    except OSError:
        return (path,)
    return path, state.st_size, state.st_mtime_ns, state.st_ctime_ns
