"""The report of `cscc predict` with a bag model, with each slide's maps and its QuPath file."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Link, Picture, Report
from analysis.summary_plots import bar_plot
from cohorts.errors import InputError
from cohorts.files import atomic
from cohorts.outcome import Outcome
from cscc_tf.core.executor import available_threads
from cscc_tf.core.names import file_stems
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.core.progress import track
from cscc_tf.methods.bags.bag import graph_of
from cscc_tf.methods.bags.model import BagModel
from cscc_tf.methods.unseen import OVERTURN
from cscc_tf.reports.bags.maps import MAP_NOTE, level_colours, slide_maps, tile_grades, tile_values
from cscc_tf.reports.bags.methods import unplaced_warnings
from cscc_tf.reports.grade.words import noun, nouns
from cscc_tf.reports.maps import qupath
from cscc_tf.reports.naming import model_name
from cscc_tf.reports.risk.calls import summarise_calls
from cscc_tf.reports.risk.words import CALLS, describe_probability, risk_title
from cscc_tf.slides.reader import open_slide
from cscc_tf.study.evaluation.localisation import Placed, drawable
from cscc_tf.study.predict import Prediction

HEADERS = {"n_tiles": "Tiles", "predicted_thickness_mm": "Thickness (mm)", "note": "Note"}


def model_cautions(model: BagModel) -> list[str]:
    """What a model cannot do, for want of training data."""
    cautions: list[str]
    cautions, record, outcome = [], model.record, model.outcome
    if outcome.task == "risk":
        return []
    if unlearnt := [level for level in model.outcome.levels if level not in record.learnt_grades]:
        cautions.append(
            f"No training slide was {text.listing(unlearnt, 'or')}, so the model gives such slides "
            f"another {noun(outcome)}."
        )
    if record.plausible_from == 0:
        cautions.append(
            f"{text.count(record.calibration_patients, 'held-out patient')} were too few to narrow "
            f"down the plausible {nouns(outcome)}, so each slide has all that were learnt."
        )
    return cautions


def prediction_report(prediction: Prediction, options: ReportOptions, out: Path) -> Report:
    """Also writes heatmaps/ and qupath/ under `out`."""
    model = prediction.model
    assert isinstance(model, BagModel)
    calls, excluded, outcome = prediction.calls, prediction.excluded, model.outcome
    title = risk_title(outcome) if outcome.task == "risk" else f"Predicted {outcome.name}"
    report, rows = Report(title, f"By {model_name(model)}"), prediction.inputs.cohort.rows
    stems, inline = file_stems(rows.slide), set(rows.slide.head(options.inline_tumours))
    links = {}
    pictures: list[Picture] = []
    with ThreadPoolExecutor(available_threads()) as pool:
        placed = list(drawable(rows, prediction.tiles))
        drawn = pool.map(partial(_write_maps, stems, outcome, options, out), placed)
        for name, maps in track(drawn, "Drawing heatmaps", len(placed)):
            for kind, picture in list(maps.items())[:1]:
                links[name] = Link(name, f"heatmaps/{stems[name]}-{kind}.{picture.kind}")
            pictures += maps.values() if name in inline else []
    if outcome.task == "risk":
        _add_tumours(report, calls, model)
    else:
        _add_slides(report, calls, model, links)
    unplaced = unplaced_warnings(prediction.inputs) if graph_of(model.options) else []
    for caution in (*_cautions(calls, len(excluded)), *model_cautions(model), *unplaced):
        report.warning(caution)
    if pictures:
        section = report.section("Where the model looked", "Maps of single slides.")
        section.gallery(pictures, "Every slide's maps are in heatmaps/, and its tiles in qupath/.", width=340)
        section.note(MAP_NOTE)
    if len(excluded):
        report.section("Slides that could not be used").table(excluded.rename(columns=str.capitalize))
    return report


def _add_slides(report: Report, slides: pd.DataFrame, model: BagModel, links: Mapping[str, Link]) -> None:
    outcome = model.outcome
    counts = slides[outcome.name].value_counts().reindex(outcome.levels, fill_value=0)
    if withheld := len(slides) - counts.sum():
        counts["not assessable"] = withheld
    called = text.listing(f"{n:,} {level}" for level, n in counts.items() if n) or "none"
    alone = len(slides) == 1 and not withheld
    report.answer(
        f"The model calls this slide {counts.idxmax()}."
        if alone
        else f"Of {text.count(len(slides), 'slide')}, the model calls {called}."
    )
    if doubtful := sum("|" in names for names in slides.grade_set):
        report.warning(
            f"{text.count(doubtful, 'slide')} had more than one plausible {noun(outcome)}, and need a "
            "second look."
        )
    if alone:
        chances = 100 * slides[outcome.probability_columns].set_axis(outcome.levels, axis=1).T
        figure, caption = (
            bar_plot(chances, "Probability (%)"),
            f"How likely the model finds each {noun(outcome)}.",
        )
    else:
        figure, caption = (
            bar_plot(counts.to_frame(), "Slides"),
            f"Slides by their most probable {noun(outcome)}.",
        )
    report.summary.figure(figure, None, caption)
    shown = [
        pd.Series([links.get(name, name) for name in slides.slide], name="Slide", dtype=object),
        slides[outcome.name],
    ]
    shown += [slides.grade_set.map(lambda names: names.replace("|", ", ")).rename("Plausible")]
    shown += [slides[f"p_{level}"].map(text.percent).rename(level) for level in outcome.levels]
    shown += [
        slides.filter(["n_tiles", "predicted_thickness_mm", "note"]).rename(columns=HEADERS),
        _flags(slides),
    ]
    section = report.section("Slides", open=True)
    section.table(pd.concat(shown, axis=1), "All are in slides.csv.", max_rows=2000)
    section.note(
        f"The plausible {nouns(outcome)} hold the true one for about {text.percent(model.options.coverage)} "
        "of slides like the training slides."
    )


def _add_tumours(report: Report, tumours: pd.DataFrame, model: BagModel) -> None:
    summarise_calls(report, tumours, model.record.cutoff)
    prevalence = tumours.prevalence.iloc[0] if "prevalence" in tumours else None
    report.answer(describe_probability(model.record.scale, model.outcome, prevalence))
    ranked = tumours.sort_values("score", ascending=False, kind="stable")
    shown = {
        "Tumour": ranked.tumour_id,
        "Call": ranked.call.map(CALLS),
        "Score": ranked.score.map("{:.3f}".format, na_action="ignore"),
    }
    if "probability" in ranked:
        shown["Probability"] = ranked.probability.map(partial(text.percent, digits=1), na_action="ignore")
    shown |= {"Tiles": ranked.n_tissue, "Caution": _flags(ranked), "Note": ranked.note}
    caption = (
        f"High risk is a score above {model.record.cutoff:.3f}. {model.record.cutoff_method} All are in "
        "tumours.csv."
    )
    report.section("Calls", open=True).table(pd.DataFrame(shown), caption, max_rows=2000)


def _flags(calls: pd.DataFrame) -> pd.Series:
    pairs = zip(calls.unfamiliar, calls.seen_in_training, strict=True)
    return pd.Series(
        [f"{reason} {'Seen in training.' * seen}".strip() for reason, seen in pairs],
        calls.index,
        object,
        "Caution",
    )


def _cautions(calls: pd.DataFrame, excluded: int) -> list[str]:
    unit = "slide" if "slide" in calls else "tumour"
    counts = {
        "could not be used": (excluded, "slide"),
        "had too much tissue that was not scored. The note says what to rescan": (
            (calls.note.str.startswith(OVERTURN) if unit == "tumour" else calls.note != "").sum(),
            unit,
        ),
        "looked unlike the training slides, which makes the result less reliable": (
            (calls.unfamiliar != "").sum(),
            unit,
        ),
        "came from training patients, and cannot show how good the model is": (
            calls.seen_in_training.sum(),
            unit,
        ),
    }
    return [f"{text.count(int(count), noun)} {words}." for words, (count, noun) in counts.items() if count]


def _write_maps(
    stems: Mapping[str, str], outcome: Outcome, options: ReportOptions, out: Path, placed: Placed
) -> tuple[str, dict[str, Picture]]:
    row, source, tiles = placed
    name, stem = row["slide"], stems[row["slide"]]
    try:
        with open_slide(source) as slide:
            pictures = slide_maps(slide, placed, outcome, name, options)
            offset = (0, 0) if options.qupath_origin == "full" else slide.offset
    except InputError:  # a ready-made bag is graded even if its slide cannot be read
        return name, {}
    for kind, picture in pictures.items():
        with atomic(out / "heatmaps" / f"{stem}-{kind}.{picture.kind}") as temporary:
            temporary.write_bytes(picture.content)
    grades, measures = tile_grades(tiles, outcome), tile_values(tiles)
    qupath.write_tiles(
        out / qupath.FOLDER / f"{stem}.geojson",
        tiles[["x", "y"]].to_numpy(int),
        int(tiles["size"].iloc[0]),
        offset,
        measures
        | {column: tiles[column].to_numpy() for column in outcome.probability_columns if column in tiles},
        ["tissue"] * len(tiles) if grades is None else grades.tolist(),
        level_colours(outcome) | {"tissue": "#7b8794"},
    )
    return name, pictures
