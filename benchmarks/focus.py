"""Grade F1 and localisation of every bag model, on real tiles where a focus of 2-10% decides the grade.

`python -m benchmarks.focus FOLDER [--only VARIANT...] [--seeds N...] [--set KEY=VALUE...]` runs a part. Each
finished model and seed is kept in the folder, and is not run again.
"""

import argparse
import json
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import numpy as np
import pandas as pd
import yaml

import cscc_tf
from analysis.auc import auc
from benchmarks.harness import Row
from benchmarks.support import foci
from cohorts.files import write_json
from cohorts.outcome import GRADE
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.intake.inputs import load_cohort
from cscc_tf.methods.bags.data import BagInputs, prepare_cases
from cscc_tf.methods.bags.method import BagMethod
from cscc_tf.methods.bags.variants import PUBLISHED, VARIANTS
from cscc_tf.study.evaluation.grade_metrics import summarise
from cscc_tf.study.split_plan import SplitPlan
from cscc_tf.study.validate import tested_tables

# The defaults were chosen on seeds from 101.
SEEDS = (1, 2, 3, 4, 5)
MEASURES = {
    "f1": "F1",
    "macro_auc": "macro AUC",
    "on_focus": "attention on the focus",
    "tile_auc": "tile AUC",
}


def cohort_of(work: Path, seed: int) -> Path:
    if not (table := work / f"seed-{seed}" / "cohort.csv").exists():
        tiles = foci.source_tiles()
        foci.write_foci(table.parent, tiles, foci.tile_features(tiles, work / "tiles.npy"), seed)
    return table


def localise(tiles: pd.DataFrame, folder: Path) -> dict[str, float]:
    """Over moderate and poor slides: attention's share on the deciding focus, and its AUC in the tumour."""
    found = []
    for slide, own in tiles.dropna(subset="attention").groupby("slide"):
        with h5py.File(folder / Path(slide).name) as file:
            grades, attention = file["tile_grades"][:], own.attention.to_numpy()
        if grades.max() > foci.WELL:
            focus, tumour = grades == grades.max(), grades > 0
            found.append((focus.mean(), attention[focus].sum(), auc(focus[tumour], attention[tumour]).auc))
    return dict(pd.DataFrame(found, columns=["focus", "on_focus", "tile_auc"], dtype=float).mean())


@cache
def prepared(table: Path, seed: int) -> tuple[BagInputs, Fold]:
    """The bags, which every model shares, and their one fold."""
    settings = cscc_tf.load_settings(None, {"seed": seed, "cache": table.parents[1] / "cache"})
    cohort, plan = (
        load_cohort(table, settings, GRADE),
        SplitPlan.of(None, (), table.with_name("splits.csv"), ()),
    )
    [fold] = plan.folds(cohort, settings.validation, seed)
    return prepare_cases(cohort, settings, Executor()), fold


def fit_and_test(table: Path, method: BagMethod) -> dict[str, float]:
    """Every metric of one model on the test pool, and the CPU `seconds` of its training and testing."""
    inputs, fold = prepared(table, method.settings.seed)
    with TemporaryDirectory() as scratch:
        method.precompute(inputs, Executor())
        start = time.process_time()
        tested = tested_tables(method.fit(inputs, fold, Path(scratch)), inputs, inputs.cohort.of(fold.test))
    found = {"seconds": time.process_time() - start} | summarise(tested["predictions"], GRADE)
    return found | localise(tested["tiles"].reindex(columns=["slide", "attention"]), table.parent)


def results(
    work: Path, only: Sequence[str], seeds: Sequence[int], changes: Mapping[str, Any]
) -> pd.DataFrame:
    """A row for each variant and seed."""
    rows = []
    for name in only or VARIANTS:
        for seed in seeds:
            settings = cscc_tf.load_settings(None, {**changes, "seed": seed, "cache": work / "cache"})
            [variant] = BagMethod(GRADE, settings).variants([name])
            method = BagMethod(GRADE, variant.settings)
            options = method.options.model_dump(exclude_defaults=True) | {"model": method.options.model}
            path = work / "results" / f"{name}-{seed}-{digest(options, settings.epochs)}.json"
            if not path.exists():
                write_json(path, fit_and_test(cohort_of(work, seed), method))
            rows.append(
                {"variant": name, "label": variant.label, "seed": seed} | json.loads(path.read_bytes())
            )
    return pd.DataFrame(rows)


def summary(found: pd.DataFrame) -> list[Row]:
    """Means over seeds, and RACR-MIL's lead in F1, paired by seed."""
    reference, rows = found[found.variant == PUBLISHED[0]].set_index("seed").f1, []
    for (name, label), own in found.set_index("seed").groupby(["variant", "label"], sort=False):
        values = own[list(MEASURES)].astype(float).dropna(axis=1)
        notes = [f"{MEASURES[key]} {each.mean():.3f} (SD {each.std():.3f})" for key, each in values.items()]
        if len(reference) and name != PUBLISHED[0]:
            lead = reference - own.f1
            notes.append(
                f"RACR-MIL leads by {lead.mean():+.3f} (SE {lead.sem():.3f}), in {np.sum(lead > 0)} seeds"
            )
        rows.append(Row(label, own.seconds.mean(), note="; ".join(notes)))
    return rows


def run(work: Path) -> list[Row]:
    return summary(results(work, (), SEEDS, {"grade.members": 1}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=(), choices=list(VARIANTS), metavar="VARIANT")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--set", nargs="+", default=(), metavar="KEY=VALUE")
    given = parser.parse_args()
    changes = {key: yaml.safe_load(value) for key, value in (pair.split("=", 1) for pair in given.set)}
    for row in summary(results(given.folder.absolute(), given.only, given.seeds, changes)):
        print(f"{row.name} ({row.seconds:.0f} s): {row.note}")


if __name__ == "__main__":
    main()
