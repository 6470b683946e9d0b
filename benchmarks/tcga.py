"""Default settings on real TCGA cohorts (none is skin), beside a ridge baseline and torchmil."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from lifelines.utils import concordance_index
from sklearn.metrics import f1_score, roc_auc_score

from benchmarks.harness import PEER_PYTHON, SHARED, Row, cli, is_asked_for, process

# Each study's task, its outcome's columns, and the option that names its levels.
STUDIES = {
    "lung": ("grade", ["subtype"], ["--classes", "LUAD,LUSC"]),
    "grade": ("grade", ["grade"], ["--levels", "well,moderate,poor"]),
    "nodes": ("risk", ["metastasis"], []),
    "progression": ("risk", ["progressed", "months"], ["--time", "months"]),
}
TOOLS = SHARED / "tools"


def run(work: Path) -> list[Row]:
    if not (data := work / "data").exists():
        subprocess.run([sys.executable, TOOLS / "tcga.py", data], check=True, capture_output=True)
    rows = []
    for study in STUDIES:
        for split in ("published", "by_centre", "by_patient"):
            splits = data / f"{study}_{split}.csv"
            if splits.exists() and is_asked_for(name := f"{study}, {split}"):
                rows.append(
                    _beside_peers(_study(name, study, data / f"{study}.csv", splits, work), study, splits)
                )
        if is_asked_for(name := f"{study}, shuffled"):
            rows.append(_study(name, study, _shuffled(study, data), data / f"{study}_by_centre.csv", work))
    return rows


def _study(name: str, study: str, table: Path, splits: Path, work: Path) -> Row:
    (task, columns, options), out = STUDIES[study], work / name.replace(", ", "-")
    words = task, table, "--splits", splits, "--outcome", columns[0], *options, "--out", out, "--overwrite"
    row = cli(name, "validate", *words, env={"CSCC_CACHE": str(work / f"{out.name}-cache")})
    folds = pd.read_csv(out / "predictions.csv").groupby("fold")
    means = pd.DataFrame([_measures(fold, columns) for _, fold in folds]).mean()
    return row.noting(json.dumps(means.round(4).to_dict()))


def _measures(fold: pd.DataFrame, columns: list[str]) -> dict[str, float]:
    truth = fold[columns[0]]
    if len(columns) > 1:
        return {"c_index": concordance_index(fold[columns[1]], -fold.score, truth)}
    if "score" in fold:
        return {"auc": roc_auc_score(truth, fold.score)}
    areas = [roc_auc_score(truth == level, fold[f"p_{level}"]) for level in truth.unique()]
    return {"auc": float(np.mean(areas)), "f1": f1_score(truth, fold.predicted, average="macro")}


def _beside_peers(row: Row, study: str, splits: Path) -> Row:
    _, (label, *time), _ = STUDIES[study]
    words = splits.with_name(f"{study}.csv"), splits, label
    ridge = process(
        "ridge", sys.executable, TOOLS / "tcga_baseline.py", *words, *(f"--time={own}" for own in time)
    )
    row = row.noting(f"{row.note}; ridge {ridge.note}")
    if not PEER_PYTHON or splits.stem != "lung_by_centre":
        return row
    peer = process("torchmil", PEER_PYTHON, TOOLS / "torchmil_baseline.py", *words)
    return row.versus(peer).noting(f"{row.note}; torchmil {peer.note}")


def _shuffled(study: str, data: Path) -> Path:
    """Each patient has another's outcome."""
    table, columns = pd.read_csv(data / f"{study}.csv"), STUDIES[study][1]
    outcomes = table.groupby("patient_id")[columns].first()
    dealt = outcomes.sample(frac=1, random_state=0).set_axis(outcomes.index)
    table.drop(columns=columns).join(dealt, on="patient_id").to_csv(
        path := data / f"{study}_shuffled.csv", index=False
    )
    return path
