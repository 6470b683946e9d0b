"""What every section of the settings has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints


def _as_texts(given: Any) -> Any:
    """`a,b` is a list, and a level called 1 is text."""
    names = given.split(",") if isinstance(given, str) else given
    return [str(name).strip() for name in names] if isinstance(names, list | tuple) else [str(names)]


Names = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]

# Checked against the catalogue of models when a study chooses its method.
ModelName = Annotated[str, StringConstraints(to_lower=True)]


class Options(BaseModel):
    """An immutable group of settings that rejects unknown keys. Attribute docstrings are the manual."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)
