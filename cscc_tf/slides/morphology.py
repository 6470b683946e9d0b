"""Square-window operations on masks."""

import numpy as np

from cscc_tf.slides.pyramid import Mask, Pixels


def window_count(mask: Mask, window: int) -> Pixels:
    """How many pixels are set in the odd square window, at most 15 wide, around each pixel."""
    height, width = mask.shape
    padded = np.pad(mask, window // 2).view(np.uint8)
    down = padded[:height].copy()
    for shift in range(1, window):
        down += padded[shift : shift + height]
    counts = down[:, :width].copy()
    for shift in range(1, window):
        counts += down[:, shift : shift + width]
    return counts


def solid(mask: Mask, window: int) -> Mask:
    """Erosion: the pixels whose whole window is set."""
    return window_count(mask, window) == window**2 if mask.any() else mask


def closed(mask: Mask, window: int) -> Mask:
    """Morphological closing. scipy.ndimage does the same, but importing it takes longer than this."""
    margin = window // 2
    grown = window_count(np.pad(mask, margin), window) > 0
    shrunk = solid(grown, window)
    return shrunk[margin : margin + mask.shape[0], margin : margin + mask.shape[1]]
