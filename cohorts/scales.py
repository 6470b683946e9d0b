"""Labels that have an order: `Class 1`, `Class 2A`; `Stage IB`; `pT2b`; `low`, `intermediate`, `high`."""

import re

import pandas as pd

from cohorts.texts import value_key

WORDS = (
    ("verylow", "low", "intermediate", "medium", "moderate", "high", "veryhigh"),
    ("none", "mild", "moderate", "severe"),
)
ROMAN = ("0", "i", "ii", "iii", "iv", "v")
NUMBERED = re.compile(r"(class|stage|grade|[gtnm]|)(\d|iv|i{1,3}|v)([a-d]\d?|)")


def scale_key(word: str) -> str:
    """The same for `pT2b` and `t2b`, and for `High risk` and `high`."""
    return re.sub("^y?[pc](?=[tnm]\\d)|risk$", "", value_key(word))


def in_known_order(labels: pd.Series) -> pd.Series:
    """An ordered Categorical if all the labels are on one scale, and else `labels`. `pT2b` is `T2b`."""
    keys = {word: scale_key(word) for word in labels.dropna().unique()}
    ranks = _ranks(set(keys.values()))
    if not ranks:
        return labels
    spelling = {ranks[key]: word for word, key in keys.items()}
    levels = pd.CategoricalDtype([spelling[rank] for rank in sorted(spelling)], ordered=True)
    return labels.map({word: spelling[ranks[key]] for word, key in keys.items()}).astype(levels)


def _ranks(keys: set[str]) -> dict[str, tuple[int, str]]:
    for scale in WORDS:
        if keys <= set(scale):
            return {key: (scale.index(key), "") for key in keys}
    parts = {key: match.groups() for key in keys if (match := NUMBERED.fullmatch(key))}
    if len(parts) < len(keys) or len({prefix for prefix, _, _ in parts.values()} - {""}) > 1:
        return {}
    return {key: (int(n) if n.isdigit() else ROMAN.index(n), rest) for key, (_, n, rest) in parts.items()}
