import json
import threading

import pandas as pd
import pytest

from benchmarks.interruptions import finished_work
from tests.released.write import ENCODER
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


def test_all_layers_are_trained_on_a_worker(cscc, study, tmp_path, monkeypatch):
    """The driver stands for a node without a GPU: it may neither train nor encode."""
    from cscc_tf.networks import devices, encoder

    for module, name in ((devices, "every_device"), (encoder, "_engine")):
        monkeypatch.setattr(module, name, lambda *_: pytest.fail("the driver ran a network"))
    paper = [
        "recipe=paper",
        "epochs=1",
        "risk.folds=1",
        "finetune.batch_size=64",
        "risk.area_model=false",
        "precision=float32",
    ]
    paper = [f"--set={each}" for each in (*paper, "stain.method=none")]
    commands = {
        "model": [*study.commands["train"], *paper],
        "study": [*study.commands["validate"], *paper, "--test-centre", "B"],
        "encoder": ["pretrain", *study.commands["train"][2:], "--set=epochs=1", f"--set=pretrain={ENCODER}"],
    }
    with dask_scheduler(tmp_path / "dask", workers=1) as dask:
        for name, words in commands.items():
            done = cscc(*words, "--cluster", dask.address, "--out", tmp_path / name)
            assert done.exit_code == 0, done.output
            (device,) = (record := json.loads((tmp_path / name / "run.json").read_text()))["devices"]
            assert f"Running on {device}" in done.output
            visible = (path for path in (tmp_path / name).rglob("[!.]*") if path.is_file())
            assert {path.relative_to(tmp_path / name).as_posix() for path in visible} == {
                *record["files"],
                "run.json",
            }
