"""Settings for cutting slides into tiles: geometry, tissue and stain."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from cscc_tf.core.options.base import Options

StainMethod = Literal["macenko", "vahadane", "reinhard", "none"]
StainScope = Literal["slide", "tile"]


class TileOptions(Options):
    """The square tiles that a slide is cut into."""

    size: int | None = Field(default=None, ge=16, le=4096)
    """Pixels per side. Empty: 512 for risk, 448 for grade."""
    mpp: float = Field(default=0.5, ge=0.1, le=8)
    """Microns per tile pixel. 0.5 is 20x."""
    max_lost: float = Field(default=0.1, ge=0, lt=1)
    """A slide is excluded when more than this share of its tiles cannot be read or normalised."""


class TissueOptions(Options):
    """Which tiles count as tissue."""

    min_share: float = Field(default=0.5, gt=0, le=1)
    """The share of a tile that must be tissue."""
    min_saturation: int = Field(default=8, ge=1, le=254)
    """Tissue is more saturated than this, out of 255, once the colour of the glass is removed."""
    reject_pen: bool = True
    """Leave out tiles under marker pen."""
    reject_blur: bool = True
    """Leave out tiles that are far out of focus."""
    min_entropy: float | None = Field(default=None, ge=0, le=8)
    """Leave out flat tiles, whose gradient has fewer bits of entropy. Empty: 3 for grade, 0 for risk."""


class StainOptions(Options):
    """Colour normalisation."""

    method: StainMethod | None = None
    """`vahadane` and `reinhard` need the `stains` extra. Empty: `macenko` for risk, `none` for grade."""
    scope: StainScope | None = None
    """Estimate the stain once per `slide` or for every `tile`. Empty: `tile` in the paper recipe."""
    reference: Path | None = None
    """An image of H&E tissue whose colours are the target. Empty: those of the cSCCNet authors' tile."""
    require_he: bool = True
    """Exclude slides that do not look like H&E, such as immunohistochemistry."""
