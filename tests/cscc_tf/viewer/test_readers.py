"""A reader's address opens that reader's next step, and nothing else."""

from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import cscc_tf
from cohorts.errors import InputError
from tests.support.viewer import Client, read_text_table


def answer(reader, choice, status=200, **changes):
    step = reader("reading")
    given = {
        "position": step["position"],
        "reading": step["reading"],
        "choice": choice,
        "seconds": 2,
        "note": "",
    }
    return reader("reading", given | changes, status)


def read_all(reader, choice="Low risk"):
    while (step := answer(reader, choice))["position"] < step["total"]:
        pass


def test_a_reader_gets_the_model_only_for_a_case_answered_blind(client):
    reader = client.reader("A")
    hidden = [
        "run",
        "cases/0",
        "cases/0/correction",
        "readers",
        "slides/0",
        "slides/0/model",
        "slides/0/0/0/0.jpg",
    ]
    hidden += [
        f"slides/0-0/{part}" for part in ("outline", "correction", "tissue", "figure.png", "tile/0/0/32.jpg")
    ]
    hidden += ["slides/1-0/model"]
    assert {reader.send(f"api/{path}")[0] for path in [*hidden, "slides/0-0/model"]} == {403}
    assert reader.send("api/readers", {"name": "B", "among": []})[0] == 403
    assert answer(reader, "High risk")["model"]["call"] in ("high", "low")
    assert reader("slides/0-0/model")["overlays"]
    assert {reader.send(f"api/{path}")[0] for path in hidden} == {403}


def test_an_answer_is_never_replaced(client, predicted):
    reader, tab = client.reader("Reader A"), client.reader(" reader  a")
    answer(reader, "High risk")
    answer(tab, "Low risk", 409, reading="blind")
    answer(tab, "Low risk", 409, position=2)
    answer(tab, "Poor", 400)
    answer(tab, "Cannot assess")
    answers = read_text_table(predicted / "review" / "readers.csv")
    assert answers[["reading", "answer", "rating"]].to_numpy().tolist() == [
        ["blind", "high", "4"],
        ["aided", "", ""],
    ]
    assert set(answers.reader) == {"Reader A"}


def test_readers_at_once_lose_nothing_and_each_has_a_seeded_order(client, predicted, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(read_all, [client.reader(name, count=3, seed=5) for name in "ABC"]))
    answers = pd.read_csv(predicted / "review" / "readers.csv")
    orders = answers[answers.reading == "blind"].groupby("reader").case.agg(tuple)
    assert len(answers) == 18 and answers.case.nunique() == 3 and orders.nunique() > 1
    with cscc_tf.view(
        predicted, browser=False, out=tmp_path / "other", reader="B", cases=3, seed=5
    ) as viewer:
        read_all(Client(viewer.address))
    assert tuple(pd.read_csv(tmp_path / "other" / "readers.csv").case.unique()) == orders["B"]


def test_a_study_does_not_go_on_with_another_plan_or_other_calls(client, predicted):
    client.reader("A", count=2)
    with pytest.raises(InputError, match="has begun, with 2 cases"):
        cscc_tf.view(predicted, browser=False, reader="B", cases=3)
    tumours = read_text_table(predicted / "tumours.csv")
    tumours.assign(score="0.5").to_csv(predicted / "tumours.csv", index=False)
    with pytest.raises(InputError, match="a run with other calls"):
        cscc_tf.view(predicted, browser=False, reader="A")


def test_grades_are_read_on_the_models_levels(released, tmp_path):
    run, slides = released / "results" / "predict-grade", released / "slides"
    with cscc_tf.view(run, browser=False, slides=slides, out=tmp_path, reader="A", cases=2) as viewer:
        read_all(Client(viewer.address), "poor")
    answers, grades = (
        pd.read_csv(tmp_path / "readers.csv"),
        pd.read_csv(run / "slides.csv", index_col="slide").grade,
    )
    assert set(answers.levels) == {"normal|well|moderate|poor"} and set(answers.answer) == {"poor"}
    assert answers.model.tolist() == grades[answers.case].tolist()
