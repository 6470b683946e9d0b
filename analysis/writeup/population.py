"""The sections on centres and subgroups, and on who was analysed."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd

from analysis import plots, text
from analysis.comparison import Comparison
from analysis.report import Section
from analysis.sample import UNKNOWN, Sample
from analysis.writeup import cells

_MOST_FOREST_ROWS = 60


def _forest_rows(sample: Sample, table: pd.DataFrame) -> list[plots.ForestRow]:
    rows = []
    for variable, part in table.groupby("variable", sort=False):
        rows.append(plots.ForestRow(sample.label(variable)))
        for row in cells.by_measure(sample, part).itertuples():
            shown = cells.level(row.level), cells.counted(row.auc_events, row.auc_n), cells.area(row)
            rows.append(plots.ForestRow(*shown, row.auc, row.low, row.high))
    return rows


def _forest(
    section: Section,
    comparison: Comparison,
    rows: list[plots.ForestRow],
    name: str,
    what: str,
    paper: str = "",
) -> None:
    own = comparison.discrimination
    if not rows or math.isnan(own.estimate):
        return
    caption = f"The score's {own.measure} in each {what}, with its 95% interval. The dashed line is chance."
    caption += " The tables hold the rows that do not fit." * (len(rows) > _MOST_FOREST_ROWS)
    limits = own.estimate, own.low, own.high
    overall = plots.ForestRow("All", cells.counts(own), text.interval(*limits), *limits, True)
    section.figure(
        plots.forest_plot([*rows[:_MOST_FOREST_ROWS], overall], own.measure, 0.5), name, caption, paper=paper
    )


def _centres(section: Section, comparison: Comparison) -> None:
    rows = _forest_rows(comparison.sample, comparison.tables["by_centre"])
    pooled, timed = comparison.tables["random_effects"].iloc[0], comparison.sample.timed
    if not timed and not math.isnan(pooled["auc"]):
        value, low, high = pooled[["auc", "ci_low", "ci_high"]]
        shown = cells.counts(pooled), text.interval(value, low, high)
        rows.append(plots.ForestRow("Random effects", *shown, value, low, high, summary=True))
    _forest(section, comparison, rows, "auc_by_centre", "centre", "Discrimination by centre")
    section = section.details("The centres as tables")
    _groups(section, comparison, "by_centre", "By centre, on the rows with a score.")
    if not timed:
        _random_effects(section, comparison)


def _stages_and_subgroups(section: Section, comparison: Comparison) -> None:
    sample, rows = comparison.sample, []
    drawn = [*(p.name for p in sample.primaries if p.name not in sample.regional), *sample.plan.subgroups]
    for name in ("within_stage", "subgroups"):
        if (table := comparison.tables.get(name)) is not None:
            rows += _forest_rows(sample, table[table["variable"].isin(drawn) & (table["level"] != UNKNOWN)])
    _forest(section, comparison, rows, "auc_by_group", "group")


def _groups(section: Section, comparison: Comparison, name: str, caption: str) -> None:
    sample = comparison.sample
    table = cells.by_measure(sample, comparison.tables[name])
    columns: dict[str, cells.Cell] = {
        "Group": lambda row: f"{sample.label(row.variable)}: {cells.level(row.level)}",
        "Events/n": cells.counts,
        f"{comparison.discrimination.measure} (95% CI)": cells.area,
    }
    for other in (p.name for p in sample.primaries if f"{p.name}_auc" in table and not sample.timed):
        columns[f"AUC of {sample.label(other)}"] = cells.number(table.columns.get_loc(f"{other}_auc"))
    if sample.call and name == "within_stage":
        columns["Events/n if called high"] = lambda row: cells.counted(row.tp, row.tp + row.fp)
        columns["Events/n if called low"] = lambda row: cells.counted(row.fn, row.fn + row.tn)
    elif sample.call and not sample.timed:
        columns |= {"Sensitivity": cells.rate("sensitivity"), "Specificity": cells.rate("specificity")}
    cells.show(section, table, columns, caption, name)


def _random_effects(section: Section, comparison: Comparison) -> None:
    def prediction(row: Any) -> str:
        return (
            text.UNDEFINED
            if math.isnan(row.prediction_low)
            else f"{row.prediction_low:.2f} to {row.prediction_high:.2f}"
        )

    columns: dict[str, cells.Cell] = {
        "Predictor": cells.labelled(comparison.sample),
        "Centres": lambda row: row.k,
        "Events/n": cells.counts,
        "AUC (95% CI)": lambda row: text.interval(row.auc, row.ci_low, row.ci_high),
        "Range for a new centre": prediction,
        "I\N{SUPERSCRIPT TWO}": lambda row: text.percent(row.i2),
        "p for heterogeneity": cells.p("q_p"),
    }
    caption = "Random-effects pooling of the centres. The 95% range for a new centre takes three or more."
    cells.show(section, comparison.tables["random_effects"], columns, caption, "random_effects")


def add_groups(section: Section, comparison: Comparison) -> None:
    sample, tables = comparison.sample, comparison.tables
    if "by_centre" in tables:
        _centres(section, comparison)
    if "by_fold" in tables:
        _groups(section.details("By fold"), comparison, "by_fold", "By fold, on the rows with a score.")
    _stages_and_subgroups(section, comparison)
    if {"within_stage", "subgroups"} & tables.keys():
        section = section.details("The stages and subgroups as tables")
    if "within_stage" in tables:
        caption = (
            "Within each stage. A value above 0.5 means that the score separates rows of the same stage."
        )
        _groups(section, comparison, "within_stage", caption)
    if "subgroups" in tables:
        _groups(section, comparison, "subgroups", "By subgroup.")
    if "subgroup_tests" in tables:
        columns: dict[str, cells.Cell] = {
            "Group": lambda row: f"{sample.label(row.variable)}: {row.level} against {row.against}",
            "Events/n": cells.counts,
            "Difference in AUC (95% CI)": cells.difference,
            "p": cells.p(),
            "p (Holm)": cells.p("p_holm"),
        }
        caption = "Unpaired DeLong tests of subgroups" + (
            ", which ignore censoring." if sample.timed else "."
        )
        cells.show(section, tables["subgroup_tests"], columns, caption, "subgroup_tests")


def _baseline(section: Section, sample: Sample, table: pd.DataFrame) -> None:
    heads = table[table["level"] == ""].set_index("variable")

    def side(name: str) -> cells.Cell:
        def shown(row: Any) -> str:
            if row.level:
                head = heads.loc[row.variable]
                own, total = (r.events if name == "events" else r.n - r.events for r in (row, head))
                return f"{own:,} ({text.percent(own / total)})" if total else "0"
            median, low, high = (getattr(row, f"{name}_{part}") for part in ("median", "q1", "q3"))
            return "" if math.isnan(median) else text.spread(median, low, high)

        return shown

    events = int(sample.rows[sample.plan.outcome].sum())
    columns: dict[str, cells.Cell] = {
        "Variable": lambda row: (
            f"\N{EM SPACE}{cells.level(row.level)}" if row.level else sample.label(row.variable)
        ),
        f"With the event (n = {events:,})": side("events"),
        f"Without (n = {len(sample.rows) - events:,})": side("others"),
        "Unknown": lambda row: "" if row.level else row.missing,
        "p": lambda row: "" if row.level else text.p_value(row.p),
    }
    caption = (
        "By outcome: count (share), with Fisher's test; or median (quartiles), with the Mann-Whitney test."
    )
    caption += " These tests take rows to be independent." * bool(sample.plan.patient)
    caption += " The rows are as sampled, without their weights." * bool(sample.plan.weights)
    cells.show(section, table, columns, caption, "baseline", "Baseline characteristics")


def _associations(section: Section, comparison: Comparison) -> None:
    sample, tables = comparison.sample, comparison.tables
    if "correlation" in tables:
        columns = {"Against": cells.labelled(sample, "against"), "Events/n": cells.counts}
        columns |= {"r (95% CI)": lambda row: text.interval(row.r, row.ci_low, row.ci_high), "p": cells.p()}
        cells.show(
            section, tables["correlation"], columns, "Pearson's correlation with the score.", "correlation"
        )
    if "rank_tests" in tables:
        columns = {
            "Value": cells.labelled(sample, "value"),
            "By": cells.labelled(sample, "by"),
            "Levels": lambda row: f"{row.first} against {row.second}" if row.test == "Dunn" else "all",
            "Events/n": cells.counts,
            "H or z": lambda row: text.number(row.statistic),
            "p": cells.p(),
            "p (Holm)": lambda row: text.p_value(row.p_holm) if row.test == "Dunn" else "",
        }
        caption = "The Kruskal-Wallis test over all levels, then Dunn's test of each pair."
        caption += " The rows are as sampled, without their weights." * bool(sample.plan.weights)
        inner = section.details("Measurements across stages")
        cells.show(inner, tables["rank_tests"], columns, caption, "rank_tests")


def _unscored(section: Section, comparison: Comparison) -> None:
    sample, tables = comparison.sample, comparison.tables
    section.heading(f"{sample.plan.unit.capitalize()}s without a score")
    columns: dict[str, cells.Cell] = {
        "Centre": lambda row: row.centre,
        "Events/n": cells.counts,
        "Unscored, with the event": lambda row: row.unscored_events,
        "Unscored, without it": lambda row: row.unscored - row.unscored_events,
    }
    cells.show(section, tables["unscored"], columns, "Rows that have an outcome but no score.", "unscored")
    names = {"auc": "AUC", "c_index": "C-index", "sensitivity": "Sensitivity", "specificity": "Specificity"}
    names |= {"difference": "AUC minus that of ", "c_difference": "C-index minus that of "}
    columns = {
        "Case": lambda row: row.case,
        "Measure": lambda row: names[row.measure] + sample.label(row.against),
        "Events/n": cells.counts,
        "Estimate (95% CI)": cells.estimate,
    }
    caption = "If every unscored row had been ranked and called wrongly (worst) or rightly (best)."
    cells.show(section, tables["unscored_bounds"], columns, caption, "unscored_bounds")


def add_population(section: Section, comparison: Comparison) -> None:
    tables = comparison.tables
    _baseline(section, comparison.sample.distinct, tables["baseline"])
    _associations(section, comparison)
    if "unscored" in tables:
        _unscored(section, comparison)
    section.heading("Rows left out")
    if tables["dropped"].empty:
        section.paragraph("None: every analysis uses every row.")
        return
    tally = (
        tables["dropped"]
        .groupby(["left_out_of", "reason"], sort=False)["outcome"]
        .agg(n="size", events="sum")
    )
    columns: dict[str, cells.Cell] = {
        "Left out of": lambda row: row.left_out_of,
        "Reason": lambda row: row.reason,
        "Rows": lambda row: row.n,
        "Known events": lambda row: row.events,
    }
    cells.show(section, tally.reset_index(), columns, "Counts by reason. The CSV names each row.", "dropped")
