"""How numbers read in reports. An undefined number is said to be so, never shown as ``nan``."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

UNDEFINED = "undefined"
MISSING = "\N{EN DASH}"
# Code in a sentence. Only whole words, so that a backtick within an id or a quoted value stays as typed.
BACKTICKED = re.compile(r"(?<![^\s(])`([^`]+)`(?!\w)")
_NO_INTERVAL = "no interval"
_EXTRA_DIGITS = 2

Format = Callable[[float, int], str]  # a number and how many digits to show


def number(value: float, digits: int = 2, *, signed: bool = False) -> str:
    if math.isnan(value):
        return UNDEFINED
    if math.isinf(value):
        return "\N{INFINITY}" if value > 0 else "-\N{INFINITY}"
    return f"{value:{'+' if signed else ''}z,.{digits}f}"


def significant(value: float, digits: int = 3) -> str:
    """For values of any size, such as odds ratios: 0.0123, 1.23, 1,235."""
    if not math.isfinite(value):
        return number(value)
    if value == 0:
        return "0"
    if not 1e-4 <= abs(value) < 1e7:
        return f"{value:.{digits - 1}e}"
    return number(value, max(0, digits - 1 - math.floor(math.log10(abs(value)))))


def percent(value: float, digits: int = 0) -> str:
    """A share as a percentage. Only none and all read as 0% and 100%."""
    if math.isnan(value):
        return UNDEFINED
    # Counts often give an exact half, such as 46 of 80, which readers expect to be rounded up.
    shown, step = round(100 * value + 1e-9, digits), 10.0**-digits
    if shown == 100 and value < 1:
        return f">{100 - step:.{digits}f}%"
    if shown == 0 and value > 0:
        return f"<{step:.{digits}f}%"
    return f"{shown:.{digits}f}%"


def p_value(p: float) -> str:
    if math.isnan(p):
        return UNDEFINED
    if p < 0.001:
        return "<0.001"
    if 0.0495 <= p < 0.05:  # must not read as 0.050
        return f"{min(p, 0.0499):.4f}"
    return f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def p_phrase(p: float) -> str:
    """``p = 0.031`` or ``p < 0.001``, for use in a sentence."""
    if math.isnan(p):
        return f"p {UNDEFINED}"
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def _apart(low: float, high: float) -> bool:
    """Limits that coincide would claim a certainty that no sample gives, so they are never printed."""
    return low < high and not math.isclose(low, high)


def _digits_apart(shown: Format, low: float, high: float, digits: int) -> int:
    most = digits + _EXTRA_DIGITS
    return next((own for own in range(digits, most) if shown(low, own) != shown(high, own)), most)


def _with_limits(shown: Format, value: float, low: float, high: float, digits: int) -> str:
    if math.isnan(value):
        return UNDEFINED
    if not _apart(low, high):
        return f"{shown(value, digits)} ({_NO_INTERVAL})"
    digits = _digits_apart(shown, low, high, digits)
    return f"{shown(value, digits)} ({shown(low, digits)} to {shown(high, digits)})"


def limits(low: float, high: float, shown: Format = number, digits: int = 2) -> str:
    """``95% CI 0.87 to 1.00``, for use in a sentence."""
    if not _apart(low, high):
        return _NO_INTERVAL
    digits = _digits_apart(shown, low, high, digits)
    return f"95% CI {shown(low, digits)} to {shown(high, digits)}"


def interval(value: float, low: float, high: float, digits: int = 2, *, signed: bool = False) -> str:
    """An estimate and its confidence limits: ``0.95 (0.87 to 1.00)``. A narrow one gets more digits."""
    return _with_limits(partial(number, signed=signed), value, low, high, digits)


def ratio_interval(value: float, low: float, high: float) -> str:
    return _with_limits(significant, value, low, high, 3)


def percent_interval(value: float, low: float, high: float, digits: int = 0) -> str:
    return _with_limits(percent, value, low, high, digits)


def spread(middle: float, low: float, high: float, digits: int | None = None) -> str:
    """A median and its quartiles or range, which may coincide. Without ``digits``, three significant ones."""
    if math.isnan(middle):
        return UNDEFINED
    shown = (significant(value) if digits is None else number(value, digits) for value in (middle, low, high))
    return "{} ({} to {})".format(*shown)


def count(n: int, noun: str, plural: str | None = None) -> str:
    """``1 tumour``, ``1,200 tumours``."""
    return f"{n:,} {noun if n == 1 else plural or noun + 's'}"


def listing(items: Iterable[str], last: str = "and") -> str:
    """``a, b and c``."""
    words = list(items)
    return "".join(words) if len(words) < 2 else f"{', '.join(words[:-1])} {last} {words[-1]}"


def sentences(*parts: str) -> str:
    """Those that are not empty, as one text."""
    return " ".join(filter(None, parts))


def cell(value: Any) -> str:
    """Any table cell as text."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return MISSING
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, numbers.Integral):
        return f"{int(value):,}"
    if isinstance(value, numbers.Real):
        return significant(float(value))
    return str(value)
