"""Changed copies of a cohort table."""

import pandas as pd


def editable(table):
    """The table as text, with paths that hold wherever a copy is saved."""
    frame = pd.read_csv(table, dtype=str)
    for column in ("slide", "annotation"):
        frame[column] = [str(table.parent / path) for path in frame[column]]
    return frame


def saved(frame, folder, columns=("slide", "annotation", "patient_id", "tumour_id", "centre", "metastasis")):
    """Without the clinical columns by default, whose statistics take most of a small study's time."""
    path = folder / "cohort.csv"
    (frame[list(columns)] if columns else frame).to_csv(path, index=False)
    return path
