import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from analysis.auc import auc
from analysis.groups import holm
from analysis.planning.joining import read_joined
from analysis.planning.roles import analyse
from analysis.report import Report
from analysis.sections import add_comparison
from analysis.writeup.cautions import warnings
from analysis.writeup.findings import findings
from benchmarks.support.predictions import predictions
from cscc_tf import InputError, compare, load_settings

BARE = ["tumour_id", "patient_id", "metastasis", "score"]
STAGES = np.array(["T1", "T2a", "T2b", "T3"])


@pytest.fixture(scope="module")
def table():
    return predictions()


@pytest.fixture(scope="module")
def staged(table):
    """A score, and a ready-made stage that is plainly worse."""
    rank = np.digitize(table.age + 4 * table.metastasis, [70, 80, 90])
    return table[BARE].assign(bwh=STAGES[rank]).dropna()


@pytest.fixture(scope="module")
def out(table, cscc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    table.to_csv(folder / "predictions.csv", index=False)
    options = ["--adjust", "Age,sex", "--prevalence", 0.03, "--xlsx"]
    run = cscc("compare", folder / "predictions.csv", "--out", folder / "out", *options)
    assert run.exit_code == 0, run.output
    assert "better than AJCC8, UICC8 and BWH" in run.output
    return folder / "out"


@pytest.fixture
def undrawn(monkeypatch):
    """Plots are built but not rendered, which takes most of a report's time."""
    monkeypatch.setattr("analysis.style.render", lambda *_, **__: b"")


def read(out, name):
    return pd.read_csv(out / f"{name}.csv")


def words(page):
    return re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.DOTALL)


def test_the_public_files_have_the_public_columns(out):
    for name, columns in {
        "auc": "predictor n events auc ci_low ci_high logit_low logit_high",
        "performance": "predictor tp fp tn fn sensitivity sensitivity_low specificity ppv npv accuracy_high",
        "delong": "predictor against n difference ci_low ci_high z p p_holm",
        "regression": "model term n odds_ratio ci_low ci_high wald df p p_likelihood_ratio method",
        "excluded": "slide reason",
    }.items():
        assert set(columns.split()) <= set(read(out, name))
    page = (out / "report.html").read_text()
    assert all((out / link).is_file() for link in re.findall(r'href="\./([^"]*)"', page))
    assert not re.search(r"\b(nan|None|inf)\b(?![.:])", words(page))
    assert json.loads((out / "run.json").read_text())["status"] == "done"
    assert (out / "tables.xlsx").is_file()
    assert set(read(out, "predictive_values").prevalence) == {0.03}


def test_folds_patients_centres_and_stages_are_used_unasked(out, table):
    scored, score = table.dropna(subset="score"), read(out, "auc").iloc[0]
    folds = [part for _, part in scored.groupby("fold")]
    weights = [part.metastasis.sum() * (1 - part.metastasis.mean()) for part in folds]
    assert score.auc == pytest.approx(
        np.average([roc_auc_score(p.metastasis, p.score) for p in folds], weights=weights)
    )
    assert score.pooled_auc == pytest.approx(roc_auc_score(scored.metastasis, scored.score))
    assert score.low == pytest.approx(
        auc(table.metastasis, table.score, fold=table.fold, cluster=table.patient_id).low
    )
    fits = read(out, "regression").query("method != 'not fitted'")  # head and neck is never NCCN low
    assert set(fits.adjusted_for) == {"centre"} and fits.method.str.endswith("clustered").all()
    expected = {"score+bwh", "score+bwh_low_end", "score+bwh+log2_tiles", "call+bwh>=T2b", "score+age+sex"}
    assert expected <= set(fits.model)
    assert set(fits[fits.variable == "bwh"].reference.dropna()) == {"T1"}


def test_holms_family_is_the_score_against_the_ordered_stages(out):
    tests = read(out, "delong").fillna({"end": ""})
    for end, suffix in (("", ""), ("low", "_low_end"), ("high", "_high_end")):
        family = tests[(tests.family == "primary") & (tests.end == end)]
        assert family.against.tolist() == [name + suffix for name in ("ajcc8", "uicc8", "bwh")]
        assert family.p_holm.values == pytest.approx(holm(family.p))
    assert set(tests[tests.against.str.contains(">=")].predictor) == {"call"}


def test_unscored_tumours_are_counted_named_and_bounded(out, table):
    missing = table[table.score.isna()]
    assert read(out, "unscored").iloc[-1].tolist() == [
        "(all)",
        250,
        table.metastasis.sum(),
        4,
        missing.metastasis.sum(),
    ]
    dropped = read(out, "dropped")
    assert dropped[dropped.reason == "no score"].id.tolist() == missing.tumour_id.tolist()
    bounds = read(out, "unscored_bounds").set_index(["measure", "case"]).estimate.sort_index()
    assert bounds["auc", "worst"].item() < read(out, "auc").auc[0] < bounds["auc", "best"].item()
    caught = ((table.call == "high") & (table.metastasis == 1)).sum()
    assert bounds["sensitivity", "worst"].item() == pytest.approx(caught / table.metastasis.sum())


def test_time_runs_to_the_metastasis_or_else_to_the_last_contact(out, table):
    row = read(out, "survival").query("level == 'high risk' and time == 12").iloc[0]
    high = table[table.call == "high"]
    assert row.n_risk == (high.months_to_metastasis.fillna(high.followup_months) >= 12).sum()
    assert row.incidence < 1 - row.survival
    assert read(out, "cox").hazard_ratio[0] > 1 < read(out, "fine_gray").subhazard_ratio[0]


def test_the_published_counts(tmp_path, undrawn):
    counts = pd.DataFrame(
        {"Mets": ["Yes"] * 14 + ["no"] * 26, "risk": ["high"] * 13 + ["low", "high"] + ["low"] * 25}
    )
    result = compare(counts, outcome="Mets", score="risk", out=tmp_path)
    assert result.tables["performance"].loc[0, ["tp", "fp", "tn", "fn"]].tolist() == [13, 1, 25, 1]
    assert "0.95 (0.87 to 1.00)" in result.report.read_text()
    assert "93% here" in result.summary and "33% at a prevalence of 2%" in result.summary


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"metastasis": 0}, "no row has the event"),
        ({"score": 0.5}, "does not vary"),
        ({"score": lambda d: d.metastasis + d.age / 1000, "followup_months": None}, "is 1.00"),
        ({"score": lambda d: -d.metastasis + d.age / 50}, "never flipped"),
        ({"score": np.nan, "call": "not_assessable"}, "40 of 40 tumours had no score"),
        ({"other": lambda d: d.score}, "not shown to differ from other"),
        ({"other": lambda d: -d.score}, "could not be judged against other, in which higher"),
        ({"other": lambda d: d.age - 20 * d.metastasis}, "A comparator is never flipped"),
        ({"other": np.nan}, "could not be tested against other"),
        ({"fold": lambda d: d.metastasis, "followup_months": None}, "no fold holds both outcomes"),
        ({"metastasis": lambda d: (d.age.rank(method="first") <= 3).astype(int)}, "one outcome is too rare"),
    ],
)
def test_degenerate_tables_give_stated_results(table, undrawn, change, said):
    rows = table.head(40)[[*BARE, "age", "months_to_metastasis", "followup_months"]].assign(other=table.age)
    report, comparison = Report(""), analyse(rows.assign(**change), against=["other"])
    add_comparison(report, comparison)
    assert said in " ".join(report.findings + report.warnings)
    assert not re.search(r"\bnan\b", words(report.html()))
    assert not re.search(r"\(([-+]?[01][.0]*|100%|0%) to \1\)", words(report.html()))
    for name, column in (("auc", "low"), ("delong", "p"), ("regression", "p")):
        own = comparison.tables[name]
        assert (own.note[own[column].isna()] != "").all()


def test_many_slides_of_a_few_patients_are_still_few_events(staged):
    rows = pd.concat([staged[staged.metastasis == 0], *[staged[staged.metastasis == 1].head(3)] * 8])
    comparison = analyse(rows.reset_index(drop=True))
    assert "one outcome is too rare" in findings(comparison)[0]
    assert "only 3 patients with the event" in warnings(comparison)[0]


def test_unscored_rows_without_a_fold_do_not_narrow_the_bounds(table):
    lost = table.index.isin(table.index[table.metastasis == 1][:30])
    rows = table[[*BARE, "fold"]].dropna()
    rows.loc[lost[rows.index], ["score", "fold"]] = None
    comparison = analyse(rows)
    assert comparison.tables["unscored_bounds"].estimate.isna().all()
    assert "with them is undefined: a row without a fold" in warnings(comparison)[0]


def test_without_deaths_the_incidence_and_its_limits_are_one_minus_kaplan_meier(table):
    found = analyse(table[[*BARE, "months_to_metastasis", "followup_months"]]).tables["survival"]
    np.testing.assert_allclose(found.incidence_high, 1 - found.survival_low)


def test_follow_up_of_the_events_alone_gives_no_curves(table):
    rows = table[[*BARE, "months_to_metastasis"]]
    assert "survival" not in analyse(rows.assign(followup_months=rows.months_to_metastasis + 6)).tables


def test_a_lead_that_rests_on_unknown_stages_is_not_claimed(staged):
    assert "better than BWH" in findings(analyse(staged))[0]
    # At the high end of these ranges, the stage finds nearly every metastasis.
    ranged = staged.assign(
        bwh=staged.bwh.replace("T3", "T2b").mask(staged.metastasis.eq(1) & (staged.index % 5 > 0), "T1..T3")
    )
    assert "no settled result against BWH" in findings(analyse(ranged))[0]
    mostly = staged.assign(bwh=staged.bwh.where(staged.index % 3 == 0, "T1..T3"))
    assert "could not be judged against BWH" in findings(analyse(mostly))[0]


def test_a_cut_is_settled_when_the_whole_range_is_on_one_side(staged):
    ranged = staged.assign(bwh=staged.bwh.replace({"T1": "T1..T2a"}))
    n = analyse(ranged).tables["auc"].set_index("predictor").n
    assert n["bwh>=T2b"] == n["bwh_low_end"] == len(staged) == n["bwh"] > n["bwh_determined"]
    assert "bwh>=T2b_low_end" not in n


def test_rows_that_must_not_count_are_left_out_with_their_reason(staged):
    rows = staged.assign(eligible=np.where(staged.index == 0, "no", None), seen_in_training=staged.index == 1)
    comparison = analyse(rows.assign(metastasis=rows.metastasis.mask(rows.index == 2)))
    assert comparison.headline.n == len(staged) - 3
    assert comparison.tables["dropped"].reason.tolist() == [
        "not eligible",
        "seen in training",
        "metastasis is unknown",
    ]


def test_folds_that_cross_centres_are_adjusted_for_and_a_split_patient_is_flagged(table):
    comparison = analyse(table[[*BARE, "centre"]].assign(fold=table.index % 5))
    assert set(comparison.tables["regression"].adjusted_for) == {"centre+fold"}
    assert "in more than one fold" in " ".join(warnings(comparison))


def test_text_on_a_known_scale_is_ordered_and_codes_keep_their_spelling(staged):
    risk = staged.bwh.map({"T1": "Very low", "T2a": "low risk", "T2b": "High", "T3": "very high"})
    rows = staged.assign(t=staged.bwh.mask(staged.index % 2 == 0, "p" + staged.bwh), risk=risk)
    rows = rows.assign(sex=rows.index % 2, lvi=np.where(rows.index % 3, "No", "Yes"))
    tables = analyse(rows, against=["bwh", "t", "risk"]).tables
    areas = tables["auc"].set_index("predictor").auc
    assert areas["t"] == areas["risk"] == areas["bwh"] == analyse(rows, score="bwh").headline.auc
    levels = tables["baseline"].groupby("variable")["level"].agg(list)
    assert (levels["sex"], levels["lvi"]) == (["", "0", "1"], ["", "no", "yes"])


def test_calls_belong_to_their_own_score(table):
    rows = table[[*BARE, "call", "age"]]
    assert analyse(rows, score="age").tables["performance"].empty
    cut = analyse(rows, score="age", cutoff=76).tables["performance"].iloc[0]
    assert (cut.predictor, cut.tp + cut.fp) == ("call", (table.age > 76).sum())


def test_a_measurement_is_compared_between_outcomes_and_correlated(table):
    tables = analyse(
        table[BARE].assign(cd3=table.age, g=table.n_roi), covariates=["cd3"], against=["g"]
    ).tables
    row = tables["baseline"].set_index("variable").loc["cd3"]
    assert (row.test, row.events_median) == ("Mann-Whitney", table.age[table.metastasis == 1].median())
    assert tables["correlation"].r[0] == pytest.approx(table.score.corr(table.n_roi))


def test_a_table_saved_another_way_gives_the_same_result(staged, tmp_path, undrawn):
    saved = staged.assign(
        metastasis=staged.metastasis.map({1: "Yes", 0: "NO"}), bwh="p" + staged.bwh.str.upper()
    )
    saved.columns = ["Tumor ID", "Patient ID", "Mets (Y/N)", "SCORE", "BWH stage"]
    (tmp_path / "t.csv").write_text(
        "Étude\n\n" + saved.to_csv(index=False, sep=";", decimal=","), encoding="cp1252"
    )
    result = compare(tmp_path / "t.csv", outcome="Mets (Y/N)", against="BWH", out=tmp_path / "out")
    for name in ("auc", "delong"):
        pd.testing.assert_frame_equal(
            result.tables[name].select_dtypes("number"), analyse(staged).tables[name].select_dtypes("number")
        )


def test_odd_names_stay_text(staged, tmp_path):
    name = "=<b>$\\x$"
    rows = staged.head(60).drop(columns="bwh").rename(columns={"score": name})
    result = compare(
        rows.assign(centre=rows.patient_id.map(lambda p: name + str(int(p[1:]) % 2))),
        score=name,
        out=tmp_path,
    )
    assert name not in result.report.read_text()
    assert read(tmp_path, "auc").predictor[0] == "'" + name


def test_a_clinical_table_is_joined_by_id_whatever_its_order(staged, tmp_path, undrawn):
    clinical = staged.drop(columns="score").sample(frac=1, random_state=0)
    slides = pd.concat([clinical.assign(slide=clinical.tumour_id + part) for part in "ab"])
    scores = staged[["tumour_id", "score"]]
    extra = pd.concat(
        [scores.iloc[1:], pd.DataFrame({"tumour_id": ["new"], "score": [0.5]})], ignore_index=True
    )
    result = compare(extra, clinical=slides, out=tmp_path)
    assert result.tables["delong"].z[0] == pytest.approx(analyse(staged.iloc[1:]).tables["delong"].z[0])
    assert "'new'" in result.summary and "'T0000'" in result.summary


def test_a_join_never_picks_between_values_that_disagree(staged):
    flipped, settings = staged.assign(metastasis=1 - staged.metastasis), load_settings()
    for clinical, said in (
        (flipped, "in the clinical table"),
        (pd.concat([staged, flipped], ignore_index=True), "disagree"),
        (staged.assign(tumour_id="x" + staged.tumour_id), "No tumour_id"),
    ):
        with pytest.raises(InputError, match=said):
            read_joined(staged, clinical, None, (), settings.layout)


@pytest.mark.parametrize(
    ("change", "options", "said"),
    [
        ({}, ["--score", "scor"], "Did you mean 'score'"),
        ({"score": "0.3x"}, [], "column 'score'"),
        ({"died of": 2}, ["--outcome", "died of"], "not one of yes, no"),
        ({"gep": lambda d: d.bwh.map({"T1": "red", "T3": "blue"})}, ["--against", "gep"], "no known order"),
        ({}, ["--against", "ajcc8"], "no AJCC8 stages"),
        ({}, ["--against", "score"], "named twice"),
        ({}, ["--adjust", "metastasis"], "is the outcome"),
        ({}, ["--adjust", "tumour_id"], "different values"),
        ({}, ["--prevalence", "2"], "prevalence"),
        ({}, ["--cutoff", "nan"], "cut-off"),
        ({}, ["--horizon", "12"], "--time"),
        ({"score": lambda d: d.score.mask(d.index % 9 == 0, -999)}, [], "code for missing"),
        ({"t": -1}, ["--time", "t"], "negative"),
        ({"centre": lambda d: d.index % 2}, [], "ids_per_centre"),
        ({"fold": lambda d: np.where(d.index > 0, "a", None)}, [], "Row 2"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(staged, cscc, tmp_path, change, options, said):
    staged.assign(**change).to_csv(tmp_path / "t.csv", index=False)
    run = cscc("compare", tmp_path / "t.csv", "--out", tmp_path / "out", *options)
    assert (run.exit_code, said in run.output) == (2, True), run.output
    assert not (tmp_path / "out").exists()


def test_sets_weights_and_horizons_from_the_command_line(table, cscc, tmp_path, undrawn):
    rows = table[[*BARE, "months_to_metastasis", "followup_months"]].assign(
        s=table.index // 5, w=1 + table.index % 2
    )
    rows.to_csv(tmp_path / "t.csv", index=False)
    options = ["--matched", "s", "--weights", "w", "--horizon", 12, "--horizon", 500]
    run = cscc("compare", tmp_path / "t.csv", "--out", tmp_path / "out", *options)
    assert run.exit_code == 0, run.output
    areas = read(tmp_path / "out", "time_auc")
    assert list(areas)[:5] == ["predictor", "horizon", "auc", "ci_low", "ci_high"]
    assert areas.auc[0] > 0.7 and "no row was followed" in areas.note[1]
    assert set(read(tmp_path / "out", "regression").method) == {"conditional"}


def test_repeated_rows_of_one_record_do_not_narrow_the_interval(staged, tmp_path, undrawn):
    once = staged[["metastasis", "score"]].head(60).assign(record_id=range(60))
    result = compare(once.loc[once.index.repeat(4)].reset_index(drop=True), out=tmp_path)
    assert result.tables["auc"].low[0] == pytest.approx(auc(once.metastasis, once.score).low)
