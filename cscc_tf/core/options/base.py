"""What every section of the settings has in common."""

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """An immutable group of settings that rejects unknown keys. Attribute docstrings are the manual."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)
