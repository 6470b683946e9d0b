import json
import re
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.core.options.report import ReportOptions
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, call_tumours
from cscc_tf.methods.cscc_net.scored import ScoredSlide, extreme_tiles
from cscc_tf.reports.cscc_net.predictions import tumours_report
from cscc_tf.reports.cscc_net.tumour import view_tumour
from cscc_tf.reports.maps.qupath import write_geojson
from cscc_tf.slides.outlines import label_tiles
from cscc_tf.slides.reader import SlideSource, open_slide
from cscc_tf.slides.tiles import TileSpec, find_tiles
from tests.support.outlines import TILE, bounded_slide, plain_slide

CUTOFFS, OPTIONS = Cutoffs(), ReportOptions(top_tiles=3, heatmap_pixels=360)
ROI = np.repeat([0.9, 0.9, 0.1, np.nan], 4)
STATUS = ["scored"] * 12 + ["screened"] * 3 + ["lost"]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """Invented scores: a high-risk tumour on two slides, a low-risk one, and one with no usable slide."""
    folder = tmp_path_factory.mktemp("slides")
    files = {
        "x/a.svs": ("<b>../1", plain_slide(folder / "x/a.svs"), 0.75),
        "y/a.svs": ("<b>../1", plain_slide(folder / "y/a.svs", seed=1), 0.85),
        "a.scn": ("=1+1", bounded_slide(folder / "a.scn", (3 * TILE, 2 * TILE)), 0.05),
    }
    slides, tables = [], []
    for name, (tumour, path, level) in files.items():
        with open_slide(SlideSource(path)) as slide:
            grid = find_tiles(slide, TileSpec(size=TILE))
        slides.append(ScoredSlide(name=name, tumour_id=tumour, source=SlideSource(path), grid=grid))
        risk = np.where(ROI > 0.5, level + np.arange(16) / 100, np.nan)
        place = {"slide": name, "tumour_id": tumour, "x": grid.xy[:, 0], "y": grid.xy[:, 1], "size": TILE}
        tables.append(pd.DataFrame({**place, "roi_score": ROI, "risk_score": risk, "status": STATUS}))
    tiles = pd.concat(tables, ignore_index=True)
    return call_tumours(tiles, CUTOFFS, ["gone", "=1+1", "<b>../1"]), tiles, slides


def write_report(scored, out, options=OPTIONS):
    excluded = pd.DataFrame({"slide": ["gone.svs"], "reason": ["It is truncated."]})
    report = tumours_report(*scored, CUTOFFS, excluded=excluded, notes=["A note."], options=options, out=out)
    return report.write(out).read_text(encoding="utf-8")


def test_the_report_states_calls_flags_and_exclusions_and_its_links_work(scored, tmp_path):
    page = write_report(scored, tmp_path)
    assert "Of 3 tumours, the model calls 1 high risk and 1 low risk. 1 could not be assessed." in page
    assert "It is truncated." in page and "A note." in page and "low confidence" in page
    assert "Of 32 tissue tiles, the area model selected 16" in page
    assert "screen set aside 6" in page and "2 could not be read" in page
    assert "<b>../1" not in page and "&lt;b&gt;../1" in page
    assert page.count("<img") == 1 + 3 * 2 + 2 * (1 + 2 * 3)
    for report in tmp_path.rglob("report.html"):
        links = set(re.findall(r'href="\./([^"]+)"', report.read_text(encoding="utf-8"))) - {"tumours.csv"}
        assert all((report.parent / unquote(link)).is_file() for link in links)


def test_exported_tiles_are_the_extremes_over_all_of_a_tumours_slides(scored, tmp_path):
    write_report(scored, tmp_path)
    top = pd.read_csv(tmp_path / "top_tiles.csv").head(6)
    assert top.risk_score.tolist() == pytest.approx([0.92, 0.91, 0.90, 0.75, 0.76, 0.77])
    assert top.slide.tolist() == ["y/a.svs"] * 3 + ["x/a.svs"] * 3
    with open_slide(scored[2][1].source) as slide:
        expected = slide.read(top.x[0], top.y[0], TILE, TILE)
    assert np.abs(np.asarray(Image.open(tmp_path / top.file[0]), float) - expected).mean() < 5


def test_tumours_beyond_the_limit_are_on_their_own_pages_only(scored, tmp_path):
    page = write_report(scored, tmp_path, ReportOptions(inline_tumours=0, top_tiles=0, heatmap="extremes"))
    pages = sorted(
        path.read_text(encoding="utf-8").count("<img") for path in tmp_path.glob("tumours/*/*.html")
    )
    assert (page.count("<img"), pages) == (1, [0, 3, 5])


def test_a_run_with_no_usable_slide_still_has_a_report(scored, tmp_path):
    tiles = pd.DataFrame(columns=scored[1].columns)
    page = write_report((call_tumours(tiles, CUTOFFS, ["gone"]), tiles, []), tmp_path)
    assert "Tumour gone is not assessable." in page and "does not mean low risk" in page


def test_no_tile_is_both_highest_and_lowest(scored):
    assert extreme_tiles(scored[1].head(5), 10).risk_score.tolist() == pytest.approx(
        [0.79, 0.78, 0.77, 0.75, 0.76]
    )


def test_labelled_tiles_add_the_coverage_of_the_outlines(scored):
    tumours, tiles, slides = scored
    labelled = tiles.assign(label=np.tile([0.0] * 4 + [1.0] * 8 + [np.nan] * 4, 3)).drop(columns="status")
    view = view_tumour(tumours.iloc[1], labelled, slides, CUTOFFS, OPTIONS)
    assert "Of the 8 tiles inside the outlines, 50% were selected." in view.counts


def test_a_slide_that_has_gone_costs_only_its_pictures(scored, tmp_path):
    tumours, tiles, slides = scored
    moved = ScoredSlide(**vars(slides[2]) | {"source": SlideSource(tmp_path / "moved.scn")})
    view = view_tumour(tumours.iloc[1], tiles, [moved], CUTOFFS, OPTIONS)
    assert view.headline.startswith("Low risk") and "could be drawn" in view.cautions[-1]


def test_geojson_is_in_qupaths_frame_with_a_file_for_each_slide(scored, tmp_path):
    _, tiles, slides = scored
    paths = write_geojson(tiles, slides, CUTOFFS, options=OPTIONS, out=tmp_path)
    assert len(set(paths.values())) == 3
    features = json.loads(paths["a.scn"].read_text(), parse_constant=pytest.fail)["features"]
    assert features[0]["geometry"]["coordinates"][0][:3] == [[64, 64], [128, 64], [128, 128]]
    assert features[0]["properties"]["measurements"] == {"roi_score": 0.9, "risk_score": 0.05}
    classes = [feature["properties"]["classification"]["name"] for feature in features]
    assert classes[7:13:4] + classes[14:] == [
        "Lower risk",
        "Not selected",
        "Skipped by the screen",
        "Lost",
        "Tumor",
    ]
    with open_slide(slides[2].source) as slide:
        again = label_tiles(paths["a.scn"], slide, slides[2].grid, OutlineOptions(overlap=1))
    assert again.tolist() == (ROI > 0.5).tolist()
