"""Correcting a case's region. Each edit is saved at once, and its call follows from a thread of its own."""

import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cscc_tf.reports.maps.heatmaps import Line
from cscc_tf.viewer.cases import Case
from cscc_tf.viewer.edits import CALL_COLUMNS, Edits, Journal
from cscc_tf.viewer.locating import NotFound
from cscc_tf.viewer.overlays import CORRECTED_REGION, Drawing, risk_overlay
from cscc_tf.viewer.workspace import Workspace

if TYPE_CHECKING:
    from cscc_tf.viewer.rescoring import Rescorer

PATIENCE_SECONDS = 0.3


@dataclass
class Job:
    """The work on the call of one revision."""

    revision: int
    future: Future[None] = field(init=False)
    progress: tuple[int, int] = (0, 0)
    stopped: bool = False

    def report(self, done: int, total: int) -> None:
        if self.stopped:
            raise CancelledError
        self.progress = done, total


class Corrections:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._edits = workspace, Edits(workspace)
        self._worker, self._lock = ThreadPoolExecutor(1), threading.Lock()
        self._jobs: dict[str, Job] = {}
        self._rescorer: Rescorer | None = None

    def edit(self, case: Case, request: dict[str, Any]) -> dict[str, Any]:
        self._edits.apply(case, request)
        return self.state(case)

    def prepare(self, case: Case) -> None:
        """Load the model while the user draws. A fault is met again by the call, which reports it."""
        if self._workspace.results.selects_region:
            self._worker.submit(lambda: self._rescorer_of(case).prepare())

    def state(self, case: Case) -> dict[str, Any]:
        """The case's revision and its corrected `call`; or the `progress` towards it; or the `problem`."""
        journal = self._edits.journal(case)
        outcome: dict[str, Any] = {}
        if journal.revision and journal.finished_for != self._workspace.identity:
            job = self._job(case, journal.revision)
            if not wait([job.future], PATIENCE_SECONDS).done:
                outcome = {"progress": job.progress}
            else:
                outcome = self._outcome(case, job)
                journal = self._edits.journal(case)
        is_current = journal.finished_for == self._workspace.identity
        return outcome | {
            "revision": journal.revision,
            "applied": journal.applied,
            "undone": len(journal.edits) - journal.applied,
            "call": journal.call if is_current else None,
        }

    def drawing(self, number: int) -> Drawing:
        """The slide's corrected region, and the risk scores inside it once they are known."""
        workspace, name = self._workspace, self._workspace.results.slides[number]["slide"]
        journal = self._edits.journal(case := workspace.case_of[number])
        if not journal.applied:
            return Drawing()
        lines = [Line("Corrected region", journal.region(name), CORRECTED_REGION)]
        if journal.finished_for != workspace.identity or not journal.tiles.get(name):
            return Drawing(lines=lines)
        tiles, note = np.array(journal.tiles[name]), "The tiles that are mostly inside the corrected region."
        xy, rule = tiles[:, :2].astype(int), workspace.cutoffs(case)
        overlay = risk_overlay("corrected", "Corrected risk", xy, tiles[:, 3], rule, note)
        return Drawing(int(tiles[0, 2]), [overlay], lines=lines)

    def close(self) -> None:
        for job in list(self._jobs.values()):
            job.stopped = True
        self._worker.shutdown(cancel_futures=True)

    def _job(self, case: Case, revision: int) -> Job:
        with self._lock:
            job = self._jobs.get(case.id)
            if job is None or job.revision < revision:
                if job:
                    job.stopped = True
                job = self._jobs[case.id] = Job(revision)
                job.future = self._worker.submit(self._finish, case, job)
        return job

    def _outcome(self, case: Case, job: Job) -> dict[str, Any]:
        """A job that has ended is forgotten, so that asking again tries again."""
        with self._lock:
            if self._jobs.get(case.id) is job:
                del self._jobs[case.id]
        try:
            job.future.result()
        except CancelledError:
            return {"progress": job.progress}
        except InputError as error:
            return {"problem": str(error), "missing": error.what if isinstance(error, NotFound) else None}
        return {}

    def _finish(self, case: Case, job: Job) -> None:
        job.report(0, 0)
        journal = self._edits.export(case)
        if journal.applied and self._workspace.results.selects_region:
            _keep_call(journal, *self._rescorer_of(case).call(self._edits.outline_path, job.report))
        self._edits.finish(case, journal)

    def _rescorer_of(self, case: Case) -> "Rescorer":
        from cscc_tf.viewer.rescoring import Rescorer

        if self._rescorer is None or self._rescorer.case is not case:
            previous, self._rescorer = self._rescorer, Rescorer(self._workspace, case)
            if previous:
                previous.close()
        return self._rescorer


def _keep_call(journal: Journal, call: dict[str, Any], tiles: pd.DataFrame) -> None:
    journal.call = {name: None if pd.isna(call[name]) else call[name] for name in CALL_COLUMNS}
    scored = tiles.dropna(subset="risk_score").groupby("slide")[["x", "y", "size", "risk_score"]]
    journal.tiles = {str(name): list(own.itertuples(index=False, name=None)) for name, own in scored}
