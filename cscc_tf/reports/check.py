"""The report of `cscc check`: problems, centres, forecast, and a contact sheet of every slide."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from analysis import text
from analysis.report import Picture, Report, Section, picture
from analysis.summary_plots import bar_plot
from cohorts.cases import Cohort
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.core.settings import Settings
from cscc_tf.intake.checking import ERROR, EXCLUDED, WARNING
from cscc_tf.reports.arrays import add_arrays
from cscc_tf.reports.maps.heatmaps import backdrop, category_map, rejected_marks
from cscc_tf.reports.publish import name_viewer
from cscc_tf.slides.reader import DamagedRegion, Slide
from cscc_tf.slides.tiles import TileGrid

SHEET_SLIDES = 120
_SHEET_PIXELS, _SAMPLE_PIXELS, _SAMPLES = 420, 112, 8
_COLOURS = {"tissue": "#0090e0", "ROI": "#ffe000"}
_NO_CENTRE = "not given"
_PROBLEMS_FIRST, _CENTRES_DRAWN = 3, 10


@dataclass(frozen=True)
class SlideView:
    """A slide with its tiles and outlines, and one tile in the scanner's own colours."""

    overview: Picture
    sample: Picture | None


def view_slide(
    slide: Slide,
    grid: TileGrid | None,
    inside: NDArray[np.bool_] | None,
    outline: BaseGeometry | None,
    options: ReportOptions,
) -> SlideView:
    """The whole scanned area is shown, so that tissue which was missed can be seen."""
    grid = TileGrid(np.empty((0, 2), np.int64), 1, np.empty((0, 2), np.int64)) if grid is None else grid
    labels = np.where(np.zeros(len(grid), bool) if inside is None else inside, "ROI", "tissue")
    colours = _COLOURS if inside is not None else {"tissue": _COLOURS["tissue"]}
    overview = category_map(
        backdrop(slide, None, _SHEET_PIXELS),
        grid.xy,
        grid.extent,
        labels,
        colours,
        title=f"{slide.mpp:.3g} microns per pixel",
        options=options.model_copy(update={"opacity": 0.28}),
        marks=rejected_marks(grid),
        outline=outline,
    )
    typical = grid.xy[labels == "ROI"] if "ROI" in labels else grid.xy
    return SlideView(picture(overview), _sample(slide, typical, grid.extent))


def _sample(slide: Slide, corners: NDArray[np.int64], extent: int) -> Picture | None:
    """The tile nearest the middle of `corners`."""
    if not len(corners):
        return None
    x, y = corners[np.abs(corners - np.median(corners, axis=0)).sum(1).argmin()]
    try:
        return picture(slide.read(x, y, extent, _SAMPLE_PIXELS))
    except DamagedRegion:
        return None


def headline(problems: pd.DataFrame, n_slides: int) -> str:
    errors, excluded, warnings = ((problems.severity == kind).sum() for kind in (ERROR, EXCLUDED, WARNING))
    verdict = f"{text.count(errors, 'error')} must be fixed before training." if errors else "No errors."
    left_out = f"{excluded:,} would be left out" if excluded else "none is unusable"
    return f"{verdict} Of {text.count(n_slides, 'slide')}, {left_out}. {text.count(warnings, 'warning')}."


def check_report(
    cohort: Cohort,
    tables: Mapping[str, pd.DataFrame],
    views: Mapping[str, SlideView],
    settings: Settings,
    out: Path,
) -> Report:
    """The main report, unwritten. Contact sheets after the first are written in `out` as pages."""
    problems, slides = tables["problems"], tables["slides"].fillna({"centre": _NO_CENTRE})
    report = Report("Cohort check", f"{Path(str(cohort)).name}, for {cohort.outcome.task}")
    report.answer(headline(problems, len(slides)))
    usable = slides[slides.status == "usable"]
    report.fact(
        "Usable slides",
        f"{len(usable):,} of {len(slides):,}",
        text.count(cohort.rows.patient_id.nunique(), "patient"),
    )
    report.fact("Tissue tiles", f"{usable.n_tissue.sum():,}", f"{usable.n_roi.sum():,} inside outlines")
    first = tables["estimate"].iloc[0]
    report.fact(
        "Time to read the slides", _span(first.seconds_low, first.seconds_high), "rough; on this machine"
    )
    report.fact("Disk needed", _size(first.disk_bytes), "in the cache folder")
    _warn_of_problems(report, problems)
    name_viewer(report, out)
    if len(problems):
        _add_problems(report.section("Problems", open=len(problems) > _PROBLEMS_FIRST), problems)
    add_arrays(report, cohort.rows)
    _add_centres(report, cohort, slides, views)
    if len(tables["classes"]):
        caption = "What was drawn, and how it is read. The setting outlines.classes names the ROI classes."
        report.section("Outline classes").table(tables["classes"].rename(columns=str.capitalize), caption)
    _add_estimate(report.section("Time and disk"), tables["estimate"], settings)
    _add_sheets(
        report.section("Contact sheet", "Every slide, with its tiles and outlines."),
        slides,
        problems,
        views,
        out,
    )
    return report


def _warn_of_problems(report: Report, problems: pd.DataFrame) -> None:
    """The gravest few, each cause once."""
    ranks = problems.severity.map({ERROR: 0, EXCLUDED: 1, WARNING: 2}).sort_values(kind="stable")
    causes = problems.loc[ranks.index].drop_duplicates("problem")
    for row in causes.head(_PROBLEMS_FIRST).itertuples():
        place = f"{row.place}: " if pd.notna(row.place) and row.place else ""
        report.warning(f"{place}{row.problem}", decisive=row.severity == ERROR)
    if (more := len(causes) - _PROBLEMS_FIRST) > 0:
        report.warning(f"{text.count(more, 'more problem')}: see “Problems”.")


def _add_problems(section: Section, problems: pd.DataFrame) -> None:
    shown = problems[["severity", "place", "slide", "problem"]]
    caption = "Fix errors before training. An excluded slide is left out while the others go on."
    section.table(
        shown.set_axis(["Severity", "Where", "Slide", "Problem and remedy"], axis=1), caption, max_rows=500
    )
    section.link("All problems, with every row number: problems.csv", "problems.csv")


def _add_centres(
    report: Report, cohort: Cohort, slides: pd.DataFrame, views: Mapping[str, SlideView]
) -> None:
    section, centres = (
        report.section("Centres", "Cases, scale and stain in each."),
        cohort.rows.centre.fillna(_NO_CENTRE),
    )
    cases = [
        {"Centre": centre, **_cases(cohort.where(centres == centre))} for centre in sorted(centres.unique())
    ]
    unit = "tumours" if cohort.outcome.task == "risk" else "slides"
    section.table(pd.DataFrame(cases), f"Cases by centre. The values of {cohort.outcome.name} count {unit}.")
    if cases:
        _draw_cases(
            report,
            pd.DataFrame(cases).set_index("Centre")[
                [label for _, label in sorted(cohort.outcome.labels.items())]
            ],
            unit,
        )
    opened = slides[slides.mpp.notna()].groupby("centre")
    section.table(
        pd.DataFrame([{"Centre": centre, **_scans(rows)} for centre, rows in opened]),
        "Scale and stain by centre, as median (range). A stain's strength is its 99th percentile of "
        "concentration before normalisation.",
    )
    for centre, rows in opened:
        sampled = [(name, sample) for name in rows.slide if name in views and (sample := views[name].sample)]
        spread = sampled[:: max(1, len(sampled) // _SAMPLES)][:_SAMPLES]
        tiles = [replace(sample, caption=Path(name).name) for name, sample in spread]
        section.gallery(tiles, f"Centre {centre}: tiles as scanned", width=_SAMPLE_PIXELS)
    section.link("Every slide's measurements: slides.csv", "slides.csv")


def _draw_cases(report: Report, counts: pd.DataFrame, unit: str) -> None:
    caption = f"{unit.capitalize()} that count in a study, by centre and outcome."
    if len(counts) > _CENTRES_DRAWN:
        largest = counts.sum(axis=1).nlargest(_CENTRES_DRAWN - 1).index
        rest = counts.drop(largest)
        counts = pd.concat([counts.loc[largest], rest.sum().to_frame(f"{len(rest)} others").T])
    report.summary.figure(bar_plot(counts, unit.capitalize()), None, caption)


def _cases(cohort: Cohort) -> dict[str, int]:
    rows, outcome = cohort.rows, cohort.outcome
    codes = cohort.codes.groupby(rows.tumour_id).max() if outcome.task == "risk" else cohort.codes
    counts = {
        "Patients": rows.patient_id.nunique(),
        "Slides": len(rows),
        "Outlined": rows.annotation_path.count(),
    }
    return (
        counts
        | {label: (codes == code).sum() for code, label in outcome.labels.items()}
        | {"Not counted": (codes < 0).sum()}
    )


def _scans(rows: pd.DataFrame) -> dict[str, str]:
    return {
        "Formats": ", ".join(sorted(set(rows.format))),
        "µm per pixel": _spread(rows.mpp, 3),
        "Tissue tiles": _spread(rows.n_tissue, 0),
        "Haematoxylin": _spread(rows.haematoxylin_strength, 2),
        "Eosin": _spread(rows.eosin_strength, 2),
    }


def _spread(column: pd.Series, digits: int) -> str:
    values = column.dropna().astype(float)
    if values.nunique() < 2:
        return text.number(values.iloc[0], digits) if len(values) else text.MISSING
    return text.spread(values.median(), values.min(), values.max(), digits)


def _add_estimate(section: Section, estimate: pd.DataFrame, settings: Settings) -> None:
    rows = [
        (step.step, step.tiles, _span(step.seconds_low, step.seconds_high), _size(step.disk_bytes))
        for step in estimate.itertuples()
    ]
    section.table(pd.DataFrame(rows, columns=["Step", "Tiles", "Time", "Disk"]))
    section.note(
        "For ResNet50 on this machine's CPU cores, from their speed in a matrix product just now. A GPU, a "
        "cluster, another backbone or features that are already cached change it. Fitting models to the "
        f"features comes on top. The cache is {settings.cache_folder}."
    )


def _span(low: float, high: float) -> str:
    unit, seconds = next(
        pair for pair in (("days", 86400), ("h", 3600), ("min", 60), ("s", 0)) if low >= pair[1]
    )
    ends = dict.fromkeys(f"{max(1, round(value / max(seconds, 1))):,}" for value in (low, high))
    return f"{' to '.join(ends)} {unit}"


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{np.ceil(count / 1e6):,.0f} MB"


def _add_sheets(
    section: Section, slides: pd.DataFrame, problems: pd.DataFrame, views: Mapping[str, SlideView], out: Path
) -> None:
    named = {int(row) for rows in problems.rows for row in rows.split()}
    status = slides.status.mask((slides.status == "usable") & slides.row.isin(named), WARNING)
    order = status.map({ERROR: 0, EXCLUDED: 1, WARNING: 2, "usable": 3}).sort_values(kind="stable").index
    pictures = [
        replace(views[name].overview, caption=f"Row {row}: {name}" + f" ({state})" * (state != "usable"))
        for row, name, state in zip(slides.row[order], slides.slide[order], status[order], strict=True)
        if name in views
    ]
    section.paragraph(
        "Slides with a problem come first. Untinted tissue is not used; crosses are rejected tiles."
        + f" {len(pictures):,} of {len(slides):,} are shown." * (len(pictures) < len(slides))
    )
    for start in range(SHEET_SLIDES, len(pictures), SHEET_SLIDES):
        sheet, file = pictures[start : start + SHEET_SLIDES], f"sheet-{start // SHEET_SLIDES + 1}.html"
        page = Report("Contact sheet", f"Slides {start + 1:,} to {start + len(sheet):,}")
        page.summary.gallery(sheet, width=300)
        page.write(out, filename=file)
        section.link(page.subtitle, file)
    section.gallery(pictures[:SHEET_SLIDES], width=300)
