"""How tables are read, and how their tumours are staged."""

import codecs
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, field_validator, model_validator

from cscc_tf.core.options.base import Options

if TYPE_CHECKING:
    from cohorts.staging import Variants


class TableOptions(Options):
    """How the cohort table is read."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str | None = None
    """The cohort's name. A model recognises its training patients by id in any table of the same name."""
    sheet: str | None = None
    """The sheet of a workbook. Empty: the only one that holds a table."""
    encoding: str | None = None
    """Of a CSV file, such as cp1250. Empty: UTF-8, UTF-16 or Excel's Western encoding."""
    ids_per_centre: bool = False
    """True if each centre numbers its own patients. Ids then become centre:id."""
    tumour_ids_per_patient: bool = False
    """True if tumours are numbered within each patient. Tumour ids then become patient:id."""
    dates_from: str | None = None
    """The header of the starting date, such as the excision's. Other dates are then months since it."""
    date_order: Literal["dmy", "mdy"] | None = None
    """Whether 03/04/2020 starts with the day or the month. Empty: as the table's other dates show."""
    repeats: Literal["keep", "merge", "first", "last"] | None = None
    """Whether to merge the rows of one tumour. `first` and `last` merge, and say which value counts where
    the rows differ. Empty: only those of REDCap and GDC exports."""

    @field_validator("encoding")
    @classmethod
    def _exists(cls, encoding: str | None) -> str | None:
        try:
            return encoding and codecs.lookup(encoding).name
        except LookupError:
            raise ValueError("there is no such encoding") from None


class ColumnOptions(Options):
    """Where one known column is in the user's table. A header alone is short for `header: ...`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    header: str | None = None
    """The column's header in the table."""
    unit: str | None = None
    """mm, cm or um; months, years, weeks or days."""
    values: dict[str, str] = {}
    """Your codes, and what each means. An empty meaning is unknown; `competing` is a death first."""

    @model_validator(mode="before")
    @classmethod
    def _from_header(cls, entry: Any) -> Any:
        return {"header": entry} if isinstance(entry, str | int) else entry

    @field_validator("values", mode="before")
    @classmethod
    def _as_text(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {str(code): "" if meaning is None else str(meaning) for code, meaning in values.items()}


# A `columns:` line with every entry commented out reads as None.
Columns = Annotated[dict[str, ColumnOptions | None], BeforeValidator(lambda entries: entries or {})]


class StagingOptions(Options):
    """The choices that the staging systems leave open."""

    ajcc8: Literal["corrected", "first_printing"] = "corrected"
    """`first_printing` makes exactly 20 mm T2 and exactly 40 mm T3."""
    uicc8: Literal["uk", "named_nerve_only"] = "uk"
    """`uk` applies AJCC8's three criteria for perineural invasion; `named_nerve_only` is the printed text."""
    bad: Literal["all_factors", "tumour_factors"] = "all_factors"
    """`tumour_factors` leaves out margin, immune status and in-transit metastasis."""
    unreported: Literal["unknown", "absent"] = "unknown"
    """`absent` takes an empty pni, lvi, bone or similar cell as no. It can only lower a stage."""

    @property
    def variants(self) -> "Variants":
        from cohorts.staging import Variants

        return Variants(**self.model_dump())
