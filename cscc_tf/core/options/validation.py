"""Settings of `cscc validate` and `cscc ablate`."""

from typing import Any

from pydantic import ConfigDict, Field, PositiveInt, field_validator

from cscc_tf.core.options.base import Options


class ValidationOptions(Options):
    """How patients are split in a study, and what its report shows."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    folds: int = Field(default=5, ge=2)
    """Folds of `--split kfold`, and of the local cut-off with `--model`."""
    test_share: float = Field(default=0.2, gt=0, lt=1)
    """Share of patients that `--split holdout` keeps for the test."""
    validation_share: float = Field(default=0.2, gt=0, lt=1)
    """Share of a fold's training patients that chooses the epoch, where a network is trained by epochs."""
    reference_from: str | None = None
    """The patient id that the `stain.reference` image comes from, or `outside` if from none of the cohort."""
    against: tuple[str, ...] = ()
    """Columns to compare the risk score with besides the stages, such as a gene-expression score."""
    misclassified: int = Field(default=8, ge=0)
    """Most wrongly called tumours to show with heatmaps in the report. All are listed."""
    examples: int = Field(default=1, ge=0)
    """Correctly called tumours of each outcome to show with heatmaps."""
    tile_sizes: tuple[PositiveInt, ...] | None = None
    """Tile sizes that `cscc ablate risk` compares, in pixels. Empty: half of `tile.size`."""
    backbones: tuple[str, ...] = ("hf://timm/resnet18.a1_in1k",)
    """Backbones that `cscc ablate risk` compares with `backbone`."""

    @field_validator("against", "tile_sizes", "backbones", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str | int) else value
