"""Starting Dask workers, on this machine or as jobs in a queue, over TLS with keys made for the one run."""

import logging
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.config
import distributed

from cohorts.errors import InputError
from cscc_tf.core.cluster_spec import Jobs
from cscc_tf.core.executor import available_threads

LOOPBACK = "127.0.0.1"
THREAD_VARIABLES = ("CSCC_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# Dask always opens a plain HTTP port; these keep it on loopback with nothing behind it.
NO_DASHBOARD = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}


@contextmanager
def local_processes(jobs: Jobs) -> Iterator[distributed.LocalCluster]:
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
        os.environ.update(environment)


@contextmanager
def queued_jobs(jobs: Jobs, cache: Path) -> Iterator[Any]:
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
