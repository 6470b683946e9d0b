"""What a clinician reads first: plain words, one figure, and chance called by its name."""

import html
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from analysis.glossary import TERMS, terms_in
from analysis.planning.roles import analyse
from analysis.report import Report
from analysis.writeup.first_screen import add_first_screen
from cohorts.outcome import GRADE
from cscc_tf.reports.chance import add_saved_checks, found_in
from cscc_tf.reports.cscc_net.area import add_area
from cscc_tf.study.evaluation.chance import ChanceCheck, agreement_check, luck_level, ranking_check
from cscc_tf.study.evaluation.tiles import _area_table, coverage_table

JARGON = re.compile(r"Holm|DeLong|Cox|logistic|logit|stratif|conformal|[Pp]ooled")


def first_screen(report):
    page = report.html().split('id="summary">')[1].split("<main>")[0]
    return page.count("<img"), html.unescape(re.sub(r"<[^>]*>", " ", page))


def scored(effect, n=200, events=None):
    rng = np.random.default_rng(1)
    event = np.arange(n) < (events or n // 3)
    return pd.DataFrame(
        {
            "metastasis": event.astype(int),
            "score": 1 / (1 + np.exp(effect * (0.5 - event) + rng.normal(size=n))),
            "bwh": rng.choice(["T1", "T2a", "T2b"], n, p=[0.5, 0.3, 0.2]),
            "months": np.where(event, rng.uniform(1, 40, n), rng.uniform(30, 90, n)),
        }
    )


@pytest.mark.parametrize(
    ("table", "time", "headline"),
    [
        (scored(2), None, "ranked tumours better than BWH"),
        (scored(2), "months", "ranked tumours better than BWH"),
        (scored(2).drop(columns="bwh"), None, "above chance"),
        (scored(0), None, "cannot be told from chance"),
        (scored(0), "months", "cannot be told from chance"),
        (scored(-2), None, "points the wrong way"),
        (scored(5, 40, 3), None, "too rare"),
    ],
)
def test_the_headline_says_where_the_score_stands(table, time, headline):
    add_first_screen(report := Report(""), analyse(table, time=time, cutoff=0.5, imputations=0), ())
    figures, words = first_screen(report)
    assert headline in report.answers[0] and figures == 1 and not JARGON.search(words)
    assert all(meaning in words for meaning in terms_in(words).values())
    assert ("called high risk had" in words or "called high risk, " in words) == (
        "ranked" in report.answers[0]
    )


def test_no_meaning_needs_another_term():
    for term, (_, meaning) in TERMS.items():
        assert terms_in(meaning).keys() <= {term}


def test_decisive_limits_come_first_and_sections_start_folded():
    report = Report("")
    report.warning("Small.")
    report.warning("At chance.", decisive=True)
    report.section("How", part="Methods").paragraph("So.")
    report.section("Who", part="Patients", open=True).paragraph("They.")
    page = report.html()
    assert report.warnings == ["At chance.", "Small."] and page.index("At chance.") < page.index("Small.")
    # The target of a link is inside the fold, which is what makes a browser open it.
    folds = re.findall(
        r'<details class="section"( open)?><summary><h2>(\w+).*</summary>\s*<section id="(\w+)', page
    )
    assert folds == [(" open", "Who", "s1"), ("", "How", "s2")]


@pytest.mark.parametrize("signal", [0, 1])
def test_an_area_model_at_chance_is_said_to_be(signal):
    rng = np.random.default_rng(0)
    tiles = pd.DataFrame({"slide": np.arange(400) // 20, "label": np.arange(400) % 2, "fold": "A"})
    tiles["roi_score"] = (signal * tiles.label + rng.random(400)) / 2
    tiles = tiles.assign(patient_id=tiles.slide, tumour_id=tiles.slide, selected=tiles.roi_score > 0.25)
    tables = {"area": _area_table(tiles), "coverage": coverage_table(tiles)}
    add_area(report := Report(""), SimpleNamespace(tables=tables, findings={"area_tiles": tiles}))
    assert ("area model cannot be told from chance" in first_screen(report)[1]) == (not signal)


def test_a_saved_model_at_chance_warns_whoever_uses_it(tmp_path):
    add_saved_checks(report := Report(""), tmp_path)
    checks = [
        ChanceCheck("risk", "AUC", 0.52, 0.5, False, 0.4, 0.64),
        ChanceCheck("area", "AUC", 0.9, 0.5, True),
    ]
    pd.DataFrame(checks).to_csv(tmp_path / "chance.csv", index=False)
    add_saved_checks(report, tmp_path)
    assert len(report.warnings) == 1 and "AUC 0.52, 95% CI 0.40 to 0.64" in report.decisive[0]


def graded(truth, called, fold=0, patient=None):
    levels = np.array(GRADE.levels)
    patient = np.arange(len(truth)) if patient is None else patient
    slides = pd.DataFrame({"grade": levels[truth], "predicted": levels[called]})
    return agreement_check(slides.assign(fold=fold, patient_id=patient), GRADE)


def test_agreement_is_judged_against_the_same_calls_dealt_at_random():
    truth = np.tile([1, 1, 1, 2], 10)
    commonest = graded(truth, np.ones(40, int))
    assert (commonest.estimate, commonest.chance, commonest.above_chance) == pytest.approx(
        (0.75, 0.75, False)
    )
    assert graded(truth, truth).chance == pytest.approx(0.75**2 + 0.25**2)
    assert graded(truth, truth).above_chance and graded(truth, truth, fold=np.arange(40)).above_chance
    assert not graded(truth, truth, patient=truth).above_chance  # two patients prove nothing
    # Calls that only follow each fold's commonest grade.
    fold = np.arange(80) // 40
    assert not graded(np.r_[truth, 3 - truth], 1 + fold, fold).above_chance


def test_random_calls_seldom_pass_for_signal():
    rng, patient = np.random.default_rng(0), np.arange(120) // 3
    passed = [
        graded(*rng.integers(0, 4, (2, 40))[:, patient], patient % 2, patient).above_chance
        for _ in range(200)
    ]
    assert np.mean(passed) <= 0.05


@given(st.integers(5, 60), st.integers(5, 60))
def test_luck_reaches_less_in_a_larger_search(events, others):
    truth = np.r_[np.ones(events), np.zeros(others)]
    for objective in ("auc", "c_index"):
        larger, alone = (luck_level(objective, own, folded=False) for own in (np.tile(truth, 4), truth))
        assert 0.5 < larger < alone < 1
        assert luck_level(objective, truth, folded=True) - 0.5 == pytest.approx(2**0.5 * (alone - 0.5))
    assert luck_level("log_loss", np.r_[truth, 1 - truth], folded=True) == pytest.approx(np.log(2))


def test_folds_must_beat_chance_by_more_than_one_test_set():
    truth = np.tile([1, 2], 50)
    called = np.where(np.arange(100) % 50 < 31, truth, 3 - truth)  # 62% right: z = 2.3
    assert graded(truth, called).above_chance and not graded(truth, called, np.arange(100) // 50).above_chance
    row = {"auc": 0.6, "low": 0.52, "high": 0.68}
    one, several = (ranking_check("risk", "AUC", row, folded=folded) for folded in (False, True))
    assert one.above_chance and not several.above_chance
    assert "by luck" in found_in(several) and "by luck" not in found_in(one)
