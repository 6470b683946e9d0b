"""Cells as text: which are unknown, which spellings are the same, and how a column is converted."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from cohorts.problems import Problem

_NOT = "known recorded reported stated available applicable assessed evaluated specified documented"
UNKNOWN = frozenset(
    {"", "?", "--", "---", "na", "nan", "nat", "null", "unknown", "unk", "nk", "missing"}
    | {"tx", "ptx", "gx", "nx", "mx", "stagex", "cannotbeassessed"}
    | {f"not{word}" for word in _NOT.split()}
)
MOST_PROBLEMS = 20

Parsed = tuple[pd.Series, list[Problem]]


class NotUnderstood(ValueError):
    """Raised for one cell, with the end of a sentence that starts with the cell, and a remedy."""


@lru_cache(maxsize=4096)
def value_key(text: str) -> str:
    """The same for `Well-differentiated` and `well differentiated.`, and for `1` and `1.0`."""
    plain = unicodedata.normalize("NFKC", text).casefold().strip()
    if re.fullmatch(r"[-+]?\d+([.,]\d+)?(e[-+]?\d+)?", plain):
        return f"{float(plain.replace(',', '.')):.15g}"
    # A sign at either end has a meaning (PNI-, +ve), so only one between two words is dropped.
    return re.sub(r"[\s_/.]|(?<=\w)[-\u2013](?=\w)|^#(?=n/a)|^<(?=na>)|(?<=<na)>", "", plain) or plain


def is_unknown(text: str) -> bool:
    """TCGA's files put such words in brackets: `[Not Available]`."""
    return value_key(text).strip("[]") in UNKNOWN


def as_text(cells: pd.Series) -> pd.Series:
    """Any column as trimmed text, with "" where it is missing. 12.0 becomes "12"."""
    if all_text(cells):
        texts = np.fromiter(map(str.strip, cells.tolist()), object, len(cells))
    else:
        codes, distinct = factorized(cells)
        texts = distinct[codes]
    return pd.Series(texts, cells.index, object, cells.name)


def all_text(cells: pd.Series) -> bool:
    return cells.dtype == object and pd.api.types.infer_dtype(cells, skipna=False) == "string"


def factorized(cells: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's place among the column's distinct texts, and those texts as `as_text` gives them."""
    codes, values = pd.factorize(cells)
    texts = [f"{v:.0f}" if isinstance(v, float) and v.is_integer() else str(v).strip() for v in values]
    places, distinct = pd.factorize(np.array([*texts, ""], dtype=object))  # a missing cell has the code -1
    return places[codes], distinct


def convert(cells: pd.Series, understand: Callable[[str], Any]) -> Parsed:
    """Apply `understand` once to each distinct cell. Unknown cells, and those it rejects, become None."""
    codes, distinct = factorized(cells)
    values = np.full(len(distinct), None, dtype=object)
    rejected: dict[int, tuple[str, str]] = {}
    for code, text in enumerate(distinct):
        try:
            values[code] = None if is_unknown(text) else understand(text)
        except NotUnderstood as error:
            rejected[code] = (f"{text[:80]!r} {error.args[0]}.", error.args[1])
    listed, name = list(rejected)[:MOST_PROBLEMS], str(cells.name or "")
    problems = [Problem(*rejected[code], tuple(cells.index[codes == code]), name) for code in listed]
    if rest := list(rejected)[MOST_PROBLEMS:]:
        cause = f"{len(rest)} more values are not understood."
        problems.append(Problem(cause, rejected[rest[0]][1], tuple(cells.index[np.isin(codes, rest)]), name))
    return pd.Series(values[codes], cells.index, object, cells.name), problems
