"""`validate risk` and `ablate risk` at a tenth of the cSCCNet paper's size and at all of it.

The studies' cache is warm and synthetic: invented features of ResNet50's width, filed under small stand-in
slides. So their times leave out encoding, and the heatmaps read less than they would from real slides.
"""

import json
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

import cscc_tf
from benchmarks.harness import Row, at_two_sizes, call, cli
from cohorts.files import write_csv, write_json
from cscc_tf.core.executor import Executor
from cscc_tf.methods.cscc_net.data import tile_spec
from cscc_tf.methods.cscc_net.lots import sample
from cscc_tf.methods.cscc_net.screen import REDUCTIONS
from cscc_tf.networks.features import FeatureStore, save_array
from cscc_tf.networks.survey import SurveyedSlide, pack_tiles, tiles_key
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.synthetic import write_slide
from cscc_tf.slides.tiles import STAIN_FIELDS, TileGrid

PAPER_SLIDES, PAPER_TILES, ROI_SHARE = 227, 463_000, 0.36
WIDTH, COLUMNS, EXTENT = 2048, 64, 8


def plant_cohort(folder: Path, slides: int, settings: cscc_tf.Settings) -> Path:
    """A four-centre cohort with slides as large as the paper's, already tiled and encoded."""
    table = folder / "cohort.csv"
    if table.exists():
        return table
    rng = np.random.default_rng(0)
    store = FeatureStore.of_backbone(tile_spec(settings), settings, Executor())
    # A decaying spectrum, as real features have: it decides how many steps the solver needs.
    axes = rng.standard_normal((256, WIDTH), np.float32) / np.arange(1, 257, dtype=np.float32)[:, None] ** 0.6
    pool = rng.standard_normal((4096, 256), np.float32) @ axes + rng.standard_normal(
        (4096, WIDTH), np.float32
    )
    counts = rng.permutation(np.linspace(0.3, 1.7, slides) * PAPER_TILES / PAPER_SLIDES).round().astype(int)
    rows = []
    for number, count in enumerate(counts):
        outcome, centre = int(number // 4 % 5 in (0, 3)), number % 4
        name, tumour_rows = f"P{number:03}", max(1, round(ROI_SHARE * count / COLUMNS))
        survey = _plant_slide(folder / f"{name}.svs", count, store, settings, rng)
        outline = shapely.box(0, 0, COLUMNS * EXTENT, tumour_rows * EXTENT)
        write_json(folder / f"{name}.geojson", outline.__geo_interface__)
        features = pool[rng.integers(len(pool), size=count)] + pool[rng.integers(len(pool), size=count)]
        features += 0.4 * pool[number] + axes[2 + centre]
        features[: tumour_rows * COLUMNS] += 4 * axes[0] + 1.5 * outcome * axes[1]
        save_array(store.path(survey), np.maximum(features, 0, out=features).astype(np.float16))
        for times in REDUCTIONS:
            store.path(survey, store.spec.size // times).hardlink_to(store.path(survey))
        shifts = store.shifts_path(survey, sample(survey.fingerprint, count, settings.seed))
        save_array(shifts, (0.2 * pool[rng.integers(len(pool), size=8)]).astype(np.float16))
        stage = ("T1", "T2a", "T2b", "T3")[rng.integers(3) + outcome]
        rows.append((f"{name}.svs", f"{name}.geojson", name, "ABCD"[centre], outcome, stage))
    write_csv(
        pd.DataFrame(rows, columns=["slide", "annotation", "patient_id", "centre", "metastasis", "bwh"]),
        table,
    )
    return table


def _plant_slide(
    path: Path, tiles: int, store: FeatureStore, settings: cscc_tf.Settings, rng: np.random.Generator
) -> SurveyedSlide:
    side = COLUMNS * EXTENT
    source = SlideSource(
        write_slide(path, rng.integers(150, 200, (side, side, 3), np.uint8), downsamples=(1,))
    )
    cells = np.column_stack(np.divmod(np.arange(tiles), COLUMNS)[::-1])
    grid, stain = TileGrid(cells * EXTENT, EXTENT, cells, {}), np.ones(len(STAIN_FIELDS), np.float32)
    content = fingerprint(path, settings.cache_folder)
    record = settings.cache_folder / "tiles" / f"{tiles_key(content, source, store.spec)}.npz"
    record.parent.mkdir(parents=True, exist_ok=True)
    np.savez(record, **pack_tiles(grid, stain))
    return SurveyedSlide(source, content, grid, stain)


def _studies(work: Path, slides: int) -> list[Row]:
    settings = cscc_tf.load_settings(None, {"cache": work / "cache"})
    cohort, out = plant_cohort(work / f"cohort-{slides}", slides, settings), work / f"out-{slides}"
    size = f"{slides} slides, {round(slides * PAPER_TILES / PAPER_SLIDES, -3):,.0f} tiles"
    options = (cohort, "--set", f"cache={settings.cache}", "--overwrite", "--out", out)
    whole = cli(f"cscc validate risk, {size}", "validate", "risk", *options)
    timings = json.loads((out / "run.json").read_bytes())["timings"]
    # The other rows run one small fold, which keeps the benchmark short and still shows how they grow.
    fold = f"one fold from centre B to A, {slides} slides"
    words = ("--test-centre", "A", "--train-centre", "B", "--only", "one_model", "--only", "aggregate")
    keywords = {
        "test_centres": "A",
        "train_centres": "B",
        "out": out,
        "settings": settings,
        "overwrite": True,
    }
    return [
        whole,
        Row(f"of which training and testing, {slides} slides", timings["folds"]),
        Row(f"of which statistics and report, {slides} slides", timings["statistics"] + timings["report"]),
        call(f"cscc_tf.validate, {fold}", lambda: cscc_tf.validate("risk", cohort, **keywords)),
        cli(f"cscc ablate risk, 13 variants, {fold}", "ablate", "risk", *options, *words),
        call(
            f"cscc_tf.ablate, 12 aggregates, {fold}",
            lambda: cscc_tf.ablate("risk", cohort, only="aggregate", **keywords),
        ),
    ]


def run(work: Path) -> list[Row]:
    # Or the first call from Python would pay for the imports, and hide how the time grows.
    import_module("cscc_tf.reports.risk.study")
    import_module("cscc_tf.reports.risk.ablation")
    return at_two_sizes(partial(_studies, work), PAPER_SLIDES // 10 + 1, PAPER_SLIDES)
