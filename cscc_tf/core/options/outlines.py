"""Settings that turn drawn outlines into tile labels."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cscc_tf.core.options.base import Options


def _as_names(value: Any) -> Any:
    """Let `--set outlines.classes=Tumor` mean a list of one, and keep a class called 1 as text."""
    names = [value] if isinstance(value, str | int) else value
    return (
        [str(name) if isinstance(name, int) else name for name in names] if isinstance(names, list) else names
    )


Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]


class OutlineOptions(Options):
    """Which drawn regions are the region of interest (ROI), and which tiles lie in it."""

    classes: Names = ()
    """The ROI classes, such as [Tumor, unclassified], or [all]. Empty: those named for tumour or a grade."""
    exclude: Names = ("negative", "exclude", "excluded", "exclusion", "exclusions", "ignore")
    """Classes that are cut out of the ROI."""
    grades: dict[str, Literal["well", "moderate", "poor"]] = {}
    """The grade of each class whose name does not say it, such as {Red: poor}. These classes are ROI."""
    overlap: float = Field(default=0.5, gt=0, le=1)
    """A tile is ROI when at least this share of it lies inside the outlines."""
    origin: Literal["auto", "bounds", "full"] = "auto"
    """Where pixel (0, 0) is: the corner of the scanned area or of the full image. `auto`: by program."""
