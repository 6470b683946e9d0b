"""Settings of cSCCNet's two tile classifiers and of the rule that makes a call from them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cscc_tf.core.options.base import ModelName, Options

Aggregate = Literal["median", "mean", "p75", "p90", "max", "share_high"]
Probability = Annotated[float, Field(ge=0, le=1)]


class AreaOptions(Options):
    """The area model, which selects the region of interest (ROI)."""

    l2: float = Field(default=0.03, gt=0)
    """Ridge penalty of the `fast` recipe's area head, on standardised features."""
    steadiness: float = Field(default=3.0, ge=0)
    """Penalty on that head's logit moving when a tile is blurred or recompressed, as between scanners."""
    tiles_per_slide: int = Field(default=256, ge=1)
    """Most tiles that one slide gives the `fast` recipe's area head. Those not outlined are thinned."""
    cutoff: Probability | None = None
    """A tile is ROI at this score or above. Empty: fitted, or 0.65 with `risk.cutoffs: published`."""


class RiskOptions(Options):
    """Which model predicts risk, cSCCNet's risk model, and the call."""

    model: ModelName | None = None
    """`csccnet`, or any of `grade.model`. Empty: `csccnet` for slides with outlines, else `blend`."""
    prevalence: float | None = Field(default=None, gt=0, lt=1)
    """The prevalence at which `predict` states its probabilities. Empty: that of the training tumours."""

    l2: float = Field(default=0.1, gt=0)
    """Ridge penalty of the `fast` recipe's risk head, on standardised features."""
    steadiness: float = Field(default=3.0, ge=0)
    """Penalty on that head's logit moving when a tile is blurred or recompressed, as between scanners."""
    tiles_per_tumour: int = Field(default=500, ge=1)
    """Most tiles that one tumour gives the risk model in training."""
    area_model: bool = True
    """False trains and scores on all tissue, with no area model."""
    region: Literal["model", "outline"] = "model"
    """What selects the tiles in `predict`: the area model, or the outlines in the table's `annotation`."""
    aggregate: Aggregate = "median"
    """How a tumour's tile scores become one score."""
    cutoffs: Literal["auto", "fitted", "published"] = "auto"
    """`fitted` on out-of-fold scores, or `published`. `auto`: fitted for `fast`, published for `paper`."""
    folds: int = Field(default=5, ge=1)
    """Inner folds, for fitted cut-offs and the `paper` recipe's cross-validation, which 1 leaves out."""
    band: tuple[Probability, Probability] | Literal["auto", "none"] = "auto"
    """Borderline tile scores to set aside, such as [0.3, 0.7]. `auto` follows `risk.cutoffs`."""
    cutoff: Probability | None = None
    """A tumour is high risk above this score. Empty: fitted, or 0.2 with `risk.cutoffs: published`."""
    sensitivity: float | None = Field(default=None, gt=0, le=1)
    """Fit the cut-off to reach this sensitivity. Empty: Youden's index or, with `time`, the median."""
    screen: bool = True
    """Let studies and `predict` skip tissue with a low-resolution screen, if its own check passed."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.band, tuple) and self.band[0] > self.band[1]:
            raise ValueError("band must be [low, high]")
        if self.sensitivity is not None and (self.cutoff is not None or self.cutoffs == "published"):
            raise ValueError("sensitivity fits the cut-off, so it cannot go with a fixed or published one")
        return self
