import json
import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask.config
import dask_jobqueue
import numpy as np
import psutil
import pytest

from cohorts.errors import InputError
from cohorts.files import write_text
from cscc_tf.core import cluster_jobs
from cscc_tf.core.cluster_jobs import queue_arguments
from cscc_tf.core.cluster_spec import read_jobs
from cscc_tf.core.device_log import note_device
from cscc_tf.core.executor import Executor, available_threads, workers_on_this_machine
from cscc_tf.core.placement import open_executor
from cscc_tf.core.run import open_run
from cscc_tf.core.settings import Settings
from cscc_tf.core.worker import ClusterError, PackedTask, pack, run_task
from tests.support.clusters import dask_scheduler, stand_in_slurm, wait_until

SLURM = "slurm:jobs=1,cores=1,memory=1GB,walltime=4:00:00,host=127.0.0.1"


def test_the_default_runs_here_in_order_and_raises():
    with open_executor(Settings()) as executor:
        assert executor.map(lambda n: (n * n, os.getpid()), range(3)) == [
            (n * n, os.getpid()) for n in range(3)
        ]
        assert isinstance(executor.submit(lambda n: 1 / n, 0).exception(), ZeroDivisionError)
        with pytest.raises(ZeroDivisionError):
            executor.map(lambda n: 1 / n, [1, 0])


@pytest.mark.parametrize(("name", "text"), [("SLURM_CPUS_PER_TASK", "1"), ("NSLOTS", "1"), ("NCPUS", "0")])
def test_threads_follow_the_allocation(monkeypatch, name, text):
    monkeypatch.setenv(name, text)
    assert available_threads() == 1


def test_an_allocation_cannot_add_cores(monkeypatch):
    before = available_threads()
    monkeypatch.setenv("LSB_DJOB_NUMPROC", "4096")
    assert available_threads() == before


def test_mapped_features_travel_as_a_path_and_views_as_values(tmp_path):
    np.save(tmp_path / "f.npy", np.arange(200_000, dtype=np.float32).reshape(-1, 4))
    features = np.load(tmp_path / "f.npy", mmap_mode="r")
    assert len(pack(features)) < 1000
    whole, view = pickle.loads(pack((features, features[5:7])))
    np.testing.assert_array_equal(whole, features)
    np.testing.assert_array_equal(view, features[5:7])


def test_a_worker_of_another_version_refuses(tmp_path):
    with pytest.raises(ClusterError, match="not 0.0.0"):
        run_task(PackedTask(pack((abs, -1)), tmp_path, "0.0.0"))


def test_a_description_reads_the_same_inline_and_from_a_file(tmp_path):
    file = tmp_path / "queue.yaml"
    file.write_text("kind: slurm\njobs: 1\ncores: 1\nmemory: 1GB\nwalltime: 4:00:00\nhost: 127.0.0.1\n")
    assert read_jobs(str(file)) == read_jobs(SLURM)
    assert read_jobs(str(file)).walltime == "4:00:00"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slrum", "is not a scheduler"),
        ("slurm:core=2", "The keys are"),
        ("local:jobs=0", "jobs: Input should"),
    ],
)
def test_a_bad_description_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read_jobs(text)


def test_a_scheduler_runs_tasks_as_the_driver_would_and_survives_a_killed_worker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dask_scheduler(tmp_path / "dask") as pool:
        settings = Settings(cluster=pool.address)

        def square(number):
            if number == 3 and not Path("killed").exists():
                Path("killed").write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            with open_executor(settings) as inner:
                return number * number, type(inner) is Executor, os.getpid()

        with open_executor(settings) as executor:
            with open_executor(settings) as nested:
                assert nested is executor
            assert executor.slots == 2
            squares, local, processes = zip(*executor.map(square, range(8)), strict=True)
            assert squares == tuple(n * n for n in range(8))
            assert all(local)
            assert {*processes, int(Path("killed").read_text())} == {worker.pid for worker in pool.workers}
            with pytest.raises(InputError, match="Unknown setting"):
                executor.map(settings.updated, [{"no_such": 1}])

            waiting = executor.submit(time.sleep, 600)
            pool.process.kill()
            assert isinstance(waiting.exception(timeout=180), ClusterError)


def _alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _listening(pid):
    sockets = psutil.Process(pid).net_connections()
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


def test_slurm_jobs_use_tls_and_are_cancelled_on_sigterm(tmp_path):
    queue, marker = tmp_path / "queue", tmp_path / "worker"
    driver = f"""
import os, pathlib, time
from cscc_tf.core.executor import available_threads
from cscc_tf.core.placement import open_executor
from cscc_tf.core.settings import Settings

def work(_):
    pathlib.Path("partial").write_text(f"{{os.getpid()}} {{available_threads()}}")
    os.rename("partial", "worker")
    time.sleep(600)

with open_executor(Settings(cluster={SLURM!r}, cache="cache")) as executor:
    executor.map(work, [0])
"""
    process = subprocess.Popen(
        [sys.executable, "-c", driver], cwd=tmp_path, env=os.environ | stand_in_slurm(queue)
    )
    try:
        wait_until(lambda: marker.exists() or process.poll() is not None)
        worker, threads = map(int, marker.read_text().split())
        assert threads == 1
        assert _listening(worker) == _listening(process.pid) == {"127.0.0.1"}
        (script,) = (path.read_text() for path in queue.glob("job-*.sh"))
        assert "#SBATCH -t 4:00:00" in script
        assert "tls://127.0.0.1" in script
        (keys,) = (tmp_path / "cache").glob(".keys-*")
        assert keys.stat().st_mode & 0o077 == 0
    finally:
        process.terminate()
    assert process.wait(timeout=180) == 128 + signal.SIGTERM
    wait_until(lambda: not _alive(worker))
    assert not keys.exists()


@pytest.mark.parametrize(
    ("sbatch", "message"),
    [("echo 'invalid partition' >&2; exit 1", "invalid partition"), ("echo 0", "No worker for")],
)
def test_a_queue_that_starts_no_worker_ends_the_run(tmp_path, monkeypatch, sbatch, message):
    monkeypatch.setenv("PATH", stand_in_slurm(tmp_path)["PATH"])
    (tmp_path / "sbatch").write_text(f"#!/bin/sh\n{sbatch}\n")
    (tmp_path / "scancel").write_text("#!/bin/sh\n")
    settings = Settings(cluster=f"{SLURM},wait_minutes=0.001")
    with pytest.raises(InputError, match=message), open_executor(settings) as executor:
        executor.map(abs, [1])


@pytest.mark.parametrize(("kind", "submit"), [("sge", "qsub"), ("pbs", "qsub"), ("lsf", "bsub")])
def test_a_missing_submit_command_is_named(tmp_path, monkeypatch, kind, submit):
    monkeypatch.setenv("PATH", str(tmp_path))
    settings = Settings(cluster=f"{kind}:cores=1,memory=1GB,host=127.0.0.1")
    with pytest.raises(InputError, match=f"`{submit}` is not on the PATH"), open_executor(settings):
        pass


@pytest.mark.parametrize(
    ("kind", "directive"),
    [("sge", "#$ -l h_rt=4:00:00"), ("pbs", "#PBS -l walltime=4:00:00"), ("lsf", "#BSUB -W 4:00:00")],
)
def test_other_queues_get_a_job_script(tmp_path, kind, directive):
    arguments = queue_arguments(read_jobs(f"{kind}:cores=4,memory=8GB,walltime=4:00:00"), tmp_path)
    for key in ("scheduler_options", "silence_logs"):
        del arguments[key]
    extra = {"use_stdin": False} if kind == "lsf" else {}
    script = (
        getattr(dask_jobqueue, f"{kind.upper()}Cluster")
        .job_cls("tls://127.0.0.1:1", **arguments, **extra)
        .job_script()
    )
    assert all(part in script for part in (directive, "export CSCC_THREADS=4", "--nthreads 1 --no-dashboard"))


def test_local_worker_processes_leave_the_environment_alone(monkeypatch):
    monkeypatch.setenv("MKL_NUM_THREADS", "7")
    before = dict(os.environ)
    with open_executor(Settings(cluster="local:jobs=1,cores=1")) as executor:
        ((worker, threads),) = executor.map(lambda _: (os.getpid(), available_threads()), [0])
        assert _listening(worker) == {"127.0.0.1"}
    assert (worker != os.getpid(), threads) == (True, 1)
    assert dict(os.environ) == before


def test_local_workers_share_the_devices_and_write_as_part_of_the_run(tmp_path):
    def work(number):
        note_device("GPU (stand-in)")
        write_text(tmp_path / f"{number}.txt", "from a worker")
        return workers_on_this_machine(), os.environ["TF_FORCE_GPU_ALLOW_GROWTH"]

    settings = Settings(cluster="local:jobs=2,cores=1")
    with open_run(tmp_path, "test", settings, {}), open_executor(settings) as executor:
        assert executor.map(work, range(2)) == [(2, "true")] * 2
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["devices"], record["files"]) == (["GPU (stand-in)"], ["0.txt", "1.txt"])
    assert workers_on_this_machine() == 1


@pytest.mark.parametrize("refusals", [2, 1000])
def test_a_job_that_is_refused_after_a_walltime_is_submitted_again(tmp_path, monkeypatch, capsys, refusals):
    for name, value in stand_in_slurm(tmp_path).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(cluster_jobs, "RETRY_SECONDS", 0.01)
    (tmp_path / "sbatch").rename(tmp_path / "accept")
    (tmp_path / "sbatch").write_text(
        f"#!/bin/sh\ncd {tmp_path}; echo >> calls; n=$(wc -l < calls)\n"
        f'[ $n = 1 -o $n -gt {1 + refusals} ] && exec {tmp_path}/accept "$@"\n'
        "echo QOSMaxSubmitJobPerUserLimit >&2; exit 1\n"
    )
    (tmp_path / "sbatch").chmod(0o755)

    def outlast_the_first_job(_):
        if not (tmp_path / "ended").exists():
            (tmp_path / "ended").touch()
            os.killpg(0, signal.SIGKILL)
        return "done"

    settings = Settings(cluster="slurm:jobs=1,cores=1,memory=1GB,host=127.0.0.1")
    quick = dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"})
    with quick, open_executor(settings) as executor:
        future = executor.submit(outlast_the_first_job, None)
        if refusals == 2:
            assert future.result(timeout=180) == "done"
        else:
            wait_until(lambda: (tmp_path / "calls").read_text().count("\n") > 2)
            executor._wait_minutes = 0
            assert "QOSMaxSubmitJobPerUserLimit" in str(future.exception(timeout=180))
    shown = capsys.readouterr().err
    assert shown.count("`sbatch` did not accept a job: QOSMaxSubmitJobPerUserLimit") == 1
    assert "default walltime of 00:30:00" in shown
