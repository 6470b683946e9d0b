"""A reader study: each named reader answers every case blind, and then again beside the model's answer."""

import hashlib
import json
import math
import unicodedata
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any

import pandas as pd

from cohorts.errors import InputError
from cohorts.files import write_csv, write_json
from cohorts.locks import locked
from cohorts.readings import AIDED, BLIND, READINGS
from cscc_tf.viewer.cases import RISK_CALLS, Case
from cscc_tf.viewer.review import READER_PLAN, READERS, Conflict
from cscc_tf.viewer.tables import read_rows
from cscc_tf.viewer.workspace import Workspace

CANNOT_ASSESS = "Cannot assess"
# A reader's rating of risk, from 1 up, and the call that it amounts to.
RISK_RATINGS = {"Low risk": "low", "Probably low": "low", "Probably high": "high", "High risk": "high"}
LONGEST_NAME, LONGEST_NOTE = 80, 2000


@dataclass(frozen=True)
class Plan:
    """The cases that every reader reads, the seed of their orders, and the run that they are from."""

    cases: list[str]
    seed: int
    run: str
    format: int = 1


@dataclass(frozen=True)
class Reader:
    """A reader's name, and the cases in that reader's own order."""

    name: str
    cases: tuple[Case, ...]


def shuffled(ids: list[str], *seed: object) -> list[str]:
    """An order that depends on the seed and the ids alone, in every version of every library."""
    return sorted(ids, key=lambda name: hashlib.sha256(json.dumps([*seed, name]).encode()).digest())


class ReaderStudy:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._folder = workspace, workspace.review
        outcome = workspace.results.outcome
        self.is_risk = outcome.task == "risk"
        self.choices = [*(RISK_RATINGS if self.is_risk else outcome.levels), CANNOT_ASSESS]

    def plan(self) -> Plan | None:
        path = self._folder / READER_PLAN
        try:
            return Plan(**json.loads(path.read_bytes())) if path.exists() else None
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged, or from a newer cscc-tf. Restore it, or upgrade.") from None

    def enrol(
        self, name: str, count: int | None = None, seed: int | None = None, among: list[str] | None = None
    ) -> Reader:
        """A new reader, or one who carries on. The first fixes the study: `count` of the ids `among`."""
        name = " ".join(unicodedata.normalize("NFC", name).split())
        if not 0 < len(name) <= LONGEST_NAME:
            raise InputError(f"Give the reader's name, in at most {LONGEST_NAME} characters.")
        if self._workspace.results.kind == "check":
            raise InputError("A reader study needs a model's calls. View the output of predict or validate.")
        with locked(self._folder):
            plan = self.plan() or self._begin(count, seed, among)
        again = "For another study, name another folder with --out."
        if plan.run != self._workspace.identity:
            raise InputError(f"The reader study in {self._folder} began on a run with other calls. {again}")
        if count not in (None, len(plan.cases)) or seed not in (None, plan.seed):
            raise InputError(
                f"The study has begun, with {len(plan.cases)} cases and seed {plan.seed}. {again}"
            )

        cases = {case.id: case for case in self._workspace.cases}
        return Reader(name, tuple(cases[key] for key in shuffled(plan.cases, plan.seed, name.casefold())))

    def _begin(self, count: int | None, seed: int | None, among: list[str] | None) -> Plan:
        workspace = self._workspace
        wanted = {case.id for case in workspace.cases} if among is None else set(among)
        ids = [case.id for case in workspace.cases if case.id in wanted and workspace.has_slide(case)]
        if not ids:
            raise InputError("None of these cases has its slides at hand. Say where the slides are, first.")
        if count is not None and not 0 < count <= len(ids):
            raise InputError(f"Draw from 1 to {len(ids):,} cases: so many have their slides at hand.")
        seed = int(workspace.results.record.get("seed", 0)) if seed is None else seed
        plan = Plan(shuffled(ids, seed)[:count], seed, workspace.identity)
        write_json(self._folder / READER_PLAN, asdict(plan))
        return plan

    def progress(self) -> dict[str, int]:
        """How many cases each reader has finished."""
        done: dict[str, int] = {}
        for row in read_rows(self._folder / READERS):
            done[row["reader"]] = done.get(row["reader"], 0) + (row["reading"] == AIDED)
        return done

    def step(self, reader: Reader) -> tuple[int, str, str | None]:
        """The position of the reader's next case, its reading, and the blind answer if it has been given."""
        rows = read_rows(self._folder / READERS)
        own = (row for row in rows if row["reader"].casefold() == reader.name.casefold())
        chosen = {(row["case"], row["reading"]): row["choice"] for row in own}
        for position, case in enumerate(reader.cases):
            for reading in READINGS:
                if (case.id, reading) not in chosen:
                    return position, reading, chosen.get((case.id, BLIND))
        return len(reader.cases), BLIND, None

    def answer(
        self, reader: Reader, position: int, reading: str, choice: str, seconds: float, note: str
    ) -> None:
        """Save the answer to the reader's next step. An answer is never changed."""
        if choice not in self.choices or not 0 <= seconds < math.inf or len(note) > LONGEST_NOTE:
            raise InputError(f"Choose one of the answers. A note has at most {LONGEST_NOTE:,} characters.")
        with locked(self._folder):
            if self.step(reader)[:2] != (position, reading) or position == len(reader.cases):
                raise Conflict("That step was already answered in another tab, and that answer stands.")
            case, earlier = reader.cases[position], read_rows(self._folder / READERS)
            spelt = (row["reader"] for row in earlier if row["reader"].casefold() == reader.name.casefold())
            row = {
                "reader": next(spelt, reader.name),
                "case": case.id,
                "patient_id": case.patient,
                "position": position + 1,
            }
            row |= {"reading": reading, "choice": choice, **self._on_the_scale(case, choice)}
            row |= {"seconds": round(seconds, 1), "answered": datetime.now(UTC).isoformat(timespec="seconds")}
            write_csv(pd.DataFrame([*earlier, row | {"note": note}], dtype=object), self._folder / READERS)

    def _on_the_scale(self, case: Case, choice: str) -> dict[str, Any]:
        """The reader's, the model's and the known answer, on the one scale that they share."""
        outcome, known = self._workspace.results.outcome, case.reference
        levels, answer, rating = outcome.levels, choice, None
        if self.is_risk:
            levels, answer = tuple(RISK_CALLS.values()), RISK_RATINGS.get(choice, choice)
            rating = self.choices.index(choice) + 1 if choice in RISK_RATINGS else None
            known = RISK_CALLS[known] if known and not outcome.time else None
        return {
            "answer": answer if answer in levels else None,
            "rating": rating,
            "model": case.call if case.call in levels else None,
            "reference": known,
            "levels": "|".join(levels),
            "ordered": "no" if outcome.kind == "classes" else "yes",
        }
