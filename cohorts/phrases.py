"""Findings as a pathology report words them: `left ear`, `moderate to poor`, `invades skeletal muscle`.

Every word must be known. A phrase with any other word, such as `not into fat`, is not understood.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from cohorts.schema import Column

SEPARATOR = re.compile(r"[\s,;:/&+()_.'\u2019\u2013-]+")
TWO_GRADES = re.compile(r"\b(?:g|grade ?)(\d) ?(?:[-/\u2013]|to) ?(\d)\b")
MOST_WORDS = 12


def read_phrase(text: str, column: Column, spellings: Mapping[str, str]) -> str | None:
    """The value that a phrase names. Where it names several of an ordered column, the worst."""
    plain = TWO_GRADES.sub(r"g\1 g\2", unicodedata.normalize("NFKC", text).casefold())
    words = [word for word in SEPARATOR.split(plain) if word and word not in column.filler.split()]
    if not column.ordered:
        # `-1` and `0.1` are no ways of writing 1.
        return spellings.get("".join(words)) if any(word.isalpha() for word in words) else None
    values = _values(words, spellings) if len(words) <= MOST_WORDS else []
    return max(values, key=list(column.choices).index, default=None)


def _values(words: Sequence[str], spellings: Mapping[str, str]) -> list[str]:
    """The values that the words spell in turn, longest spelling first. Empty if a word is left over."""
    values = []
    while words:
        length = next((n for n in range(len(words), 0, -1) if "".join(words[:n]) in spellings), 0)
        if not length:
            return []
        values.append(spellings["".join(words[:length])])
        words = words[length:]
    return values
