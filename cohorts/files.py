"""Writing files so that none is ever read half-written, and text in tables stays text."""

import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.ledger import before_replacing, is_recorded
from cohorts.locks import LOCK

# What a spreadsheet would run. Signed numbers are data. Text that already looks guarded is guarded
# again, so that dropping one apostrophe always restores it.
FORMULA = re.compile(r"'*(?![+-]\d*[.,]?\d+(?:[eE][+-]?\d+)?\Z)[=+\-@\t\r]")
# Kinds of column: text in which an empty cell is "", text in which it is unknown, and other objects.
TEXT, OR_EMPTY = "text", "text or unknown"
OBJECTS = {"boolean": "boolean", "integer": "Int64", "floating": "float64", "mixed-integer-float": "float64"}
PARSED = ("int", "uint", "float", "bool")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary name with the same suffix, which becomes `path` if the block succeeds.

    Every file of a run must be written this way: the run's ledger knows of no others.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        before_replacing(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Delete the temporary files that `atomic` left in `folder` when its process was killed."""
    for leftover in folder.glob(f".partial-{'[0-9a-f]' * 32}*"):
        leftover.unlink(missing_ok=True)


def remove_written(folder: Path) -> None:
    """Delete a work folder of the open run, except for any file that the run did not write."""
    for place in sorted([folder, *folder.rglob("*/")], reverse=True):
        remove_partials(place)
        for path in list(place.glob("*")):
            if path.name == LOCK or is_recorded(path):
                path.unlink()
        with suppress(OSError):
            place.rmdir()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def guard(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def unguard(text: str) -> str:
    """Undo `guard`."""
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Write a table as UTF-8 without its index, with formula-like text guarded."""
    guarded = frame.rename(columns=guard)
    for name in guarded.select_dtypes(["object", "string", "category"]):
        cells = guarded[name].astype(object)
        # A table of tiles repeats a few names a million times.
        if pd.api.types.infer_dtype(cells) != "string" or any(guard(t) is not t for t in cells.unique()):
            guarded[name] = cells.map(guard)
    with atomic(path) as partial:
        guarded.to_csv(partial, index=False, lineterminator="\n")


def column_types(frame: pd.DataFrame) -> list[str]:
    """What `read_csv` must be told: each column's dtype, or for a column of objects what they are."""

    def of(column: pd.Series) -> str:
        if column.dtype != object:
            return str(column.dtype)
        kind = pd.api.types.infer_dtype(column.dropna())
        return OBJECTS.get(kind, OR_EMPTY if column.hasnans else TEXT)

    return [of(column) for _, column in frame.items()]


def read_csv(path: Path, types: list[str]) -> pd.DataFrame:
    """A table that `write_csv` wrote, with the `column_types` that it had."""
    if not types:
        return pd.DataFrame()
    numbers = {at: kind for at, kind in enumerate(types) if kind.lower().startswith(PARSED)}
    frame = pd.read_csv(
        path,
        dtype=dict.fromkeys(range(len(types)), object) | numbers,
        keep_default_na=False,
        na_values={at: [""] for at, kind in enumerate(types) if kind != TEXT},
        float_precision="round_trip",
        skip_blank_lines=False,
    ).rename(columns=unguard)
    for at, kind in enumerate(types):
        if at not in numbers:
            cells = frame.iloc[:, at]
            cells = cells.replace(
                {text: unguard(text) for text in cells.dropna().unique() if text[:1] == "'"}
            )
            frame.isetitem(at, cells if kind in (TEXT, OR_EMPTY) else cells.astype(kind))
    return frame
