"""Reading the tables that cscc wrote: small ones as text, and tiles.csv one slide at a time."""

import bisect
import csv
import io
import re
import threading
from pathlib import Path
from typing import BinaryIO

import pandas as pd

from cohorts.errors import InputError
from cohorts.files import unguard

CELL = rb'(?:"(?:[^"]|"")*"|[^,"]*),'
TEXT_COLUMNS = ("fold", "slide", "tumour_id", "status", "precision", "reason")


def read_rows(path: Path) -> list[dict[str, str]]:
    """A table's rows as they were before they were written. There are none if the file is absent."""
    if not path.is_file():
        return []
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file, restval="")
            return [{unguard(name): unguard(cell) for name, cell in row.items() if name} for row in rows]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"{path} is not as cscc wrote it ({error}). Save it as CSV in UTF-8.") from None


class TileTable:
    """A table of tiles, which may be huge. A slide's rows lie together, so bisection finds their end."""

    def __init__(self, path: Path, written_by: float = 0) -> None:
        """A file that has changed after the time `written_by` is checked to its end before it is used."""
        self._path, self._lock = path, threading.Lock()
        self._written_by = written_by
        self._header = b""
        if path.is_file():
            with path.open("rb") as file:
                self._header = file.readline()
        self.columns = _cells(self._header)
        self._spans: dict[tuple[str, str], tuple[int, int]] = {}
        self._searched = len(self._header)

    def of(self, slide: str, fold: str = "") -> pd.DataFrame:
        """The rows of one slide, as the model of `fold` scored it."""
        content = b""
        if "slide" in self.columns:
            with self._lock, self._path.open("rb") as file:
                start, end = self._span(file, (fold, slide))
                file.seek(start)
                content = file.read(end - start)
        if not content:
            return pd.DataFrame(columns=[*dict.fromkeys([*self.columns, "x", "y", "size"])], dtype=float)
        rows = pd.read_csv(
            io.BytesIO(content),
            names=self.columns,
            dtype=dict.fromkeys(TEXT_COLUMNS, str),
            keep_default_na=False,
            na_values=[""],
            float_precision="round_trip",
        )
        if rows.slide.nunique() > 1:
            raise self._reordered()
        return rows

    def tumours(self) -> dict[str, str]:
        """Each slide's `tumour_id`, from the first of its rows."""
        if "tumour_id" not in self.columns:
            return {}
        with self._lock, self._path.open("rb") as file:
            self._span(file, ("", ""))
            found = {}
            for (_, slide), (start, _) in self._spans.items():
                file.seek(start)
                found[slide] = _cells(file.readline())[self.columns.index("tumour_id")]
        return found

    def _span(self, file: BinaryIO, wanted: tuple[str, str]) -> tuple[int, int]:
        size, leading = self._path.stat().st_size, self.columns.index("slide") + 1
        trusted = self._path.stat().st_mtime <= self._written_by
        while self._searched < size and not (trusted and wanted in self._spans):
            file.seek(start := self._searched)
            if not (found := re.match(CELL * leading, file.readline())):
                raise self._reordered()
            cells = dict(zip(self.columns, _cells(found[0]), strict=False))
            if (key := (cells.get("fold", ""), cells["slide"])) in self._spans:
                raise self._reordered()
            self._searched = _end_of_lines(file, found[0], start, size)
            self._spans[key] = start, self._searched
        return self._spans.get(wanted, (0, 0))

    def _reordered(self) -> InputError:
        return InputError(f"{self._path} has been sorted or edited. Restore it, or repeat the run.")


def _cells(line: bytes) -> list[str]:
    return list(map(unguard, next(csv.reader([line.decode("utf-8-sig")]), [])))


def _end_of_lines(file: BinaryIO, prefix: bytes, start: int, size: int) -> int:
    """Where the consecutive lines from `start` that begin with `prefix` end."""

    def is_last(position: int) -> bool:
        file.seek(position)
        file.readline()
        return not file.readline().startswith(prefix)

    file.seek(bisect.bisect_left(range(size), True, start, key=is_last))
    file.readline()
    return file.tell()
