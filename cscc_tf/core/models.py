"""What all model folders share: a versioned model.json, written last."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from cohorts.errors import InputError
from cscc_tf.core.executor import available_threads
from cscc_tf.core.hashes import file_hash

RECORD, CLINICAL = "model.json", "clinical.json"
COPY_AGAIN = "Copy the whole model folder again."

Schema = TypeVar("Schema", bound=BaseModel)


def model_files(folder: Path) -> dict[str, Path]:
    """For `open_run`: the files that change whenever anything in a model does."""
    return {"model": folder / RECORD} | (
        {"clinical": folder / CLINICAL} if (folder / CLINICAL).exists() else {}
    )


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
        raise InputError(f"{path} is damaged. {COPY_AGAIN}") from None
    if kind not in (None, found):
        raise InputError(f"{folder} is a {found} model, and this command needs a {kind} model.")
    if newest is not None and format_ > newest:
        raise InputError(
            f"{folder} was made by a newer cscc-tf (format {format_}). Upgrade cscc-tf to use it."
        )
    return record


def verified_record(folder: Path, schema: type[Schema], kind: str, newest: int) -> Schema:
    """`read_record` as a `schema`, once every file that it lists is found whole."""
    content = read_record(folder, kind, newest)
    try:
        record = schema.model_validate(content)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(f"{folder / RECORD} is damaged at `{where}`. {COPY_AGAIN}") from None
    files = {folder / name: expected for name, expected in content.get("files", {}).items()}
    with ThreadPoolExecutor(available_threads()) as pool:
        found = pool.map(lambda path: path.is_file() and file_hash(path) == files[path], files)
    if damaged := [path for path, is_whole in zip(files, found, strict=True) if not is_whole]:
        raise InputError(f"{damaged[0]} is missing or damaged. {COPY_AGAIN}")
    return record
