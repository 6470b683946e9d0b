"""Reading, staging and splitting synthetic tables, and starting a study, against pandas and scikit-learn.

pandas only reads the cells. It finds no header, and loses leading zeros, merged cells and error cells.
"""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

import cscc_tf
from benchmarks.harness import Row, at_two_sizes, call, cli
from cohorts.cohort import read_cohort
from cohorts.schema import STAGING_INPUTS
from cohorts.splits import make_folds
from cohorts.tables import read_table

SIZES = (2_000, 20_000)
UNKNOWN_SHARE = 0.1


def synthetic_table(count: int) -> pd.DataFrame:
    """One slide per tumour, all called HE.svs, with random findings of which a tenth are unknown."""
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
    findings.loc[findings["bone_invasion"] == "skull_base", "site"] = "scalp"
    findings.loc[findings["pni"] == "no", ["nerve_diameter_mm", "nerve_deep_or_named"]] = None
    findings = findings.mask(random.random(findings.shape) < UNKNOWN_SHARE)
    number = np.arange(count)
    return findings.assign(
        slide=[f"slides/t{n}/HE.svs" for n in number],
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


def reading(table: Path, book: Path, size: str) -> list[Row]:
    read_table(book)  # so that neither side pays for its imports
    default, fastest = (
        call(f"pandas.read_excel with {engine}", partial(pd.read_excel, book, dtype=str, engine=engine))
        for engine in ("openpyxl", "calamine")
    )
    ours = call(f"read_table (xlsx), {size}", partial(read_table, book))
    cohort = read_cohort(table)
    folds = call("StratifiedGroupKFold", partial(peer_folds, cohort))
    return [
        ours.versus(default).noting(f"{ours.versus(fastest).ratio:.1f}x {fastest.name}"),
        call(f"read_cohort (CSV), {size}", partial(read_cohort, table)),
        call(f"make_folds, {size}", partial(make_folds, cohort, "kfold", outcome="metastasis")).versus(folds),
    ]


def measure(work: Path, count: int) -> list[Row]:
    frame, size, folder = synthetic_table(count), f"{count:,} rows", work / str(count)
    for name in frame["slide"]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    table, book, slides, study = (folder / name for name in ("table.csv", "table.xlsx", "slides", "study"))
    frame.to_csv(table, index=False)
    frame.to_excel(book, index=False)
    return [
        *reading(table, book, size),
        call(f"cscc_tf.stage (xlsx), {size}", partial(cscc_tf.stage, book)),
        cli(f"cscc stage (xlsx), {size}", "stage", book, "--out", folder / "staged.csv", "--overwrite"),
        call(
            f"cscc_tf.init, {size}", partial(cscc_tf.init, study, slides=slides, table=book, overwrite=True)
        ),
        cli(f"cscc init, {size}", "init", study, "--slides", slides, "--table", book, "--overwrite"),
    ]


def run(work: Path) -> list[Row]:
    return at_two_sizes(partial(measure, work), *SIZES)
