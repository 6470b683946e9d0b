"""Starting Dask workers, on this machine or as jobs in a queue, over TLS with keys made for the one run."""

import logging
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.config
import distributed

from cohorts.errors import InputError
from cscc_tf.core.cluster_spec import Jobs
from cscc_tf.core.executor import LOCAL_WORKERS, available_threads
from cscc_tf.core.progress import console

LOOPBACK = "127.0.0.1"
RETRY_SECONDS, LONGEST_RETRY_SECONDS = 5.0, 300.0
THREAD_VARIABLES = ("CSCC_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# Dask always opens a plain HTTP port; these keep it on loopback with nothing behind it.
NO_DASHBOARD = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}


@contextmanager
def local_processes(jobs: Jobs) -> Iterator[distributed.LocalCluster]:
    """Worker processes on this machine, which share its cores, memory and GPUs."""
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
                env={"CSCC_THREADS": threads, LOCAL_WORKERS: str(jobs.jobs)},
            ) as cluster,
        ):
            yield cluster
    finally:
        # Dask passes the workers' variables on through this process's own environment.
        for name in set(os.environ) - set(environment):
            del os.environ[name]
        os.environ.update(environment)


@contextmanager
def queued_jobs(jobs: Jobs, cache: Path) -> Iterator["QueuedJobs"]:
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
            queued = QueuedJobs(cluster, jobs.jobs, submit)
            queued.submit()
            if not cluster.workers:
                raise InputError(queued.refusal)
            console.print(f"Submitted {len(cluster.workers)} {jobs.kind} job(s). {_walltime(jobs)}")
            yield queued


class QueuedJobs:
    """Keeps `count` jobs in the queue. `refusal` is the queue's last complaint, until it accepts them all."""

    def __init__(self, cluster: Any, count: int, command: str) -> None:
        self.cluster, self.refusal, self._shown = cluster, "", ""
        self._command, self._next_try, self._pause = command, 0.0, RETRY_SECONDS
        for _ in range(count):
            cluster.worker_spec.update(cluster.new_worker_spec())

    def submit(self) -> None:
        """Submit a job for each that has ended or was refused."""
        if complaint := self.cluster.sync(self._submit_missing):
            self.refusal = f"`{self._command}` did not accept a job: {complaint}"
            self._next_try = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, LONGEST_RETRY_SECONDS)
        else:
            self.refusal, self._pause = "", RETRY_SECONDS

    def refill(self) -> str:
        """`submit`, unless a refusal is too recent. Shows each new refusal, and returns the present one."""
        if time.monotonic() >= self._next_try:
            self.submit()
        if self.refusal not in ("", self._shown):
            console.print(f"{self.refusal}\ncscc will keep trying.")
        self._shown = self.refusal
        return self.refusal

    async def _submit_missing(self) -> str:
        """Dask's own `scale` only logs a refusal, and then counts the refused job as running."""
        try:
            await self.cluster._correct_state()
        except (OSError, ValueError, RuntimeError) as error:
            for name, job in list(self.cluster.workers.items()):
                if not job.job_id:
                    job.status = distributed.Status.failed  # or closing the cluster asserts
                    del self.cluster.workers[name]
            return str(error).partition("stdout:")[2].replace("stderr:", "").strip() or str(error)
        return ""


def _walltime(jobs: Jobs) -> str:
    if jobs.walltime:
        return f"Each has a walltime of {jobs.walltime}."
    default = dask.config.get(f"jobqueue.{jobs.kind}.walltime")
    return f"Each has the default walltime of {default}: set `walltime` if a slide or an epoch takes longer."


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
