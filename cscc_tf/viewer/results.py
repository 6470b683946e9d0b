"""A finished run of `predict`, `validate` or `check`, opened for reading."""

from __future__ import annotations

import json
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cohorts.errors import InputError
from cohorts.outcome import METASTASIS, Outcome
from cscc_tf.viewer.sources import COLUMNS, FORMAT, SOURCES, Row
from cscc_tf.viewer.tables import TileTable, read_rows

if TYPE_CHECKING:
    from cscc_tf.core.settings import Settings

COMMANDS = ("predict", "validate", "check")
CALL_TABLES = ("predictions.csv", "tumours.csv", "slides.csv")
# The settings that say how slides, outlines and tables were read, and where features are kept.
READ_SETTINGS = (
    *("recipe", "backbone", "pretrained", "seed", "precision"),
    *("tile", "tissue", "stain", "outlines", "table", "columns"),
)
WHAT_OPENS = "Name the --out folder of `cscc predict`, `cscc validate` or `cscc check`."


class Results:
    """The tables of a run. Nothing here is ever written."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.record = folder.absolute(), _read_json(folder / "run.json")
        self.command = str(self.record.get("command", "")).split(" ")[0]
        if self.command == "demo":
            raise InputError(f"{folder} holds two studies. Name {folder / 'risk'} or {folder / 'grade'}.")
        if self.command not in COMMANDS:
            raise InputError(f"{folder} holds the output of `cscc {self.command}`. {WHAT_OPENS}")
        if self.record.get("status") != "done":
            raise InputError(f"The run in {folder} has not finished. Wait, or run its command again.")
        self.calls = next(filter(None, (read_rows(folder / name) for name in CALL_TABLES)), [])
        """A row for each tumour (risk) or slide (grade and check), as text."""
        self.excluded = {row["slide"]: row["reason"] for row in read_rows(folder / "excluded.csv")}
        finished = (folder / "run.json").stat().st_mtime
        self.tiles, self.rejected = (
            TileTable(folder / name, finished) for name in ("tiles.csv", "rejected.csv")
        )
        has_sources = (folder / SOURCES).is_file()
        self.sources = _read_json(folder / SOURCES) if has_sources else self._implied_sources()
        if self.sources["format"] > FORMAT:
            raise InputError(f"{folder} was written by a newer cscc-tf. Upgrade cscc-tf to view it.")
        stated = self.sources["outcome"]
        self.outcome = Outcome(**stated | {"levels": tuple(stated["levels"])})
        self.slides: list[Row] = self.sources["slides"]
        self.kind = "check" if self.command == "check" else self.outcome.task
        self.selects_region = "roi_score" in self.tiles.columns
        """Whether the calls are cSCCNet's, which rest on a region of each slide."""
        self.model_hash: str | None = self.record["inputs"].get("model")
        """Of the saved model's model.json. None if the run trained its own models."""

    @cached_property
    def settings(self) -> Settings:
        """The run's `READ_SETTINGS`, as far as this version has them, and its cache if that exists."""
        from cscc_tf.core.options.base import Options
        from cscc_tf.core.settings import Settings

        stored, defaults, kept = self.record["settings"], Settings(), {}
        for name in stored.keys() & set(READ_SETTINGS):
            value, default = stored[name], getattr(defaults, name)
            if isinstance(default, Options):
                value = {key: own for key, own in value.items() if key in type(default).model_fields}
            kept[name] = value
        cache = stored.get("cache")
        return defaults.updated(kept | {"cache": cache if cache and Path(cache).is_dir() else None})

    @cached_property
    def fold_cutoffs(self) -> dict[str, dict[str, str]]:
        """A study's rows of cutoffs.csv, by fold."""
        return {row["fold"]: row for row in read_rows(self.folder / "cutoffs.csv")}

    def _implied_sources(self) -> dict[str, Any]:
        """What the tables imply, for a run of the first release, which wrote no sources.json."""
        calls, first = self.calls, next(iter(self.calls), {})
        known = {row["slide"]: row for row in calls if "slide" in row}
        outcome = METASTASIS
        if levels := tuple(name[2:] for name in first if name.startswith("p_")):
            outcome = Outcome("grade", "levels", levels)
        elif self.command != "check":
            tumours = {row["tumour_id"]: row for row in calls}
            known = {
                slide: tumours.get(tumour, {"tumour_id": tumour})
                for slide, tumour in self.tiles.tumours().items()
            }
        slides = []
        for name in dict.fromkeys([*known, *self.excluded]):
            row, stated = known.get(name, {}), known.get(name, {}).get(outcome.name)
            reference = {"0": "no", "1": "yes"}.get(stated or "") if outcome == METASTASIS else stated
            slides.append(
                {column: row.get(column) or None for column in COLUMNS}
                | {"slide": name, "path": None if name.endswith(".h5") else name, "stamp": None}
                | {"mpp": float(row["mpp"]) if row.get("mpp") else None, "eligible": True}
                | {"reference": reference if self.command == "validate" else None}
            )
        return {"format": 0, "outcome": asdict(outcome), "slides": slides}


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path.parent} has no {path.name}. {WHAT_OPENS}") from None
    except ValueError:
        content = None
    if not isinstance(content, dict):
        raise InputError(f"{path} is damaged. Copy the folder again, or repeat the run.")
    return content
