"""Reading the cache's float16 features."""

import numpy as np

# NumPy converts float16 in software, several times slower than it looks each value up.
_EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


def widened(values: np.ndarray) -> np.ndarray:
    """The same values in float32. Quickest on a few hundred rows at a time."""
    if values.dtype != np.float16:
        return np.asarray(values, np.float32)
    return _EVERY_HALF.take(values.view(np.uint16), mode="wrap")
