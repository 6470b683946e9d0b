"""Running folds so that a kill loses at most one, and joining their tables."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from cohorts.errors import InputError
from cohorts.files import atomic, remove_written, write_json
from cohorts.splits import Fold
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.methods.base import Tables

FOLD_FORMAT = 1


def run_folds(
    function: Callable[[Fold, Path], Tables],
    folds: Sequence[Fold],
    work: Path,
    executor: Executor,
    label: str = "Training and testing folds",
) -> list[Tables]:
    """The tables of `function(fold, scratch folder)` for each fold, computing only those not in `work`.

    Every fold is read back from disk, so a resumed run cannot differ from an unbroken one.
    """
    folders = {
        fold: work / f"fold-{digest(fold.name, fold.train, fold.validation, fold.test)}" for fold in folds
    }
    pending = [(fold, folder) for fold, folder in folders.items() if not _marker(folder).exists()]
    executor.map(partial(_run_fold, function), pending, label=label)
    return [_read_fold(folders[fold]) for fold in folds]


def gather(results: Sequence[Tables], folds: Sequence[Fold], name: str) -> pd.DataFrame:
    """The table `name` of every fold that has it, with the fold's name in a first column `fold`."""
    parts = [
        pd.concat([pd.Series(fold.name, tables[name].index, object, "fold"), tables[name]], axis=1)
        for tables, fold in zip(results, folds, strict=True)
        if name in tables
    ]
    filled = [part for part in parts if len(part)] or parts[:1]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=["fold"])


def _marker(folder: Path) -> Path:
    return folder / f"finished-{FOLD_FORMAT}.json"


def _run_fold(function: Callable[[Fold, Path], Tables], item: tuple[Fold, Path]) -> None:
    fold, folder = item
    scratch = folder / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    try:
        tables = function(fold, scratch)
    except InputError as error:
        raise InputError(f"Fold {fold.name}: {error}") from None
    for name, table in tables.items():
        with atomic(folder / f"{name}.parquet") as temporary:
            table.to_parquet(temporary, index=False)
    write_json(_marker(folder), list(tables))
    remove_written(scratch)


def _read_fold(folder: Path) -> Tables:
    return {
        name: pd.read_parquet(folder / f"{name}.parquet") for name in json.loads(_marker(folder).read_bytes())
    }
