"""Training and checking the screen: a head on shrunken tiles that skips what is surely not ROI."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings
from cscc_tf.methods.cscc_net.aggregate import Cutoffs, call_tumours
from cscc_tf.methods.cscc_net.certainty import Bounds, survives_screen
from cscc_tf.methods.cscc_net.data import LabelledSlide
from cscc_tf.methods.cscc_net.examples import draw
from cscc_tf.methods.cscc_net.head_fitting import fit_heads
from cscc_tf.methods.cscc_net.heads import Head
from cscc_tf.methods.cscc_net.model import CompiledNetworks, Screen
from cscc_tf.methods.cscc_net.precision import choose_precision
from cscc_tf.networks.engine import encode
from cscc_tf.networks.features import save_array
from cscc_tf.slides.tiles import open_tiles

LEAST_KEPT = 0.99
MISS_SHARE = 0.005  # what the threshold aims at, to leave room under LEAST_KEPT
HIGHEST_THRESHOLD = -1.0  # however clean training was, skip only what the screen itself finds unlikely
REDUCTIONS = (2, 4)
LEAST_TILES, LEAST_SIZE, FOLDS = 100, 32, 5
TRAINING_TILES_PER_SLIDE = 128


@dataclass(frozen=True, eq=False)
class _Sample:
    """A slide's selected tiles and some of its others, by index, and where their features are kept."""

    slide: LabelledSlide
    indices: np.ndarray
    folder: Path

    def path(self, size: int) -> Path:
        return self.folder / f"{size}.npy"

    def features(self, size: int) -> np.ndarray:
        return np.load(self.path(size))


def threshold(selected_logits: np.ndarray) -> float:
    return min(float(np.quantile(selected_logits, MISS_SHARE, method="lower")), HIGHEST_THRESHOLD)


def train_screen(
    model: CompiledNetworks,
    slides: Sequence[LabelledSlide],
    tiles: pd.DataFrame,
    settings: Settings,
    executor: Executor,
    work: Path,
) -> tuple[Screen, Head] | None:
    """Imitate the model's selection of these scored `tiles`, at the size that leaves the least work.

    None where no screen can be made.
    """
    encoder = model.passes[0][0]
    tiles = tiles.assign(selected=tiles.roi_score >= model.cutoffs.roi)
    sizes = [size for times in REDUCTIONS if (size := model.spec.size // times) >= LEAST_SIZE]
    fewest = min(tiles.selected.sum(), (~tiles.selected).sum())
    if fewest < LEAST_TILES or not sizes or not encoder.takes_any_size:
        return None
    by_slide = dict(list(tiles.groupby("slide")))
    samples = [_sample(own, by_slide[own.name].selected.to_numpy(), settings.seed, work) for own in slides]
    patients = dict.fromkeys(slide.patient_id for slide in slides)
    fold_of = {patient: number % FOLDS for number, patient in enumerate(patients)}
    folds = [fold_of[slide.patient_id] for slide in slides]
    rows = pd.concat(
        by_slide[item.slide.name].iloc[item.indices].assign(fold=fold)
        for item, fold in zip(samples, folds, strict=True)
    )
    if rows.groupby("selected").fold.nunique().reindex([False, True], fill_value=0).min() < 3:
        return None
    executor.map(partial(_store_features, model=model, sizes=sizes), samples, label="Training the screen")

    def attempt(size: int) -> tuple[Screen, Head]:
        final, *without = _fit(samples, size, rows, settings)
        logits = [
            without[fold].logits(item.features(size)) for item, fold in zip(samples, folds, strict=True)
        ]
        return check_screen(rows.assign(logit=np.concatenate(logits)), model.cutoffs, size), final

    def work_left(screen: Screen) -> float:
        return (screen.size / model.spec.size) ** 2 + 1 - screen.rejected * (~tiles.selected).mean()

    return min(map(attempt, sizes), key=lambda found: (not found[0].passed, work_left(found[0])))


def check_screen(rows: pd.DataFrame, cutoffs: Cutoffs, size: int) -> Screen:
    """Judge out-of-fold screen logits, each fold by a threshold that the other folds chose."""
    known = rows[rows.selected].dropna(subset="logit")
    limits = {fold: threshold(known.logit[known.fold != fold].to_numpy()) for fold in rows.fold.unique()}
    skipped = rows.logit < rows.fold.map(limits)
    tumours = rows.tumour_id.unique()
    before, after = (call_tumours(part, cutoffs, tumours, intervals=False) for part in (rows, rows[~skipped]))
    kept, rejected = 1 - skipped[rows.selected].mean(), skipped[~rows.selected].mean()
    moved = rows.assign(skipped=skipped)[rows.tumour_id.isin(before.tumour_id[before.call != after.call])]
    undone = [_is_undone(tiles, cutoffs) for _, tiles in moved.groupby("tumour_id")]
    changed = undone.count(False)
    return Screen(
        size=size,
        threshold=threshold(known.logit.to_numpy()),
        kept=kept,
        rejected=rejected,
        calls_changed=changed,
        calls_restored=undone.count(True),
        tumours=len(tumours),
        passed=bool(kept >= LEAST_KEPT and not changed),
    )


def _is_undone(tiles: pd.DataFrame, cutoffs: Cutoffs) -> bool:
    """Whether prediction would find this call too close to trust the screen, and score every tile."""
    area, risk = tiles.loc[~tiles.skipped, ["roi_score", "risk_score"]].to_numpy(float).T
    return not survives_screen(Bounds(area, area, risk, risk), cutoffs, int(tiles.skipped.sum()))


def _sample(slide: LabelledSlide, selected: np.ndarray, seed: int, work: Path) -> _Sample:
    chosen = selected.copy()
    chosen[draw(len(selected), TRAINING_TILES_PER_SLIDE, seed, slide)] = True
    indices = np.flatnonzero(chosen)
    return _Sample(slide, indices, work / "screen" / digest(slide.name, indices.tolist()))


def _store_features(item: _Sample, model: CompiledNetworks, sizes: Sequence[int]) -> None:
    if missing := [size for size in sizes if not item.path(size).exists()]:
        encoder, precision = model.passes[0][0], choose_precision(model, "auto")
        with open_tiles(item.slide.survey.source, model.spec, item.slide.survey.grid) as tiled:
            for size in missing:
                engine, read = encoder.engine(size, precision), partial(tiled.read, size=size)
                save_array(item.path(size), encode(engine, read, item.indices, np.float16))


def _fit(samples: Sequence[_Sample], size: int, rows: pd.DataFrame, settings: Settings) -> list[Head]:
    """Fit on the same even draw from each slide, so that the screen's odds are those of real tissue."""
    drawn = [
        np.isin(
            item.indices, draw(len(item.slide.labels), TRAINING_TILES_PER_SLIDE, settings.seed, item.slide)
        )
        for item in samples
    ]
    features = np.concatenate([item.features(size)[mask] for item, mask in zip(samples, drawn, strict=True)])
    readable = ~np.isnan(features[:, 0])
    rows = rows[np.concatenate(drawn)][readable]
    used = rows.fold.to_numpy()[:, None] != np.arange(-1, FOLDS)
    labels = rows.selected.to_numpy()
    heads, _ = fit_heads(features[readable].astype(np.float32), labels, used, settings.area.l2)
    return heads
