"""Each kind of outcome, table and study design, through the command line and Python, at two sizes.

The inputs are synthetic. Python's first call of each kind also pays for its imports.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from benchmarks.harness import Row, both_ways, chosen_at_two_sizes
from benchmarks.support.bags import planted_slide, write_cohort
from benchmarks.support.predictions import predictions
from benchmarks.support.training import save_small_network
from benchmarks.tables import synthetic_table
from cscc_tf.slides.synthetic import make_cohort

TILES, WIDTH = 100, 192
RIDGE = {"risk.model": "ridge", "grade.model": "ridge"}
NETWORK = {"risk.model": "abmil", "epochs": 3, "grade.members": 1}
# The task, the options that name its outcome, and the settings that choose its model.
STUDIES: dict[str, tuple[str, dict[str, Any], dict[str, Any]]] = {
    "yes or no, ridge": ("risk", {"outcome": "relapse"}, RIDGE),
    "time to an event, ridge": ("risk", {"outcome": "relapse", "time": "months"}, RIDGE),
    "time to an event, ABMIL": ("risk", {"outcome": "relapse", "time": "months"}, NETWORK),
    "yes or no, blend and clinical columns": ("risk", {"outcome": "relapse"}, {"clinical_predictors": "age"}),
    "levels, ridge": ("grade", {"outcome": "kind", "levels": ("a", "b", "c")}, RIDGE),
    "classes, ridge": ("grade", {"outcome": "kind", "classes": ("a", "b", "c")}, RIDGE),
}
WRITERS: dict[str, Callable[[pd.DataFrame, str], None]] = {
    "sav": pyreadstat.write_sav,
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
}


def bag_cohort(folder: Path, count: int) -> Path:
    """Bags without coordinates, with an outcome of every kind."""
    rng, grades = np.random.default_rng(0), 1 + np.arange(count) // 3 % 3
    bags = ((planted_slide(grade, TILES, rng, WIDTH)[0], grade, 1.0) for grade in grades)
    table = write_cohort(folder, bags, coords=False)
    outcomes = {"relapse": (grades == 3) * 1, "months": rng.uniform(1, 120 / grades).round(1)}
    outcomes["age"] = rng.normal(60 + 3 * grades, 8).round()
    pd.read_csv(table).assign(**outcomes, kind=np.array(list("abc"))[grades - 1]).to_csv(table, index=False)
    return table


def bags(work: Path, case: str, count: int) -> list[Row]:
    (task, outcome, model), folder = STUDIES[case], work / f"bags-{count}"
    table, name = bag_cohort(folder, count), f"{case}, {count:,} bags"
    changes, out = model | {"cache": work / "cache"}, folder / "out"
    return [
        *both_ways(name, "check", table, task=task, out=out / "check", changes=changes, **outcome),
        *both_ways(name, "validate", task, table, out=out / "study", changes=changes, **outcome),
        *both_ways(name, "train", task, table, out=out / "model", changes=changes, **outcome),
        *both_ways(
            name, "predict", out / "model", table, out=out / "calls", changes={"cache": work / "cache"}
        ),
    ]


def slides(work: Path, patients: int) -> list[Row]:
    """With a tiny network, so that the times are those of all else."""
    folder, name = work / f"slides-{patients}", f"{patients} patients"
    table, model = make_cohort(folder, patients=patients, tile_size=64), folder / "model"
    cache: dict[str, Any] = {"cache": work / "cache"}
    changes = cache | {"tile.size": 64, "backbone": str(save_small_network(work / "small.keras"))}
    by_outline = cache | {"risk.region": "outline"}
    return [
        *both_ways(f"cSCCNet, {name}", "train", "risk", table, out=model, changes=changes),
        *both_ways(f"by outline, {name}", "predict", model, table, out=folder / "calls", changes=by_outline),
        *both_ways(
            f"ridge on slides, {name}",
            "validate",
            "risk",
            table,
            out=folder / "study",
            changes=changes | RIDGE,
        ),
    ]


def tables(work: Path, count: int) -> list[Row]:
    """With age and sex, so that the Erasmus MC risk joins NCCN and the other stages."""
    frame, rows = synthetic_table(count).assign(age=75, sex="male", earlier_csccs=0), []
    for suffix, write in WRITERS.items():
        write(frame, str(table := work / f"{count}.{suffix}"))
        rows += both_ways(f".{suffix}, {count:,} rows", "stage", table, out=work / "staged.csv")
    visits = pd.concat([frame, frame[["patient_id", "tumour_id"]]]).rename(columns={"tumour_id": "record_id"})
    visits.insert(0, "redcap_event_name", np.repeat(["baseline_arm_1", "year_1_arm_1"], count))
    visits.to_csv(table := work / f"{count}.csv", index=False)
    return rows + both_ways(f"REDCap visits, {count:,} records", "stage", table, out=work / "staged.csv")


def designs(work: Path, count: int) -> list[Row]:
    frame, table = predictions(count), work / f"predictions-{count}.csv"
    sets = frame.centre + (frame.groupby("centre").cumcount() // 4).astype(str)
    frame.assign(probability=frame.score, w=3 - 2 * frame.metastasis, s=sets).to_csv(table, index=False)
    cases: dict[str, dict[str, Any]] = {
        "weights and two horizons": {"weights": "w", "horizon": [24, 60]},
        "matched sets": {"matched": "s"},
    }
    return [
        row
        for case, options in cases.items()
        for row in both_ways(f"{case}, {count:,} tumours", "compare", table, out=work / "compared", **options)
    ]


def run(work: Path) -> list[Row]:
    cases: dict[str, tuple[Callable[[int], list[Row]], int]] = {
        case: (partial(bags, work, case), 60) for case in STUDIES
    }
    cases |= {"slides": (partial(slides, work), 20), "tables": (partial(tables, work), 2_000)}
    cases |= {"designs": (partial(designs, work), 250)}
    return chosen_at_two_sizes(cases)
