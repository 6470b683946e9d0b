"""Measurements as people type them: `12`, `1.2 cm`, `15x10 mm`, `>6`, `at least 7`, `10-15`."""

import re
import unicodedata

import pandas as pd

from cohorts import bounds
from cohorts.numerals import number_reader, plain_numbers
from cohorts.problems import Problem
from cohorts.schema import Column
from cohorts.texts import NotUnderstood, as_text, convert

# Conversion must not push 0.7 cm across a boundary at 7 mm.
DECIMALS = 9
LONGEST = 80
AMOUNT = r"([\d.,]*\d ?[^\W\d_x]*?)"
FORMS = {
    ">=": rf"(?:>=|=>|≥|at least|min(?:imum)?(?: of)?\.?) ?{AMOUNT}|{AMOUNT} ?(?:\+|or more|at least)",
    "<=": rf"(?:<=|=<|≤|at most|no more than) ?{AMOUNT}|{AMOUNT} or less",
    ">": rf"(?:>|over|above|(?:more|greater) than) ?{AMOUNT}",
    "<": rf"(?:<|under|below|less than) ?{AMOUNT}",
    "": rf"{AMOUNT} ?(?:-|\u2013|to|\.\.) ?{AMOUNT}",
    # A report's `up to 4 mm` is the greatest value measured.
    "exact": rf"(?:~|≈|about|approx(?:imately)?\.?|ca?\.?|up to|max(?:imum)?\.?) ?{AMOUNT}",
    "dimensions": rf"{AMOUNT} ?(?:[x×*]|by) ?{AMOUNT}(?: ?(?:[x×*]|by) ?{AMOUNT})?",
}
MARGIN_WORDS = {"involved": "0", "positive": "0", "clear": ">0", "negative": ">0"}


def read_measurements(
    cells: pd.Series, column: Column, unit: str | None
) -> tuple[pd.Series, pd.Series, list[Problem]]:
    """Exact values and written bounds, both in the column's own unit, and what is not understood.

    `unit` is that of cells which state none.
    """
    if (plain := plain_numbers(cells)) is not None:
        exact = (plain * column.units[unit]).round(DECIMALS) if unit else plain
        return exact, pd.Series(None, cells.index, object), []
    forms = {text: _form(text, column) for text in as_text(cells).unique()}
    read = number_reader([amount for _, amounts in forms.values() for amount in amounts], column.units, unit)

    def understand(text: str) -> float | str | None:
        form, amounts = forms[text]
        numbers = [number for number in map(read, amounts) if number is not None]
        if form in ("exact", "dimensions"):
            return max(numbers, default=None)
        if numbers != sorted(numbers):
            raise NotUnderstood("is not a range from low to high", "Correct it, or empty the cell.")
        return bounds.written(form, *numbers)

    values, problems = convert(cells, understand)
    ranged = values.map(type).eq(str)
    exact = values.where(~ranged, None).astype(float)
    return exact.round(DECIMALS) if unit else exact, values.where(ranged, None), problems


def _form(text: str, column: Column) -> tuple[str, list[str]]:
    """A key of FORMS, and the amounts in the text. The last amount's unit holds for those without one."""
    plain = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    plain = MARGIN_WORDS.get(plain, plain) if column.name == "margin_mm" else plain
    for form, pattern in FORMS.items() if column.bounded and len(plain) <= LONGEST else ():
        match = re.fullmatch(pattern, plain)
        if match and (form != "dimensions" or column.name == "diameter_mm"):
            amounts = [amount.strip() for amount in match.groups() if amount]
            unit = amounts[-1].lstrip("0123456789., ")
            return form, [amount + unit * amount[-1].isdigit() for amount in amounts]
    return "exact", [plain]
