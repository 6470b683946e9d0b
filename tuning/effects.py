"""How the objective went with each setting. Descriptive: an adaptive search does not sample evenly."""

from __future__ import annotations

import numpy as np
import pandas as pd

from tuning.search import Search
from tuning.trials import value_text

RANGE_GROUPS = 3


def grouped_objectives(search: Search, name: str) -> dict[str, list[float]]:
    """Objectives of the completed trials by listed value, or by third of the range. Numbers ascend."""
    dimension = search.space.settings[name]
    tried = [(t.values[name], t.objective) for t in search.trials if name in t.values]
    if dimension.values:
        numbers = sorted(value for value in dimension.values if isinstance(value, int | float))
        labels = [
            value_text(value) for value in (*(v for v in dimension.values if v not in numbers), *numbers)
        ]
        places = [labels.index(value_text(value)) for value, _ in tried]
    else:
        edges = [dimension.at(position) for position in np.linspace(0, 1, RANGE_GROUPS + 1)]
        labels = [f"{low:g} to {high:g}" for low, high in zip(edges, edges[1:], strict=False)]
        places = [int(np.digitize(value, edges[1:-1])) for value, _ in tried]
    groups: dict[str, list[float]] = {label: [] for label in labels}
    for place, (_, objective) in zip(places, tried, strict=True):
        if objective is not None:
            groups[labels[place]].append(objective)
    return groups


def effects_table(search: Search) -> pd.DataFrame:
    """A row per setting and value. `spread` is the gap between the setting's highest and lowest median."""
    best = max if search.plan.direction == "max" else min
    rows = [
        (name, label, len(scores), float(np.median(scores)), best(scores))
        for name in search.space.settings
        for label, scores in grouped_objectives(search, name).items()
        if scores
    ]
    table = pd.DataFrame(rows, columns=["setting", "value", "trials", "median", "best"])
    medians = table.groupby("setting")["median"]
    table["spread"] = medians.transform("max") - medians.transform("min")
    return table.sort_values("spread", ascending=False, kind="stable", ignore_index=True)
