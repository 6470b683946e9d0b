"""Reading, staging and splitting synthetic tables, against pandas and scikit-learn."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

import cscc_tf
from benchmarks.harness import Row, call, cli
from cohorts.cohort import read_cohort
from cohorts.schema import STAGING_INPUTS
from cohorts.splits import make_folds
from cohorts.tables import read_table

SIZES = (2_000, 20_000)
UNKNOWN_SHARE = 0.1


def synthetic_table(count: int) -> pd.DataFrame:
    """One slide per tumour, with random findings of which a tenth are unknown."""
    random = np.random.default_rng(0)
    findings = pd.DataFrame(
        {
            column.name: random.choice(list(column.choices), count)
            if column.choices
            else random.lognormal(np.log(max(column.usual[0], 0.1) * 4), 0.5, count).round(2)
            for column in STAGING_INPUTS
            if column.name != "named_nerve"
        }
    )
    findings.loc[findings["invasion_level"] != "beyond_fat", "bone_invasion"] = "none"
    findings = findings.mask(random.random(findings.shape) < UNKNOWN_SHARE)
    number = np.arange(count)
    return findings.assign(
        slide=[f"slides/s{n}.svs" for n in number],
        tumour_id=[f"t{n}" for n in number],
        patient_id=[f"p{n // 2}" for n in number],
        centre=[f"c{n // 2 % 8}" for n in number],
        metastasis=random.binomial(1, 0.2, count),
    )


def peer_folds(cohort: pd.DataFrame) -> list:
    strata = cohort["centre"] + cohort["metastasis"].astype(str)
    return list(
        StratifiedGroupKFold(5, shuffle=True, random_state=0).split(cohort, strata, cohort["patient_id"])
    )


def measure(work: Path, count: int) -> list[Row]:
    frame, size = synthetic_table(count), f"{count:,} rows"
    table, book, slides = work / f"{count}.csv", work / f"{count}.xlsx", work / f"slides-{count}"
    frame.to_csv(table, index=False)
    frame.to_excel(book, index=False)
    slides.mkdir(exist_ok=True)
    for name in frame["slide"]:
        (slides / Path(name).name).touch()
    cohort = read_cohort(table)
    excel = call(f"pandas.read_excel, {size}", partial(pd.read_excel, book, dtype=str))
    folds = call(f"StratifiedGroupKFold, {size}", partial(peer_folds, cohort))
    study = ("init", work / "study", "--slides", slides, "--table", table, "--overwrite")
    return [
        call(f"read_cohort (CSV), {size}", partial(read_cohort, table)),
        call(f"read_table (xlsx), {size}", partial(read_table, book)).versus(excel),
        call(f"make_folds, {size}", partial(make_folds, cohort, "kfold", outcome="metastasis")).versus(folds),
        call(f"stage(), {size}", partial(cscc_tf.stage, table)),
        cli(f"cscc stage, {size}", "stage", table, "--out", work / "staged.csv", "--overwrite"),
        cli(f"cscc init, {size}", *study),
    ]


def run(work: Path) -> list[Row]:
    work.mkdir(parents=True, exist_ok=True)
    return [row for count in SIZES for row in measure(work, count)]
