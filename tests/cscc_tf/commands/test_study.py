import zipfile

import numpy as np
import pandas as pd
import pytest

import cscc_tf
from cohorts.cohort import read_cohort
from cohorts.errors import InputError
from cohorts.seen import Seen
from cohorts.splits import Fold, splits_table
from cscc_tf.commands.common.inputs import training_patients
from cscc_tf.commands.common.leaks import refuse_leaks
from cscc_tf.commands.common.study import (
    Design,
    choose_variants,
    frozen_fold,
    gather,
    plan_folds,
    run_folds,
)
from cscc_tf.core.executor import Executor
from cscc_tf.networks.weights import record_seen

SETTINGS = cscc_tf.Settings()
FOLDS = [Fold(name, ("x",), (), (name,)) for name in ("a/b", "..", "007")]


@pytest.fixture
def cohort(tmp_path):
    rows = [f"s{n}.svs,p{n},{'ABC'[n % 3]},{n // 3 % 2}" for n in range(24)]
    (tmp_path / "cohort.csv").write_text("\n".join(["slide,patient_id,centre,metastasis", *rows]))
    return read_cohort(tmp_path / "cohort.csv")


def folds_of(cohort, **design):
    return plan_folds(cohort, Design(**design), SETTINGS, outcome="metastasis")


def fingerprints(cohort):
    return {slide: f"content of {slide}" for slide in cohort.slide}


def seen_without_a(cohort):
    return Seen.of(cohort[cohort.centre != "A"], fingerprints(cohort)).to_json()


def test_a_saved_split_gives_the_same_folds(cohort, tmp_path):
    folds = folds_of(cohort, split="kfold")
    splits_table(folds).to_csv(tmp_path / "splits.csv", index=False)
    assert folds_of(cohort, splits=tmp_path / "splits.csv") == folds


def test_a_frozen_study_can_follow_its_own_splits_file(cohort, tmp_path):
    fold = frozen_fold(cohort, Design(test_centres=("A",)))
    splits_table([fold]).to_csv(tmp_path / "splits.csv", index=False)
    assert frozen_fold(cohort, Design(splits=tmp_path / "splits.csv")) == fold


def test_numbered_centres_may_be_named_by_number():
    assert Design.of(None, 1, None, [2, "2"]) == Design("centre", ("1",), None, ("2",))


def test_named_centres_train_and_test(cohort):
    (fold,) = folds_of(cohort, test_centres=("A",), train_centres=("B",))
    centre = cohort.set_index("patient_id").centre
    assert set(centre[list(fold.test)]) == {"A"} and set(centre[list(fold.learning)]) == {"B"}
    assert frozen_fold(cohort, Design(test_centres=("A",))).test == fold.test
    assert len(frozen_fold(cohort, Design()).test) == 24


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("risk", {"split": "slide"}, "choose one of"),
        ("risk", {"split": "kfold", "test_centres": ["A"]}, "only with --split centre"),
        ("risk", {"split": "kfold", "splits": __file__}, "already says who is tested"),
        ("risk", {"splits": "absent.csv"}, "no such file"),
        ("risk", {"model": "model", "tune": 3}, "cannot go with --tune"),
        ("risk", {"model": "model", "split": "kfold"}, "cannot go with --split kfold"),
        ("stage", {}, "no task"),
    ],
)
def test_contradictory_arguments_are_refused(tmp_path, task, arguments, message):
    with pytest.raises(InputError, match=message):
        cscc_tf.validate(task, "cohort.csv", out=tmp_path, **arguments)


def test_an_unknown_variant_suggests_the_nearest():
    assert choose_variants(["stain", "backbone"], ["backbone", "stain"]) == ["stain", "backbone"]
    with pytest.raises(InputError, match="did you mean stain"):
        choose_variants(["stain", "backbone"], ["stains"])


def test_tuned_settings_cannot_test_the_patients_that_chose_them(cohort):
    tuned = SETTINGS.updated({"tuned_on": seen_without_a(cohort)})
    refuse_leaks(cohort, folds_of(cohort, test_centres=("A",)), tuned, fingerprints(cohort))
    with pytest.raises(InputError, match="seen 16 of the test patients.*--tune N"):
        refuse_leaks(cohort, folds_of(cohort), tuned, fingerprints(cohort))


def test_a_pretrained_encoder_cannot_test_the_patients_it_saw(cohort, tmp_path):
    zipfile.ZipFile(encoder := tmp_path / "encoder.keras", "w").close()
    record_seen(encoder, Seen.from_json(seen_without_a(cohort)))
    settings = SETTINGS.updated({"backbone": str(encoder)})
    refuse_leaks(cohort, folds_of(cohort, test_centres=("A",)), settings, fingerprints(cohort))
    with pytest.raises(InputError, match="The encoder .* seen 8 of the test patients"):
        refuse_leaks(cohort, folds_of(cohort, test_centres=("B",)), settings, fingerprints(cohort))


def test_training_refuses_a_stain_reference_from_a_patient_that_it_holds_out(cohort):
    settings = SETTINGS.updated({"stain.reference": "tile.png", "validation.reference_from": "p0"})
    assert "p0" in training_patients(cohort, settings, outcome="metastasis", test_centres=["B"]).learning
    with pytest.raises(InputError, match="already seen 1"):
        training_patients(cohort, settings, outcome="metastasis", test_centres=["A"])


def test_a_stain_reference_must_come_from_nobody_who_is_tested(cohort):
    def check(origin):
        settings = SETTINGS.updated({"stain.reference": "tile.png", "validation.reference_from": origin})
        refuse_leaks(cohort, folds_of(cohort, test_centres=("A",)), settings, {})

    check("outside")
    check("p1")
    for origin, message in {
        None: "Say whose it is",
        "p0": "already seen 1",
        "p99": "no patient 'p99'",
    }.items():
        with pytest.raises(InputError, match=message):
            check(origin)


def test_finished_folds_survive_a_failure_exactly(tmp_path):
    started = []

    def work(fold, scratch):
        started.append(fold.name)
        if len(started) == 3:
            raise KeyboardInterrupt
        return {"scores": pd.DataFrame({"id": ["007", "NA"], "score": [1 / 3, np.nan]})}

    with pytest.raises(KeyboardInterrupt):
        run_folds(work, FOLDS, tmp_path, Executor())
    scores = gather(run_folds(work, FOLDS, tmp_path, Executor()), FOLDS, "scores")
    assert started == ["a/b", "..", "007", "007"]
    assert scores.fold.tolist() == ["a/b", "a/b", "..", "..", "007", "007"]
    assert scores.id.tolist()[:2] == ["007", "NA"] and scores.score[0] == 1 / 3
