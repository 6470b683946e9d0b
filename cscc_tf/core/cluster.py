"""An executor that runs tasks on a Dask cluster."""

import pickle
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dask.config
import distributed

from cohorts.errors import InputError
from cohorts.ledger import open_ledgers
from cscc_tf.core.cluster_jobs import local_processes, queued_jobs
from cscc_tf.core.cluster_spec import is_address, read_jobs
from cscc_tf.core.device_log import note_device
from cscc_tf.core.executor import Item, ParallelExecutor, Value
from cscc_tf.core.progress import console
from cscc_tf.core.settings import Settings
from cscc_tf.core.worker import ClusterError, PackedTask, pack, run_task

CONNECT_SECONDS = 15
CHECK_SECONDS = 1.0
# How long a scheduler that the user runs may be without any worker.
ADDRESS_WAIT_MINUTES = 30
DASK_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # A job that reaches its walltime counts against the task that it was running.
    "distributed.scheduler.allowed-failures": 5,
    "distributed.admin.large-graph-warning-threshold": "1GB",
    # A long native call can hold up a worker's heartbeat; a worker that has died drops its connection.
    "distributed.scheduler.worker-ttl": "1h",
}


class WorkerLost(InputError):
    """Every worker that tried a task died while running it."""


class ClusterExecutor(ParallelExecutor):
    """Sends tasks to Dask workers. The task of a worker that dies runs again on another.

    `refill` replaces ended workers. It returns the reason if it cannot.
    """

    def __init__(
        self, client: distributed.Client, wait_minutes: float, refill: Callable[[], str | None]
    ) -> None:
        self._client, self._wait_minutes, self._refill = client, wait_minutes, refill
        self._version = version("cscc-tf")
        self._pending: dict[Future[Any], distributed.Future] = {}
        self._workers = len(client.nthreads())
        self._failure: ClusterError | None = None
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="cluster-watch", daemon=True)
        self._watcher.start()

    @property
    def slots(self) -> int:
        return max(1, self._workers)

    def submit(self, function: Callable[[Item], Value], item: Item) -> Future[Value]:
        if self._failure:
            raise self._failure
        task = PackedTask(pack((function, item)), Path.cwd(), self._version, tuple(open_ledgers))
        future: Future[Value] = Future()
        remote = self._client.submit(partial(run_task, task), key=f"cscc-{uuid.uuid4().hex}")
        self._pending[future] = remote
        future.add_done_callback(self._release)
        remote.add_done_callback(partial(self._deliver, future))
        return future

    def close(self) -> None:
        """Stop the watcher thread, so that it submits no job while the cluster closes."""
        self._closed.set()
        self._watcher.join(CONNECT_SECONDS)

    def _release(self, future: Future[Any]) -> None:
        """Free a finished or cancelled task on the scheduler."""
        self._pending.pop(future).release()

    def _deliver(self, future: Future[Any], remote: distributed.Future) -> None:
        if future.done():
            return
        with suppress(InvalidStateError):
            try:
                value, devices = pickle.loads(remote.result())
                for name in devices:
                    note_device(name)
                future.set_result(value)
            except distributed.KilledWorker:
                advice = "Give each job more memory or walltime, and run the command again."
                future.set_exception(WorkerLost(f"A task ended every worker that took it. {advice}"))
            except BaseException as error:
                lost = remote.status != "error" and not isinstance(error, OSError)
                future.set_exception(_lost("The scheduler dropped a task") if lost else error)

    def _watch(self) -> None:
        """Count the workers, replace ended jobs, and fail pending tasks if no worker comes in time."""
        last_seen, announced, refusal = time.monotonic(), False, None
        while not self._closed.wait(CHECK_SECONDS):
            if self._failure is None:
                try:
                    self._workers = len(self._client.nthreads())
                    refusal = self._refill()
                except Exception as error:
                    self._failure = _lost(f"The scheduler does not answer ({error})")
            if self._workers or not self._pending:
                last_seen, announced = time.monotonic(), False
            elif time.monotonic() - last_seen > 60 * self._wait_minutes:
                cause = refusal or "See the jobs' logs"
                self._failure = _lost(f"No worker for {self._wait_minutes:g} minutes. {cause}")
            elif time.monotonic() - last_seen > CONNECT_SECONDS and not announced:
                console.print("Waiting for a worker to start.")
                announced = True
            for future in list(self._pending) if self._failure else ():
                with suppress(InvalidStateError):
                    future.set_exception(self._failure)


def _lost(cause: str) -> ClusterError:
    return ClusterError(f"{cause}. Finished work is kept: the same command carries on.")


@contextmanager
def open_cluster(settings: Settings) -> Iterator[ClusterExecutor]:
    """Connect to, or start, the cluster in `settings.cluster`. Jobs started here end with the block."""
    named = str(settings.cluster)
    with ExitStack() as stack:
        stack.enter_context(_exit_on_sigterm())
        stack.enter_context(dask.config.set(DASK_CONFIG))
        if is_address(named):
            client = stack.enter_context(_connect(named))
            executor = ClusterExecutor(client, ADDRESS_WAIT_MINUTES, lambda: None)
        else:
            jobs = read_jobs(named)
            if jobs.kind == "local":
                cluster = stack.enter_context(local_processes(jobs))
                refill: Callable[[], str | None] = partial(cluster.scale, jobs.jobs)
            else:
                queued = stack.enter_context(queued_jobs(jobs, settings.cache_folder))
                cluster, refill = queued.cluster, queued.refill
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
            executor = ClusterExecutor(client, jobs.wait_minutes, refill)
        stack.callback(executor.close)
        yield executor


def _connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise ClusterError(
            f"Cannot reach the Dask scheduler at {address}: {error}. Check that it runs, and for a tls:// "
            "address that Dask's configuration names the certificates."
        ) from error


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into SystemExit, so that cleanup runs and cancels the jobs."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
