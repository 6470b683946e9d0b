import json
import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cscc_tf
from cohorts.files import column_types, read_csv, write_csv, write_text
from cscc_tf.core import repeating
from cscc_tf.core.repeating import not_repeated
from cscc_tf.core.run import open_run
from cscc_tf.core.settings import Settings


class Job:
    """A command that reads a table and a slide, and counts how often it does its work."""

    def __init__(self, folder):
        self.table, self.slide, self.out = folder / "table.csv", folder / "slide.svs", folder / "out"
        self.table.write_text("one")
        self.slide.write_text("pixels")
        self.worked, self.lost, self.weights, self.shareable = 0, False, "a", False

    def __call__(self, **given):
        @not_repeated
        def command(table, *, out, trials=1, settings=None, overwrite=False):
            how = {"overwrite": overwrite, "reads": [self.slide], "shareable": self.shareable}
            with open_run(out, "job", settings or Settings(), {"weights": self.weights}, **how) as run:
                self.worked += 1
                run.table("found", pd.DataFrame({"id": ["007"], "score": [0.1 + 0.2]}))
                write_text(out / "report.html", "page")
                write_text(out / "figures" / "roc.svg", "curve")
                if self.lost:
                    run.exclude("slide", "the network drive was away")
                return run.finish(f"Done\nModel: {out}")

        return command(self.table, out=self.out, **given)


def same_size_and_time(path, text):
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_text(text)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def unfinish(job):
    record = json.loads((job.out / "run.json").read_text())
    (job.out / "run.json").write_text(json.dumps(record | {"status": "running"}))


def assert_same_result(first, again):
    assert (again.out, again.report, again.summary) == (first.out, first.report, first.summary)
    assert (again.excluded_file, list(again.tables)) == (first.excluded_file, list(first.tables))
    pd.testing.assert_frame_equal(again.excluded, first.excluded, check_index_type=False)
    for name, table in first.tables.items():
        assert again.tables[name].to_csv(index=False) == table.to_csv(index=False), name
        typed = table.select_dtypes(["number", "bool"]).dtypes
        assert again.tables[name].dtypes[typed.index].tolist() == typed.tolist(), name


@pytest.mark.parametrize("shareable", [False, True])
def test_a_finished_command_returns_its_result_and_writes_nothing(tmp_path, shareable):
    job = Job(tmp_path)
    job.shareable = shareable
    first, record = job(), (job.out / "run.json").read_text()
    (job.out / "notes.txt").write_text("mine")
    assert_same_result(first, job(trials=1, settings=Settings()))
    assert job.worked == 1 and (job.out / "run.json").read_text() == record
    assert tmp_path.name not in record


CHANGES = {
    "a file that an argument names": lambda job, patch: same_size_and_time(job.table, "two"),
    "a slide": lambda job, patch: same_size_and_time(job.slide, "PIXELS"),
    "an edited output": lambda job, patch: same_size_and_time(job.out / "figures" / "roc.svg", "CURVE"),
    "a deleted output": lambda job, patch: (job.out / "found.csv").unlink(),
    "the code": lambda job, patch: patch.setattr(repeating, "SOFTWARE", "newer"),
    "a kill": lambda job, patch: unfinish(job),
    "an argument": lambda job, patch: {"trials": 2},
    "a setting of the drawing": lambda job, patch: {"settings": Settings().updated({"statistics.png": True})},
    "--overwrite": lambda job, patch: {"overwrite": True},
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_repeats_the_work(tmp_path, monkeypatch, change):
    job = Job(tmp_path)
    job()
    job(**CHANGES[change](job, monkeypatch) or {})
    assert job.worked == 2


def test_other_inputs_are_still_refused_and_lost_slides_are_tried_again(tmp_path):
    job = Job(tmp_path)
    job.lost = True
    assert len(job().excluded) == 1
    job.lost = False
    assert job().excluded.empty
    job.weights = "b"
    with pytest.raises(cscc_tf.InputError, match="weights changed"):
        job()


def test_the_software_s_digest_follows_its_files_and_libraries(tmp_path, monkeypatch):
    (source := tmp_path / "cscc_tf" / "core" / "repeating.py").parent.mkdir(parents=True)
    monkeypatch.setattr(repeating, "__file__", str(source))
    monkeypatch.syspath_prepend(tmp_path)
    seen = {repeating._software()}
    for change in (source.touch, lambda: source.write_text("x"), (tmp_path / "numpy-9.dist-info").mkdir):
        change()
        seen.add(repeating._software())
    assert len(seen) == 4


@given(st.lists(st.tuples(st.text("07=' ,\"\nNAé-"), st.floats(), st.booleans()), max_size=6))
def test_a_table_reads_back_as_it_was(tmp_path_factory, rows):
    frame = pd.DataFrame(rows, columns=["=id", "score", "flag"]).astype({"score": float, "flag": bool})
    frame["note"] = frame["=id"].where(frame.flag & (frame["=id"] != ""), np.nan).astype(object)
    frame["count"] = pd.Series(range(len(frame)), dtype="Int64").where(frame.flag)
    write_csv(frame, path := tmp_path_factory.getbasetemp() / "round-trip.csv")
    pd.testing.assert_frame_equal(read_csv(path, column_types(frame)), frame, check_exact=True)


def test_a_study_and_a_comparison_given_again(tmp_path, small_cohort, quick, monkeypatch):
    def both():
        study = cscc_tf.validate(
            "risk", small_cohort, out=tmp_path / "a", test_centres=[centre], settings=quick
        )
        return study, cscc_tf.compare(tmp_path / "a" / "predictions.csv", out=tmp_path / "b")

    centre = pd.read_csv(small_cohort).centre[0]
    first = both()
    monkeypatch.setattr("cscc_tf.commands.validate.validate_study", None)
    monkeypatch.setattr("cscc_tf.commands.compare.compare_table", None)
    for pair in zip(first, both(), strict=True):
        assert_same_result(*pair)
