"""The tables of a reader study: agreement without and with the model, its change, and reading times."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from analysis.agreement import Kappa, Weighting, cross_table, kappa, kappa_of, mean_kappa, patient_weights
from analysis.auc import auc
from cohorts.readings import AIDED, BLIND, RATINGS, READINGS, Readings

LIMITS = ["ci_low", "ci_high"]
AGREEMENT = [
    *("reading", "between", "scale", "first", "second", "pairs", "n", "same", "weighting", "kappa", *LIMITS),
    *("kappa_linear", "kappa_unweighted"),
]
CHANGE = ["between", "scale", "pairs", BLIND, AIDED, "difference", *LIMITS]


class Pair(NamedTuple):
    """Two answers to the same `cases`. `between` says with whom a reader is compared."""

    between: str
    scale: str
    first: str
    second: str
    cases: pd.DataFrame


def reader_tables(readings: Readings, seed: int = 0) -> dict[str, pd.DataFrame]:
    """`agreement`, `agreement_change` and `reader_times`; and `reader_auc` where risk was rated."""
    rows, measure = readings.rows, _Measure(readings, seed)
    tables = {
        "agreement": _agreement(rows, measure),
        "agreement_change": _change(rows, measure),
        "reader_times": _times(rows),
    }
    rated = rows.dropna(subset=["rating", "reference"])
    return tables | ({"reader_auc": _aucs(rated)} if len(rated) else {})


class _Measure:
    """Kappas that share one set of patient weights."""

    def __init__(self, readings: Readings, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._weights = patient_weights(readings.rows.patient.max() + 1, self._rng)
        self._levels = {"answer": len(readings.levels), "rating": RATINGS}
        self.weighting: Weighting = "quadratic" if readings.ordered else "none"

    def kappa(self, pair: Pair) -> Kappa:
        patients = pair.cases.patient.to_numpy()
        return kappa(
            *self._answers(pair), self.weighting, patients=patients, weights=self._weights, rng=self._rng
        )

    def details(self, pair: Pair) -> dict[str, Any]:
        counts = cross_table(*self._answers(pair))
        linear = np.nan if self.weighting == "none" else float(kappa_of(counts, "linear"))
        others = {"kappa_linear": linear, "kappa_unweighted": float(kappa_of(counts, "none"))}
        return {"n": counts.sum(), "same": counts.trace() / counts.sum(), **others}

    def _answers(self, pair: Pair) -> tuple[np.ndarray, np.ndarray, int]:
        return pair.cases.one.to_numpy(int), pair.cases.other.to_numpy(int), self._levels[pair.scale]


def _pairs(rows: pd.DataFrame) -> Iterator[Pair]:
    """Within one reading: every two readers, then each reader with the model and with the reference."""
    readers = {str(name): own.set_index("case") for name, own in rows.groupby("reader")}
    sides = [
        ("readers", scale, first, second, readers[second][scale])
        for scale in ("answer", "rating")
        for first, second in combinations(readers, 2)
    ]
    sides += [
        (side, "answer", name, side, readers[name][side])
        for side in ("model", "reference")
        for name in readers
    ]
    for between, scale, first, second, other in sides:
        own = readers[first]
        cases = own[["patient"]].assign(one=own[scale], other=other).dropna()
        if len(cases):
            yield Pair(between, scale, first, second, cases)


def _estimate(found: Kappa, name: str = "kappa") -> dict[str, float]:
    return {name: found.value, **dict(zip(LIMITS, found.limits, strict=True))}


def _agreement(rows: pd.DataFrame, measure: _Measure) -> pd.DataFrame:
    """A row for each pair, and one without names for the mean of each kind of pair."""
    groups: dict[tuple[str, str, str], list[Pair]] = {}
    for reading in READINGS:
        for pair in _pairs(rows[rows.reading == reading]):
            groups.setdefault((reading, pair.between, pair.scale), []).append(pair)
    cases = rows.drop_duplicates("case").set_index("case")
    if len(judged := cases[["patient"]].assign(one=cases.model, other=cases.reference).dropna()):
        groups["model", "reference", "answer"] = [Pair("reference", "answer", "model", "reference", judged)]
    table = []
    for (reading, between, scale), pairs in groups.items():
        kind = {"reading": reading, "between": between, "scale": scale, "weighting": measure.weighting}
        kappas = list(map(measure.kappa, pairs))
        defined = [(pair, own) for pair, own in zip(pairs, kappas, strict=True) if not np.isnan(own.value)]
        if defined:
            n = len({case for pair, _ in defined for case in pair.cases.index})
            table.append(
                kind | {"pairs": len(defined), "n": n} | _estimate(mean_kappa([own for _, own in defined]))
            )
        for pair, own in zip(pairs, kappas, strict=True):
            table.append(
                kind | {"first": pair.first, "second": pair.second} | measure.details(pair) | _estimate(own)
            )
    return pd.DataFrame(table, columns=AGREEMENT).astype({"pairs": "Int64"})


def _change(rows: pd.DataFrame, measure: _Measure) -> pd.DataFrame:
    """Each mean kappa without and with the model, on the cases that a reader answered both times."""
    answered = rows.dropna(subset="answer")
    both = answered[answered.duplicated(["reader", "case"], keep=False)]
    blind, aided = (
        {pair[:4]: measure.kappa(pair) for pair in _pairs(both[both.reading == reading])}
        for reading in READINGS
    )
    groups: dict[tuple[str, str], list[tuple[Kappa, Kappa]]] = {}
    for key in (key for key in blind if key in aided and not np.isnan(blind[key].value + aided[key].value)):
        groups.setdefault(key[:2], []).append((blind[key], aided[key]))
    table = []
    for (between, scale), pairs in groups.items():
        before, after = map(mean_kappa, zip(*pairs, strict=True))
        row = {
            "between": between,
            "scale": scale,
            "pairs": len(pairs),
            BLIND: before.value,
            AIDED: after.value,
        }
        table.append(row | _estimate(after - before, "difference"))
    return pd.DataFrame(table, columns=CHANGE)


def _times(rows: pd.DataFrame) -> pd.DataFrame:
    """Each reader's times in each reading, and how often the aided answer left the blind one."""
    blind = rows[rows.reading == BLIND][["reader", "case", "answer"]]
    rows, table = rows.merge(blind, "left", ["reader", "case"], suffixes=("", "_blind")), []
    for (reader, reading), own in rows.groupby(["reader", "reading"]):
        low, median, high = own.seconds.quantile([0.25, 0.5, 0.75])
        row = {"reader": reader, "reading": reading, "n": len(own), "not_assessed": own.answer.isna().sum()}
        row |= {"median_seconds": median, "q1_seconds": low, "q3_seconds": high}
        changed = own.dropna(subset=["answer", "answer_blind"]).query("answer != answer_blind")
        moves = {"changed": len(changed), "changed_to_model": (changed.answer == changed.model).sum()}
        table.append(row | (moves if reading == AIDED else dict.fromkeys(moves)))
    times = pd.DataFrame(table).astype({"changed": "Int64", "changed_to_model": "Int64"})
    return times.sort_values(["reader", "reading"], ascending=[True, False], ignore_index=True)


def _aucs(rated: pd.DataFrame) -> pd.DataFrame:
    table = []
    for (reader, reading), own in rated.groupby(["reader", "reading"]):
        found = auc(own.reference, own.rating, cluster=own.patient)
        table.append((reader, reading, found.n, found.events, found.auc, found.low, found.high))
    aucs = pd.DataFrame(table, columns=["reader", "reading", "n", "events", "auc", *LIMITS])
    return aucs.sort_values(["reader", "reading"], ascending=[True, False], ignore_index=True)
