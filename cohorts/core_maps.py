"""The map of a tissue microarray: whose core is where, drawn as a grid or listed in a table."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cohorts.grids import TOP_ROWS, Grid
from cohorts.headers import guess_columns, header_key, known_column, stem_and_unit
from cohorts.numerals import read_numbers
from cohorts.problems import Problem, quoted, refuse
from cohorts.tables import read_sheets, read_table
from cohorts.texts import is_unknown, value_key

HEADERS = {
    "array": "array, tma, tma id, tma name, tma no, tma block, array id, slide, slide id, image, file, block",
    "row": "row, tma row, core row, row no",
    "column": "column, col, tma column, core column, column no",
    "core": "position, core position, core, core id, core name, spot, coordinate, location, name",
    "x": "x, centre x, centroid x, centroid x px, centroid x um",
    "y": "y, centre y, centroid y, centroid y px, centroid y um",
    "owner": "unique id, sample id, sample, specimen id, specimen, donor, donor id",
}
NO_CORE = re.compile(r"|[-–—x/.]|blank|empty|gap|space|spacer|none|no core", re.IGNORECASE)
CONTROL = re.compile(
    r"(?<![a-z])(control|ctrl|marker|orientation|ink|liver|kidney|tonsil|placenta|spleen|appendix|testis|"
    r"muscle|cell line)(?![a-z])",
    re.IGNORECASE,
)
LINE_LABEL = re.compile(r"(?:(?:row|column|col)\W*)?(?:([a-z])|(\d{1,3}))", re.IGNORECASE)
CORE_NAME = re.compile(r"([a-z])[\W_]*(\d{1,3})|(\d{1,3})[\W_]*([a-z])|r?(\d{1,3})(?:[\W_]+c?|c)(\d{1,3})")
# An x or y that is never above this counts cores, and not pixels.
MOST_LINES = 100


@dataclass(frozen=True, eq=False)
class CoreMap:
    """One array. `cores` has `name`, `owner` (empty for a control), and `row` and `column` or `x` and `y`."""

    array: str
    source: str
    cores: pd.DataFrame
    details: pd.DataFrame
    """The map's columns about each core's owner, under the user's headers. The first holds their ids."""
    in_microns: bool = False


def read_core_maps(path: Path, encoding: str | None = None) -> list[CoreMap]:
    """A map for each sheet that is a grid, and for each array of a sheet that is a table of cores."""
    maps: list[CoreMap] = []
    for title, cells in read_sheets(path, encoding).items():
        source, array = (f"{path}, sheet {title!r}", title) if title else (str(path), path.stem)
        if any(_is_list_header(row) for row in cells[:TOP_ROWS].tolist()):
            spellings = ",".join(HEADERS.values()).split(",")
            table = read_table(path, sheet=title or None, encoding=encoding, expect=spellings)
            maps += _listed(table, array, source)
        elif np.count_nonzero((cells != "").any(axis=0)) > 1:  # One column is a sheet of notes.
            maps.append(_drawn(cells, array, source))
    return maps


def _roles(headers: Sequence[str]) -> dict[str, str]:
    by_key = {header_key(header).replace("μm", "um"): header for header in reversed(headers) if header}
    found = {
        role: next((by_key[key] for key in map(header_key, names.split(",")) if key in by_key), "")
        for role, names in HEADERS.items()
    }
    known = guess_columns(headers) | {known_column(header) or "": header for header in headers}
    found["owner"] = known.get("patient_id") or known.get("tumour_id") or found["owner"]
    return {role: header for role, header in found.items() if header}


def _is_list_header(row: list[str]) -> bool:
    roles = _roles(row).keys()
    return len(roles) > 1 and ("core" in roles or roles >= {"row", "column"} or roles >= {"x", "y"})


def _listed(table: pd.DataFrame, array: str, source: str) -> Iterator[CoreMap]:
    roles = _roles(list(table.columns))
    if "owner" not in roles:
        raise InputError(f"{source} does not say whose each core is. Head that column patient_id.")
    cores, problems = _places(table, roles)
    arrays = table[roles["array"]] if "array" in roles else pd.Series(array, table.index)
    if rows := tuple(table.index[arrays == ""]):
        problems.append(Problem("The cell is empty.", "Name the array on every row.", rows, roles["array"]))
    refuse(source, problems)
    places = cores.drop(columns="name").assign(array=arrays)
    if rows := tuple(table.index[places.duplicated(keep=False)]):
        remedy = "Keep one row for each. If they are on different arrays, name those in a column `array`."
        refuse(source, [Problem("Cores share a position.", remedy, rows)])
    owners = table[roles["owner"]]
    cores = cores.assign(owner=owners.map(_owner))[~owners.map(_is_gap).astype(bool)]
    details = table[[roles["owner"], *(h for h in table.columns if h not in roles.values())]]
    microns = "x" in cores and stem_and_unit(roles["x"])[1] == "um"
    for name, own in cores.groupby(arrays[cores.index], sort=False):
        yield CoreMap(str(name), source, own, details.loc[own.index], microns)


def _places(table: pd.DataFrame, roles: dict[str, str]) -> tuple[pd.DataFrame, list[Problem]]:
    """Each core's name and position. A centre on the slide is preferred, since it leaves nothing to infer."""
    lines = [table[roles[role]] for role in ("row", "column") if role in roles]
    names = table[roles["core"]] if "core" in roles else None
    if {"x", "y"} <= roles.keys():
        (x, across), (y, down) = (read_numbers(table[roles[axis]]) for axis in "xy")
        if across or down or x.hasnans or y.hasnans or max(x.max(), y.max()) > MOST_LINES:
            empty = tuple(table.index[x.isna() | y.isna()])
            gaps = [Problem("A core has no centre.", "Fill in x and y.", empty)] * bool(empty)
            named = table.index.map("row {}".format) if names is None else names
            return pd.DataFrame({"name": named, "x": x, "y": y}), across + down or gaps
        lines = lines if len(lines) == 2 else [table[roles["y"]], table[roles["x"]]]
    if len(lines) == 2 or names is None:
        names = lines[0] + "-" + lines[1]
        pairs = [(_line_number(row), _line_number(column)) for row, column in zip(*lines, strict=True)]
    else:
        pairs = list(map(_named_place, names))
    cores = pd.DataFrame(pairs, table.index, ["row", "column"]).assign(name=names)
    unclear = cores.index[cores.isna().any(axis=1)]
    cause = f"{quoted(names[unclear], 3)} is no position in a grid."
    remedy = "Write it as A1, or give the columns `row` and `column`."
    return cores, [Problem(cause, remedy, tuple(unclear))] * bool(len(unclear))


def _line_number(label: str) -> int | None:
    if not (found := LINE_LABEL.fullmatch(value_key(label))):
        return None
    return int(found[2]) if found[2] else ord(found[1].lower()) - ord("a") + 1


def _named_place(name: str) -> tuple[int | None, int | None]:
    found = CORE_NAME.fullmatch(name.lower())
    row, column = filter(None, found.groups()) if found else ("", "")
    return _line_number(row), _line_number(column)


def _is_gap(cell: str) -> bool:
    return bool(NO_CORE.fullmatch(cell))


def _owner(cell: str) -> str:
    return "" if is_unknown(cell) or CONTROL.search(cell) else cell


def _drawn(cells: Grid, array: str, source: str) -> CoreMap:
    rows, columns = _labels(cells, source)
    cores = pd.DataFrame(
        [
            (
                f"{down}-{across}" if down and across else f"r{row + 1}c{column + 1}",
                row,
                column,
                cells[row, column],
            )
            for row, down in rows.items()
            for column, across in columns.items()
            if not _is_gap(cells[row, column])
        ],
        columns=["name", "row", "column", "owner"],
    )
    details = cores[["owner"]].set_axis(["patient_id"], axis=1)
    return CoreMap(array, source, cores.assign(owner=cores.owner.map(_owner)), details)


def _labels(cells: Grid, source: str) -> tuple[dict[int, str], dict[int, str]]:
    """The rows and columns of a sheet that hold the grid, each with its label if it has one.

    Numbers count as labels only if the other side is labelled too, since patients may be numbered from 1.
    """
    corners = [
        (top, left, across, down)
        for top, left in np.ndindex(min(len(cells), 10 * MOST_LINES), min(cells.shape[1], 10))
        if _line_number(str(cells[top, left])) in (None, 0)
        and (across := _run(cells[top], left + 1))
        and (down := _run(cells[:, left], top + 1))
    ]
    if len({top for top, *_ in corners}) > 1:
        raise InputError(f"{source} holds several grids. Give each array a sheet, named after its slide.")
    if corners:
        return corners[-1][3], corners[-1][2]
    filled = cells != ""
    top, left = int(filled.any(axis=1).argmax()), int(filled.any(axis=0).argmax())
    top += "".join(_run(cells[top], left).values()).isalpha()
    left += "".join(_run(cells[:, left], min(top, len(cells) - 1)).values()).isalpha()
    return dict.fromkeys(range(top, len(cells)), ""), dict.fromkeys(range(left, cells.shape[1]), "")


def _run(line: Grid, start: int) -> dict[int, str]:
    """The labels 1, 2, 3 or A, B, C, in either direction, with which a line goes on from `start`."""
    labels: dict[int, str] = {}
    numbers: list[int] = []
    for place in (start + np.flatnonzero(line[start:] != "")).tolist():
        if (number := _line_number(line[place])) is None:
            break
        longest_step = 2 if line[place][-1].isalpha() else 1  # Lettering often leaves out I and O.
        if numbers and (abs(number - numbers[-1]) > longest_step or number in numbers):
            break
        labels[place] = line[place]
        numbers.append(number)
    return labels if len(numbers) > 1 and min(numbers) <= 1 else {}
