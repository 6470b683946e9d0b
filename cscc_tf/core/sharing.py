"""Keeps ids and paths out of a folder that is passed on to others, such as a model's."""

import errno
from itertools import chain, count
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.files import write_csv
from cohorts.ledger import file_hash
from cscc_tf.core.settings import PLACEMENT, Settings

# These name a patient, a cohort or a place. A setting whose type is Path is withheld too.
PRIVATE = (*PLACEMENT, "validation.reference_from", "table.name", "table.sheet", "tune.space")
WITHHELD = "(withheld)"


def shareable_settings(settings: Settings) -> dict[str, Any]:
    """The settings as JSON, without the private ones. A backbone on disk keeps only its own name."""

    def withhold(section: dict[str, Any], typed: dict[str, Any], prefix: str) -> None:
        for name, value in section.items():
            if value is not None and (f"{prefix}{name}" in PRIVATE or isinstance(typed.get(name), Path)):
                section[name] = WITHHELD
            elif isinstance(value, dict):
                withhold(value, typed.get(name, {}), f"{prefix}{name}.")

    withhold(values := settings.model_dump(mode="json"), settings.model_dump(), "")
    values["backbone"] = without_folders(settings.backbone)
    values["validation"]["backbones"] = list(map(without_folders, settings.validation.backbones))
    return values


def without_folders(backbone: str) -> str:
    """The last part of a path. A name on a model hub stays whole."""
    return backbone if "://" in backbone else Path(backbone).name


def beside(folder: Path, ending: str) -> Path:
    """A path next to `folder` that starts with its name."""
    folder = folder.resolve()
    return folder.with_name(f"{folder.name}.{ending}")


def write_excluded(
    excluded: pd.DataFrame, folder: Path, earlier_hash: str | None, cache: Path
) -> Path | None:
    """Write the unusable slides, if any, to FOLDER.excluded.csv, or into the cache if that is not allowed.

    The file with `earlier_hash`, which the folder's last run wrote, is removed. No other file is replaced.
    """
    endings = chain(["excluded.csv"], (f"excluded-{number}.csv" for number in count(2)))
    paths = (beside(folder, ending) for ending in endings)
    path = next(
        path for path in paths if not path.exists() or (path.is_file() and file_hash(path) == earlier_hash)
    )
    if path.exists():
        path.unlink()
    if excluded.empty:
        return None
    try:
        write_csv(excluded, path)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EROFS):
            raise
        write_csv(excluded, path := cache / "excluded" / path.name)
    return path
