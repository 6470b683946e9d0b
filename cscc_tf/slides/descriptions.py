"""Two small JSON files that stand for a slide: a list of tile images, and one core of a microarray."""

import os
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, Field, ValidationError

from cscc_tf.slides.source import SlideError

TILES_SUFFIX, CORE_SUFFIX = ".tiles", ".core"


class ListedImage(BaseModel, extra="forbid"):
    file: str
    """Relative to the list."""
    x: float | None = Field(default=None, allow_inf_nan=False)
    y: float | None = Field(default=None, allow_inf_nan=False)


class TileList(BaseModel, extra="forbid"):
    """The images that make up one slide. One without `x` and `y` has the position in its name, if any."""

    images: list[ListedImage] = Field(min_length=1)


class Core(BaseModel, extra="forbid"):
    """A disc on the slide of a tissue microarray, in its level-0 pixels."""

    array: str
    """Relative to the core's file."""
    name: str = ""
    x: int = Field(ge=0)
    y: int = Field(ge=0)
    radius: int = Field(ge=1)


Description = TypeVar("Description", TileList, Core)


def read_description(path: Path, kind: type[Description]) -> Description:
    try:
        return kind.model_validate_json(path.read_text("utf-8-sig", "replace"))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()
        raise SlideError(f"{path}: it cannot be read ({cause}). Write it again with `cscc init`.") from None


def beside(description: Path, name: str) -> Path:
    """The file that a description names."""
    return Path(os.path.normpath(description.parent.resolve() / name))
