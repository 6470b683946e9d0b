"""Numbers such as 99 and -999 that stand for "missing", told from real values by the rest of their column."""

import numpy as np
import pandas as pd

# No clinical table means these by chance, even once, if they lie far from its other values.
NINES = (99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 99999, 999999)
# These are codes only if they recur.
OTHERS = (9, 77, 88, 97, 98, 777, 888, 997, 998, 7777, 8888, 9998)
CODES = (*NINES, *OTHERS, -1, *(-code for code in (*NINES, *OTHERS, 7, 8, 66)))
# How they are written in a text column.
CODE_TEXTS = frozenset(
    written.replace(".", mark)
    for code in CODES
    for written in (f"{code:g}", f"{code:.1f}", f"{code:.2f}", f"{code:.3f}")
    for mark in ".,"
)
FEWEST_TO_JUDGE = 10
FEWEST_IN_HEAP, HEAP_RATIO, NEIGHBOURS = 5, 4, 5
HIGHEST_LEVEL = 4


def missing_codes(numbers: pd.Series, length: bool = False) -> list[float]:
    """The values that look like codes. `length` says that these are a tumour's dimensions."""
    known = numbers.dropna().to_numpy(float)
    coded = np.isin(known, CODES)
    codes, counts = np.unique(known[coded], return_counts=True)
    if not len(codes):
        return []
    others = known[~coded | (known == 9) | (known == -1)]
    return [
        float(code)
        for code, count in zip(codes, counts, strict=True)
        if _is_code(code, count, others[others != code], length)
    ]


def _is_code(code: float, count: int, others: np.ndarray, length: bool) -> bool:
    if length and code in NINES:
        return not (np.abs(others - code) < code / 10).any()
    if not len(others):
        return abs(code) in NINES and abs(code) > 100
    values, counts = np.unique(others, return_counts=True)
    if code < 0:  # -1, 0 and 1 are a scale
        alone = values[0] >= 0 and (code < -1 or len(values) > 2)
        return alone or (-code in NINES and -code > 2 * np.abs(values).max())
    if code == 9:  # among the levels of a category
        levels = set(values) <= set(range(HIGHEST_LEVEL + 1))
        return levels and not length and count > 1 and len(others) >= FEWEST_TO_JUDGE
    far = code > (2 if len(others) >= FEWEST_TO_JUDGE else 5) * np.abs(values).max()
    nearest = counts[np.argsort(np.abs(values - code))[:NEIGHBOURS]]
    heaped = count >= FEWEST_IN_HEAP and count > HEAP_RATIO * nearest.max()
    return (far and (code in NINES or count > 1)) or (heaped and (code in NINES or code > values[-1]))
