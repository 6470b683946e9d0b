"""What all model folders share: a versioned model.json, written last."""

import json
from pathlib import Path
from typing import Any

from cohorts.errors import InputError

RECORD = "model.json"


def read_record(folder: Path, kind: str | None = None, newest: int | None = None) -> dict[str, Any]:
    """A folder's model.json, which must be of this `kind` and of no later format than `newest`."""
    path = Path(folder) / RECORD
    try:
        record = json.loads(path.read_bytes())
        found, format_ = record["kind"], int(record["format"])
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{folder} is not a model: it has no {RECORD}. Name the --out folder of a finished "
            "`cscc train` or `cscc import-weights`."
        ) from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Copy the whole model folder again.") from None
    if kind not in (None, found):
        raise InputError(f"{folder} is a {found} model, and this command needs a {kind} model.")
    if newest is not None and format_ > newest:
        raise InputError(
            f"{folder} was made by a newer cscc-tf (format {format_}). Upgrade cscc-tf to use it."
        )
    return record
