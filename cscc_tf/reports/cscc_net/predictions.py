"""The report of `cscc predict` for a risk model."""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from analysis import text
from analysis.report import Link, Report
from cscc_tf.core.executor import available_threads
from cscc_tf.core.names import file_stems
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.core.progress import track
from cscc_tf.methods.cscc_net.aggregate import FEW_INFORMATIVE, HIGH_TILE, Cutoffs
from cscc_tf.methods.cscc_net.inference import SavedCsccNet, ScoredInputs
from cscc_tf.methods.cscc_net.scored import TOP_TILE_COLUMNS, ScoredSlide, Selector
from cscc_tf.methods.unseen import OVERTURN
from cscc_tf.reports.cscc_net.tumour import (
    CALLS,
    TumourView,
    add_tumour,
    add_tumour_pictures,
    is_set,
    selector_of,
    view_tumour,
)
from cscc_tf.reports.maps.qupath import write_geojson
from cscc_tf.reports.naming import model_name
from cscc_tf.reports.risk.calls import summarise_calls
from cscc_tf.reports.risk.words import describe_probability, risk_title
from cscc_tf.study.predict import Prediction

FOLDER = "tumours"
_FLAGS = {
    "low_confidence": (
        "low confidence",
        f"under {FEW_INFORMATIVE} tiles with a clear score, or a slide left out",
    ),
    "spans_cutoff": (
        "near cut-off",
        "a score so close to the cut-off that the call could go either way",
    ),
    "unfamiliar": ("unfamiliar", "tissue or stain unlike the training data, where scores are less reliable"),
    "seen_in_training": (
        "seen in training",
        "a patient or slide that the model was trained on: not a test of it",
    ),
}
_AGGREGATES = {
    "p75": "75th percentile",
    "p90": "90th percentile",
    "max": "maximum",
    "share_high": f"share above {HIGH_TILE}",
}


def prediction_report(prediction: Prediction, options: ReportOptions, out: Path) -> Report:
    assert isinstance(prediction.model, SavedCsccNet) and isinstance(prediction.inputs, ScoredInputs)
    tumours, tiles, cutoffs = prediction.calls, prediction.tiles, prediction.model.networks.cutoffs
    slides, notes = prediction.inputs.slides, [_describe_work(prediction.work)]
    write_geojson(tiles, slides, cutoffs, options=options, out=out)
    title = f"{risk_title(prediction.model.outcome)}, by {model_name(prediction.model)}"
    report = tumours_report(
        tumours,
        tiles,
        slides,
        cutoffs,
        excluded=prediction.excluded,
        notes=notes,
        options=options,
        out=out,
        title=title,
    )
    prevalence = tumours.prevalence.iloc[0] if "prevalence" in tumours else None
    report.answer(
        describe_probability(prediction.model.networks.record.scale, prediction.model.outcome, prevalence)
    )
    return report


def _describe_work(counts: dict[str, int]) -> str:
    scored = [f"{counts[name]:,} in {name}" for name in ("int8", "bfloat16", "float32") if name in counts]
    return (
        f"Of {text.count(counts['tissue'], 'tissue tile')}, the screen skipped {counts['screened']:,} and "
        f"{counts['roi']:,} were selected. Scores: {', '.join(scored) or 'none'}. "
        f"{counts['rescored']:,} were rescored in float32, as a spot check or to settle a call."
    )


def tumours_report(
    tumours: pd.DataFrame,
    tiles: pd.DataFrame,
    slides: Sequence[ScoredSlide],
    cutoffs: Cutoffs,
    *,
    excluded: pd.DataFrame,
    notes: Sequence[str] = (),
    options: ReportOptions,
    out: Path,
    title: str = "Risk",
) -> Report:
    """Write each tumour's page and top tiles under `out/tumours`, and return the main report, unwritten.

    `excluded` has the columns `slide` and `reason`. `notes` are sentences about the model and the run.
    """
    ranked = tumours.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    stems = file_stems(ranked.tumour_id)
    inline, top_tiles = _write_pages(ranked, tiles, slides, cutoffs, options, Path(out), stems)
    report = Report(title, f"{text.count(len(ranked), 'tumour')}, {text.count(len(slides), 'slide')}")
    _summarise(report, ranked, cutoffs, len(excluded))
    calls = report.section("Calls", open=True)
    calls.table(_calls_table(ranked, stems), "Every tumour, highest score first.", max_rows=len(ranked))
    calls.link("The same table at full precision: tumours.csv", "tumours.csv")
    if len(excluded):
        report.section("Slides left out").table(
            excluded.rename(columns=str.capitalize), max_rows=len(excluded)
        )
    _add_tumours(report, ranked, inline, stems)
    _explain(report, cutoffs, selector_of(ranked.iloc[0]), notes)
    report.data("top_tiles", top_tiles)
    return report


def _write_pages(
    tumours: pd.DataFrame,
    tiles: pd.DataFrame,
    slides: Sequence[ScoredSlide],
    cutoffs: Cutoffs,
    options: ReportOptions,
    out: Path,
    stems: dict[str, str],
) -> tuple[list[TumourView], pd.DataFrame]:
    """Only the views that the main report shows stay in memory."""
    rows, own_slides = tiles.groupby("tumour_id").indices, defaultdict(list)
    for slide in slides:
        own_slides[slide.tumour_id].append(slide)

    def write_page(index: int) -> tuple[TumourView | None, pd.DataFrame]:
        tumour = tumours.iloc[index]
        name, folder = tumour.tumour_id, f"{FOLDER}/{stems[tumour.tumour_id]}"
        own = tiles.iloc[rows.get(name, [])]
        view = view_tumour(tumour, own, own_slides[name], cutoffs, options, out / folder)
        page = Report(f"Tumour {name}", "Risk from its H&E slides")
        page.answer(view.headline)
        for caution in view.cautions:
            page.warning(caution)
        add_tumour_pictures(page.section("Heatmaps and tiles", open=True), view, ".")
        _explain(page, cutoffs, selector_of(tumour), ())
        page.write(out / folder)
        top = view.top_tiles.assign(file=[file and f"{folder}/{file}" for file in view.top_tiles.file])
        return view if index < options.inline_tumours else None, top

    with ThreadPoolExecutor(available_threads()) as pool:
        done = list(track(pool.map(write_page, range(len(tumours))), "Drawing heatmaps", len(tumours)))
    tops = [top for _, top in done if len(top)] or [pd.DataFrame(columns=[*TOP_TILE_COLUMNS, "file"])]
    return [view for view, _ in done if view], pd.concat(tops, ignore_index=True)


def _summarise(report: Report, tumours: pd.DataFrame, cutoffs: Cutoffs, n_excluded: int) -> None:
    summarise_calls(report, tumours, cutoffs.risk)
    if unseen := int(tumours.note.fillna("").str.startswith(OVERTURN).sum()):
        report.warning(
            f"{text.count(unseen, 'tumour')} cannot be called low risk, because too much tissue was not "
            "scored. The `note` in tumours.csv says what to rescan."
        )
    if selector_of(tumours.iloc[0]) == "outline":
        report.warning("The outlines selected the tiles, in place of the area model.")
    if n_excluded:
        report.warning(f"{text.count(n_excluded, 'slide')} could not be used: see “Slides left out”.")
    for column, (label, meaning) in _FLAGS.items():
        if flagged := sum(map(is_set, tumours.get(column, ()))):
            report.warning(f'{text.count(flagged, "tumour")} flagged "{label}": {meaning}.')


def _calls_table(tumours: pd.DataFrame, stems: dict[str, str]) -> pd.DataFrame:
    rows = [
        {
            "Tumour": Link(row["tumour_id"], f"{FOLDER}/{stems[row['tumour_id']]}/report.html"),
            "Call": CALLS[row["call"]],
            "Score (95% interval)": _score(row["score"], row["score_low"], row["score_high"]),
            **({"Probability": text.percent(row["probability"], 1)} if "probability" in row else {}),
            "Tissue tiles": row["n_tissue"],
            "Rejected": row.get("n_rejected", 0),
            "Selected": row["n_roi"],
            "Informative": row["n_informative"],
            "Flags": ", ".join(label for column, (label, _) in _FLAGS.items() if is_set(row.get(column))),
            "Note": row["note"] if is_set(row.get("note")) else "",
        }
        for row in tumours.to_dict("records")
    ]
    return pd.DataFrame(rows)


def _score(score: float, low: float, high: float) -> str:
    return text.MISSING if pd.isna(score) else text.interval(score, low, high, 3)


def _add_tumours(
    report: Report, tumours: pd.DataFrame, views: list[TumourView], stems: dict[str, str]
) -> None:
    section = report.section("Tumours", "Heatmaps, and the most telling tiles.", open=len(tumours) == 1)
    if len(views) < len(tumours):
        shown = f"The first {len(views):,} of the table are shown here. " if views else ""
        section.paragraph(f"{shown}Every tumour's name in the table of calls links to its own page.")
    for index, view in enumerate(views):
        name, call = tumours.tumour_id[index], CALLS[tumours.call[index]]
        details = section.details(f"{name}: {call.lower()}", open=index == 0)
        add_tumour(details, view, f"{FOLDER}/{stems[name]}")


def _explain(report: Report, cutoffs: Cutoffs, selector: Selector, notes: Sequence[str]) -> None:
    band = "No score is set aside as borderline."
    if cutoffs.band:
        low, high = cutoffs.band
        band = f"Scores from {low:g} to {high:g} are borderline, and are set aside unless all of them are."
    merged = _AGGREGATES.get(cutoffs.aggregate, cutoffs.aggregate)
    selection = {
        "model": f"The area model scores tissue tiles, and selects those at {cutoffs.roi:.3g} or above.",
        "outline": "The table's outlines select the tiles, and the area model is not used. The cut-off was "
        "set on tiles that the model selected.",
        "tissue": "Every tissue tile is selected, since the model has no area model.",
    }
    section = report.section("How a call is made")
    section.bullets(
        [
            selection[selector],
            f"The risk model scores each selected tile. {band}",
            f"A tumour's score is the {merged} of the scores that remain, over all its slides. "
            f"It is high risk above {cutoffs.risk:.3f}.",
            "A tumour is not assessable, and not low risk, if tissue that was rejected or could not be read "
            "could take its score above the cut-off.",
            "The interval comes from resampling the tumour's tiles. It shows how much the score depends on "
            "which tiles were sampled, and leaves out the model's own error.",
            *dict.fromkeys([cutoffs.method, *notes]),
        ]
    )
