"""Users' files, damaged caches and changed settings, through the real commands."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks.interruptions import tables
from benchmarks.support.bags import planted_slide, write_cohort
from cscc_tf.core.options.grade import GradeOptions
from cscc_tf.core.run import Run
from cscc_tf.methods.bags.bag import with_graphs
from cscc_tf.methods.bags.h5 import read_bag
from cscc_tf.slides import fingerprint
from cscc_tf.study import folds


@pytest.fixture
def interrupted(cscc, monkeypatch):
    """Runs a command, and presses Ctrl-C just before it ends."""

    def run(*words):
        def stop(*_):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(Run, "finish", stop)
            assert cscc(*words).exit_code == 130

    return run


def test_check_leaves_a_note_and_a_users_work_folder(cscc, study, interrupted, tmp_path):
    (out := tmp_path / "out").joinpath(".work").mkdir(parents=True)
    (out / ".work" / "draft.txt").write_text("mine")
    command = ["check", study.folder / "few.csv", "--set", "tile.size=64", "--out", out]
    interrupted(*command)
    (out / "note.txt").write_text("mine")
    for _ in range(2):
        cscc(*command)
        assert json.loads((out / "run.json").read_text())["status"] == "done"
    assert (out / "note.txt").read_text() == (out / ".work" / "draft.txt").read_text() == "mine"


def test_overwrite_leaves_the_slides_that_it_reads(cscc, study, interrupted, tmp_path):
    interrupted(*study.command("predict", tmp_path))
    (new := tmp_path / "predict" / "new").mkdir()
    slide = shutil.copy(pd.read_csv(study.cohort).slide.iloc[-1], new)
    command = ["predict", study.folder / "train", new, "--out", new.parent]
    assert "--overwrite" in cscc(*command).output
    assert cscc(*command, "--overwrite").exit_code == 0
    assert [str(path) for path in new.iterdir()] == [slide]
    assert len(list(new.parent.glob("qupath/*"))) < len(list(study.folder.glob("predict/qupath/*")))


def test_a_report_setting_changed_after_a_crash_redoes_no_fold(
    cscc, study, interrupted, tmp_path, monkeypatch
):
    command = [*study.commands["validate"], "--set", f"cache={study.folder / 'cache'}", "--out", tmp_path]
    interrupted(*command)
    monkeypatch.setattr(folds, "_run_fold", lambda *_: pytest.fail("a fold was trained again"))
    assert cscc(*command, "--set", "report.top_tiles=1").exit_code == 0
    assert tables(tmp_path)["predictions.csv"] == tables(study.folder / "validate")["predictions.csv"]
    assert (
        0
        < len(list(tmp_path.glob("top_tiles/**/*.jpg")))
        < len(list(study.folder.glob("validate/top_tiles/**/*.jpg")))
    )
    assert not (tmp_path / ".work").exists()


def test_a_cache_whose_files_are_cut_short_is_filled_again(cscc, study, tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "REMEMBER_ABOVE_BYTES", 0)
    monkeypatch.setattr(fingerprint, "SETTLED_NS", 0)
    cache = shutil.copytree(study.folder / "cache", tmp_path / "cache")
    for slide in pd.read_csv(study.cohort).slide:
        fingerprint.fingerprint(slide, cache)
    files = sorted(path for path in cache.rglob("*") if path.is_file())
    assert {"tiles", "features", "encoders", "fingerprints"} <= {path.name for path in cache.iterdir()}
    for number, path in enumerate(files):
        content = path.read_bytes()
        path.write_bytes(content[: (0, 5, len(content) // 2, -1)[number % 4]])
    assert cscc(*study.command("train", tmp_path)).exit_code == 0
    study.assert_same("train", tmp_path)


def test_init_keeps_the_edited_files_that_overwrite_replaces(cscc, small_cohort, tmp_path):
    command = ["init", tmp_path, "--table", small_cohort]
    assert cscc(*command).exit_code == 0
    for name in ("cohort.csv", "unmatched.csv"):
        (tmp_path / name).write_text("mine")
    assert cscc(*command, "--overwrite").exit_code == 0
    kept = {path.name: path.read_text() for path in tmp_path.glob("kept-*/*")}
    assert kept == {"cohort.csv": "mine", "unmatched.csv": "mine"}
    assert {path.name for path in tmp_path.glob("*.*")} == {"cohort.csv", "study.yaml"}


def test_cached_bags_and_graphs_that_are_cut_short_are_made_again(tmp_path):
    rng = np.random.default_rng(0)
    features, _, depth = planted_slide(1, 6, rng, width=8)
    (file,) = write_cohort(tmp_path, [(features, 1, depth)]).parent.rglob("*.h5")

    def read():
        (bag,) = with_graphs([read_bag("a", file, tmp_path).bag], GradeOptions(model="racr"), tmp_path)
        return np.array(bag.features), np.array(bag.edges)

    whole, cached = read(), list(tmp_path.rglob("*.npy"))
    assert {path.parent.name for path in cached} == {"bags", "graphs"}
    for path in cached:
        path.write_bytes(path.read_bytes()[:-1])
    np.testing.assert_equal(read(), whole)
