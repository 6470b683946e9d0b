"""Whether grading learns what it should: classic multiple-instance data, and a planted worse-grade focus."""

import time
from pathlib import Path

import numpy as np
import pandas as pd

import cscc_tf
from analysis.auc import auc
from benchmarks.harness import SHARED, Row
from benchmarks.support.bags import planted_slide, write_cohort

REPEATS, SEEDS = (1, 2, 3), (1, 2, 3, 4)


def classic(work: Path, name: str) -> Row:
    """ABMIL at its authors' rate and decay, in repeated 10-fold cross-validation of two grades."""
    with np.load(SHARED / "data" / "mil" / "benchmarks" / f"{name}.npz") as stored:
        features, bag, labels = stored["features"], stored["bag"], stored["bag_label"]
    cohort = write_cohort(
        work / name, ((features[bag == i], int(y), np.nan) for i, y in enumerate(labels)), coords=False
    )
    chosen = {
        "validation.folds": 10,
        "grade.members": 1,
        "grade.width": 500,
        "grade.learning_rate": 5e-4,
        "grade.weight_decay": 1e-4,
        "cache": work / "cache",
    }
    start, accuracies = time.perf_counter(), []
    for seed in REPEATS:
        settings = cscc_tf.load_settings(None, chosen | {"seed": seed})
        result = cscc_tf.ablate(
            "grade", cohort, out=work / f"{name}-{seed}", split="kfold", only=["abmil"], settings=settings
        )
        accuracies.append(result.tables["predictions"].eval("grade == predicted").mean())
    each = ", ".join(f"{accuracy:.3f}" for accuracy in accuracies)
    return Row(
        f"ABMIL on {name}", time.perf_counter() - start, note=f"accuracy {np.mean(accuracies):.3f} ({each})"
    )


def planted_once(work: Path, seed: int) -> pd.DataFrame:
    """Attention on the deciding focus of held-out moderate and poor slides, for each way of training."""
    rng = np.random.default_rng(seed)
    slides = [planted_slide(number % 4, int(rng.integers(200, 300)), rng) for number in range(120)]
    cohort = write_cohort(
        work / f"planted-{seed}", ((features, grades.max(), depth) for features, grades, depth in slides)
    )
    small = {
        "seed": seed,
        "epochs": 20,
        "grade.model": "racr",
        "grade.batch_size": 4,
        "grade.width": 32,
        "grade.learning_rate": 3e-3,
        "grade.members": 1,
    }
    small |= {"validation.test_share": 0.3, "cache": work / "cache"}
    ways = {"no ranking": {"grade.ranking": False}, "ranking": {}, "ranking and depth": {"grade.depth": True}}
    rows = {}
    for way, changes in ways.items():
        settings = cscc_tf.load_settings(None, small | changes)
        tables = cscc_tf.validate(
            "grade", cohort, out=work / f"planted-{seed}-{way}", split="holdout", settings=settings
        ).tables
        scores = []
        for name, tiles in tables["tiles"].groupby("slide"):
            grades = slides[int(Path(name).stem)][1]
            if grades.max() >= 2:
                focus, attention = grades == grades.max(), tiles.attention.to_numpy()
                scores.append((attention[focus].sum(), auc(focus, attention).auc))
        metrics = tables["metrics"].set_index("metric")["mean"].filter(regex="^f1|^depth")
        rows[way] = dict(
            zip(("attention on focus", "tile AUC"), np.mean(scores, axis=0), strict=True)
        ) | dict(metrics)
    return pd.DataFrame(rows).T


def planted(work: Path) -> list[Row]:
    start = time.perf_counter()
    found = pd.concat({seed: planted_once(work, seed) for seed in SEEDS}).swaplevel().sort_index()
    seconds, rows = (time.perf_counter() - start) / 3, []
    for way in found.index.unique(0):
        own = found.loc[way].dropna(axis=1)
        ahead = (own["attention on focus"] > found.loc["no ranking", "attention on focus"]).sum()
        note = "; ".join(
            f"{name} {values.mean():.3f} (SD {values.std():.3f})" for name, values in own.items()
        )
        note += "" if way == "no ranking" else f"; more on the focus in {ahead} of {len(SEEDS)} seeds"
        rows.append(Row(f"Synthetic 4% focus, {way}", seconds, note=note))
    return rows


def run(work: Path) -> list[Row]:
    return [*planted(work), classic(work, "musk1"), classic(work, "elephant")]
