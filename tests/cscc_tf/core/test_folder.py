"""cscc deletes only what it wrote and what is unchanged since."""

import json
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohorts.files import write_text
from cohorts.ledger import Ledger
from cscc_tf import InputError, load_settings
from cscc_tf.core.run import open_run

OUTPUTS = ("report.html", "tumours/1.html")


def attempt(out, *overrides, meanwhile=lambda run: None, killed=False, outputs=OUTPUTS, **options):
    with (
        suppress(KeyboardInterrupt),
        open_run(out, "test", load_settings(None, overrides), {}, **options) as run,
    ):
        write_text(run.work / "fold" / "piece", "cscc")
        with ThreadPoolExecutor(1) as pool:
            list(pool.map(lambda name: write_text(out / name, "cscc"), outputs))
        meanwhile(run)
        if killed:
            raise KeyboardInterrupt


def save(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def contents(out):
    files = (
        path for path in out.rglob("*") if path.is_file() and path.name not in ("run.json", ".cscc-lock")
    )
    return {path.relative_to(out).as_posix(): path.read_text() for path in files}


def kept(out):
    return {name.split("/", 1)[1]: text for name, text in contents(out).items() if name.startswith("kept-")}


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize(
    "name", ["note.txt", "new/a.svs", "tumours/mine.html", ".work/x", ".discarded/x", ".lock"]
)
def test_a_file_saved_during_a_run_stays_where_it_is(tmp_path, name, killed):
    attempt(tmp_path, meanwhile=lambda run: save(tmp_path / name), killed=killed)
    attempt(tmp_path)
    attempt(tmp_path, "seed=1", outputs=["other.csv"], overwrite=True)
    assert contents(tmp_path) == {name: "mine", "other.csv": "cscc"}
    assert json.loads((tmp_path / "run.json").read_text())["files"] == ["other.csv"]


def test_a_users_hidden_folders_are_neither_resumed_nor_deleted(tmp_path):
    mine = {".work/fold/piece": "mine", ".discarded/old": "mine"}
    for name in mine:
        save(tmp_path / name)
    attempt(tmp_path, outputs=[])
    assert contents(tmp_path) == mine


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_edited_output_is_moved_aside_even_if_its_size_and_time_are_the_same(tmp_path, capsys, overwrite):
    attempt(tmp_path)
    before = (page := tmp_path / "tumours/1.html").stat()
    save(page)
    os.utime(page, ns=(before.st_atime_ns, before.st_mtime_ns))
    attempt(tmp_path, overwrite=overwrite)
    assert (kept(tmp_path), page.read_text()) == ({"tumours/1.html": "mine"}, "cscc")
    assert "kept-" in capsys.readouterr().err


def test_a_copied_folder_is_still_recognised(tmp_path):
    attempt(tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    attempt(tmp_path / "b", outputs=[], overwrite=True)
    assert contents(tmp_path / "b") == {}


def test_nothing_outside_the_folder_is_deleted(tmp_path):
    attempt(out := tmp_path / "out")
    (out / "tumours").rename(tmp_path / "archive")
    (out / "tumours").symlink_to(tmp_path / "archive")
    record = json.loads((out / "run.json").read_text())
    record["sha256"]["../archive/1.html"] = record["sha256"]["tumours/1.html"]
    (out / "run.json").write_text(json.dumps(record))
    attempt(out, outputs=[], overwrite=True)
    assert (tmp_path / "archive/1.html").read_text() == "cscc"


def test_an_output_that_the_new_run_reads_is_not_removed(tmp_path):
    attempt(tmp_path, outputs=["encoder.keras", "bags/1.h5"])
    with pytest.raises(InputError, match="1.h5 is an input"):
        attempt(tmp_path, overwrite=True, reads=[tmp_path / "bags/1.h5"])
    with pytest.raises(InputError, match="encoder.keras is an input"):
        attempt(tmp_path, f"backbone={tmp_path}", overwrite=True)


def test_a_kill_while_overwriting_leaves_nothing_to_resume(tmp_path, monkeypatch):
    attempt(tmp_path, killed=True)

    def die(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "remove", die)
        with (
            pytest.raises(KeyboardInterrupt),
            open_run(tmp_path, "test", load_settings(), {}, overwrite=True),
        ):
            pass
    with open_run(tmp_path, "test", load_settings(), {}) as run:
        assert not list(run.work.iterdir())
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("status", ["done", "running"])
def test_nothing_is_deleted_from_a_folder_of_the_first_release(tmp_path, status):
    """Its run.json had no hashes, and listed what the user saved during the run."""
    outputs = dict.fromkeys([*OUTPUTS, "search/event-000000.json", "notes.csv"], "old")
    mine = {"note.txt": "mine", "new/a.svs": "mine"}
    for name, text in (outputs | mine).items():
        save(tmp_path / name, text)
    record = {"command": "test", "status": status, "settings": {"seed": 3}, "inputs": {}, "kept": []}
    (tmp_path / "run.json").write_text(json.dumps(record | {"files": [*outputs, *mine]}))
    with pytest.raises(InputError, match="another run"):
        attempt(tmp_path)
    attempt(tmp_path, outputs=[], overwrite=True)
    assert kept(tmp_path) == outputs
    assert {name: text for name, text in contents(tmp_path).items() if "kept-" not in name} == mine


NAMES = st.sampled_from([*OUTPUTS, "note.txt", "tumours/2.html", ".work/note", "WORK"])
STEPS = st.tuples(
    st.lists(NAMES, max_size=2),
    st.booleans(),
    st.booleans(),
    st.sampled_from(["seed=0", "seed=1", "report.blur=1"]),
)


@settings(max_examples=20)
@given(st.lists(STEPS, min_size=2, max_size=4))
def test_no_sequence_of_runs_kills_and_edits_loses_a_users_text(steps):
    with tempfile.TemporaryDirectory() as folder:
        out, texts = Path(folder), set()

        def edit(run, names):
            for name in names:
                path = run.work / "fold" / "piece" if name == "WORK" else out / name
                texts.discard(path.read_text() if path.exists() else None)
                save(path, text := os.urandom(8).hex())
                texts.add(text)

        for names, killed, overwrite, setting in steps:
            with suppress(InputError):
                attempt(
                    out,
                    setting,
                    meanwhile=lambda run, names=names: edit(run, names),
                    killed=killed,
                    overwrite=overwrite,
                )
            assert texts <= set(contents(out).values())
