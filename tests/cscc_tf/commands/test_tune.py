import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from PIL import Image
from rich.console import Console

import cscc_tf
from cohorts.errors import InputError
from cohorts.outcome import GRADE, METASTASIS
from cohorts.seen import Seen
from cohorts.splits import make_folds
from cscc_tf.cli.tune import trial_table
from cscc_tf.core.executor import Executor
from cscc_tf.core.settings import Settings, flatten
from cscc_tf.intake.inputs import fingerprinted, load_cohort
from cscc_tf.methods.bags.method import BagMethod
from cscc_tf.methods.cscc_net import training
from cscc_tf.methods.cscc_net.method import CsccNet
from cscc_tf.slides.synthetic import paint_tile
from cscc_tf.slides.tiles import TileGrid
from cscc_tf.study.search import scores, setup
from cscc_tf.study.search.scores import log_loss, ranked_within_folds, scores_at, slide_metrics
from cscc_tf.study.study import Study
from cscc_tf.study.tune import tune_in_fold
from tuning.trials import Plan, Trial

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:keras_tuner")


def set_up(target, settings, trials):
    method = BagMethod(GRADE, settings) if target == "grade" else CsccNet(METASTASIS, settings)
    return setup.set_up(target, method, trials)


def with_space(settings, folder, /, **space):
    (folder / "space.yaml").write_text(yaml.safe_dump(space, sort_keys=False))
    return settings.updated({"tune.space": folder / "space.yaml"})


@pytest.fixture(scope="module")
def centre(small_cohort):
    return pd.read_csv(small_cohort).centre.max()


@pytest.fixture(scope="module")
def tuned(cscc, small_cohort, quick, centre, tmp_path_factory):
    out = tmp_path_factory.mktemp("tune") / "risk"
    options = ["--set", f"backbone={quick.backbone}", "--set", "tile.size=64", "--test-centre", centre]
    command = ["tune", "risk", small_cohort, *options, "--out", out]
    assert cscc(*command, "--trials", 3).exit_code == 0
    return out, command


def test_a_search_writes_its_trials_and_a_best_file_that_stands_alone(tuned, quick):
    out, _ = tuned
    trials, best = pd.read_csv(out / "trials.csv"), cscc_tf.load_settings(out / "best.yaml")
    assert list(trials.columns[:4]) == ["trial", "status", "objective", "risk.l2"]
    assert set(trials.status) == {"completed"}
    assert trials["risk.l2"][0] == Settings().risk.l2
    assert trials.objective.min() > 0.7
    assert best.risk.l2 == trials["risk.l2"][trials.objective.idxmax()]
    assert (best.backbone, best.tile.size) == (quick.backbone, 64)
    assert "Effect of each setting" in (out / "report.html").read_text()


def test_the_best_file_records_exactly_the_training_patients(tuned, small_cohort, quick, centre):
    cohort, best = load_cohort(small_cohort, quick), cscc_tf.load_settings(tuned[0] / "best.yaml")
    marks = Seen.from_json(best.tuned_on).marks(fingerprinted(cohort, quick.cache_folder))
    assert list(marks) == list(cohort.rows.centre != centre)


def test_tuned_settings_train_but_are_not_tested_on_the_patients_they_saw(
    cscc, tuned, small_cohort, tmp_path
):
    config = ["--config", tuned[0] / "best.yaml", "--set", "precision=float32"]
    assert cscc("train", "risk", small_cohort, *config, "--out", tmp_path / "model").exit_code == 0
    refused = cscc("validate", "risk", small_cohort, *config, "--out", tmp_path / "study")
    assert (refused.exit_code, "--tune N" in refused.output) == (2, True)


def test_a_finished_search_carries_on_and_refuses_a_change(cscc, tuned, tmp_path):
    out, command = tuned
    before = pd.read_csv(out / "trials.csv")
    assert cscc(*command, "--trials", 4).exit_code == 0
    after = pd.read_csv(out / "trials.csv")
    pd.testing.assert_frame_equal(after[:3], before)
    assert list(after.trial) == [1, 2, 3, 4]
    changed = cscc(*command, "--trials", 4, "--set", "risk.aggregate=max")
    assert (changed.exit_code, "risk.aggregate was median, now max" in changed.output) == (2, True)


def test_test_patients_cannot_move_a_search(small_cohort, quick, tmp_path):
    cohort = load_cohort(small_cohort, quick)
    fold = make_folds(cohort, "centre")[0]
    rows, tested = cohort.rows, cohort.rows.patient_id.isin(fold.test)
    spoilt = rows.assign(
        metastasis=rows.metastasis.mask(tested, 1 - rows.metastasis),
        path=rows.path.mask(tested, tmp_path / "gone.tiff"),
    )

    def searched(rows, work):
        study = Study(replace(cohort, rows=rows), [fold], CsccNet(METASTASIS, quick))
        tuned, tables = tune_in_fold(study, study.prepare(Executor(), work), fold, 2, work)
        return tuned.settings, tables["trials"]

    (first, trials), (second, again) = searched(rows, tmp_path / "a"), searched(spoilt, tmp_path / "b")
    assert first == second
    assert list(trials.target[trials.chosen]) == ["roi", "risk"]
    pd.testing.assert_frame_equal(trials.drop(columns="seconds"), again.drop(columns="seconds"))


def test_a_space_cannot_bring_in_a_test_patients_stain(small_cohort, quick, tmp_path):
    cohort = load_cohort(small_cohort, quick)
    fold = make_folds(cohort, "centre")[0]
    Image.fromarray(paint_tile("poor", 256)).save(tmp_path / "tile.png")
    settings = with_space(quick, tmp_path, settings={"stain.reference": [None, str(tmp_path / "tile.png")]})
    settings = settings.updated({"validation.reference_from": fold.test[0]})
    with pytest.raises(InputError, match="has already seen 1 of the test patients"):
        cscc_tf.validate("risk", small_cohort, tune=2, out=tmp_path / "out", settings=settings)
    assert not (tmp_path / "out").exists()


def test_a_trial_is_scored_on_patients_it_did_not_learn_from(small_cohort, quick, tmp_path, monkeypatch):
    """Each held-out patient's classifier must be the one fitted without them."""
    asked, train_heads, score = [], training.train_heads, training.Classifier.scores
    left_out = {}

    def recording_train(store, examples, groups, *options):
        trained = train_heads(store, examples, groups, *options)
        left_out.update(zip((one.head.weights.tobytes() for one in trained.without), groups, strict=True))
        return trained

    def recording_scores(classifier, slide, *tiles):
        asked.append(slide.patient_id in left_out[classifier.head.weights.tobytes()])
        return score(classifier, slide, *tiles)

    monkeypatch.setattr(training, "train_heads", recording_train)
    monkeypatch.setattr(training.Classifier, "scores", recording_scores)
    cscc_tf.tune(
        "risk", small_cohort, trials=1, out=tmp_path, settings=quick.updated({"tune.split": "centre"})
    )
    assert len(asked) > 64
    assert all(asked)


def test_tile_sizes_are_searched_and_search_only_settings_are_dropped(small_cohort, quick, tmp_path):
    settings = with_space(quick, tmp_path, settings={"tile.size": [128, 64]}, search_only={"area.l2": 1.0})
    settings = settings.updated({"tune.method": "grid", "tune.folds": 1})
    result = cscc_tf.tune("roi", small_cohort, trials=5, out=tmp_path / "out", settings=settings)
    coarse, fine = result.tables["trials"].objective
    # The synthetic outlines follow a 64-px grid, so on common points larger tiles must do worse.
    assert 0.5 < coarse < fine
    best = cscc_tf.load_settings(result.out / "best.yaml")
    assert (best.tile.size, best.area.l2, best.tune.space) == (64, Settings().area.l2, None)


def test_all_layers_are_searched_on_shrunken_tiles(small_cohort, quick, tmp_path):
    space = {"settings": {"finetune.learning_rate": [0.01]}, "fixed": {"recipe": "paper"}}
    space |= {"search_only": {"finetune.input_size": 32}, "budget": {"setting": "epochs", "max": 1}}
    settings = with_space(quick, tmp_path, **space).updated({"stain.method": "none"})
    result = cscc_tf.tune("risk", small_cohort, trials=1, out=tmp_path / "out", settings=settings)
    assert result.tables["trials"][["status", "budget"]].to_numpy().tolist() == [["completed", 1]]
    best = cscc_tf.load_settings(result.out / "best.yaml")
    assert (best.recipe, best.finetune.input_size, best.epochs) == ("paper", None, None)


def test_grading_is_searched(small_cohort, quick, tmp_path):
    settings = quick.updated({"grade.model": "abmil", "epochs": 3, "tune.folds": 1})
    result = cscc_tf.tune("grade", small_cohort, trials=2, out=tmp_path, settings=settings)
    trials, best = result.tables["trials"], cscc_tf.load_settings(tmp_path / "best.yaml")
    assert list(trials.status) == ["completed"] * 2
    assert list(trials.objective) == list(trials.f1)
    assert (best.grade.model, best.grade.members, "grade.edges" in trials) == ("abmil", None, False)


def test_when_every_trial_fails_there_is_an_error_and_no_best_file(
    small_cohort, quick, tmp_path, monkeypatch
):
    monkeypatch.setattr(scores, "ranked_within_folds", lambda cases: math.nan)
    with pytest.raises(InputError, match="All 2 trials failed"):
        cscc_tf.tune("roi", small_cohort, trials=2, out=tmp_path, settings=quick)
    assert list(pd.read_csv(tmp_path / "trials.csv").status) == ["failed"] * 2
    assert not (tmp_path / "best.yaml").exists()
    assert json.loads((tmp_path / "run.json").read_text())["status"] != "done"


@pytest.mark.parametrize(
    ("target", "recipe"), [("roi", "fast"), ("risk", "fast"), ("grade", "fast"), ("roi", "paper")]
)
def test_built_in_spaces_start_from_the_defaults(target, recipe):
    space, defaults = set_up(target, Settings(recipe=recipe), 30).space, flatten(Settings().model_dump())
    first = {
        name: d.values[0] if d.values else d.at(d.start_position()) for name, d in space.settings.items()
    }
    own = {"backbone": "ResNet50", "tile.size": 512, "stain.method": "macenko", "grade.model": "racr"}
    own["grade.learning_rate"] = pytest.approx(1e-3)
    assert first == {name: own.get(name, defaults[name]) for name in first}


def test_chosen_settings_are_held_with_those_that_hang_on_them():
    def searched(**changes):
        return set_up("grade", Settings().updated(changes), 30).space.settings

    assert "grade.model" not in searched(**{"grade.model": "racr"})
    assert "grade.graph.links" not in searched(**{"grade.edges": "none"})
    assert searched(**{"grade.edges": "fixed"})["grade.graph.links"].when == {"grade.model": ["racr"]}
    assert searched(**{"grade.depth": True})["grade.edges"].when == {}
    with pytest.raises(InputError, match="nothing is left to search"):
        set_up("roi", Settings().updated({"area.l2": 1, "area.tiles_per_slide": 9}), 30)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"risk.l3": [1]}, "Did you mean risk.l2"),
        ({"risk.l2": [1, -1]}, "risk.l2=-1"),
        ({"risk.tiles_per_tumour": {"min": 10, "max": 30}}, "integer"),
        ({"tile": [{"size": 64}]}, "on its own"),
        ({"seed": [1, 2]}, "cannot vary it"),
        ({"recipe": ["fast", "paper"]}, "cannot vary it"),
        ({"grade.width": [64, 128]}, "no effect on"),
        ({"finetune.dropout": [0.1, 0.2]}, "no effect on"),
    ],
)
def test_a_space_that_cannot_work_is_refused_before_any_slide_is_read(tmp_path, settings, message):
    (table := tmp_path / "cohort.csv").write_text("slide,patient_id,annotation\nabsent.svs,1,absent.xml")
    with pytest.raises(InputError, match=message):
        cscc_tf.tune(
            "risk", table, out=tmp_path, settings=with_space(Settings(), tmp_path, settings=settings)
        )


def test_probes_take_the_score_of_the_tile_that_covers_them():
    def grid(corners, extent):
        return TileGrid(np.array(corners), extent, np.array(corners) // extent)

    probes = grid([(0, 0), (10, 10), (20, 0), (40, 0), (0, 20)], 10)
    tiles, scores = grid([(0, 0), (20, 0), (0, 20)], 20), np.array([0.2, 0.9, np.nan])
    found = scores_at(probes, np.arange(len(probes.xy)), tiles, scores.take)
    assert found.tolist() == [0.2, 0.2, 0.9, 0, 0]


def test_unscored_cases_count_as_chance_and_folds_are_not_pooled():
    cases = pd.DataFrame(
        {"fold": [0, 0, 0, 1, 1], "truth": [1, 0, 0, 1, 0], "score": [0.2, 0.1, np.nan, 0.9, 0.8]}
    )
    assert ranked_within_folds(cases) == pytest.approx(2.5 / 3)
    assert log_loss(cases) == pytest.approx(-np.log([0.2, 0.9, 0.6, 0.9, 0.2]).mean())
    probabilities = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.1, 0.1, 0.7], [np.nan] * 4])
    assert slide_metrics(pd.DataFrame({"fold": 0, "truth": [0, 3, 0]}), probabilities, GRADE)[
        "f1"
    ] == pytest.approx((2 / 3 + 1) / 2)


def test_the_live_table_fits_the_terminal_keeps_the_best_trial_and_shows_text_as_text():
    values = {"name": "[bold]x", "backbone": "a long name " * 12}
    trials = [Trial(n, values, status="completed", objective=1 / n, seconds=2) for n in range(1, 21)]
    console = Console(width=80, height=24, record=True)
    console.print(trial_table(Plan(trials=30), [*trials, Trial(21, values)], console))
    shown = console.export_text()
    assert all(part in shown for part in ("1.0000", "name=[bold]x", "running", "20/30 done, about 0:00:20"))
    assert "0.5000" not in shown and len(shown.splitlines()) < 24
