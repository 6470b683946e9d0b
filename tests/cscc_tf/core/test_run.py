import json
from importlib.metadata import version

import pandas as pd
import pytest

from cohorts.files import write_text
from cscc_tf import InputError, load_settings
from cscc_tf.core.device_log import note_device
from cscc_tf.core.run import open_run


def finish(out, *overrides, name="result", inputs=None, overwrite=False):
    with open_run(out, "test", load_settings(None, overrides), inputs or {}, overwrite=overwrite) as run:
        run.table(name, pd.DataFrame({"id": ["=1+1"]}))
        return run.finish()


def interrupt(out):
    with pytest.raises(KeyboardInterrupt), open_run(out, "test", load_settings(), {}) as run:
        write_text(run.work / "piece", "done")
        raise KeyboardInterrupt


def test_a_run_is_recorded_and_its_text_stays_text(tmp_path):
    finish(tmp_path, "seed=4")
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["status"], record["seed"], record["files"]) == ("done", 4, ["excluded.csv", "result.csv"])
    assert (tmp_path / "result.csv").read_text() == "id\n'=1+1\n"


def test_another_run_is_refused_with_the_difference_but_a_move_is_not(tmp_path):
    finish(tmp_path)
    finish(tmp_path, "cache=elsewhere")
    with pytest.raises(InputError, match="seed was 0, now 1.*--overwrite"):
        finish(tmp_path, "seed=1")


def test_overwrite_removes_the_old_results_and_never_the_users_files(tmp_path):
    finish(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    for seed in (1, 2):
        finish(tmp_path, f"seed={seed}", name="other", overwrite=True)
    assert (tmp_path / "notes.txt").exists() and not (tmp_path / "result.csv").exists()


def test_a_folder_of_other_files_is_never_written_to(tmp_path):
    (tmp_path / "result.csv").write_text("mine")
    with pytest.raises(InputError, match="did not write"):
        finish(tmp_path, overwrite=True)
    assert (tmp_path / "result.csv").read_text() == "mine"


def test_an_input_is_not_deleted(tmp_path):
    finish(tmp_path)
    with pytest.raises(InputError, match="is an input"):
        finish(tmp_path, inputs={"table": tmp_path / "result.csv"}, overwrite=True)


def test_unfinished_work_is_kept_for_the_same_run_only(tmp_path):
    interrupt(tmp_path)
    with pytest.raises(InputError, match="another run"):
        finish(tmp_path, "seed=1")
    with open_run(tmp_path, "test", load_settings(), {}) as run:
        assert (run.work / "piece").read_text() == "done"


def test_two_runs_cannot_share_a_folder(tmp_path):
    with open_run(tmp_path, "test", load_settings(), {}), pytest.raises(InputError, match="is writing"):
        finish(tmp_path)


def test_work_without_its_record_is_not_resumed(tmp_path):
    interrupt(tmp_path)
    (tmp_path / "run.json").unlink()  # as `rm out/*` does
    with open_run(tmp_path, "test", load_settings(None, ["seed=1"]), {}) as run:
        assert not list(run.work.iterdir())


def test_an_upgrade_bars_a_resume_but_not_a_repeat(tmp_path, monkeypatch):
    interrupt(tmp_path / "unfinished")
    finish(tmp_path / "finished")
    monkeypatch.setattr("cscc_tf.core.run.version", lambda name: "9" if name == "keras" else version(name))
    finish(tmp_path / "finished")
    with pytest.raises(InputError, match="keras was 3.*, now 9"):
        finish(tmp_path / "unfinished")


def test_overwrite_lets_a_nested_run_start_afresh(tmp_path):
    with open_run(tmp_path, "test", load_settings(), {}):
        finish(tmp_path / "inner", name="deep/result")
    with open_run(tmp_path, "test", load_settings(), {}, overwrite=True):
        finish(tmp_path / "inner", "seed=1")
    assert not (tmp_path / "inner" / "deep").exists()


@pytest.mark.parametrize(
    "setting", ["report.opacity=0.2", "statistics.adjust=age", "staging.uicc8=named_nerve_only"]
)
def test_a_setting_of_the_report_keeps_the_work_and_drops_the_old_pictures(tmp_path, setting):
    with pytest.raises(KeyboardInterrupt), open_run(tmp_path, "test", load_settings(), {}) as run:
        for path in (
            run.work / "piece",
            tmp_path / "top_tiles" / "9.jpg",
            tmp_path / "search" / "event.json",
        ):
            write_text(path, "done")
        raise KeyboardInterrupt
    with open_run(tmp_path, "test", load_settings(None, [setting]), {}) as run:
        assert (run.work / "piece").read_text() == "done"
    assert json.loads((tmp_path / "run.json").read_text())["files"] == ["search/event.json"]


def test_a_finished_run_may_be_drawn_again_but_its_analysis_is_not_replaced(tmp_path):
    finish(tmp_path)
    finish(tmp_path, "report.opacity=0.2")
    with pytest.raises(InputError, match="statistics.adjust was"):
        finish(tmp_path, "statistics.adjust=age")


def test_a_setting_that_the_earlier_record_lacks_counts_as_its_default(tmp_path):
    finish(tmp_path)
    record = json.loads((tmp_path / "run.json").read_text())
    del record["settings"]["tile"], record["settings"]["seed"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"\(seed was 0, now 1\)"):
        finish(tmp_path, "seed=1")
    finish(tmp_path)


def test_work_that_was_cut_short_is_not_resumed(tmp_path):
    interrupt(tmp_path)
    (piece,) = tmp_path.rglob("piece")
    piece.write_text("do")
    with open_run(tmp_path, "test", load_settings(), {}) as run:
        assert not list(run.work.iterdir())


def test_each_device_is_named_once_and_remembered_over_a_resume(tmp_path, capsys):
    with pytest.raises(KeyboardInterrupt), open_run(tmp_path, "test", load_settings(), {}):
        note_device("GPU (stand-in)")
        note_device("GPU (stand-in)")
        raise KeyboardInterrupt
    with open_run(tmp_path, "test", load_settings(), {}):
        note_device("CPU (stand-in)")
    assert json.loads((tmp_path / "run.json").read_text())["devices"] == ["GPU (stand-in)", "CPU (stand-in)"]
    assert capsys.readouterr().err.count("Running on GPU (stand-in).") == 1


def test_a_run_of_the_first_release_is_repeated_though_it_recorded_fewer_inputs(tmp_path):
    finish(tmp_path, inputs={"slides": "a"})
    record = json.loads((tmp_path / "run.json").read_text())
    del record["work"], record["sha256"], record["devices"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"\(slides changed\)"):
        finish(tmp_path, inputs={"slides": "b", "outlines": "c"})
    assert finish(tmp_path, inputs={"slides": "a", "outlines": "c"}).excluded_file.exists()
