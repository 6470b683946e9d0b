"""sources.json: where a run's slides, outlines and model lay, so that the viewer can find them again."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from cohorts.files import write_text

if TYPE_CHECKING:
    from cohorts.cases import Cohort
    from cscc_tf.methods.base import Method

SOURCES, FORMAT = "sources.json", 1
PATHS = ("path", "annotation_path")
COLUMNS = ("slide", "patient_id", "tumour_id", "centre", "mpp", "fingerprint", *PATHS)

Row = dict[str, Any]
"""One slide: the `COLUMNS` of its cohort, `eligible`, its known outcome as `reference`, and a `stamp`."""


def record_sources(out: Path, cohort: Cohort, made_by: Method | Any, model: Path | str | None = None) -> None:
    """Write sources.json. `made_by` is the run's method or, if `model` names a folder, that saved model."""
    from cscc_tf.slides.tiles import TILING_VERSION

    reads_slides = not (made_by.takes_bags and cohort.rows.features_path.notna().all())
    facts = model_facts(made_by) if model else {"tiles": made_by.spec.model_dump(mode="json")}
    content = {
        "format": FORMAT,
        "folder": str(out.absolute()),
        "model": model and str(Path(model).absolute()),
        "outcome": asdict(cohort.outcome),
        "tiling_version": TILING_VERSION,
        **facts,
        **({} if reads_slides else {"tiles": None}),
        "slides": source_rows(cohort),
    }
    write_text(out / SOURCES, json.dumps(content))


def model_facts(model: Any) -> dict[str, Any]:
    """How a saved model cuts `tiles`, and its `cutoffs` as a row of cutoffs.csv."""
    spec, rule = (model.source if model.takes_bags else model.networks).spec, model.learnt.get("cutoffs")
    return {
        "tiles": spec and spec.model_dump(mode="json"),
        "cutoffs": None if rule is None else _plain(rule)[0],
    }


def source_rows(cohort: Cohort) -> list[Row]:
    """A `Row` for each slide of a cohort."""
    table = cohort.rows.reindex(columns=list(COLUMNS)).assign(
        eligible=cohort.eligible, reference=cohort.codes.map(dict(enumerate(cohort.outcome.levels)))
    )
    rows = _plain(table)
    for row in rows:
        row |= {name: str(Path(row[name]).absolute()) for name in PATHS if row[name]}
        row["stamp"] = row["path"] and file_stamp(Path(row["path"]))
    return rows


def _plain(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.astype(object).where(table.notna(), None).to_dict("records")


def file_stamp(path: Path) -> list[int] | None:
    """A file's size and time. While they stand, its content need not be hashed again."""
    with suppress(OSError):
        state = path.stat()
        return [state.st_size, state.st_mtime_ns]
    return None
