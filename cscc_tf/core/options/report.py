"""Settings of the heatmaps and the per-tumour pages."""

from typing import Literal

from pydantic import Field

from cscc_tf.core.options.base import Options


class ReportOptions(Options):
    """How scores are drawn over slides. Nothing here changes a result."""

    heatmap: Literal["raw", "percentile", "binary", "extremes"] = "raw"
    """Scores as they are, ranked within the slide, split at a cut-off, or without the borderline ones."""
    binary_cutoff: float = Field(default=0.6, ge=0, le=1)
    """Where `binary` splits risk scores. Area scores are split at the area model's own cut-off."""
    opacity: float = Field(default=0.6, gt=0, le=1)
    """Opacity of the colours over the slide."""
    blur: float = Field(default=0, ge=0, le=10)
    """Gaussian smoothing of the heatmap, in tile widths."""
    heatmap_pixels: int = Field(default=720, ge=360, le=4096)
    """The longer side of a heatmap."""
    top_tiles: int = Field(default=10, ge=0, le=100)
    """How many of a tumour's highest- and of its lowest-scoring tiles are shown and exported."""
    inline_tumours: int = Field(default=30, ge=0)
    """Most tumours shown in report.html itself. Every tumour also has a page of its own."""
    manuscript: bool = True
    """Whether `validate` and `compare` write manuscript/: a Word file, and each figure as PDF and TIFF."""
    qupath_origin: Literal["bounds", "full"] = "bounds"
    """Where exported GeoJSON starts. `full` is for slides added to QuPath with `--no-crop`."""
