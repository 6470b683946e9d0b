"""`compare` gives the clean table's result for the same tumours as labs export them."""

import numpy as np
import pandas as pd
import pytest

import cscc_tf

COUNT = 60


@pytest.fixture(scope="module")
def clean():
    random = np.random.default_rng(0)
    rank = random.integers(0, 3, COUNT)
    event = random.random(COUNT) < 0.2 + 0.2 * rank
    return pd.DataFrame(
        {
            "y": event.astype(int),
            "score": (0.2 * event + 0.8 * random.random(COUNT)).round(3),
            "gep": np.array(["low", "medium", "high"])[rank],
            "months": random.integers(30, 1800, COUNT) * 12 / 365.25,
            "dead": (~event & (random.random(COUNT) < 0.3)).astype(int),
        }
    )


def tables(table, out, *options, **columns):
    settings = cscc_tf.load_settings(None, options)
    found = cscc_tf.compare(table, out=out, outcome="y", against="gep", settings=settings, **columns).tables
    return {name: table.select_dtypes("number") for name, table in found.items()}


@pytest.fixture(scope="module")
def expected(clean, tmp_path_factory):
    return tables(clean, tmp_path_factory.mktemp("clean"), time="months", death="dead")


def assert_same(found, expected):
    for name in ("auc", "concordance", "fine_gray"):
        pd.testing.assert_frame_equal(found[name], expected[name])


def test_classes_percentages_dates_and_a_status_of_three_levels(clean, expected, tmp_path):
    start = pd.Timestamp("2015-01-20")
    typed = pd.DataFrame(
        {
            "y": np.select([clean.y == 1, clean.dead == 1], ["Metastasis", "Death"], "Censored"),
            "score": clean.score.map("{:.1%}".format),
            "gep": clean.gep.map({"low": "Class 1", "medium": "Class 2A", "high": "Class 2B"}),
            "excised": f"{start:%d/%m/%Y}",
            "seen": [f"{start + pd.Timedelta(days=round(m * 365.25 / 12)):%d/%m/%Y}" for m in clean.months],
            "differentiation": "see report",
            "SUBTYPE": "PRAD",
        }
    )
    assert_same(tables(typed, tmp_path, "table.dates_from=excised", time="seen"), expected)


def test_a_redcap_export_with_a_row_per_event(clean, expected, tmp_path):
    records = clean.rename_axis("record_id").reset_index()
    baseline = records[["record_id", "score", "gep"]].assign(redcap_event_name="baseline_arm_1")
    outcome = records[["record_id", "y", "months", "dead"]].assign(redcap_event_name="final_arm_1")
    pd.concat([baseline, outcome]).to_csv(tmp_path / "export.csv", index=False)
    assert_same(tables(tmp_path / "export.csv", tmp_path / "out", time="months", death="dead"), expected)
