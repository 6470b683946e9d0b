"""A study of slides that are larger than their samples, where only the tiles that are needed get encoded."""

import pickle
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely

import cscc_tf
from cscc_tf.core.executor import Executor, ParallelExecutor
from cscc_tf.methods.cscc_net import training
from cscc_tf.methods.cscc_net.method import CsccNet
from cscc_tf.networks import features
from cscc_tf.slides.synthetic import paint_tile, write_slide

SIZE, SIDE, TUMOUR_ROWS = 64, 24, 5
TILES = SIDE**2
BRIEF = {"validation.misclassified": 0, "validation.examples": 0, "report.top_tiles": 1}


def paint(path, number, tumour_rows=TUMOUR_ROWS):
    """Tumour above normal skin. The odd slides' tumours are aggressive."""
    kinds = [("poor", 0.1 + 0.8 * (number % 2))] * tumour_rows + [("normal", 0)] * (SIDE - tumour_rows)
    squares = {kind: paint_tile(kind[0], 6 * SIZE, seed=number, aggression=kind[1]) for kind in set(kinds)}
    rows = [
        np.tile(squares[kind][at % 6 * SIZE :][:SIZE], (1, SIDE // 6, 1)) for at, kind in enumerate(kinds)
    ]
    write_slide(path, np.vstack(rows), downsamples=(1, 4))
    outline = shapely.box(0, 0, SIDE * SIZE, tumour_rows * SIZE)
    path.with_suffix(".geojson").write_text(shapely.to_geojson(outline))


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("large"), pd.Series([f"P{number}" for number in range(8)])
    for number, name in enumerate(names):
        paint(folder / f"{name}.svs", number)
    columns = {"slide": names + ".svs", "annotation": names + ".geojson", "patient_id": names}
    table = pd.DataFrame(columns | {"centre": list("AABBBBBB"), "metastasis": names.index % 2})
    table.to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


def validated(cohort, quick, folder, **changes):
    """The study's tables, the heads that its fold learnt, and how many tiles it encoded at each size."""
    encoded, fits = Counter(), []
    encode, fit = features.FeatureStore._encode, training.Trainer.fit

    def counting(store, read, tiles, size):
        encoded.update([size or SIZE] * len(tiles))
        return encode(store, read, tiles, size)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(features.FeatureStore, "_encode", counting)
        patch.setattr(training.Trainer, "fit", lambda trainer: fits.append(fit(trainer)) or fits[-1])
        settings = quick.updated(BRIEF | changes)
        tables = cscc_tf.validate("risk", cohort, test_centres=["A"], out=folder, settings=settings).tables
    return tables, fits[0], encoded


@pytest.fixture(scope="module")
def study(cohort, quick):
    return validated(cohort, quick, cohort.parent / "study")


def test_the_screen_spares_tiles_and_changes_no_score(study, cohort, quick, tmp_path):
    tables, _, encoded = study
    whole, _, rest = validated(cohort, quick, tmp_path / "whole", **{"risk.screen": False})
    assert encoded[SIZE] < 0.4 * 8 * TILES and set(whole["tiles"].status) == {"scored"}
    assert encoded[SIZE] + rest[SIZE] == 8 * (TILES + features.RESCANNED_TILES)  # none was encoded twice
    needed = [np.union1d(s.sample(0), np.flatnonzero(s.labels == 1)) for s in study[1].trainer.inputs.slides]
    assert encoded[SIZE] == sum(map(len, needed)) + 8 * features.RESCANNED_TILES
    skipped = tables["tiles"].status == "screened"
    assert skipped.mean() > 0.4 and whole["tiles"].risk_score[skipped].isna().all()
    assert tables["area"].n[0] == tables["tiles"].sampled.sum() == 2 * 64
    assert whole["area"].n[0] == 2 * TILES
    for name in ("predictions", "cutoffs"):
        pd.testing.assert_frame_equal(tables[name], whole[name], check_exact=True)
    # The cache now holds every tile, which must not change which ones are scored.
    again, _, nothing = validated(cohort, quick, tmp_path / "again")
    assert not nothing and again["tiles"].equals(tables["tiles"])


def test_changing_a_test_patients_slide_changes_nothing_that_their_fold_learnt(
    study, cohort, quick, tmp_path
):
    changed = shutil.copytree(cohort.parent, tmp_path / "changed") / "cohort.csv"
    paint(changed.with_name("P0.svs"), 99, tumour_rows=17)
    (before, first, _), (after, second, _) = (
        study,
        validated(changed, quick, tmp_path / "out", cache=tmp_path / "cache"),
    )
    for one, other in (
        (first.area, second.area),
        (first.risk, second.risk),
        (first.selection.screen, second.selection.screen),
    ):
        assert np.array_equal(one.head.weights, other.head.weights) and one.head.bias == other.head.bias
    assert first.cutoffs == second.cutoffs and first.selection.screen.record == second.selection.screen.record
    assert first.out_of_fold.equals(second.out_of_fold)
    assert (before["predictions"].score == after["predictions"].score).tolist() == [False, True]


def test_a_test_patients_outline_changes_none_of_their_scores(study, cohort, quick, tmp_path):
    changed = shutil.copytree(cohort.parent, tmp_path / "changed") / "cohort.csv"
    outline = shapely.box(0, 10 * SIZE, SIDE * SIZE, SIDE * SIZE)
    changed.with_name("P0.geojson").write_text(shapely.to_geojson(outline))
    before, after = study[0]["tiles"], validated(changed, quick, tmp_path / "out")[0]["tiles"]
    assert not before.label.equals(after.label)
    assert before.drop(columns="label").equals(after.drop(columns="label"))


def test_on_a_cluster_the_tiles_are_encoded_slide_by_slide_before_any_fold(
    study, quick, tmp_path, monkeypatch
):
    class Workers(ParallelExecutor):
        def submit(self, function, item):
            return Executor.submit(self, *pickle.loads(pickle.dumps((function, item))))

    fitted, trainer = study[1], study[1].trainer
    inputs = replace(trainer.inputs, store=replace(trainer.inputs.store, folder=tmp_path))
    CsccNet(inputs.cohort.outcome, trainer.settings).precompute(inputs, Workers())
    monkeypatch.setattr(features.FeatureStore, "_encode", lambda *_: pytest.fail("a fold had to encode"))
    assert replace(trainer, inputs=inputs).fit().cutoffs == fitted.cutoffs


def test_a_screen_that_fails_on_one_slide_is_not_used_there(study, monkeypatch):
    _, fitted, _ = study
    slide = fitted.trainer.inputs.slides[0]
    monkeypatch.setattr(type(fitted.selection.screen), "skips", lambda _, __, tiles: tiles > 3 * SIDE)
    assert set(fitted.tiles([slide]).status) == {"scored"}


def test_a_large_training_tumour_is_scored_on_a_random_share(cohort, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "LEAST_SCORED", 30)
    tables, fitted, _ = validated(cohort, quick, tmp_path, **{"risk.tiles_per_tumour": 30})
    assert set(fitted.out_of_fold.slide.value_counts()) == {TILES * 30 // (TUMOUR_ROWS * SIDE)}
    assert set(tables["predictions"].n_roi) == {TUMOUR_ROWS * SIDE}
    assert "with more than 30 outlined tiles was scored on" in (tmp_path / "report.html").read_text()


def test_the_methods_name_only_the_shortcuts_that_were_taken(study, cohort):
    report = (cohort.parent / "study" / "report.html").read_text()
    assert "weighted to stand for the rest" in report and "judged on a random sample" in report
    assert "was scored on a random share" not in report


def test_a_saved_model_runs_in_the_precision_that_it_learnt_from(study, cohort, quick, tmp_path):
    tables, fitted, _ = study
    model = cscc_tf.train("risk", cohort, test_centres=["A"], out=tmp_path / "model", settings=quick).out
    slides = [cohort.with_name("P0.svs"), cohort.with_name("P1.svs")]
    own, floats = (
        cscc_tf.predict(model, slides, out=tmp_path / name, settings=cscc_tf.Settings(precision=name))
        for name in ("auto", "float32")
    )
    assert own.tables["tumours"].score.to_numpy() == pytest.approx(tables["predictions"].score, abs=2e-3)
    assert set(floats.tables["tiles"].precision) == {"float32"}
    assert floats.tables["tumours"].call.equals(own.tables["tumours"].call)
    if fitted.risk.store.precision == "int8":
        assert set(own.tables["tiles"].precision) == {"int8"} and "learnt from int8" in floats.summary
