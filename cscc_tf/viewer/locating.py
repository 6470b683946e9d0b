"""Finding a run's slides, outlines and model, also after they have moved."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from cohorts.errors import InputError
from cohorts.files import write_json
from cohorts.ledger import file_hash
from cscc_tf.viewer.results import Results
from cscc_tf.viewer.sources import Row, file_stamp, source_rows

LOCATIONS = "locations.json"


class NotFound(InputError):
    """The user can say where `what` lies now: the "slides" or the "model"."""

    def __init__(self, what: str, message: str) -> None:
        super().__init__(message)
        self.what = what


class Locations:
    """Where the run's files are now. What the user says of that is kept in the review folder."""

    def __init__(self, results: Results, review: Path) -> None:
        self._results, self._file = results, review / LOCATIONS
        self._told: dict = {"slides": {}, "model": None}
        with suppress(OSError, ValueError):
            self._told |= json.loads(self._file.read_bytes())
        self._verified: dict[int, tuple[Path, list[int] | None]] = {}

    def row(self, number: int) -> Row:
        """A slide's row as far as it is known, with a `path` and an outline that exist, or None."""
        row = self._results.slides[number]
        row = row | self._told["slides"].get(row["slide"], {})
        return row | {name: next(self._places(row[name]), None) for name in ("path", "annotation_path")}

    def slide(self, number: int) -> Row:
        """The row of a slide that is at hand, and is the scan that the run read."""
        row, recorded = self.row(number), self._results.slides[number]
        if not (path := row["path"]):
            if not recorded["path"]:
                raise InputError("The run read ready-made features, and knows of no slide for them.")
            raise NotFound("slides", f"The slide is no longer at {recorded['path']}.")
        stamp = file_stamp(path)
        if (
            recorded["fingerprint"]
            and stamp != recorded["stamp"]
            and self._verified.get(number) != (path, stamp)
        ):
            from cscc_tf.slides.fingerprint import fingerprint

            if fingerprint(path, self._results.settings.cache_folder) != recorded["fingerprint"]:
                raise NotFound("slides", f"{path} is not the scan that the run read: its image differs.")
            self._verified[number] = path, stamp
        return row

    def model(self) -> Path:
        """The folder of the saved model that made the calls."""
        for place in (self._told["model"], self._results.sources.get("model")):
            for folder in self._places(place):
                if self._is_the_model(folder):
                    return folder
        raise NotFound("model", "This needs the model that made the calls, and its folder is not known.")

    def tell_model(self, folder: Path) -> None:
        if not self._is_the_model(folder):
            raise InputError(f"{folder} is not the model that made these calls. Name that model's folder.")
        self._keep({"model": str(folder.absolute())})

    def tell_slides(self, place: Path) -> int:
        """Look for the slides in a folder and below it, or in a cohort table. Returns how many are there."""
        found = self._in_table(place) if place.is_file() else self._in_folder(place.absolute())
        if not found:
            example = next((row["slide"] for row in self._results.slides), "")
            raise InputError(f"{place} has none of the run's slides, such as {example}. Name their folder.")
        self._keep({"slides": self._told["slides"] | found})
        return len(found)

    def _keep(self, told: dict) -> None:
        self._told = self._told | told
        with suppress(OSError):  # In a folder that cannot be written, this lasts until the server stops.
            write_json(self._file, self._told)

    def _is_the_model(self, folder: Path) -> bool:
        record = folder / "model.json"
        return record.is_file() and file_hash(record) == self._results.model_hash

    def _places(self, recorded: str | None) -> Iterator[Path]:
        """Where a recorded path exists: as it was, or moved together with the run's folder."""
        if not recorded:
            return
        folder, was = self._results.folder, self._results.sources.get("folder")
        places = [Path(recorded).absolute()]
        with suppress(ValueError):  # on another drive
            relative = os.path.relpath(recorded, was) if was else Path("..", recorded)
            places.append(Path(os.path.normpath(folder / relative)))
        yield from filter(os.path.exists, places)

    def _in_folder(self, folder: Path) -> dict[str, Row]:
        """Of several files with a slide's name, it is the one whose path ends most like the slide's."""
        from cscc_tf.intake.finding import find_files
        from cscc_tf.slides.images import IMAGE_SUFFIXES

        # A Windows path splits at either slash.
        wanted = {row["slide"]: PureWindowsPath(row["path"]) for row in self._results.slides if row["path"]}
        names = {path.name for path in wanted.values()}
        files = find_files(folder, IMAGE_SUFFIXES | {path.suffix.lower() for path in wanted.values()}).files
        ending, found = defaultdict(list), {}
        # The folder of a slide's cut tiles is the slide.
        for path in {folder / own for file in files for own in (file, *file.parents)}:
            for count in range(1, len(path.parts)) if path.name in names else ():
                ending[path.parts[-count:]].append(path)
        for name, was in wanted.items():
            alike = (ending.get(was.parts[start:]) for start in range(len(was.parts)))
            if len(best := next(filter(None, alike), [])) == 1:
                found[name] = {"path": str(best[0])}
        return found

    def _in_table(self, table: Path) -> dict[str, Row]:
        """A table also gives the scale and outline of each slide, which the first release did not record."""
        from cohorts.cases import Cohort

        results, kept = self._results, ("path", "annotation_path", "mpp")
        cohort, _ = Cohort.inspect(table, results.outcome, None, (), **results.settings.layout)
        names = {row["slide"] for row in results.slides}
        return {
            row["slide"]: {name: row[name] for name in kept if row[name]}
            for row in source_rows(cohort)
            if row["slide"] in names and row["stamp"]
        }
