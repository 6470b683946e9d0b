"""Text cells as numbers, yes or no, and categories. What is not understood is reported, never guessed."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from cohorts.headers import UNIT_WORDS
from cohorts.problems import Problem, refuse
from cohorts.schema import YES_NO

UNKNOWN = frozenset(
    {"", "?", "na", "nan", "null", "unknown", "unk", "nk", "missing", "tx", "ptx", "gx"}
    | {f"not{word}" for word in ("known", "recorded", "reported", "stated", "available", "applicable")}
)
NO_NUMBER = ("-", "--", "\u2013", "\u2014", ".")
PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?")
DECIMAL_COMMA = re.compile(r"[-+]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+),\d+(?:e[-+]?\d+)?")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
WITH_UNIT = re.compile(r"(.*[\d.]) ?([^\W\d_]+)")
MEASUREMENT = r"[-+]?\d[\d., ]{0,30}(?:[eE][-+]?\d+)?(?: ?%| [^\W\d]+|[mc]m)?"
LONGEST_NUMBER = 80
MOST_PROBLEMS = 20
MOST_CODES = 5

Parsed = tuple[pd.Series, list[Problem]]


class NotUnderstood(ValueError):
    """Raised for one cell, with the end of a sentence that starts with the cell, and a remedy."""


def value_key(text: str) -> str:
    """The same for `Well-differentiated` and `well differentiated.`, and for `1` and `1.0`."""
    plain = unicodedata.normalize("NFKC", text).casefold().strip()
    if re.fullmatch(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", plain):
        return f"{float(plain.replace(',', '.')):.15g}"
    # A sign at either end has a meaning (PNI-, +ve), so only one between two words is dropped.
    return re.sub(r"[\s_/.]|(?<=\w)[-\u2013](?=\w)|^#(?=n/a)|^<(?=na>)|(?<=<na)>", "", plain) or plain


def as_text(cells: pd.Series) -> pd.Series:
    """Any column as trimmed text, with "" where it is missing. 12.0 becomes "12"."""
    if cells.dtype == object and pd.api.types.infer_dtype(cells, skipna=False) == "string":
        return pd.Series(list(map(str.strip, cells)), cells.index, object, cells.name)
    codes, distinct = pd.factorize(cells)
    texts = [f"{v:.0f}" if isinstance(v, float) and v.is_integer() else str(v).strip() for v in distinct]
    return pd.Series(np.array([*texts, ""], dtype=object)[codes], cells.index, name=cells.name)


def convert(cells: pd.Series, understand: Callable[[str], Any]) -> Parsed:
    """Apply `understand` once to each distinct cell. Unknown cells, and those it rejects, become None."""
    codes, distinct = pd.factorize(as_text(cells))
    values = np.full(len(distinct), None, dtype=object)
    rejected: dict[int, tuple[str, str]] = {}
    for code, text in enumerate(distinct):
        try:
            values[code] = None if value_key(text) in UNKNOWN else understand(text)
        except NotUnderstood as error:
            rejected[code] = (f"{text[:80]!r} {error.args[0]}.", error.args[1])
    listed, name = list(rejected)[:MOST_PROBLEMS], str(cells.name or "")
    problems = [Problem(*rejected[code], tuple(cells.index[codes == code]), name) for code in listed]
    if rest := list(rejected)[MOST_PROBLEMS:]:
        cause = f"{len(rest)} more values are not understood."
        problems.append(Problem(cause, rejected[rest[0]][1], tuple(cells.index[np.isin(codes, rest)]), name))
    return pd.Series(values[codes], cells.index, object, cells.name), problems


def read_choices(cells: pd.Series, choices: Mapping[str, str], remedy: str = "") -> Parsed:
    """`choices` gives each value its other spellings, separated by commas."""
    known = {value_key(s): value for value, others in choices.items() for s in [value, *others.split(",")]}

    def understand(text: str) -> str:
        if value_key(text) not in known:
            raise NotUnderstood(f"is not one of {', '.join(choices)}", remedy or "Correct it, or empty it.")
        return known[value_key(text)]

    return convert(cells, understand)


def read_numbers(
    cells: pd.Series, units: Mapping[str, float] | None = None, unit: str | None = None
) -> Parsed:
    """Numbers with a decimal point or comma, times the factor of their own unit or else of `unit`."""
    factor = units[unit] if units and unit else 1.0
    if (plain := _plain_numbers(cells)) is not None:
        return plain * factor, []
    texts = {text: _number_and_unit(text) for text in as_text(cells).unique()}
    clear = [number for number, _ in texts.values() if not EITHER_WAY.fullmatch(number)]
    commas = any(map(DECIMAL_COMMA.fullmatch, clear))
    points = any("." in number and (PLAIN.fullmatch(number) or GROUPED.fullmatch(number)) for number in clear)

    def understand(text: str) -> float | None:
        if text in NO_NUMBER:
            return None
        number, own_unit = texts[text]
        if own_unit and UNIT_WORDS.get(own_unit) not in (units or {}):
            raise NotUnderstood("is not a plain number", "Enter the number alone, or empty the cell.")
        return _number(number, commas, points) * (
            units[UNIT_WORDS[own_unit]] if units and own_unit else factor
        )

    values, problems = convert(cells, understand)
    return values.astype(float), problems


def _plain_numbers(cells: pd.Series) -> pd.Series | None:
    """The usual case, at once for the whole column. Python's float keeps every digit; to_numeric does not."""
    if not pd.api.types.is_numeric_dtype(cells):
        texts = as_text(cells).to_numpy()
        if "_" in "".join(texts):
            return None
        cells = pd.Series(
            np.where((texts == "") | (texts == "NA"), "nan", texts), cells.index, name=cells.name
        )
    try:
        numbers = cells.astype(float)
    except ValueError:
        return None
    return None if np.isinf(numbers).any() else numbers


def _number_and_unit(text: str) -> tuple[str, str]:
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\u2212", "-")
    if len(plain) > LONGEST_NUMBER:
        return "", ""
    plain = re.sub(r"(?<=\d)[ '\u2019](?=\d{3}\b)", "", plain)
    match = WITH_UNIT.fullmatch(plain)
    return (match[1], match[2]) if match else (plain, "")


def _number(text: str, commas: bool, points: bool) -> float:
    """`commas` and `points` say which decimal marks the rest of the column uses."""
    if EITHER_WAY.fullmatch(text):
        if (commas == points) if "," in text else commas:
            digits = re.sub("[.,]", "", text)
            raise NotUnderstood("can be read in two ways", f"Write {digits} or {text.replace(',', '.')}0.")
        text = text.replace(",", "." if commas else "")
    elif DECIMAL_COMMA.fullmatch(text):
        text = text.replace(".", "").replace(",", ".")
    elif GROUPED.fullmatch(text):
        text = text.replace(",", "")
    if not PLAIN.fullmatch(text) or not isfinite(float(text)):
        raise NotUnderstood("is not a number", "Enter a number, or empty the cell if it is unknown.")
    return float(text)


def _checked(cells: pd.Series, parsed: Parsed) -> pd.Series:
    refuse(cells.attrs.get("source", "The table"), parsed[1])
    return parsed[0]


def parse_numbers(cells: pd.Series) -> pd.Series:
    """Floats, NaN where unknown. Like the other parsers, it takes text or an already typed column."""
    return _checked(cells, read_numbers(cells))


def parse_choices(cells: pd.Series, choices: Mapping[str, str]) -> pd.Series:
    return _checked(cells, read_choices(cells, choices))


def parse_yes_no(cells: pd.Series) -> pd.Series:
    """1, 0 or <NA>, as Int64."""
    return parse_choices(cells, YES_NO).map({"yes": 1, "no": 0}).astype("Int64")


def parse_labels(cells: pd.Series) -> pd.Series:
    """Text in which `Male` and `male.` are one label, under its commonest spelling. None where empty."""
    texts = as_text(cells)
    counts = texts.value_counts()
    keys = {text: _label_key(text) for text in counts.index}
    preferred = sorted(keys, key=lambda text: (counts[text], not text.isupper(), text[:1].isupper(), text))
    spelling = {keys[text]: text for text in preferred}
    return texts.map({text: spelling[key] or None for text, key in keys.items()}).astype(object)


def _label_key(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")
    return " ".join(plain.removesuffix(".").split()) or plain


def parse_covariate(cells: pd.Series) -> pd.Series:
    """Floats if the column holds numbers or yes and no, else labels. Text among measurements is an error."""
    numbers, problems = read_numbers(cells)
    if not problems:
        return numbers
    answers, strange = read_choices(cells, {"yes": "y, true, 1, present", "no": "n, false, 0, absent"})
    if not strange:
        return answers.map({"yes": 1.0, "no": 0.0}).astype(float)
    texts = as_text(cells)
    known = texts.map({text: value_key(text) not in UNKNOWN for text in texts.unique()}).astype(bool)
    measured = texts[texts.str.fullmatch(MEASUREMENT)]
    many = measured.nunique() > MOST_CODES or measured.str.contains(r"[.,]\d").any()
    if many and 2 * len(measured) >= known.sum():
        return _checked(cells, (numbers, problems))
    return parse_labels(texts.where(known, ""))
