"""A rough forecast of a study's time and disk space, made without loading any network."""

import sys
import time

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from cscc_tf.core.executor import available_threads
from cscc_tf.methods.base import Method
from cscc_tf.methods.cscc_net.lots import sample_size
from cscc_tf.networks.hardware import time_share

# ResNet50 (He et al. 2016) takes 4.1e9 multiply-adds for 224 x 224 pixels and gives 2,048 features.
_FLOPS_PER_PIXEL = 2 * 4.1e9 / 224**2
_FEATURE_BYTES = 2048 * np.dtype(np.float16).itemsize
# Time relative to the same arithmetic as one float32 matrix product, from best to worst case.
_ENCODING = np.array([0.8, 1.6])
_TRAINING = np.array([2.0, 7.0])
_MATRIX_SIDE = 768
# The screen's cost as a share of a full tile's, and the share of other tissue that it lets through.
_SCREEN_COST, _SCREEN_PASSES = np.array([1 / 64, 1 / 4]), np.array([0.0, 0.6])
_USUAL_ROI = 0.3  # for a slide without outlines


def matrix_flops() -> float:
    """Floating-point operations a second that this machine's cores reach in a matrix product.

    One thread is timed by its own CPU clock, so that whatever else is running does not count.
    """
    matrix, times = np.ones((_MATRIX_SIDE, _MATRIX_SIDE), np.float32), []
    with threadpool_limits(1):
        for _ in range(3):
            start, own = time.perf_counter(), time.thread_time()
            matrix @ matrix
            # Apple's BLAS works on other threads regardless, and Windows' CPU clock is coarse.
            times.append(time.thread_time() - own if sys.platform == "linux" else time.perf_counter() - start)
    return available_threads() * 2 * _MATRIX_SIDE**3 / min(times)


def estimate_study(slides: pd.DataFrame, method: Method, flops: float) -> pd.DataFrame:
    """Each costly step's `tiles`, `seconds_low`, `seconds_high` and `disk_bytes`, for a ResNet50 on CPUs.

    `slides` are the usable ones, with `tumour_id`, the outcome, `n_tissue` and `n_roi`.
    """
    settings, per_tile = method.settings, _FLOPS_PER_PIXEL * method.spec.size**2 / flops
    tiles = int(slides.n_tissue.sum())
    share = 1.0
    if settings.precision == "auto":  # A network that was trained in all layers scores in floats.
        share = min(share, time_share("bfloat16"), share if method.trains_all_layers else time_share("int8"))
    per_encoding = per_tile * share * _ENCODING
    encoding = (tiles, *(tiles * per_encoding), tiles * _FEATURE_BYTES)
    may_screen = settings.precision == "auto" and settings.risk.screen and settings.risk.area_model
    if may_screen and not (method.takes_bags or method.trains_all_layers):
        full, shrunken = _tiles_behind_screen(slides)
        seconds = (full + shrunken * _SCREEN_COST) * per_encoding
        needed = (round(full.mean()), *seconds, round(full.max() + shrunken) * _FEATURE_BYTES)
        steps = {"Encode a sample of each slide and what the screen lets through, once for all folds": needed}
    elif not method.trains_all_layers:
        steps = {"Encode every tile, once for all folds and trials": encoding}
    else:
        from cscc_tf.methods.cscc_net.recipes import PAPER_EPOCHS  # Slow to import, and rarely needed.

        with_outcome = slides[slides[method.outcome.name].notna()]
        # On a slide without outlines, any tile may be selected.
        per_tumour = with_outcome.n_roi.fillna(with_outcome.n_tissue).groupby(with_outcome.tumour_id).sum()
        seen = {
            "area": int(slides.n_tissue[slides.n_roi.notna()].sum()),
            "risk": int(per_tumour.clip(upper=settings.risk.tiles_per_tumour).sum()),
        }
        steps = {"Score every tile, once per model and fold": encoding}
        for model, count in seen.items():
            epochs = settings.epochs or PAPER_EPOCHS[model]
            # Cross-validation and the last fit together pass over each tile once per inner fold.
            seconds = count * epochs * settings.risk.folds * per_tile * _TRAINING
            steps[f"Train the {model} model for {epochs} epochs, once per fold"] = (count, *seconds, 0)
    columns = ["step", "tiles", "seconds_low", "seconds_high", "disk_bytes"]
    return pd.DataFrame([(step, *values) for step, values in steps.items()], columns=columns)


def _tiles_behind_screen(slides: pd.DataFrame) -> tuple[np.ndarray, int]:
    """How many tiles cSCCNet encodes at full size, at best and at worst; and how many shrunken."""
    tissue = slides.n_tissue.dropna().astype(int)
    sampled = tissue.map(sample_size)
    other = tissue - slides.n_roi.astype(float).fillna(_USUAL_ROI * tissue)
    skippable = (other * (1 - sampled / tissue)).sum()
    return tissue.sum() - skippable * (1 - _SCREEN_PASSES), int(tissue[sampled < tissue].sum())
