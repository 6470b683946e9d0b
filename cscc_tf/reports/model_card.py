"""The card in every model folder: what the model is for, what it learnt from, and where it stops."""

import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from cohorts.cases import Cohort
from cohorts.files import write_text
from cscc_tf.core.settings import flatten
from cscc_tf.core.sharing import PRIVATE, without_folders

CARD = "MODEL_CARD.md"
NOT_SHOWN = (*PRIVATE, "tuned_on")
LIMITS = (
    "For research, not for diagnosis or for decisions about a patient.",
    "It is for H&E slides like those it was trained on. Accuracy often falls at another hospital or on "
    "another scanner: test it there with `cscc validate --model` first.",
)


def write_model_card(
    folder: Path,
    *,
    title: str,
    purpose: str,
    data: Mapping[str, object],
    settings: Mapping[str, object],
    cutoffs: Mapping[str, object],
    validation: Mapping[str, object],
    limits: Sequence[str] = (),
) -> Path:
    """Write MODEL_CARD.md. Each mapping becomes a table of labels and values; give none a patient's id."""
    shown = {
        key: without_folders(value) if key == "backbone" else value
        for key, value in flatten(settings).items()
        if key not in NOT_SHOWN and key.split(".")[0] not in NOT_SHOWN
    }
    parts = [
        f"# {title}",
        f"{purpose} Made by cscc-tf {version('cscc-tf')}.",
        _section("Data", data, "The training data are not recorded."),
        _section("Cut-offs", cutoffs, "This model has none."),
        _section("Validation", validation, "None was done when the model was made."),
        "## Limits\n\n" + "\n".join(f"- {limit}" for limit in (*limits, *LIMITS)),
        _section("Settings", shown, "The defaults."),
    ]
    write_text(folder / CARD, "\n\n".join(parts) + "\n")
    return folder / CARD


def describe_cohort(cohort: Cohort) -> dict[str, object]:
    """Counts for a card's data table, from the rows that a model learnt from."""
    rows, outcome = cohort.rows, cohort.outcome
    facts: dict[str, object] = {"Patients": rows.patient_id.nunique(), "Tumours": rows.tumour_id.nunique()}
    facts["Slides"], levels = len(rows), cohort.codes.where(cohort.codes >= 0)
    if outcome.task == "risk":
        levels = levels.groupby(rows.tumour_id).max()
    for label, values in {
        "Patients by centre": rows.drop_duplicates(["patient_id", "centre"])["centre"],
        f"{'Tumours' if outcome.task == 'risk' else 'Slides'} by {outcome.name}": levels.map(outcome.labels),
    }.items():
        if values.notna().any():
            counts = values.astype(object).fillna("unknown").value_counts().sort_index()
            facts[label] = "; ".join(f"{name}: {count:,}" for name, count in counts.items())
    return facts


def _section(heading: str, facts: Mapping[str, object], when_empty: str) -> str:
    rows = [f"| {_cell(label)} | {_cell(value)} |" for label, value in flatten(facts).items()]
    table = "\n".join(["| Item | Value |", "| --- | --- |", *rows])
    return f"## {heading}\n\n{table if rows else when_empty}"


def _cell(value: object) -> str:
    """Text that Markdown shows as it is."""
    if isinstance(value, float):
        return "undefined" if pd.isna(value) else f"{value:.4g}"
    text = " ".join(str("none" if value is None else value).split())
    return re.sub(r"[\\`*\[\]<>|&~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)
