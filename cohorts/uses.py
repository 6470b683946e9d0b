"""Which columns an analysis uses. A fault in any other never stops it."""

from collections.abc import Collection, Mapping

import pandas as pd

from cohorts.bounds import SUFFIX
from cohorts.headers import Source, header_key, known_column
from cohorts.problems import Problem
from cohorts.schema import COLUMNS, OUTCOME_COLUMNS, SLIDE_COLUMNS
from cohorts.staging import CONTRADICTIONS, DEFAULTS, INPUTS, contradictions
from cohorts.texts import as_text

ALWAYS = tuple(column.name for column in SLIDE_COLUMNS if column.name != "grade")
# With none of these, nobody meant the tumours to be staged.
PATHOLOGY = {"diameter_mm", "thickness_mm", "differentiation", "invasion_level", "pni"}


def columns_in_use(
    table: pd.DataFrame,
    sources: Mapping[str, Source],
    expect: Collection[str],
    uses: Collection[str | None] | None,
) -> set[str]:
    """Known names, and the `header_key` of other columns. `metastasis` brings its times and `died`.

    A staging system brings its inputs, unless the table gives every row its stage.
    """
    named = [name for name in (*expect, *(uses or ())) if name]
    keys = {header_key(name) for name in named}
    used = {*(COLUMNS if uses is None else ALWAYS), *keys, *filter(None, map(known_column, named))}
    used |= {name for name, source in sources.items() if header_key(source.header) in keys}
    if "metastasis" in used:
        used |= {column.name for column in OUTCOME_COLUMNS}
    inputs = {name: set(rule.findings) for name, rule in DEFAULTS.rules().items()}
    inputs["erasmus"] = PATHOLOGY | {"lvi", "nerve_diameter_mm"}
    for system in used & set(inputs) if PATHOLOGY & set(sources) else ():
        if system not in sources or as_text(table[sources[system].header]).eq("").any():
            used |= inputs[system] | {"site", "named_nerve"}
    return used | {name + SUFFIX for name in used}


def unused_contradictions(frame: pd.DataFrame, used: Collection[str]) -> dict[str, Problem]:
    """The columns to set aside, each for contradicting another although it is not in use."""
    return {
        name: problem
        for problem in (contradictions(frame) if set(INPUTS) - set(used) else ())
        for name in CONTRADICTIONS[problem.cause]
        if name in frame and name not in used
    }
