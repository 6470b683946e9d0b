"""Matching slide files to a table's rows, and outline files to slides, by name. Ties are left open."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

import pandas as pd

from cohorts.problems import quoted, some

# What may follow an id in a longer file name. Not a full stop: 1.2 is not a slide of patient 1.
BOUNDARY = re.compile(r"[\s_(\[-]|(?<=[^\d])\.|\.(?=[^\d])")
OUTLINE_ENDING = re.compile(r"[\s_.-]+(annotations?|outlines?|rois?)$| - .*$")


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


def _shared_tail(typed: str, file: PurePath) -> int:
    """How many of the folders in a typed path are the file's own, counted from the file upwards."""
    pairs = zip(reversed(_plain(typed).split("/")[:-1]), reversed(_folders(file)), strict=False)
    alike = [one == other for one, other in pairs]
    return [*alike, False].index(False)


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
    all_centres, rows_called = set(centre.values()), defaultdict(list)
    for row, name in typed.items():
        rows_called[_plain(name) if several else _plain(name).rpartition("/")[2]].append(row)
        if several and "/" in name:  # a file name cannot hold the slash of an id such as 1234/19
            for substitute in "-_":
                rows_called[_plain(name).replace("/", substitute)].append(row)
    claims: dict[object, dict[PurePath, tuple]] = defaultdict(dict)
    left, loose = {}, set()
    for file in files:
        name, whole = next((found for found in _names(file, several) if found[0] in rows_called), ("", True))
        homes = all_centres.intersection(_folders(file))
        rows = [row for row in rows_called.get(name, []) if not homes or centre.get(row) in {None, *homes}]
        fits = {row: (whole, _shared_tail(typed[row], file), typed[row] in str(file)) for row in rows}
        if len(best := _best(fits)) != 1:
            left[file] = f"Its name fits rows {some(best)}." if best else "No row has its name."
            continue
        claims[best[0]][file] = fits[best[0]]
        loose |= set() if whole else {file}
    matched = {}
    for row, fitting in claims.items():
        chosen = list(fitting) if several else _best(fitting)
        # a.svs and a.tiff may be one scan twice, and two folders may each hold someone else's a.svs.
        clear = len({_stem(file) for file in chosen}) == len(chosen) if several else len(chosen) == 1
        if clear:
            matched[row] = chosen
        rivals = f"Row {row} fits {quoted(fitting)}. Give the file's full name and folder in a slide column."
        left |= {file: rivals for file in fitting if not clear or file not in chosen}
    return Matches(matched, left, frozenset(loose - set(left)))


def match_outlines(slides: Sequence[PurePath], outlines: Sequence[PurePath]) -> Matches:
    """`a.geojson`, `a.ndpi.ndpa` and `a_annotations.xml` belong to slide `a.ndpi`.

    Pass all slides, used or not: an outline must not go to a namesake of its own slide.
    """
    slides_called = defaultdict(list)
    for slide in slides:
        for name in {_plain(slide.name), _stem(slide), _plain(slide.stem)}:
            slides_called[name].append(slide)
    claims: dict[object, list[PurePath]] = defaultdict(list)
    left = {}
    for outline in outlines:
        base = _plain(outline.stem)
        found = slides_called.get(base) or slides_called.get(OUTLINE_ENDING.sub("", base), [])
        if len(best := _best({slide: _shared_tail(outline.as_posix(), slide) for slide in found})) == 1:
            claims[best[0]].append(outline)
        else:
            left[outline] = f"Its name fits the slides {quoted(best)}." if best else "No slide has its name."
    for slide_name, rivals in claims.items():
        if len(rivals) > 1:
            reason = f"{slide_name} has the outline files {quoted(rivals)}. Put one in the annotation column."
            left |= dict.fromkeys(rivals, reason)
    return Matches({slide: found for slide, found in claims.items() if len(found) == 1}, left)
