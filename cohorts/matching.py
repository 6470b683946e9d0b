"""Matching slide files to a table's rows, and outline files to slides, by name. Ties are left open."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import pandas as pd

from cohorts.problems import quoted, some

# What may follow an id in a longer file name. Not a full stop: 1.2 is not a slide of patient 1.
BOUNDARY = re.compile(r"[\s_(\[-]|(?<=[^\d])\.|\.(?=[^\d])")
OUTLINE_ENDING = re.compile(r"[\s_.-]+(annotations?|outlines?|rois?)$| - .*$")
# How well a file fits a row: by its whole name, by how many folders, and in the same letter case.
Fit = tuple[bool, int, bool]


@dataclass(frozen=True)
class Matches:
    """The files of each row or slide, and why each other file has no place."""

    files: dict[object, list[PurePath]] = field(default_factory=dict)
    left: dict[PurePath, str] = field(default_factory=dict)
    loose: frozenset[PurePath] = frozenset()


def _plain(text: object) -> str:
    return unicodedata.normalize("NFC", str(text)).casefold().replace("\\", "/")


def _stem(file: PurePath) -> str:
    return _plain(file.stem).removesuffix(".ome")


def _folders(file: PurePath) -> list[str]:
    return [_plain(part) for part in file.parent.parts]


def _names(file: PurePath, by_folder: bool) -> Iterator[tuple[str, bool]]:
    """What a cell could call this file, most exact first, and whether that is its whole name."""
    yield _plain(file.name), True
    yield _stem(file), True
    for boundary in reversed(list(BOUNDARY.finditer(_stem(file)))):
        yield _stem(file)[: boundary.start()], False
    if by_folder:
        yield from ((folder, False) for folder in reversed(_folders(file)))


class _Namesakes:
    """Rows or slides by name and folders. Every slide of a cohort may be a HE.svs in its own folder."""

    def __init__(self) -> None:
        self._items: dict[tuple[str, ...], list[Any]] = defaultdict(list)

    def __contains__(self, name: str) -> bool:
        return (name,) in self._items

    def add(self, name: str, folders: Sequence[str], item: object) -> None:
        for start in range(len(folders) + 1):
            self._items[*folders[start:], name].append(item)

    def nearest(
        self, name: str, folders: Sequence[str], allowed: Callable[[Any], bool] = lambda _: True
    ) -> tuple[list[Any], int]:
        """Those of this name that share the most folders, counted from the file upwards, and how many."""
        for start in range(len(folders) + 1):
            if found := list(filter(allowed, self._items.get((*folders[start:], name), ()))):
                return found, len(folders) - start
        return [], 0


def _best(scores: Mapping) -> list:
    top = max(scores.values(), default=None)
    return [item for item, score in scores.items() if score == top]


def match_rows(
    names: pd.Series, files: Sequence[PurePath], *, several: bool, centres: pd.Series | None = None
) -> Matches:
    """Match files, given relative to their folder, to rows by the cells in `names`.

    `several` is for a column of patients or tumours: a row may then have several files, also in a
    folder of its name. A folder called after a centre holds only that centre's slides.
    """
    typed = dict(names[names != ""].items())
    centre = {} if centres is None else {row: _plain(name) for row, name in centres.items() if name}
    all_centres, rows_called = set(centre.values()), _index_rows(typed, several)

    def fitting_rows(file: PurePath) -> dict[object, Fit]:
        name, whole = next((found for found in _names(file, several) if found[0] in rows_called), ("", True))
        folders = _folders(file)
        homes = all_centres.intersection(folders)
        rows, depth = rows_called.nearest(
            name, folders, lambda row: not homes or centre.get(row) in {None, *homes}
        )
        return {row: (whole, depth, typed[row] in str(file)) for row in rows}

    claims: dict[object, dict[PurePath, Fit]] = defaultdict(dict)
    left = {}
    for file in files:
        fits = fitting_rows(file)
        if len(best := _best(fits)) == 1:
            claims[best[0]][file] = fits[best[0]]
        else:
            left[file] = f"Its name fits rows {some(best)}." if best else "No row has its name."
    return _settle(claims, left, several)


def _index_rows(typed: Mapping[object, str], several: bool) -> _Namesakes:
    rows = _Namesakes()
    for row, text in typed.items():
        if several:  # a file name cannot hold the slash of an id such as 1234/19
            for name in {_plain(text).replace("/", substitute) for substitute in "-_"}:
                rows.add(name, (), row)
        else:
            *folders, name = _plain(text).split("/")
            rows.add(name, folders, row)
    return rows


def _settle(
    claims: Mapping[object, Mapping[PurePath, Fit]], left: dict[PurePath, str], several: bool
) -> Matches:
    """Give each row the files that chose it, unless they are rivals."""
    matched = {}
    for row, fitting in claims.items():
        chosen = list(fitting) if several else _best(fitting)
        # a.svs and a.tiff may be one scan twice, and two folders may each hold someone else's a.svs.
        if len({_stem(file) for file in chosen}) == len(chosen) if several else len(chosen) == 1:
            matched[row] = chosen
        if losers := [file for file in fitting if file not in matched.get(row, ())]:
            reason = (
                f"Row {row} fits {quoted(fitting)}. Give the file's full name and folder in a slide column."
            )
            left |= dict.fromkeys(losers, reason)
    loose = (file for row, files in matched.items() for file in files if not claims[row][file][0])
    return Matches(matched, left, frozenset(loose))


def match_outlines(slides: Sequence[PurePath], outlines: Sequence[PurePath]) -> Matches:
    """`a.geojson`, `a.ndpi.ndpa` and `a_annotations.xml` belong to slide `a.ndpi`.

    Pass all slides, used or not: an outline must not go to a namesake of its own slide.
    """
    slides_called = _Namesakes()
    for slide in slides:
        for name in {_plain(slide.name), _stem(slide), _plain(slide.stem)}:
            slides_called.add(name, _folders(slide), slide)
    claims: dict[object, list[PurePath]] = defaultdict(list)
    left = {}
    for outline in outlines:
        base = _plain(outline.stem)
        name = base if base in slides_called else OUTLINE_ENDING.sub("", base)
        if len(best := slides_called.nearest(name, _folders(outline))[0]) == 1:
            claims[best[0]].append(outline)
        else:
            left[outline] = f"Its name fits the slides {quoted(best)}." if best else "No slide has its name."
    for slide_name, rivals in claims.items():
        if len(rivals) > 1:
            reason = f"{slide_name} has the outline files {quoted(rivals)}. Put one in the annotation column."
            left |= dict.fromkeys(rivals, reason)
    return Matches({slide: found for slide, found in claims.items() if len(found) == 1}, left)
