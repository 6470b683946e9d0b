"""One column of a table, typed as the known column that it is."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from cohorts import bounds
from cohorts.codes import missing_codes
from cohorts.headers import Source, entry_setting, stem_and_unit
from cohorts.measurements import DECIMALS, read_measurements
from cohorts.phrases import read_phrase
from cohorts.problems import Problem, setting
from cohorts.schema import COLUMNS, LENGTHS, Column, allowed
from cohorts.stages import SYSTEMS
from cohorts.texts import NotUnderstood, Parsed, all_text, as_text, convert, factorized, value_key
from cohorts.values import parse_labels, read_choices, spellings_of, strange_cells, with_translation

FEWEST_TO_JUDGE_UNIT = 3
UNIT_NAMES = {"cm": "centimetres", "mm": "millimetres", "um": "microns"}
# A calibre in the pni column: `PNI <0.1mm`, `yes (0.3 mm)`.
CALIBRE = re.compile(
    r"(?:(?:pni|yes|present|positive|nerves?)\b[ ,:;(-]*)*"
    r"([<>≤≥]=? ?[\d.,]+(?: ?[muµμ]m)?|[\d.,]+ ?[muµμ]m)\)?",
    re.IGNORECASE,
)

# A known column under its name, then what its cells say of other known columns.
Typed = tuple[dict[str, pd.Series], list[Problem]]


def type_column(cells: pd.Series, column: Column, source: Source) -> Parsed:
    """One known column: ids and choices as text or None, numbers as floats, events Int64, flags boolean."""
    typed, problems = type_cells(cells, column, source)
    return typed[column.name], problems


def type_cells(cells: pd.Series, column: Column, source: Source, *, codes: bool = True) -> Typed:
    """As `type_column`, with the other columns that the cells imply. `codes` looks for 99 and its like."""
    cells = translated(cells, source)
    if column.kind in ("text", "path"):
        return {column.name: (parse_labels if column.name == "centre" else _text)(cells)}, []
    if column.kind == "number":
        return _measurements(cells, column, source, codes)
    if column.kind == "range":
        values, problems = convert(cells, _range)
        return {column.name: values}, problems
    implied: dict[str, pd.Series] = {}
    if column.name == "pni":
        cells, implied = _without_calibres(cells)
    if column.kind == "stage":
        values, problems = convert(cells, partial(_stage, column=column))
    else:
        phrase = partial(read_phrase, column=column, spellings=spellings_of(column.choices))
        values, problems = read_choices(cells, column.choices, phrase=phrase)
    if column.name == "invasion_level":
        implied = _bone(cells, values)
    if column.name == "metastasis" and values.eq("competing").any():
        implied = {"died": values.map({"yes": 0, "no": 0, "competing": 1}).astype("Int64")}
    if column.kind in ("event", "flag"):
        values = values.map({"yes": 1, "no": 0, "competing": 0})
        values = values.astype("Int64" if column.kind == "event" else "boolean")
    return {column.name: values} | implied, problems and _with_remedies(cells, column, source, problems)


def translated(cells: pd.Series, source: Source) -> pd.Series:
    """The cells with the table's own codes replaced by their meanings."""
    if not source.values:
        return cells
    codes = {value_key(str(code)): value or "" for code, value in source.values.items()}
    texts = as_text(cells)
    return texts.map({text: codes.get(value_key(text), text) for text in texts.unique()})


def none_if_empty(cells: pd.Series) -> pd.Series:
    return cells.mask(cells.to_numpy() == "", None) if all_text(cells) else cells


def _text(cells: pd.Series) -> pd.Series:
    return none_if_empty(as_text(cells))


def _with_remedies(
    cells: pd.Series, column: Column, source: Source, problems: list[Problem]
) -> list[Problem]:
    option = entry_setting(column.name, source, values=strange_cells(cells, problems))
    first, *rest = with_translation(problems, option)
    more = " A death before any metastasis is `competing`." * (column.name == "metastasis")
    more += f" If the column means something else, use {setting(f'columns.{column.name}', None)}."
    return [replace(first, remedy=first.remedy + more), *rest]


def _stage(text: str, column: Column) -> str:
    if stage := SYSTEMS[column.name].understand(value_key(text) if text[0].isdigit() else text):
        return stage
    raise NotUnderstood(f"is not one of {allowed(column)}, or a range of them", "")


def _range(text: str) -> str:
    if not bounds.WRITTEN.fullmatch(text):
        raise NotUnderstood("is not a range such as >6, <=2 or 10..15", "Correct it, or empty the cell.")
    return text


def _without_calibres(cells: pd.Series) -> tuple[pd.Series, dict[str, pd.Series]]:
    """A pni column with `yes` in place of each calibre, and those calibres."""
    found = {text: match[1] for text in factorized(cells)[1] if (match := CALIBRE.fullmatch(text))}
    if not found:
        return cells, {}
    texts, column = as_text(cells), COLUMNS["nerve_diameter_mm"]
    exact, ranges, _ = read_measurements(texts.map(lambda text: found.get(text, "")), column, column.unit)
    calibres = {column.name: exact.where(exact > 0), column.name + bounds.SUFFIX: ranges}
    described = (exact > 0) | ranges.notna()
    return texts.mask(described, "yes"), {name: c for name, c in calibres.items() if c.notna().any()}


def _bone(cells: pd.Series, levels: pd.Series) -> dict[str, pd.Series]:
    codes, texts = factorized(cells)
    invaded = np.array(["bone" in text.casefold() for text in texts])[codes] & levels.notna().to_numpy()
    return {"bone_invasion": pd.Series("yes", cells.index).where(invaded, None)} if invaded.any() else {}


def _measurements(cells: pd.Series, column: Column, source: Source, codes: bool) -> Typed:
    in_header = stem_and_unit(source.header)[1]
    in_header = in_header if in_header in column.units else None
    unit = source.unit or in_header or column.unit
    values, ranges, problems = read_measurements(cells, column, unit)
    if column.name == "nerve_diameter_mm":
        values = values.mask(values == 0)  # how many tables say "no nerve"
    typed = (values / column.units[unit]).round(DECIMALS) if unit else values
    if codes:
        coded, found = find_codes(typed, column.name, source, length=column.units == LENGTHS)
        if found:
            values, typed, problems = values.mask(coded), typed.mask(coded), problems + found
    known = typed.to_numpy()[typed.to_numpy() > 0]
    if unit and len(known) >= FEWEST_TO_JUDGE_UNIT and not _suits(column, median := np.median(known), unit):
        # A stated unit settles the question, unless the header and the values both say another.
        overruled = in_header not in (None, column.unit) and _suits(column, median, str(in_header))
        if not source.unit or overruled:
            return {column.name: values}, [*problems, _unit_problem(column, source, unit, median)]
    numbers, (low, high) = values.to_numpy(), column.limits
    outside = (numbers < low) | (numbers > high) | ((numbers == 0) & column.positive)
    if outside.any():
        cause = f"{as_text(cells[outside]).iloc[0]!r} is not {allowed(column)}."
        unknown = entry_setting(column.name, source, values=dict.fromkeys(as_text(cells[outside])[:1]))
        remedy = f"Correct it. If it stands for unknown, empty it or use {unknown}."
        problems.append(Problem(cause, remedy, tuple(values.index[outside]), source.header))
        values = values.mask(outside)
    bounded = {column.name + bounds.SUFFIX: ranges} if ranges.notna().any() else {}
    return {column.name: values} | bounded, problems


def find_codes(numbers: pd.Series, name: str, source: Source, length: bool = False) -> Parsed:
    """Which cells hold a code for "missing", and a problem that names them. `name` is their entry's key."""
    real = {value_key(str(meaning)) for meaning in source.values.values()}
    codes = [code for code in missing_codes(numbers, length) if f"{code:g}" not in real]
    coded, texts = numbers.isin(codes), [f"{code:g}" for code in codes]
    if not codes:
        return coded, []
    unknown, kept = (
        entry_setting(name, source, values=values)
        for values in (dict.fromkeys(texts), dict(zip(texts, texts, strict=True)))
    )
    cause = (
        f"{' and '.join(map(repr, texts))} {'looks' if len(texts) == 1 else 'look'} like a code for missing."
    )
    remedy = f"If so, empty those cells or use {unknown}. If the value is real, use {kept}."
    return coded, [Problem(cause, remedy, tuple(numbers.index[coded]), source.header)]


def _suits(column: Column, typed_median: float, unit: str) -> bool:
    return column.usual[0] <= typed_median * column.units[unit] <= column.usual[1]


def likely_unit(column: Column, typed_median: float) -> str | None:
    """The first unit in which a column's median would be usual."""
    return next((unit for unit in column.units if _suits(column, typed_median, unit)), None)


def _unit_problem(column: Column, source: Source, unit: str, median: float) -> Problem:
    other = likely_unit(column, median)
    looks = f"looks like {UNIT_NAMES.get(other, other)}" if other else "is unusual"
    options = [
        entry_setting(column.name, source, unit=own) for own in (other, unit) if own and own != source.unit
    ]
    return Problem(
        f"The median is {median:g}, which {looks}, but the column is read as {UNIT_NAMES.get(unit, unit)}.",
        f"State the unit with {' or '.join(options)}.",
        column=source.header,
    )
