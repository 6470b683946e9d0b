"""`cscc compare`: statistics for any score, from one table."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.comparison import compare_table
from analysis.planning.joining import Table, read_joined
from analysis.planning.roles import Question, plan_comparison
from analysis.report import Report
from analysis.sections import add_comparison
from cohorts.clinical import read_clinical
from cscc_tf.core.run import Result, open_run
from cscc_tf.core.settings import Settings

Names = str | Sequence[str] | None


def compare(
    table: Table,
    *,
    out: Path | str,
    outcome: str = "metastasis",
    score: str = "score",
    against: Names = None,
    adjust: Names = None,
    covariates: Names = None,
    subgroups: Names = None,
    call: str | None = None,
    cutoff: float | None = None,
    patient: str | None = None,
    centre: str | None = None,
    fold: str | None = None,
    tiles: str | None = None,
    time: str | None = None,
    death: str | None = None,
    prevalence: float | Sequence[float] | None = None,
    clinical: Table | None = None,
    on: str | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Ask whether a score ranks an outcome better than other predictors do, and whether it adds to them.

    `against` defaults to the stages that the table holds or that follow from its pathology columns.
    `call`, `patient`, `centre`, `fold`, `tiles`, `time` and `death` default to the columns that `validate`
    writes, where they are there; "none" turns one off. A score above `cutoff` is high risk.
    `clinical` is a second table, joined on the column `on` (default: tumour_id, else patient_id).
    """
    lists = {"adjust": adjust, "covariates": covariates, "subgroups": subgroups, "prevalence": prevalence}
    settings = (settings or Settings()).updated(
        {f"statistics.{name}": value for name, value in lists.items() if value is not None}
    )
    if isinstance(against, str):
        against = [name.strip() for name in against.split(",") if name.strip()]
    roles: dict[str, Any] = {"outcome": outcome, "score": score, "against": against, "call": call}
    roles |= {"cutoff": cutoff, "patient": patient, "centre": centre, "fold": fold, "tiles": tiles}
    roles |= {"time": time, "death": death}
    expect = (outcome, score, *(against or ()))
    if clinical is None and on is None:
        frame = read_clinical(table, expect=expect, **settings.layout)
    else:
        frame = read_joined(table, clinical, on, expect, settings.layout)
    frame, plan = plan_comparison(frame, Question(**roles, **settings.comparison))
    comparison = compare_table(frame, plan)
    inputs = {"table": _identity(table), "clinical": _identity(clinical), "on": on} | roles
    with open_run(Path(out), "compare", settings, inputs, overwrite=overwrite) as run:
        source = "" if isinstance(table, pd.DataFrame) else f"{Path(table).name}: "
        subtitle = f"{source}{plan.score} as a predictor of {plan.outcome}"
        report = Report("Comparison of a risk score", subtitle, png=settings.statistics.png)
        add_comparison(report, comparison)
        report.write(run.out, xlsx=settings.statistics.xlsx)
        run.tables.update(comparison.tables)
        return run.finish("\n".join([*report.answers, *(f"Note: {words}" for words in report.warnings)]))


def _identity(table: Table | None) -> Path | str | None:
    """What `open_run` records: a file, which it hashes, or the hash of a DataFrame."""
    if isinstance(table, pd.DataFrame):
        return hashlib.sha256(table.to_csv().encode()).hexdigest()
    return None if table is None else Path(table)
