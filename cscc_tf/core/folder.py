"""Whose an output folder is: what a run may resume there, what it may remove, and what it must leave."""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from cohorts.errors import InputError
from cscc_tf.core.settings import PLACEMENT, flatten

WORK, DISCARDED, LOCK, RECORD = ".work", ".discarded", ".lock", "run.json"
DIFFERENCES_NAMED = 5

Record = dict[str, Any]


@contextmanager
def exclusive(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(out / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another run is writing to {out}. Wait for it, or name another --out.") from None
    with held:
        yield


def visible_files(out: Path) -> set[str]:
    """The files under `out`, relative to it, other than the record and hidden ones."""
    names = (path.relative_to(out) for path in out.rglob("*") if path.is_file())
    return {str(name) for name in names if not any(part.startswith(".") for part in name.parts)} - {RECORD}


def discard_work(out: Path) -> None:
    """Renamed first, so that a kill cannot leave half of a piece that is marked as finished."""
    shutil.rmtree(out / DISCARDED, ignore_errors=True)
    if (out / WORK).exists():
        shutil.rmtree((out / WORK).rename(out / DISCARDED))


def claim(out: Path, record: Record, inputs: Collection[Path], overwrite: bool) -> list[str]:
    """Refuse a folder that holds something else, or clear an earlier run from it when asked to.

    Returns the files that the user has added since a run finished. They are never listed, so never removed.
    """
    earlier = _earlier_record(out)
    if earlier is None:
        if any(not path.name.startswith(".") for path in out.iterdir()):
            raise InputError(f"{out} holds files that cscc did not write. Name a new or empty --out folder.")
        # `rm out/*` leaves the hidden folder, and nothing says any more which inputs it came from.
        discard_work(out)
        return []
    present, done = visible_files(out), earlier["status"] == "done"
    kept = sorted(present - set(earlier.get("files", []))) if done else earlier.get("kept", [])
    own = [out / name for name in present.difference(kept)]
    differences = _differences(earlier, record)
    if not differences and not overwrite:
        return kept
    if not overwrite and (own or any(path.is_file() for path in (out / WORK).rglob("*"))):
        raise InputError(
            f"{out} holds another run ({'; '.join(differences)}). "
            "Name another --out, or replace that run with --overwrite."
        )
    if clash := {path.resolve() for path in own} & {path.resolve() for path in inputs}:
        raise InputError(f"{min(clash)} is an input, and --overwrite would delete it. Name another --out.")
    discard_work(out)
    _remove(own, out)
    return kept


def _remove(files: Collection[Path], out: Path) -> None:
    """The files, and the folders under `out` that this empties."""
    for path in files:
        path.unlink()
        with suppress(OSError):
            for folder in path.relative_to(out).parents[:-1]:
                (out / folder).rmdir()


def _earlier_record(out: Path) -> Record | None:
    try:
        earlier = json.loads((out / RECORD).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    ours = isinstance(earlier, dict) and {"command", "status", "settings", "inputs"} <= earlier.keys()
    return earlier if ours else None


def _differences(earlier: Record, now: Record) -> list[str]:
    if earlier["command"] != now["command"]:
        return [f"it was `cscc {earlier['command']}`"]

    def changes(part: str) -> list[tuple[str, Any, Any]]:
        old, new = flatten(earlier.get(part, {})), flatten(now[part])
        return [
            (key, old.get(key), new.get(key)) for key in sorted(old | new) if old.get(key) != new.get(key)
        ]

    named = [change for change in changes("settings") if change[0].split(".")[0] not in PLACEMENT]
    if earlier["status"] != "done":
        # Its finished pieces would be joined to those of other code, under one record of versions.
        named += [change for change in changes("versions") if change[0] != "python"]
    found = [
        f"{key} was {old}, now {new}" if len(str(old)) < 60 else f"{key} changed" for key, old, new in named
    ]
    found += [f"{key} changed" for key, _, _ in changes("inputs")]
    more = len(found) - DIFFERENCES_NAMED
    return found if more <= 0 else [*found[:DIFFERENCES_NAMED], f"{more} more differences"]
