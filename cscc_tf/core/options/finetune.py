"""Settings of the `paper` recipe, which trains every layer. The defaults are the cSCCNet authors'."""

from typing import Literal

from pydantic import Field

from cscc_tf.core.options.base import Options


class FinetuneOptions(Options):
    """The `paper` recipe's training of each of the two networks."""

    batch_size: int = Field(default=64, ge=2, le=4096)
    """Tiles per update of the weights."""
    accumulation: int | None = Field(default=None, ge=1)
    """Passes that one batch is split into, to save memory. Empty: the fewest that fit."""
    learning_rate: float = Field(default=1e-4, gt=0, le=1)
    """Adam's initial rate."""
    decay: float = Field(default=0.01, ge=0)
    """The rate is divided by 1 + decay x updates made. 0 turns this off."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """Dropout before the sigmoid unit."""
    augmentation: Literal["paper", "mild", "none"] = "paper"
    """`mild` is that of the authors' search: rotation to 90 degrees, no zoom, no brightening."""
    scaling: Literal["unit", "native"] = "unit"
    """`unit` divides pixels by 255, as the authors do; `native` is the backbone's own preprocessing."""
    input_size: int | None = Field(default=None, ge=32)
    """Shrink tiles to this many pixels before the network, as the authors' search does (128)."""
    patience: int | None = Field(default=None, ge=1)
    """Stop after this many epochs without a better validation accuracy. Empty: never stop early."""
