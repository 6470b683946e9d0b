import threading

import pandas as pd
import pytest

from benchmarks.interruptions import finished_work
from tests.support.clusters import dask_scheduler, stand_in_slurm, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")


def test_commands_give_the_local_results_on_a_scheduler_that_loses_workers(cscc, study, tmp_path):
    with dask_scheduler(tmp_path / "dask", workers=3) as dask:
        cluster = ["--cluster", dask.address]
        tune = ["tune", *study.commands["validate"][1:], "--set", f"cache={study.folder / 'cache'}"]
        assert cscc(*tune, "--trials", 4, "--out", tmp_path / "tune", *cluster).exit_code == 0
        assert list(pd.read_csv(tmp_path / "tune" / "trials.csv").status) == ["completed"] * 4

        for name, victim in zip(("predict", "validate"), dask.workers, strict=False):
            folder = tmp_path / f"on-{name}"

            def kill_once_work_is_under_way(out=folder / name, victim=victim):
                wait_until(lambda: finished_work(out, out.parent / "cache" / "features"))
                victim.kill()

            killer = threading.Thread(target=kill_once_work_is_under_way)
            killer.start()
            assert cscc(*study.command(name, folder), *cluster).exit_code == 0
            killer.join()
            assert victim.wait() == -9
            study.assert_same(name, folder)


def test_predict_runs_as_slurm_jobs(cscc, study, tmp_path, monkeypatch):
    for name, value in stand_in_slurm(tmp_path / "queue").items():
        monkeypatch.setenv(name, value)
    queue = tmp_path / "slurm.yaml"
    queue.write_text("kind: slurm\njobs: 1\ncores: 1\nmemory: 4GB\nhost: 127.0.0.1\n")
    assert cscc(*study.command("predict", tmp_path), "--cluster", queue).exit_code == 0
    assert len(list((tmp_path / "queue").glob("*.id"))) == 1
    study.assert_same("predict", tmp_path)
