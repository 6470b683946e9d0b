"""The report of `cscc predict` with a grade model, with each slide's maps and its QuPath file."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Link, Picture, Report
from cohorts.errors import InputError
from cohorts.files import atomic
from cohorts.outcome import Outcome
from cscc_tf.core.executor import available_threads
from cscc_tf.core.names import file_stems
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.methods.bags.model import BagModel
from cscc_tf.methods.bags.variants import describe
from cscc_tf.reports.bags.maps import COLOURS, MAP_NOTE, slide_maps, tile_grades
from cscc_tf.reports.maps import qupath
from cscc_tf.slides.reader import open_slide
from cscc_tf.study.evaluation.localisation import Placed, drawable, heat
from cscc_tf.study.predict import Prediction


def model_cautions(model: BagModel) -> list[str]:
    """What a model cannot do, for want of training data."""
    cautions, record = [], model.record
    if unlearnt := [level for level in model.outcome.levels if level not in record.learnt_grades]:
        cautions.append(
            f"No training slide was graded {text.listing(unlearnt, 'or')}, so the model gives such slides "
            "another grade."
        )
    if record.plausible_from == 0:
        cautions.append(
            f"{text.count(record.calibration_patients, 'held-out patient')} could not calibrate "
            f"{text.percent(record.options.coverage)} grade sets, so every set holds all four grades."
        )
    return cautions


def prediction_report(prediction: Prediction, options: ReportOptions, out: Path) -> Report:
    """Also writes heatmaps/ and qupath/ under `out`."""
    model = prediction.model
    assert isinstance(model, BagModel)
    slides, excluded, outcome = prediction.calls, prediction.excluded, model.outcome
    report, calls = Report("Predicted grades", describe(model.options)), slides[outcome.name].value_counts()
    listed = ", ".join(f"{calls.get(grade, 0):,} {grade}" for grade in outcome.levels)
    report.answer(f"{text.count(len(slides), 'slide')} graded: {listed}.")
    for grade in outcome.levels:
        report.fact(grade.capitalize(), f"{calls.get(grade, 0):,}")
    for caution in (*_slide_cautions(slides, len(excluded)), *model_cautions(model)):
        report.warning(caution)
    stems, inline = file_stems(slides.slide), set(slides.slide.head(options.inline_tumours))
    links, pictures = {}, []
    with ThreadPoolExecutor(available_threads()) as pool:
        placed = drawable(prediction.inputs.cohort.rows, prediction.tiles)
        for name, maps in pool.map(partial(_write_maps, stems, outcome, options, out), placed):
            if maps:
                links[name] = Link(name, f"heatmaps/{stems[name]}-attention.{maps[0].kind}")
            pictures += maps if name in inline else []
    section = report.section("Slides")
    section.table(_shown(slides, outcome, links), "All are in slides.csv.", max_rows=2000)
    section.note(
        f"The plausible grades hold the true one for about {text.percent(model.options.coverage)} of "
        "slides like the training slides. A slide with more than one deserves a second look."
    )
    if pictures:
        section = report.section("Where the model looked")
        section.gallery(pictures, "Every slide's maps are in heatmaps/, and its tiles in qupath/.", width=340)
        section.note(MAP_NOTE)
    if len(excluded):
        report.section("Slides that could not be used").table(excluded.rename(columns=str.capitalize))
    return report


def _slide_cautions(slides: pd.DataFrame, excluded: int) -> list[str]:
    unfamiliar, seen = int((slides.unfamiliar != "").sum()), int(slides.seen_in_training.sum())
    counts = {
        "could not be used": excluded,
        "looked unlike the training slides, which makes the grade less reliable": unfamiliar,
        "came from training patients, and cannot show how good the model is": seen,
    }
    return [f"{text.count(count, 'slide')} {words}." for words, count in counts.items() if count]


def _write_maps(
    stems: Mapping[str, str], outcome: Outcome, options: ReportOptions, out: Path, placed: Placed
) -> tuple[str, list[Picture]]:
    row, source, tiles = placed
    name, stem = row["slide"], stems[row["slide"]]
    try:
        with open_slide(source) as slide:
            pictures = slide_maps(slide, placed, outcome, name, options)
            offset = (0, 0) if options.qupath_origin == "full" else slide.offset
    except InputError:  # a ready-made bag is graded even if its slide cannot be read
        return name, []
    for kind, picture in pictures.items():
        with atomic(out / "heatmaps" / f"{stem}-{kind}.{picture.kind}") as temporary:
            temporary.write_bytes(picture.content)
    grades, measures = tile_grades(tiles, outcome), {"attention": heat(tiles.attention.to_numpy())}
    qupath.write_tiles(
        out / qupath.FOLDER / f"{stem}.geojson",
        tiles[["x", "y"]].to_numpy(int),
        int(tiles["size"].iloc[0]),
        offset,
        measures
        | {column: tiles[column].to_numpy() for column in outcome.probability_columns if column in tiles},
        ["tissue"] * len(tiles) if grades is None else grades.tolist(),
        COLOURS | {"tissue": "#7b8794"},
    )
    return name, list(pictures.values())


def _shown(slides: pd.DataFrame, outcome: Outcome, links: Mapping[str, Link]) -> pd.DataFrame:
    names = [links.get(name, name) for name in slides.slide]
    table = pd.DataFrame(
        {
            "Slide": names,
            "Grade": slides[outcome.name],
            "Plausible": [s.replace("|", ", ") for s in slides.grade_set],
        }
    )
    for grade, column in zip(outcome.levels, outcome.probability_columns, strict=True):
        table[grade.capitalize()] = slides[column].map(text.percent)
    table["Tiles"] = slides.n_tiles
    if "predicted_thickness_mm" in slides:
        table["Thickness (mm)"] = slides.predicted_thickness_mm
    cautions = zip(slides.unfamiliar, slides.seen_in_training, strict=True)
    return table.assign(
        Caution=[f"{reason} {'Seen in training.' * seen}".strip() for reason, seen in cautions]
    )
