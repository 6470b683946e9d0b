"""The staging systems as ordered scales, and how their stages and ranges are written."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

OUT_OF_SCOPE = "out_of_scope"
RANGE = ".."
T_CATEGORIES = ("T1", "T2", "T3", "T4a", "T4b")
RISK_GROUPS = ("low", "high", "very_high")


@dataclass(frozen=True)
class System:
    """`levels` run from the lowest risk up. A tumour at or above a cut is positive."""

    name: str
    label: str
    levels: tuple[str, ...]
    cuts: tuple[str, ...]

    def written(self, low: int, high: int) -> str:
        return self.levels[low] if low == high else f"{self.levels[low]}{RANGE}{self.levels[high]}"

    def spellings(self) -> dict[str, tuple[int, int]]:
        """The ranks that each way of writing one stage covers. T4 covers T4a and T4b."""
        found = {level.lower().replace("_", ""): (n, n) for n, level in enumerate(self.levels)}
        for level, (rank, _) in list(found.items()):
            if level[0] == "t" and level[-1] == "a":
                found[level[:-1]] = (rank, rank + 1)
        # A bare 2 is left out for BWH: the column may number the stages 1 to 4, making 3 mean T2b.
        bare = {level[1:]: ranks for level, ranks in found.items() if level[0] == "t"}
        return found | {level: ranks for level, ranks in bare.items() if (self.name, level) != ("bwh", "2")}

    def understand(self, text: str) -> str | None:
        """`pT2B` as `T2b`, `Very high risk` as `very_high`; None for what is not a stage of this system."""
        plain = re.sub(r"[\s_-]|risk|stage|bwh|ajcc8?|uicc8?|nccn|\.0$|\.$", "", text.casefold())
        if plain in ("outofscope", "tis", "ptis"):
            return OUT_OF_SCOPE
        spellings = self.spellings()
        ends = [spellings.get(re.sub("^[pc](?=t)", "", end)) for end in plain.split(RANGE)]
        first, last = ends[0], ends[-1]
        if first is None or last is None or len(ends) > 2 or first[0] > last[1]:
            return None
        return self.written(first[0], last[1])


SYSTEMS = {
    system.name: system
    for system in (
        System("ajcc8", "AJCC8", T_CATEGORIES, ("T3",)),
        System("uicc8", "UICC8", T_CATEGORIES, ("T3",)),
        System("bwh", "BWH", ("T1", "T2a", "T2b", "T3"), ("T2b",)),
        System("bad", "BAD", RISK_GROUPS, RISK_GROUPS[1:]),
        System("nccn", "NCCN", RISK_GROUPS, RISK_GROUPS[1:]),
    )
}


def stage_ranks(stages: pd.Series, system: str) -> pd.DataFrame:
    """Columns `low` and `high`: the ends of each range as 0, 1, 2, ...; NaN if unknown or out of scope."""
    scale = SYSTEMS[system]
    count = len(scale.levels)
    ranges = {scale.written(low, high): (low, high) for low in range(count) for high in range(low, count)}
    codes, found = pd.factorize(stages)
    if strange := set(found) - set(ranges) - {OUT_OF_SCOPE}:
        raise ValueError(f"Not {scale.label} stages as stage_table writes them: {sorted(map(str, strange))}")
    # An empty cell has the code -1, and so gets the last pair.
    pairs = [ranges.get(stage) or (np.nan, np.nan) for stage in [*found, OUT_OF_SCOPE]]
    ends = np.array(pairs, dtype=np.float64)
    return pd.DataFrame(ends[codes], index=stages.index, columns=["low", "high"])
