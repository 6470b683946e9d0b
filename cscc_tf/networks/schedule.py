"""The cSCCNet authors' rate schedule and choice of epoch, as functions of the history so far."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

PLATEAU_EPOCHS = 3
PLATEAU_FACTOR = 0.1
LOWEST_RATE = 1e-7
LEAST_GAIN = 1e-4  # Keras's ReduceLROnPlateau counts a smaller fall of the loss as none


def plateau_rate(initial: float, losses: Sequence[float]) -> float:
    """The rate after these epochs: a tenth each time three in a row bring no better training loss."""
    rate, best, waited = initial, np.inf, 0
    for loss in losses:
        best, waited = (loss, 0) if loss < best - LEAST_GAIN else (best, waited + 1)
        if waited == PLATEAU_EPOCHS:
            rate, waited = max(rate * PLATEAU_FACTOR, min(LOWEST_RATE, initial)), 0
    return rate


def decayed_rate(rate: float, decay: float, updates: int) -> float:
    return rate / (1 + decay * updates)


def best_epoch(history: pd.DataFrame) -> int:
    """The epoch of lowest validation loss or, without validation, the last of best training accuracy."""
    if history["val_loss"].notna().any():
        return int(history["epoch"][history["val_loss"].idxmin()])
    return int(history["epoch"][history["accuracy"][::-1].idxmax()])


def has_stalled(history: pd.DataFrame, patience: int | None) -> bool:
    """Whether the best validation accuracy lies `patience` epochs back."""
    if patience is None or history["val_accuracy"].isna().all():
        return False
    return len(history) - 1 - int(history["val_accuracy"].argmax()) >= patience
