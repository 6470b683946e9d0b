"""Every kind of input with every kind of outcome, through every command."""

import re
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import cscc_tf
from benchmarks.support.bags import write_cohort
from cohorts.errors import InputError
from cscc_tf.methods.bags.method import BagMethod
from cscc_tf.methods.catalogue import BAG_MODELS, BagModelEntry
from tests.support.grading import SMALL
from tests.support.studies import editable

NETWORKS = {f"grade.{key}": value for key, value in SMALL.items()}
NETWORKS |= {"grade.members": 1, "grade.learning_rate": 0.01, "grade.patience": 10, "epochs": 10}
OUTCOMES = {
    "binary": ("risk", {"outcome": "Relapse"}),
    "time": ("risk", {"outcome": "Relapse", "time": "months"}),
    "levels": ("grade", {"outcome": "band", "levels": ["low", "high"]}),
    "classes": ("grade", {"outcome": "kind", "classes": ["nested", "diffuse"]}),
}


CALLS = {"risk": ("tumour_id", "score", "tumours"), "grade": ("slide", "p_diffuse", "slides")}


def with_outcomes(table, bad):
    """One hidden state as each kind of outcome, and none of the columns that the defaults read."""
    rng = np.random.default_rng(0)
    months = {patient: rng.uniform(2, 30) for patient in table.patient_id}
    return table.filter(["slide", "annotation", "features", "patient_id", "tumour_id", "centre"]).assign(
        Relapse=np.where(bad, "yes", "no"),
        months=(table.patient_id.map(months) + np.where(bad, 0, 30)).round(1),
        band=np.where(bad, "high", "low"),
        kind=np.where(bad, "diffuse", "nested"),
    )


@pytest.fixture(scope="module")
def cohorts(small_cohort, tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("mixes"), {}
    slides = editable(small_cohort).dropna(subset="metastasis").drop_duplicates("patient_id")
    slides = with_outcomes(slides, slides.metastasis.astype(float) == 1)
    for name, table in (("outlined", slides), ("slides", slides.drop(columns="annotation"))):
        table.to_csv(found.setdefault(name, folder / f"{name}.csv"), index=False)
    for name in ("bags", "unplaced"):
        rng = np.random.default_rng(0)
        bags = [(rng.normal(size=(12, 16)) + 2 * (n % 2) * np.eye(16)[0], n % 2, np.nan) for n in range(60)]
        path = found[name] = write_cohort(folder / name, bags, coords=name == "bags")
        table = pd.read_csv(path)
        with_outcomes(table, table.index % 2 == 1).to_csv(path, index=False)
    return found


@pytest.fixture(scope="module")
def options(quick):
    def of(kind, model=None, **more):
        task, outcome = OUTCOMES[kind]
        chosen = outcome | (NETWORKS | {f"{task}.model": model} if model else {}) | more
        return task, quick.updated(chosen)

    return of


def page(result):
    return (result.out / "report.html").read_text()


def held_out_auc(calls, cohort):
    bad = pd.read_csv(cohort).set_index("patient_id").Relapse == "yes"
    score = next(calls[column] for column in ("score", "p_high", "p_diffuse") if column in calls)
    return roc_auc_score(bad[calls.patient_id], score)


# Each input meets each outcome, and each outcome meets the ridge model and a network.
MIXES = [
    *(("outlined", "binary", None), ("outlined", "time", None)),
    *(("outlined", "levels", "ridge"), ("outlined", "classes", "ridge")),
    *(("slides", "binary", None), ("slides", "time", None)),
    *(("slides", "levels", "ridge"), ("slides", "classes", "ridge")),
    *(
        ("bags", "binary", "abmil"),
        ("bags", "time", None),
        ("bags", "levels", "racr"),
        ("bags", "classes", "ridge"),
    ),
    *(("unplaced", "binary", None), ("unplaced", "time", "abmil")),
    *(("unplaced", "levels", "ridge"), ("unplaced", "classes", "racr")),
]


@pytest.mark.parametrize(("source", "kind", "model"), MIXES)
def test_a_study_learns_any_outcome_from_any_input(cohorts, options, tmp_path, source, kind, model):
    task, settings = options(kind, model)
    result = cscc_tf.validate(task, cohorts[source], out=tmp_path, test_centres=["C"], settings=settings)
    calls, table, text = result.tables["predictions"], pd.read_csv(cohorts[source]), page(result)
    assert sorted(calls.patient_id) == sorted(table.patient_id[table.centre == "C"])
    assert held_out_auc(calls, cohorts[source]) > 0.75
    assert settings.outcome in calls and settings.outcome in text
    assert not {"metastasis", "grade"} & set(calls)
    assert ("C-index" in result.summary) == (kind == "time")
    assert ("kappa" in text.lower()) == (kind == "levels")
    assert ("no tile coordinates" in text) == (source == "unplaced" and model == "racr")


@pytest.mark.parametrize(
    ("source", "kind", "model"),
    [
        ("outlined", "time", None),
        ("slides", "binary", None),
        ("unplaced", "time", "abmil"),
        ("bags", "classes", "ridge"),
    ],
)
def test_a_saved_model_predicts_what_its_study_tested(cohorts, options, tmp_path, source, kind, model):
    (task, settings), cohort = options(kind, model), cohorts[source]
    trained = cscc_tf.train(task, cohort, out=tmp_path / "model", test_centres=["C"], settings=settings)
    assert settings.outcome in page(trained) and "metasta" not in (trained.out / "MODEL_CARD.md").read_text()
    frozen = cscc_tf.validate(task, cohort, out=tmp_path / "frozen", model=trained.out, test_centres=["C"])
    tested = frozen.tables["predictions"]
    assert held_out_auc(tested, cohort) > 0.75
    cscc_tf.predict(trained.out, cohort, out=tmp_path / "calls")
    key, value, name = CALLS[task]
    value = "probability" if task == "risk" else value
    calls = pd.read_csv(tmp_path / "calls" / f"{name}.csv").set_index(key)
    assert calls[value][tested[key]].tolist() == pytest.approx(tested[value].tolist(), abs=1e-5)
    with pytest.raises(InputError, match="train|seen|saw"):
        cscc_tf.validate(task, cohort, out=tmp_path / "leak", model=trained.out, test_centres=["A"])


@pytest.mark.parametrize(("kind", "model"), [("time", "ridge"), ("classes", "ridge"), ("binary", "abmil")])
def test_a_trials_settings_give_its_model_through_train(cohorts, options, tmp_path, monkeypatch, kind, model):
    (task, settings), cohort = options(kind, epochs=2), cohorts["bags"]
    settings = settings.updated({f"{task}.model": model, "grade.members": 1, "grade.width": 8})
    scored, score = [], BagMethod.score_out_of_fold

    def spy(method, inputs, folds, work):
        scored.append((folds[0], score(method, inputs, folds, work)))
        return scored[-1][1]

    monkeypatch.setattr(BagMethod, "score_out_of_fold", spy)
    search = cscc_tf.tune(task, cohort, trials=1, out=tmp_path / "search", settings=settings)
    ((fold, expected),) = scored
    roles = [(role, patient) for role in ("train", "validation", "test") for patient in getattr(fold, role)]
    pd.DataFrame(roles, columns=["role", "patient_id"]).assign(fold=1).to_csv(
        tmp_path / "one.csv", index=False
    )
    best = cscc_tf.load_settings(search.out / "best.yaml")
    cscc_tf.train(task, cohort, out=tmp_path / "model", splits=tmp_path / "one.csv", settings=best)
    called = cscc_tf.predict(tmp_path / "model", cohort, out=tmp_path / "calls")
    key, value, name = CALLS[task]
    found = called.tables[name].set_index(key)[value][list(expected[key][: len(fold.test)])]
    assert set(found.index) == set(fold.test) or task == "grade"
    assert found.tolist() == pytest.approx(expected.set_index(key)[value][found.index].tolist(), abs=1e-6)


def test_a_grade_study_is_tuned_inside_its_folds(cohorts, options, tmp_path):
    task, settings = options("levels", "ridge")
    result = cscc_tf.validate(
        task, cohorts["bags"], out=tmp_path, test_centres=["C"], tune=2, settings=settings
    )
    assert held_out_auc(result.tables["predictions"], cohorts["bags"]) > 0.8


@pytest.mark.parametrize("kind", ["time", "classes"])
def test_models_are_compared_on_any_outcome(cohorts, options, tmp_path, kind):
    only = ["abmil", "ridge"]
    task, settings = options(kind, "ridge")
    result = cscc_tf.ablate(
        task, cohorts["unplaced"], out=tmp_path, test_centres=["C"], only=only, settings=settings
    )
    assert len(result.tables["ablation"]) >= 2 and "abmil" in set(result.tables["ablation"].variant)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("risk --outcome Relapse --levels low,high", "task grade"),
        ("risk --outcome band", "--levels or --classes"),
        ("risk --outcome Relapse --set risk.cutoffs=published", "risk.cutoff"),
        ("risk --outcome Relapse --set risk.model=csccnet", "risk.model"),
        ("risk --outcome Relapse --time Relapse", "--outcome"),
        ("risk --outcome Relapses", "Relapse"),
        ("grade --outcome band", "'high', 'low'"),
        ("grade --outcome band --levels low,medium", "'high'"),
        ("grade --outcome band --levels low", "2 to 20"),
        ("grade --outcome band --levels low,high --classes low,high", "not both"),
        ("grade --outcome band --levels low,high --time months", "task risk"),
        ("grade --outcome band --levels low,high --set grade.model=csccnet", "grade.model=racr"),
        ("grade --outcome kind --classes nested,diffuse --set grade.ranking=true", "--levels"),
    ],
)
def test_a_senseless_mix_is_refused_before_anything_is_written(cohorts, cscc, tmp_path, words, named):
    task, *rest = words.split()
    found = cscc("validate", task, cohorts["bags"], "--out", tmp_path / "out", *rest)
    assert found.exit_code == 2 and named in found.output and not (tmp_path / "out").exists()


def test_init_writes_a_study_that_check_accepts(cohorts, cscc, tmp_path):
    words = ["--set", "outcome=Relapse", "--set", "time=months"]
    assert cscc("init", tmp_path, "--table", cohorts["unplaced"], *words).exit_code == 0
    found = cscc(
        "check", tmp_path / "cohort.csv", "--config", tmp_path / "study.yaml", "--out", tmp_path / "check"
    )
    assert found.exit_code == 0 and "Relapse" in (tmp_path / "check" / "report.html").read_text()


@pytest.mark.parametrize("source", ["outlined", "bags"])
def test_an_ineligible_slide_changes_no_score(cohorts, options, tmp_path, source):
    (task, settings), table = options("binary"), pd.read_csv(cohorts[source])
    cscc_tf.train(task, cohorts[source], out=tmp_path / "model", settings=settings)
    pair = table.drop_duplicates("Relapse").filter(["slide", "features"]).assign(patient_id="P")
    scores = []
    for name, rows in (("alone", pair[:1]), ("beside", pair.assign(eligible=["yes", "no"]))):
        rows.to_csv(path := cohorts[source].with_name(f"{name}.csv"), index=False)
        scores += (
            cscc_tf.predict(tmp_path / "model", path, out=tmp_path / name).tables["tumours"].score.tolist()
        )
    assert scores == pytest.approx([scores[0]] * 2)


def test_the_model_that_contributing_shows_works(cohorts, options, tmp_path, monkeypatch):
    guide, folder = (Path(__file__).parents[3] / "CONTRIBUTING.md").read_text(), tmp_path / "mean_max"
    folder.mkdir()
    (folder / "network.py").write_text(re.search("```python\n(.*?)```", guide, re.DOTALL)[1])
    monkeypatch.setattr(cscc_tf.methods, "__path__", [*cscc_tf.methods.__path__, str(tmp_path)])
    line = re.search("Add `(.*?)` to `BAG_MODELS`", guide)[1]
    monkeypatch.setitem(BAG_MODELS, *eval(f"{{{line}}}", {"BagModelEntry": BagModelEntry}).popitem())
    (task, settings), cohort = options("time", "mean_max"), cohorts["unplaced"]
    cscc_tf.train(task, cohort, out=tmp_path / "model", test_centres=["C"], settings=settings)
    tested = cscc_tf.validate(
        task, cohort, out=tmp_path / "test", model=tmp_path / "model", test_centres=["C"]
    )
    assert held_out_auc(tested.tables["predictions"], cohort) > 0.75
    with pytest.raises(InputError, match="risk.prevalence"):
        cscc_tf.predict(
            tmp_path / "model",
            cohort,
            out=tmp_path / "p",
            settings=settings.updated({"risk.prevalence": 0.1}),
        )


def test_the_version_is_printed(cscc):
    assert version("cscc-tf") in cscc("--version").output
