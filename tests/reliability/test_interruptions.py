import errno
import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import cscc_tf
from benchmarks.interruptions import Moment, finished_work, tables, watch
from cohorts.cases import Cohort
from cscc_tf.core.executor import Executor
from cscc_tf.intake.inputs import load_cohort
from cscc_tf.methods.cscc_net.data import prepare

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")


def stamps(paths):
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


@pytest.fixture
def published(monkeypatch):
    """Every file that this process puts in place from now on."""
    paths, replace = [], os.replace

    def recording(source, target):
        replace(source, target)
        paths.append(target)

    monkeypatch.setattr(os, "replace", recording)
    return paths


def test_a_whole_study_contacts_nobody(study):
    # The watcher looks up 127.0.0.1 itself, which shows that it is listening.
    assert study.attempt.hosts - {"::1", "localhost"} == {"127.0.0.1"}


@pytest.mark.parametrize(("name", "files"), [("train", 45), ("predict", 8), ("validate", 60)])
def test_a_killed_command_resumes_without_redoing_work(cscc, study, tmp_path, published, name, files):
    command = study.command(name, tmp_path)
    assert watch([command], kill=Moment(files)).killed
    finished = finished_work(tmp_path / name, tmp_path / "cache")
    assert cscc(*command).exit_code == 0
    assert finished
    assert not finished & set(published)
    study.assert_same(name, tmp_path)


@pytest.mark.parametrize("name", ["train", "predict", "validate"])
def test_a_full_disk_is_named_and_loses_nothing(cscc, study, tmp_path, monkeypatch, published, name):
    command, fsync = study.command(name, tmp_path), os.fsync
    for room in (5, 40) if name != "predict" else (3, 5):
        writes = itertools.count()

        def filling(descriptor, room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            fsync(descriptor)

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", filling)
            stopped = cscc(*command)
        assert (stopped.exit_code, "Free some space" in stopped.output) == (2, True)
        assert not list(tmp_path.rglob(".partial-*"))
    finished = finished_work(tmp_path / name, tmp_path / "cache")
    published.clear()
    assert cscc(*command).exit_code == 0
    assert not finished & set(published)
    study.assert_same(name, tmp_path)


def cached_features(cohort, settings):
    data = prepare(cohort, (), settings, Executor())
    return [data.store.get(slide.survey).features.tobytes() for slide in data.slides]


def test_two_runs_fill_one_cache_at_once(study, quick, tmp_path):
    study.command("train", tmp_path)
    cohort = load_cohort(study.cohort, quick)

    def features(cache):
        return cached_features(cohort, quick.updated({"cache": cache}))

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(features, [tmp_path / "cache"] * 2)
    assert first == second == features(study.folder / "cache")
    assert len(list(tmp_path.glob("cache/features/*.npy"))) == 2 * len(cohort)  # features and their shifts


def test_cached_features_follow_the_slide_its_scale_and_the_settings(study, quick, tmp_path):
    settings = quick.updated({"cache": study.folder / "cache"})
    rows = load_cohort(study.cohort, settings).rows
    slide = tmp_path / rows.path.iloc[0].name
    row = rows[:1].assign(path=slide, annotation_path=None)

    def features(cohort=row, **changes):
        (found,) = cached_features(Cohort(cohort), settings.updated(changes))
        return found

    shutil.copy(rows.path.iloc[0], slide)
    before = stamps(settings.cache_folder.glob("features/*"))
    original = features()
    assert stamps(settings.cache_folder.glob("features/*")) == before
    changed = [
        features(row.assign(mpp=0.4)),
        features(**{"tile.mpp": 0.6}),
        features(**{"stain.method": "none"}),
    ]
    times = slide.stat()
    shutil.copy(rows.path.iloc[1], slide)
    os.utime(slide, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert len({original, *changed, features()}) == 5


def test_a_resume_with_another_slide_or_setting_is_refused(cscc, study, tmp_path):
    rows = pd.read_csv(study.cohort, dtype=str)[:1]
    slide = shutil.copy(rows.slide[0], tmp_path)
    command = ["predict", study.folder / "train", slide, "--out", tmp_path / "out"]
    assert cscc(*command).exit_code == 0
    before = tables(tmp_path / "out")
    assert cscc(*command, "--mpp", 0.4).exit_code == 2
    shutil.copy(pd.read_csv(study.cohort).slide[1], slide)
    refused = cscc(*command)
    assert (refused.exit_code, "slides changed" in refused.output) == (2, True)
    assert tables(tmp_path / "out") == before
    assert cscc(*command, "--overwrite").exit_code == 0
    assert tables(tmp_path / "out")["tiles.csv"] != before["tiles.csv"]


@pytest.mark.parametrize("name", ["train", "predict", "validate"])
def test_a_folder_of_other_results_is_left_alone(cscc, study, tmp_path, name):
    other = shutil.copytree(study.folder / ("predict" if name == "train" else "train"), tmp_path / name)
    before = stamps(other.rglob("[!.]*"))
    refused = cscc(*study.command(name, tmp_path))
    assert (refused.exit_code, "--overwrite" in refused.output) == (2, True)
    assert stamps(other.rglob("[!.]*")) == before


def test_a_search_killed_in_a_trial_ends_as_an_unbroken_one(study, quick, tmp_path):
    settings = quick.updated({"cache": study.folder / "cache"})
    options = [
        "--set",
        f"backbone={quick.backbone}",
        "--set",
        "tile.size=64",
        "--set",
        f"cache={settings.cache}",
    ]
    # run.json, the journal's header, two whole trials, and the start of the third.
    command = ["tune", "risk", study.cohort, "--trials", 5, *options, "--out", tmp_path / "killed"]
    assert watch([command], kill=Moment(7, 0.005)).killed
    ended = stamps((tmp_path / "killed" / "search").glob("event-*"))
    resumed, unbroken = (
        cscc_tf.tune("risk", study.cohort, trials=5, out=tmp_path / name, settings=settings).tables["trials"]
        for name in ("killed", "unbroken")
    )
    assert 4 <= len(ended) < 10
    assert stamps(ended) == ended
    pd.testing.assert_frame_equal(resumed.drop(columns="seconds"), unbroken.drop(columns="seconds"))
