"""Which header of a user's table is which known column, and in what unit."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any

import pandas as pd

from cohorts.errors import InputError
from cohorts.problems import Problem, quoted, setting
from cohorts.schema import COLUMNS, PATIENT_FACTS

UNIT_WORDS = {
    word: unit
    for unit, words in {
        "mm": "mm millimetres millimeters",
        "cm": "cm centimetres centimeters",
        "um": "um μm micron microns micrometres micrometers",
        "months": "months month mo mths",
        "years": "years year yrs yr",
        "weeks": "weeks week wks",
        "days": "days day",
    }.items()
    for word in words.split()
}
# Hints on how a column is filled in. "(0/1)" is harmless; "(1=no, 2=yes)" is not, and stays in the name.
HINT = re.compile(r"[(\[]?\b(?:y(?:es)?\s*[/_]\s*no?|0\s*/\s*1|1\s*/\s*0|[uμ]m/px)\b[)\]]?")
ID_WORDS = {"id", "identifier", "no", "nr", "number", "ref", "key", "mrn", "set", "pair", "stratum", "fold"}
LONGEST_HEADER = 200
# What `read_table` adds to a header that several columns have.
POSITION = re.compile(r" \(column \d+\)$")
MAPPABLE = COLUMNS | PATIENT_FACTS
# Only a study's own predictions.csv has both. Its known columns are in our units and codes already.
CONVERTED_TABLE = {"n_informative", "n_slides"}


@dataclass(frozen=True)
class Source:
    """Where a known column comes from. `values` translates the table's own codes."""

    header: str
    unit: str | None = None
    values: Mapping[str, str] = field(default_factory=dict)


# A known column's name, and its header, or the fields of a Source, or None for "not in this table".
ColumnMap = Mapping[str, str | Mapping[str, Any] | None]


def _words(header: str) -> list[str]:
    text = HINT.sub(" ", unicodedata.normalize("NFKC", header[:LONGEST_HEADER]).casefold())
    return re.findall(r"[^\W_]+", text.replace("tumor", "tumour").replace("center", "centre"))


def header_key(header: str) -> str:
    """The same for `Tumor ID`, `tumorId` and `tumour_id`."""
    return "".join(_words(header)) or header


def is_id(header: str) -> bool:
    """Whether a header ends as those of ids do: `Lab no`, `matched_set`, `Study ID`."""
    return bool(ID_WORDS.intersection(_words(header)[-1:]))


def own_name(header: str) -> str:
    """A header as the key of its `columns` entry, in which a full stop would start a section."""
    return "_".join(re.findall(r"\w+", header)) or header


def entry_setting(name: str, source: Source, **changes: Any) -> str:
    """The option that changes fields of a `columns` entry, and keeps its others."""
    by_itself = name not in MAPPABLE or known_column(source.header) == name
    if by_itself and len(changes) == 1 and not (source.unit or source.values):
        return setting(f"columns.{name}.{next(iter(changes))}", *changes.values())
    values = {code: meaning or None for code, meaning in source.values.items()} | changes.pop("values", {})
    fields = {"header": name in MAPPABLE and source.header, "unit": source.unit, "values": values} | changes
    entry = {key: value for key, value in fields.items() if value}
    return setting(f"columns.{name}", source.header if list(entry) == ["header"] else entry)


@lru_cache(maxsize=8192)
def stem_and_unit(header: str) -> tuple[str, str | None]:
    """`Diameter (in cm)` as ("diameter", "cm")."""
    words = _words(header)
    units = [UNIT_WORDS[word] for word in words if word in UNIT_WORDS]
    kept = [
        w
        for w, after in zip(words, [*words[1:], ""], strict=False)
        if (w, after in UNIT_WORDS) != ("in", True)
    ]
    return "".join(word for word in kept if word not in UNIT_WORDS), units[-1] if units else None


@cache
def _names() -> dict[str, str]:
    return {
        stem_and_unit(header)[0]: column.name
        for column in COLUMNS.values()
        for header in filter(None, [column.name, *column.headers.split(",")])
    }


def known_column(header: str) -> str | None:
    """The known column that a header names beyond doubt. A measurement has to state its unit."""
    if header in COLUMNS:
        return header
    stem, unit = stem_and_unit(header)
    if name := _names().get(stem):
        units = COLUMNS[name].units
        return name if (unit in units if units else unit is None) else None
    return next((name for name in COLUMNS if name.replace("_", "") == stem), None)


def guess_columns(headers: Sequence[str]) -> dict[str, str]:
    """Likely headers for the known columns that no header names beyond doubt."""
    known = {known_column(header) for header in headers}
    # A remark in brackets, as in `Mets (0=no, 1=yes)`, does not stop a guess.
    free = {stem_and_unit(h.partition("(")[0])[0]: h for h in reversed(headers) if not known_column(h)}
    guesses = {}
    for column in COLUMNS.values():
        for spelling in filter(None, [column.name, *column.headers.split(","), *column.guesses.split(",")]):
            header = free.get(stem_and_unit(spelling)[0])
            if header and column.name not in known and stem_and_unit(header)[1] in (None, *column.units):
                guesses[column.name] = free.pop(stem_and_unit(spelling)[0])
                break
    return guesses


def as_sources(columns: ColumnMap | None) -> dict[str, Source | None]:
    """A `columns:` map, checked. Any header may be a key, if the entry only translates its `values`."""
    sources: dict[str, Source | None] = {}
    for name, entry in (columns or {}).items():
        fields: Mapping[str, Any] = {"header": entry} if isinstance(entry, str) else entry or {}
        if name not in MAPPABLE and (fields.get("header") or not fields.get("values") or known_column(name)):
            nearest = known_column(name) or difflib.get_close_matches(name, COLUMNS, n=1, cutoff=0)[0]
            raise InputError(
                f"Unknown setting columns.{name}. Did you mean columns.{nearest}? "
                "Each entry is `known name: your header`."
            )
        source = replace(Source(name), **{key: value for key, value in fields.items() if value})
        units = MAPPABLE[name].units if name in MAPPABLE else {}
        if source.unit not in (None, *units):
            takes = ", ".join(units) or "no unit"
            raise InputError(f"Setting columns.{name}.unit={source.unit!r}: this column takes {takes}.")
        sources[name] = None if entry is None else source
    return sources


def find_sources(
    headers: Sequence[str], columns: ColumnMap | None
) -> tuple[dict[str, Source], list[Problem]]:
    """The source of each known column in a table: as the map says, else as the headers say."""
    stated, sources, problems = as_sources(columns), {}, []
    for name, source in list(stated.items()):
        if source is None:
            continue
        found = matching_headers(headers, source.header)
        if not found and source.header == name:
            found = [header for header in headers if known_column(header) == name]
        near = difflib.get_close_matches(source.header, [h for h in headers if h != name], n=1, cutoff=0.8)
        converted = CONVERTED_TABLE.issubset(headers)
        if converted and name not in COLUMNS:
            continue
        if converted and name in headers and (found == [name] or not (found or near)):
            sources[name] = Source(name, COLUMNS[name].unit)
        elif len(found) == 1:
            sources[name] = replace(source, header=found[0])
        elif not found and (_is_redundant(name, source) or (name in headers and not near)):
            del stated[name]  # the study's map, used on another table such as one that we wrote
        else:
            cause = f"The setting columns.{name} names {source.header!r}, which fits {len(found)} headers."
            problems.append(Problem(cause, f"Name one of {quoted(found or near or headers, 20)}."))
    # `patient_id: slide` leaves the slide column in place, but a Site that is the centre is no body site.
    taken = {source.header for name, source in sources.items() if source.values or name == "centre"}
    free = [header for header in headers if header not in taken and known_column(header) not in stated]
    named, doubts = _self_named(free)
    return sources | named, problems + doubts


def _self_named(headers: Sequence[str]) -> tuple[dict[str, Source], list[Problem]]:
    """The known columns that these headers name. Among several, our own spelling wins."""
    candidates: dict[str, list[str]] = {}
    for header in headers:
        if known := known_column(POSITION.sub("", header)):
            candidates.setdefault(known, []).append(header)
    sources, problems = {}, []
    for name, found in candidates.items():
        best = [header for header in found if header_key(header) == header_key(name)] or found
        sources[name] = Source(best[0])
        if len(best) > 1:
            remedy = f"Rename all but one, or choose one, as with {setting(f'columns.{name}', best[0])}."
            problems.append(Problem(f"The headers {quoted(best)} all mean {name}.", remedy, column=best[0]))
    return sources, problems


def _is_redundant(name: str, source: Source) -> bool:
    return source == Source(source.header) and known_column(source.header) == name


def matching_headers(headers: Sequence[str], wanted: str) -> list[str]:
    return [wanted] if wanted in headers else [h for h in headers if header_key(h) == header_key(wanted)]


def find_column(frame: pd.DataFrame, wanted: str) -> str:
    """The column that a user means by a name, even if reading has since given it its known name."""
    headers = list(map(str, frame.columns))
    renamed = {header: name for name, header in frame.attrs.get("headers", {}).items() if name in headers}
    found = matching_headers(headers, wanted) or [
        renamed[header] for header in matching_headers(list(renamed), wanted)
    ]
    found = found or [h for h in headers if h == known_column(wanted) or h.startswith(f"{wanted} (")]
    if len(found) == 1:
        return found[0]
    near = found or difflib.get_close_matches(wanted, headers, n=3)
    remedy = f"Did you mean {quoted(near)}?" if near else f"Its columns are {quoted(headers, 30)}."
    raise InputError(f"{frame.attrs.get('source', 'The table')} has no column {wanted!r}. {remedy}")
