"""`cscc compare`: statistics for any score, from one table."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from analysis.comparison import compare_table
from analysis.planning.joining import Table, read_joined
from analysis.planning.question import Question
from analysis.planning.roles import plan_comparison
from analysis.readers import reader_tables
from analysis.readers_report import add_reader_study
from analysis.report import Report
from analysis.sections import add_comparison
from cohorts.clinical import read_clinical
from cohorts.errors import InputError
from cohorts.readings import REQUIRED, holds_readings, parse_readings
from cohorts.tables import read_table
from cscc_tf.core.progress import progress
from cscc_tf.core.repeating import not_repeated, stop_if_unchanged
from cscc_tf.core.run import STAGES, Result, open_run
from cscc_tf.core.settings import Settings
from cscc_tf.reports.publish import publish
from cscc_tf.reports.tripod import add_tripod, comparison_answers

Names = str | Sequence[str] | None


@not_repeated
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
    matched: str | None = None,
    weights: str | None = None,
    horizon: float | Sequence[float] | None = None,
    prevalence: float | Sequence[float] | None = None,
    clinical: Table | None = None,
    on: str | None = None,
    sheet: str | None = None,
    settings: Settings | None = None,
    overwrite: bool = False,
) -> Result:
    """Ask whether a score ranks an outcome better than other predictors do, and whether it adds to them.

    `against` defaults to the stages that the table holds or that follow from its pathology columns.
    `call`, `patient`, `centre`, `fold`, `tiles`, `time` and `death` default to the columns that `validate`
    writes, where they are there; "none" turns one off. A score above `cutoff` is high risk.
    `matched` names matched sets and `weights` sampling weights. With a `time`, the score is also judged as a
    prediction of the event by each `horizon`.
    `clinical` is a second table, joined on the column `on` (default: tumour_id, else patient_id).

    Given the readers.csv of `view`, it measures the agreement between readers and with the model instead.
    """
    lists = {"adjust": adjust, "covariates": covariates, "subgroups": subgroups, "prevalence": prevalence}
    changes: dict[str, Any] = {
        f"statistics.{name}": value for name, value in (lists | {"horizons": horizon}).items()
    }
    changes |= {"statistics.matched": matched, "statistics.weights": weights, "table.sheet": sheet}
    settings = (settings or Settings()).updated({key: own for key, own in changes.items() if own is not None})
    if isinstance(against, str):
        against = [name.strip() for name in against.split(",") if name.strip()]
    roles: dict[str, Any] = {"outcome": outcome, "score": score, "against": against, "call": call}
    roles |= {"cutoff": cutoff, "patient": patient, "centre": centre, "fold": fold, "tiles": tiles}
    roles |= {"time": time, "death": death}
    expect, question = (outcome, score, *(against or ())), Question(**roles, **settings.comparison)
    if clinical is None and on is None:
        frame = read_clinical(table, expect=expect, uses=question.columns, **settings.layout)
    else:
        frame = read_joined(table, clinical, on, expect, settings.layout, question.columns)
    if holds_readings(frame.columns):
        return _compare_readers(table, Path(out), settings, overwrite)
    frame, plan = plan_comparison(frame, question)
    if horizon is not None and not plan.time:
        raise InputError(
            "A horizon needs each row's time to the event or to last contact. Name it with --time."
        )
    inputs = {"table": _identity(table), "clinical": _identity(clinical), "on": on} | roles
    stop_if_unchanged(Path(out), inputs)
    with progress(STAGES["statistics"]):
        comparison = compare_table(frame, plan)
    with open_run(Path(out), "compare", settings, inputs, overwrite=overwrite) as run:
        source = "" if isinstance(table, pd.DataFrame) else f"{Path(table).name}: "
        subtitle = f"{source}{plan.score} as a predictor of {plan.outcome}"
        report = Report(
            "Comparison of a risk score",
            subtitle,
            png=settings.statistics.png,
            pack=settings.report.manuscript,
        )
        add_comparison(report, comparison)
        add_tripod(report, comparison_answers(comparison))
        report.write(run.out, xlsx=settings.statistics.xlsx)
        run.tables.update(comparison.tables)
        return run.finish("\n".join([*report.findings, *(f"Note: {words}" for words in report.warnings)]))


def _compare_readers(table: Table, out: Path, settings: Settings, overwrite: bool) -> Result:
    if isinstance(table, pd.DataFrame):
        cells, source = table, "The table"
    else:
        cells = read_table(
            table, sheet=settings.table.sheet, encoding=settings.table.encoding, expect=REQUIRED
        )
        source = Path(table).name
    readings = parse_readings(cells, source)
    with open_run(out, "compare", settings, {"table": _identity(table)}, overwrite=overwrite) as run:
        report = Report("Reader study", f"{source}: agreement without and with the model")
        add_reader_study(report, readings, reader_tables(readings, settings.seed))
        return publish(report, run, report.answers, xlsx=settings.statistics.xlsx)


def _identity(table: Table | None) -> Path | str | None:
    """What `open_run` records: a file, which it hashes, or the hash of a DataFrame."""
    if isinstance(table, pd.DataFrame):
        return hashlib.sha256(table.to_csv().encode()).hexdigest()
    return None if table is None else Path(table)
