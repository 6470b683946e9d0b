"""How often cSCCNet's networks label a tile rightly: in cross-validation, and on the test patients."""

import pandas as pd

from analysis import text
from analysis.report import Section
from cscc_tf.methods.base import Tables


def add_tile_accuracy(section: Section, tables: Tables) -> None:
    if "cross_validation" in tables or "tile_accuracy" in tables:
        section.heading("Tile accuracy")
    if "cross_validation" in tables:
        _add_cross_validation(section, tables["cross_validation"])
    if "tile_accuracy" in tables:
        tested = tables["tile_accuracy"].iloc[0]
        section.paragraph(
            f"Of the test patients' {text.count(tested.tiles, 'selected tile')}, the risk model put "
            f"{text.percent_interval(tested.accuracy, tested.low, tested.high)} on the side of 0.5 that "
            "matches their tumour's outcome. tile_accuracy.csv has each fold."
        )


def _add_cross_validation(section: Section, table: pd.DataFrame) -> None:
    def mean_and_range(values: pd.Series) -> str:
        return f"{text.number(values.mean())} ({text.number(values.min())} to {text.number(values.max())})"

    sides = {"accuracy": "Training tiles", "validation_accuracy": "Validation tiles"}
    shown = table.groupby(["fold", "network"], sort=False)[list(sides)].agg(mean_and_range).reset_index()
    section.table(
        shown.rename(columns=sides | {"fold": "Fold", "network": "Model"}),
        "Tile accuracy in the cross-validation of each fold's training patients: mean and range over the "
        "inner folds, each at its epoch of lowest validation loss. The networks that were tested were then "
        "trained afresh on all training patients.",
        name="cross_validation",
        data=table,
    )
