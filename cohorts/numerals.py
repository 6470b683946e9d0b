"""Numbers as people type them: with a decimal point or comma, thousands marks, a unit or a percent sign."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from math import isfinite

import numpy as np
import pandas as pd

from cohorts.headers import UNIT_WORDS
from cohorts.texts import NotUnderstood, Parsed, as_text, convert

NO_NUMBER = ("-", "\u2013", "\u2014", ".")
PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?")
DECIMAL_COMMA = re.compile(r"[-+]?(?:\d*|[1-9]\d{0,2}(?:\.\d{3})+),\d+(?:e[-+]?\d+)?")
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
WITH_UNIT = re.compile(r"(.*[\d.]) ?([^\W\d_]+|%)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
DATE = re.compile(
    r"(?:\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2(?:\d\d){1,2}"
    rf"|\d\d?[- /]?{_MONTH}[- /]?(?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}})(?:[ T]\d\d?:\d\d\S*(?: [ap]m)?)?",
    re.IGNORECASE,
)
LONGEST_NUMBER = 80


def read_numbers(
    cells: pd.Series, units: Mapping[str, float] | None = None, unit: str | None = None
) -> Parsed:
    """Numbers, times the factor of their own unit or else of `unit`. 16.4% is 0.164."""
    if (plain := plain_numbers(cells)) is not None:
        return plain * (units[unit] if units and unit else 1.0), []
    values, problems = convert(cells, number_reader(as_text(cells).unique(), units or {}, unit))
    return values.astype(float), problems


def number_reader(
    texts: Iterable[str], units: Mapping[str, float], unit: str | None
) -> Callable[[str], float | None]:
    """Reads any one of `texts`. The others show which decimal mark is in use."""
    parts = {text: _number_and_unit(text) for text in texts}
    clear = [number for number, _ in parts.values() if not EITHER_WAY.fullmatch(number)]
    commas = any(map(DECIMAL_COMMA.fullmatch, clear))
    points = any("." in number and (PLAIN.fullmatch(number) or GROUPED.fullmatch(number)) for number in clear)
    percent = not units and any(own == "%" for _, own in parts.values())

    def read(text: str) -> float | None:
        if text in NO_NUMBER:
            return None
        if DATE.fullmatch(text):
            raise NotUnderstood(
                "is a date, not a number",
                "To read dates as months, name the column to count from with --set table.dates_from=HEADER.",
            )
        number, own = parts[text]
        if own and UNIT_WORDS.get(own) not in units and not (percent and own == "%"):
            raise NotUnderstood("is not a plain number", "Enter the number alone, or empty the cell.")
        value = _number(number, commas, points)
        if percent and value and not own:
            raise NotUnderstood("has no % sign, as other cells do", "Write all of the column in one way.")
        if percent:
            return float(f"{value / 100:.15g}")
        return value * (units[UNIT_WORDS[own]] if own else units[unit] if unit else 1.0)

    return read


def plain_numbers(cells: pd.Series) -> pd.Series | None:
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
