"""A search's state on disk: what is searched, then one small file per event, each written atomically."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cohorts.errors import InputError
from cohorts.files import write_text
from cohorts.locks import locked

FORMAT_VERSION = 1
DIFFERENCES_SHOWN = 8
START_AFRESH = "Use another output folder, or --overwrite to start again."


class Journal:
    """The events of one search, in order. `first_cap` is the number of trials it was started with."""

    def __init__(self, folder: Path, identity: Mapping[str, Any], trials: int) -> None:
        self.folder = folder
        header = folder / "search.json"
        wanted = json.loads(json.dumps({"format": FORMAT_VERSION, **identity}))
        if not header.exists():
            write_text(header, json.dumps({"identity": wanted, "trials": trials}, indent=1))
        recorded = _read(header)
        if changes := differences(recorded["identity"], wanted):
            more = f"; and {len(changes) - DIFFERENCES_SHOWN} more" if changes[DIFFERENCES_SHOWN:] else ""
            raise InputError(
                f"The search in {folder} cannot be resumed, because its trials would not be comparable: "
                f"{'; '.join(changes[:DIFFERENCES_SHOWN])}{more}. {START_AFRESH}"
            )
        self.first_cap: int = recorded["trials"]
        self._length = len(list(folder.glob("event-??????.json")))

    def events(self) -> list[dict[str, Any]]:
        return [_read(self._path(index)) for index in range(self._length)]

    def append(self, event: Mapping[str, Any]) -> None:
        write_text(self._path(self._length), json.dumps(event))
        self._length += 1

    def _path(self, index: int) -> Path:
        return self.folder / f"event-{index:06d}.json"


@contextmanager
def open_journal(folder: Path, identity: Mapping[str, Any], trials: int) -> Iterator[Journal]:
    """Start or resume the journal in `folder`. Refused if `identity` has changed or the search is running."""
    with locked(folder, f"Another process is running the search in {folder}. Wait for it to end."):
        yield Journal(folder, identity, trials)


def differences(before: Mapping[str, Any], after: Mapping[str, Any], prefix: str = "") -> list[str]:
    """Each entry that differs between two nested mappings, in words."""
    found = []
    for key in {**before, **after}:
        name = f"{prefix}{key}"
        if key not in before:
            found.append(f"{name} was added")
        elif key not in after:
            found.append(f"{name} was removed")
        elif isinstance(before[key], Mapping) and isinstance(after[key], Mapping):
            found += differences(before[key], after[key], f"{name}: ")
        elif before[key] != after[key]:
            found.append(f"{name} was {json.dumps(before[key])} and is now {json.dumps(after[key])}")
    return found


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError) as error:
        raise InputError(
            f"{path} is missing or damaged, so the search cannot go on. {START_AFRESH}"
        ) from error
