"""Applying a saved model to new slides."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from cohorts.cases import Cohort
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import Run
from cscc_tf.core.settings import Settings
from cscc_tf.methods.bags.unseen import without_doubtful_levels
from cscc_tf.methods.base import Inputs, SavedModel
from cscc_tf.methods.calls import at_prevalence
from cscc_tf.study.export import export_bags, export_rejected

if TYPE_CHECKING:
    from cscc_tf.methods.clinical.model import ClinicalModel

# Only a study, which knows the truth, has a use for these.
STUDY_COLUMNS = ["cutoff", "thickness_mm", "training_median_mm"]


@dataclass(frozen=True, eq=False)
class Prediction:
    """`calls` has a row per tumour (risk) or per usable slide (grade)."""

    model: SavedModel
    inputs: Inputs
    calls: pd.DataFrame
    tiles: pd.DataFrame
    excluded: pd.DataFrame
    work: dict[str, int]
    """Counts of cSCCNet's tiles, by what was done with them."""


def predict_cohort(
    model: SavedModel, cohort: Cohort, settings: Settings, run: Run, clinical: "ClinicalModel | None" = None
) -> Prediction:
    with run.timed("scoring"), open_executor(settings) as executor:
        inputs = model.prepare(cohort, settings, executor, run.work, test=False)
        tables = model.predict(inputs, cohort)
    run.exclusions.update(inputs.excluded)
    name, key = "tumours" if model.outcome.task == "risk" else "slides", model.outcome.case_column
    # A row is known by its slide's fingerprint, or by its bag's.
    seen = {row for known in (cohort, inputs.cohort) for row in known.rows[key][model.seen.marks(known)]}
    calls = tables["predictions"].drop(columns=STUDY_COLUMNS, errors="ignore")
    if model.outcome.task == "grade":
        calls = without_doubtful_levels(calls, model.outcome)
    elif model.takes_bags:
        calls["selected_by"] = "tissue"
    if "prevalence" in calls and settings.risk.prevalence:
        calls = at_prevalence(calls, settings.risk.prevalence)
    if clinical:
        calls = calls.join(
            clinical.predict(calls, cohort, settings.risk.prevalence)["combined"].add_prefix("combined_")
        )
    calls = in_table_order(calls, cohort, key).rename(columns={"predicted": model.outcome.name})
    run.table(name, calls.assign(seen_in_training=calls[key].isin(seen)))
    run.table("tiles", tables["tiles"])
    export_rejected(inputs, run)
    export_bags(inputs, settings.grade.export_bags, run)
    if not model.takes_bags:
        tiles = tables["tiles"]
        counts = {kind: calls[f"n_{kind}"].sum() for kind in ("tissue", "screened", "roi", "rescored")}
        counts |= tiles.precision[tiles.status == "scored"].value_counts().to_dict()
        run.record["tiles"] = {kind: int(count) for kind, count in counts.items()}
    return Prediction(
        model, inputs, run.tables[name], tables["tiles"], run.excluded, run.record.get("tiles", {})
    )


def in_table_order(table: pd.DataFrame, cohort: Cohort, key: str) -> pd.DataFrame:
    places = pd.Index(cohort.rows[key].unique()).get_indexer(table[key])
    return table.iloc[places.argsort(kind="stable")].reset_index(drop=True)
