"""Columns of dates as months since each row's starting date."""

import re
from datetime import date

import pandas as pd
from dateutil import parser

from cohorts.numerals import DATE
from cohorts.problems import Problem, setting
from cohorts.schema import DURATIONS
from cohorts.texts import NotUnderstood, Parsed, as_text, convert, factorized, is_unknown

# Two numbers before the year: either may be the day.
YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})\2\d{2,4}\b")
MONTHS_IN_YEAR = 12
# Dates that have lost their format: Excel's count of days, from 1927 to 2091, and 20240331.
SERIAL = re.compile(r"([1-6]\d{4})(?:[.,]\d+)?")
EXCEL_EPOCH = date(1899, 12, 30).toordinal()
COMPACT = re.compile(r"(?:19|20)\d{6}")


def months_since(table: pd.DataFrame, start: str, headers: list[str], order: str | None) -> dict[str, Parsed]:
    """By header, the months from the column `start` to the dates in each of the other `headers`.

    `order` is "dmy" or "mdy". Without it, a day past the 12th anywhere in the table settles the order.
    """
    dated = {header: as_text(table[header]) for header in (start, *headers)}
    order = order or _order([text for cells in dated.values() for text in cells.unique()])
    days = {header: convert(cells, lambda text: _day(text, order)) for header, cells in dated.items()}
    first, faults = days.pop(start)
    return {
        header: ((day.astype(float) - first.astype(float)) * DURATIONS["days"], _few([*faults, *problems]))
        for header, (day, problems) in days.items()
    }


def holds_dates(cells: pd.Series) -> bool:
    """Whether most cells are dates. A bare number can be one only under a header that says `date`."""
    forms = (DATE, SERIAL, COMPACT) if "date" in str(cells.name).casefold() else (DATE,)
    filled = [text for text in factorized(cells)[1] if not is_unknown(text)]
    return 2 * sum(any(form.fullmatch(text) for form in forms) for text in filled) > len(filled)


def _order(texts: list[str]) -> str | None:
    parts = [match for match in map(YEAR_LAST.match, texts) if match]
    # Dates with full stops start with the day wherever they are used.
    day_first = any(int(match[1]) > MONTHS_IN_YEAR or match[2] == "." for match in parts)
    month_first = any(int(match[3]) > MONTHS_IN_YEAR for match in parts)
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def _day(text: str, order: str | None) -> int:
    """A date as a count of days."""
    fault = NotUnderstood("is not a whole date", "Write it as 2024-03-31, or empty the cell.")
    if serial := SERIAL.fullmatch(text):
        return EXCEL_EPOCH + int(serial[1])
    if not (DATE.fullmatch(text) or COMPACT.fullmatch(text)):
        raise fault
    numbers = YEAR_LAST.match(text)
    if numbers and not order:
        either = f"{setting('table.date_order', 'dmy')} or {setting('table.date_order', 'mdy')}"
        raise NotUnderstood("may have the day or the month first", f"Say which with {either}.")
    try:
        day = parser.parse(text, dayfirst=bool(numbers) and order == "dmy").date()
    except ValueError:
        raise fault from None
    # dateutil swaps the day and the month where only that gives a date.
    if numbers and day.day != int(numbers[1 if order == "dmy" else 3]):
        raise fault
    # A year of two digits is in the past.
    late = day > date.today() and str(day.year) not in text
    return (pd.Timestamp(day) - pd.DateOffset(years=100)).toordinal() if late else day.toordinal()


def _few(problems: list[Problem]) -> list[Problem]:
    """One problem for each remedy, since every date of a column is a value of its own."""
    return list({problem.remedy: problem for problem in reversed(problems)}.values())
