import zipfile

import numpy as np
import pandas as pd
import pytest

import cscc_tf
from cohorts.cases import Cohort
from cohorts.errors import InputError
from cohorts.outcome import METASTASIS
from cohorts.seen import Seen
from cohorts.splits import Fold, splits_table
from cscc_tf.core.executor import Executor
from cscc_tf.methods.base import choose_names
from cscc_tf.methods.cscc_net.method import CsccNet
from cscc_tf.networks.weights import record_seen
from cscc_tf.study.folds import gather, run_folds
from cscc_tf.study.split_plan import SplitPlan
from cscc_tf.study.study import Study

SETTINGS = cscc_tf.Settings()
FOLDS = [Fold(name, ("x",), (), (name,)) for name in ("a/b", "..", "007")]


@pytest.fixture
def cohort(tmp_path):
    rows = [f"s{n}.svs,p{n},{'ABC'[n % 3]},{n // 3 % 2}" for n in range(24)]
    (tmp_path / "cohort.csv").write_text("\n".join(["slide,patient_id,centre,metastasis", *rows]))
    return Cohort.read(tmp_path / "cohort.csv").with_fingerprints({f"s{n}.svs": str(n) for n in range(24)})


def folds_of(cohort, **plan):
    return SplitPlan(**plan).folds(cohort, SETTINGS.validation, SETTINGS.seed)


def frozen_fold(cohort, plan):
    return plan.frozen_fold(cohort)


def study_of(cohort, folds, settings, tests=True):
    return Study(cohort, folds, CsccNet(METASTASIS, settings), tests=tests)


def seen_without_a(cohort):
    return Seen.of(cohort.where(cohort.rows.centre != "A")).to_json()


def test_a_saved_split_gives_the_same_folds(cohort, tmp_path):
    folds = folds_of(cohort, split="kfold")
    splits_table(folds).to_csv(tmp_path / "splits.csv", index=False)
    assert folds_of(cohort, splits=tmp_path / "splits.csv") == folds


def test_a_frozen_study_can_follow_its_own_splits_file(cohort, tmp_path):
    fold = frozen_fold(cohort, SplitPlan(test_centres=("A",)))
    splits_table([fold]).to_csv(tmp_path / "splits.csv", index=False)
    assert frozen_fold(cohort, SplitPlan(splits=tmp_path / "splits.csv")) == fold


def test_numbered_centres_may_be_named_by_number():
    assert SplitPlan.of(None, 1, None, [2, "2"]) == SplitPlan("centre", ("1",), None, ("2",))


def test_named_centres_train_and_test(cohort):
    (fold,) = folds_of(cohort, test_centres=("A",), train_centres=("B",))
    centre = cohort.rows.set_index("patient_id").centre
    assert set(centre[list(fold.test)]) == {"A"} and set(centre[list(fold.learning)]) == {"B"}
    assert frozen_fold(cohort, SplitPlan(test_centres=("A",))).test == fold.test
    assert len(frozen_fold(cohort, SplitPlan()).test) == 24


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
    assert choose_names(["stain", "backbone"], ["backbone", "stain"]) == ["stain", "backbone"]
    with pytest.raises(InputError, match="did you mean stain"):
        choose_names(["stain", "backbone"], ["stains"])


def test_tuned_settings_cannot_test_the_patients_that_chose_them(cohort):
    tuned = SETTINGS.updated({"tuned_on": seen_without_a(cohort)})
    study_of(cohort, folds_of(cohort, test_centres=("A",)), tuned)
    with pytest.raises(InputError, match="seen 16 of the test patients.*--tune N"):
        study_of(cohort, folds_of(cohort), tuned)


def test_a_pretrained_encoder_cannot_test_the_patients_it_saw(cohort, tmp_path):
    zipfile.ZipFile(encoder := tmp_path / "encoder.keras", "w").close()
    record_seen(encoder, Seen.from_json(seen_without_a(cohort)))
    settings = SETTINGS.updated({"backbone": str(encoder)})
    study_of(cohort, folds_of(cohort, test_centres=("A",)), settings)
    with pytest.raises(InputError, match="The encoder .* seen 8 of the test patients"):
        study_of(cohort, folds_of(cohort, test_centres=("B",)), settings)


def test_training_refuses_a_stain_reference_from_a_patient_that_it_holds_out(cohort):
    settings = SETTINGS.updated({"stain.reference": "tile.png", "validation.reference_from": "p0"})
    study_of(cohort, folds_of(cohort, test_centres=("B",)), settings, tests=False)
    with pytest.raises(InputError, match="already seen 1"):
        study_of(cohort, folds_of(cohort, test_centres=("A",)), settings, tests=False)


def test_a_study_cannot_be_changed_into_one_that_leaks(cohort):
    study = study_of(cohort, folds_of(cohort), SETTINGS.updated({"risk.area_model": False}))
    with pytest.raises(InputError, match="seen 16 of the test patients"):
        study.with_settings(study.settings.updated({"tuned_on": seen_without_a(cohort)}))


def test_a_stain_reference_must_come_from_nobody_who_is_tested(cohort):
    def check(origin):
        settings = SETTINGS.updated({"stain.reference": "tile.png", "validation.reference_from": origin})
        study_of(cohort, folds_of(cohort, test_centres=("A",)), settings)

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
