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
from cohorts.schema import GRADES
from cscc_tf.core.executor import available_threads
from cscc_tf.core.settings import Settings
from cscc_tf.grading.bags import PROBABILITIES
from cscc_tf.grading.data import GradeData
from cscc_tf.grading.grader import Grader
from cscc_tf.grading.localisation import heat
from cscc_tf.grading.model import GradeModel
from cscc_tf.grading.variants import describe
from cscc_tf.reports.grade.maps import COLOURS, MAP_NOTE, Placed, drawable, slide_maps, tile_grades
from cscc_tf.reports.maps import qupath
from cscc_tf.reports.names import file_stems
from cscc_tf.slides.reader import open_slide


def grader_cautions(grader: Grader) -> list[str]:
    """What a model cannot do, for want of training data."""
    cautions = []
    if unlearnt := [grade for grade in GRADES if grade not in grader.learnt_grades]:
        cautions.append(
            f"No training slide was graded {text.listing(unlearnt, 'or')}, so the model gives such slides "
            "another grade."
        )
    if grader.plausible_from == 0:
        cautions.append(
            f"{text.count(grader.calibration_patients, 'held-out patient')} could not calibrate "
            f"{text.percent(grader.options.coverage)} grade sets, so every set holds all four grades."
        )
    return cautions


def prediction_report(
    slides: pd.DataFrame,
    tiles: pd.DataFrame,
    data: GradeData,
    model: GradeModel,
    settings: Settings,
    excluded: pd.DataFrame,
    out: Path,
) -> Report:
    """Also writes heatmaps/ and qupath/ under `out`."""
    report, calls = Report("Predicted grades", describe(model.grader.options)), slides.grade.value_counts()
    listed = ", ".join(f"{calls.get(grade, 0):,} {grade}" for grade in GRADES)
    report.answer(f"{text.count(len(slides), 'slide')} graded: {listed}.")
    for grade in GRADES:
        report.fact(grade.capitalize(), f"{calls.get(grade, 0):,}")
    for caution in (*_slide_cautions(slides, len(excluded)), *grader_cautions(model.grader)):
        report.warning(caution)
    stems, inline = file_stems(slides.slide), set(slides.slide.head(settings.report.inline_tumours))
    links, pictures = {}, []
    with ThreadPoolExecutor(available_threads()) as pool:
        for name, maps in pool.map(partial(_write_maps, stems, settings, out), drawable(data.cohort, tiles)):
            if maps:
                links[name] = Link(name, f"heatmaps/{stems[name]}-attention.{maps[0].kind}")
            pictures += maps if name in inline else []
    section = report.section("Slides")
    section.table(_shown(slides, links), "All are in slides.csv.", max_rows=2000)
    section.note(
        f"The plausible grades hold the true one for about {text.percent(model.grader.options.coverage)} of "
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
    stems: Mapping[str, str], settings: Settings, out: Path, placed: Placed
) -> tuple[str, list[Picture]]:
    row, source, tiles = placed
    name, stem = row["slide"], stems[row["slide"]]
    try:
        with open_slide(source) as slide:
            pictures = slide_maps(slide, tiles, name, settings.report)
            offset = (0, 0) if settings.outlines.origin == "full" else slide.offset
    except InputError:  # a ready-made bag is graded even if its slide cannot be read
        return name, []
    for kind, picture in pictures.items():
        with atomic(out / "heatmaps" / f"{stem}-{kind}.{picture.kind}") as temporary:
            temporary.write_bytes(picture.content)
    grades, measures = tile_grades(tiles), {"attention": heat(tiles.attention.to_numpy())}
    qupath.write_tiles(
        out / qupath.FOLDER / f"{stem}.geojson",
        tiles[["x", "y"]].to_numpy(int),
        int(tiles["size"].iloc[0]),
        offset,
        measures | {column: tiles[column].to_numpy() for column in PROBABILITIES if column in tiles},
        ["tissue"] * len(tiles) if grades is None else grades.tolist(),
        COLOURS | {"tissue": "#7b8794"},
    )
    return name, list(pictures.values())


def _shown(slides: pd.DataFrame, links: Mapping[str, Link]) -> pd.DataFrame:
    names = [links.get(name, name) for name in slides.slide]
    table = pd.DataFrame(
        {"Slide": names, "Grade": slides.grade, "Plausible": [s.replace("|", ", ") for s in slides.grade_set]}
    )
    for grade, column in zip(GRADES, PROBABILITIES, strict=True):
        table[grade.capitalize()] = slides[column].map(text.percent)
    table["Tiles"] = slides.n_tiles
    if "predicted_thickness_mm" in slides:
        table["Thickness (mm)"] = slides.predicted_thickness_mm
    cautions = zip(slides.unfamiliar, slides.seen_in_training, strict=True)
    return table.assign(
        Caution=[f"{reason} {'Seen in training.' * seen}".strip() for reason, seen in cautions]
    )
