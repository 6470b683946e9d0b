"""What a command returns."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Result:
    """What a command wrote. `tables` holds each CSV under its name without the suffix."""

    out: Path
    report: Path
    tables: dict[str, pd.DataFrame] = field(repr=False)
    excluded: pd.DataFrame = field(repr=False)
    summary: str = ""
    excluded_file: Path | None = None
    """Where `excluded` was written. A model has this file beside its folder, and only if it has rows."""
