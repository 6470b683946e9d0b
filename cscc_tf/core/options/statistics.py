"""Settings of the statistics in `compare` and `validate`, and of the files beside a report."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from cscc_tf.core.options.base import Options


class StatisticsOptions(Options):
    """What the comparison reports. The tests themselves are not settings."""

    prevalence: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()
    """Shares of a population with the outcome, for PPV and NPV. Empty: 0.02 and 0.05 for metastasis."""
    horizons: tuple[Annotated[float, Field(gt=0)], ...] = ()
    """Times for the time-dependent AUC and calibration, and for survival. Empty: survival at usual times."""
    risk_thresholds: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = ()
    """The edges of the reclassification table's bands. Empty: half and twice the odds of the event."""
    imputations: int = Field(default=20, ge=0, le=200)
    """How often missing pathology is imputed, for a sensitivity analysis. Under 2: not at all."""
    adjust: tuple[str, ...] = ()
    """Columns for one more regression, of the score together with all of them."""
    covariates: tuple[str, ...] = ()
    """Columns for the baseline table and the univariate regressions, besides the usual clinical ones."""
    subgroups: tuple[str, ...] = ()
    """Columns within whose levels the score is also assessed. Empty: sex, if the table has it."""
    matched: str | None = None
    """The column of matched sets, or `none`. Empty: matched_set, if the table has it."""
    weights: str | None = None
    """The column of sampling weights, or `none`. Empty: sampling_weight, if the table has it."""
    png: bool = False
    """Also save each plot as a 300 dpi PNG, beside its SVG."""
    xlsx: bool = False
    """Also save all tables of a report as the sheets of tables.xlsx."""

    @field_validator(
        "prevalence", "horizons", "risk_thresholds", "adjust", "covariates", "subgroups", mode="before"
    )
    @classmethod
    def _as_list(cls, value: Any) -> Any:
        if isinstance(value, str):
            return [part.strip() for part in value.split(",") if part.strip()]
        return [value] if isinstance(value, int | float) else value or ()
