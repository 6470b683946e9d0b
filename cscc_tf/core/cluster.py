"""Dask distributed behind the executor. Clusters started here use TLS with keys made for the one run."""

import logging
import os
import pickle
import shlex
import shutil
import signal
import sys
import tempfile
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
from cscc_tf.core.cluster_spec import Jobs, is_address, read_jobs
from cscc_tf.core.executor import Item, ParallelExecutor, Value, available_threads
from cscc_tf.core.progress import console
from cscc_tf.core.settings import Settings
from cscc_tf.core.worker import ClusterError, Task, pack, run_task

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 15
CHECK_SECONDS = 1.0
# How long a scheduler that the user runs may be without any worker.
ADDRESS_WAIT_MINUTES = 30
THREAD_VARIABLES = ("CSCC_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# Dask always opens a plain HTTP port; these keep it on loopback with nothing behind it.
NO_DASHBOARD = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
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
    """One task ended every worker that took it."""


class ClusterExecutor(ParallelExecutor):
    """Sends tasks to Dask workers. The task of a worker that dies runs again on another."""

    def __init__(self, client: distributed.Client, wait_minutes: float, refill: Callable[[], Any]) -> None:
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
        task = Task(pack((function, item)), Path.cwd(), self._version)
        future: Future[Value] = Future()
        remote = self._client.submit(partial(run_task, task), key=f"cscc-{uuid.uuid4().hex}")
        self._pending[future] = remote
        future.add_done_callback(self._release)
        remote.add_done_callback(partial(self._deliver, future))
        return future

    def close(self) -> None:
        """Stop watching first, so that no job is submitted to a cluster that is closing."""
        self._closed.set()
        self._watcher.join(CONNECT_SECONDS)

    def _release(self, future: Future[Any]) -> None:
        """Let the scheduler forget a task that has been delivered or is no longer wanted."""
        self._pending.pop(future).release()

    def _deliver(self, future: Future[Any], remote: distributed.Future) -> None:
        if future.done():
            return
        with suppress(InvalidStateError):
            try:
                future.set_result(pickle.loads(remote.result()))
            except distributed.KilledWorker:
                advice = "Give each job more memory or walltime, and run the command again."
                future.set_exception(WorkerLost(f"A task ended every worker that took it. {advice}"))
            except BaseException as error:
                lost = remote.status != "error" and not isinstance(error, OSError)
                future.set_exception(_lost("The scheduler dropped a task") if lost else error)

    def _watch(self) -> None:
        """Count the workers, replace ended jobs, and give up rather than wait for ever."""
        last_seen, announced = time.monotonic(), False
        while not self._closed.wait(CHECK_SECONDS):
            if self._failure is None:
                try:
                    self._workers = len(self._client.nthreads())
                    self._refill()
                except Exception as error:
                    self._failure = _lost(f"The scheduler does not answer ({error})")
            if self._workers or not self._pending:
                last_seen, announced = time.monotonic(), False
            elif time.monotonic() - last_seen > 60 * self._wait_minutes:
                self._failure = _lost(f"No worker for {self._wait_minutes:g} minutes; see the jobs' logs")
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
            executor = ClusterExecutor(
                stack.enter_context(_connect(named)), ADDRESS_WAIT_MINUTES, lambda: None
            )
        else:
            jobs = read_jobs(named)
            start = _processes(jobs) if jobs.kind == "local" else _queued_jobs(jobs, settings.cache_folder)
            cluster = stack.enter_context(start)
            client = stack.enter_context(distributed.Client(cluster, set_as_default=False))
            executor = ClusterExecutor(client, jobs.wait_minutes, partial(cluster.scale, jobs.jobs))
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
    """Leave through the `with` blocks, so that the jobs are cancelled with the run."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _processes(jobs: Jobs) -> Iterator[distributed.LocalCluster]:
    """Worker processes on this machine, which share its cores."""
    threads = str(jobs.cores or max(1, available_threads() // jobs.jobs))
    spawned = {f"distributed.nanny.pre-spawn-environ.{name}": threads for name in THREAD_VARIABLES[1:]}
    environment = dict(os.environ)
    try:
        with (
            dask.config.set(spawned),
            distributed.LocalCluster(
                n_workers=jobs.jobs,
                threads_per_worker=1,
                memory_limit=0,
                host=LOOPBACK,
                security=True,
                dashboard_address=None,
                scheduler_kwargs=NO_DASHBOARD,
                silence_logs=logging.CRITICAL,
                env={"CSCC_THREADS": threads},
            ) as cluster,
        ):
            yield cluster
    finally:
        # Dask passes the workers' variables on through this process's own environment.
        for name in set(os.environ) - set(environment):
            del os.environ[name]


@contextmanager
def _queued_jobs(jobs: Jobs, cache: Path) -> Iterator[Any]:
    """A scheduler in this process, and its workers as jobs in the queue."""
    import dask_jobqueue

    queue = getattr(dask_jobqueue, f"{jobs.kind.upper()}Cluster")
    if shutil.which(submit := shlex.split(queue.job_cls.submit_command)[0]) is None:
        raise InputError(
            f"`{submit}` is not on the PATH. Run cscc on a node that can submit {jobs.kind} jobs."
        )
    cache.mkdir(parents=True, exist_ok=True)
    # The workers read the run's keys from here: shared with the nodes, and closed to other users.
    with tempfile.TemporaryDirectory(prefix=".keys-", dir=cache) as keys:
        try:
            cluster = queue(security=_keys_in(Path(keys)), **queue_arguments(jobs, cache))
        except (ValueError, RuntimeError) as error:
            raise InputError(f"Cannot start the {jobs.kind} cluster: {error}") from error
        with cluster:
            # `scale` would submit in the background, where a refused job is only logged.
            for _ in range(jobs.jobs):
                cluster.worker_spec.update(cluster.new_worker_spec())
            try:
                cluster.sync(cluster._correct_state)
            except (ValueError, RuntimeError) as error:
                for job in cluster.workers.values():
                    job.status = distributed.Status.failed  # or closing the cluster asserts
                raise InputError(f"`{submit}` did not accept the job. {error}") from error
            yield cluster


def _keys_in(folder: Path) -> distributed.Security:
    """A new self-signed certificate that the scheduler, the workers and this client all require."""
    if shlex.quote(str(folder)) != str(folder):
        raise InputError(f"dask-jobqueue cannot quote {folder.parent}. Set `cache` to a path without spaces.")
    made = distributed.Security.temporary()
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    certificate.write_text(made.tls_ca_file)
    key.write_text(made.tls_client_key)
    files = {"tls_ca_file": str(certificate)}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": str(certificate), f"tls_{role}_key": str(key)}
    return distributed.Security(require_encryption=True, **files)


def queue_arguments(jobs: Jobs, cache: Path) -> dict[str, Any]:
    cores = jobs.cores or dask.config.get(f"jobqueue.{jobs.kind}.cores")
    exported = dict.fromkeys(THREAD_VARIABLES, str(cores)) | {"CSCC_CACHE": str(cache)}
    prologue = jobs.job_script_prologue or dask.config.get(f"jobqueue.{jobs.kind}.job-script-prologue") or []
    worker = ["--nthreads", "1", "--no-dashboard", "--dashboard-address", NO_DASHBOARD["dashboard_address"]]
    # The queue enforces the memory limit. Dask's own would pause a worker for mapped feature files.
    worker += ["--memory-limit", "0"]
    if jobs.host == LOOPBACK:
        worker += ["--host", LOOPBACK]
    return jobs.passed_on() | {
        "processes": 1,
        "job_name": "cscc",
        "silence_logs": "critical",
        "python": jobs.python or shlex.quote(sys.executable),
        "scheduler_options": NO_DASHBOARD | ({"host": jobs.host} if jobs.host else {}),
        "worker_extra_args": worker,
        "job_script_prologue": [
            *prologue,
            *(f"export {name}={shlex.quote(value)}" for name, value in exported.items()),
        ],
    }
