"""Everything that decides which tiles a slide gives and what they look like."""

from typing import Self

from pydantic import Field, model_validator

from cscc_tf.core.options.base import Options
from cscc_tf.core.options.slides import StainMethod, StainScope, TileOptions, TissueOptions
from cscc_tf.core.settings import Settings
from cscc_tf.slides.stain import DEFAULT_REFERENCES, fit_reference

RISK_TILE_SIZE = 512
MIN_GRADIENT_ENTROPY = 3.0


class StainSpec(Options):
    """A normalisation, with its target as numbers: it needs no file to be repeated."""

    method: StainMethod = "macenko"
    scope: StainScope = "slide"
    reference: tuple[float, ...] | None = None
    """None: the method's default reference."""
    require_he: bool = True

    @model_validator(mode="after")
    def _reference_fits_method(self) -> Self:
        if len(self.target) != len(DEFAULT_REFERENCES[self.method]):
            raise ValueError(f"the stain reference is not one for {self.method}")
        return self

    @property
    def target(self) -> tuple[float, ...]:
        return DEFAULT_REFERENCES[self.method] if self.reference is None else self.reference


class TileSpec(Options):
    """Saved with a model, and part of the key of every cached feature."""

    size: int = Field(default=RISK_TILE_SIZE, ge=16, le=4096)
    mpp: float = Field(default=TileOptions().mpp, gt=0)
    tissue: TissueOptions = TissueOptions()
    stain: StainSpec = StainSpec()
    max_lost: float = TileOptions().max_lost

    @classmethod
    def of(
        cls,
        settings: Settings,
        size: int = RISK_TILE_SIZE,
        method: StainMethod = "macenko",
        scope: StainScope = "slide",
        *,
        reject_flat: bool = False,
    ) -> "TileSpec":
        """The arguments are the caller's defaults, which settings override. Grading rejects flat tiles."""
        stain, tissue = settings.stain, settings.tissue
        method = stain.method or method
        if tissue.min_entropy is None:
            tissue = tissue.model_copy(update={"min_entropy": MIN_GRADIENT_ENTROPY if reject_flat else 0.0})
        image = None if method == "none" else stain.reference
        return cls(
            size=settings.tile.size or size,
            mpp=settings.tile.mpp,
            max_lost=settings.tile.max_lost,
            tissue=tissue,
            stain=StainSpec(
                method=method,
                scope="slide" if method == "none" else stain.scope or scope,
                reference=fit_reference(method, image) if image else DEFAULT_REFERENCES[method],
                require_he=stain.require_he,
            ),
        )
