"""All that one server shows: a run, its cases and its slides. Heavy libraries load when they are needed."""

from __future__ import annotations

import gc
import hashlib
import threading
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import pandas as pd
from cachetools import LRUCache

from cohorts.errors import InputError
from cscc_tf.slides.source import SlideSource
from cscc_tf.viewer.cases import Case, list_cases
from cscc_tf.viewer.images import SlideImage
from cscc_tf.viewer.locating import Locations
from cscc_tf.viewer.results import Results
from cscc_tf.viewer.sources import model_facts

if TYPE_CHECKING:
    from cscc_tf.methods.base import SavedModel
    from cscc_tf.methods.cscc_net.aggregate import Cutoffs
    from cscc_tf.networks.survey import SurveyedSlide
    from cscc_tf.slides.spec import TileSpec

OPEN_SLIDES = 4


class Workspace:
    """A run and its `review` folder, which takes all that the viewer writes. Threads may share it."""

    def __init__(self, folder: Path, review: Path | None = None) -> None:
        self.results = Results(folder)
        self.review = (review or folder / "review").absolute()
        self.cases = list_cases(self.results)
        self.locations = Locations(self.results, self.review)
        self.case_of = {number: case for case in self.cases for number in case.slides}
        self._open, self._lock = LRUCache[int, SlideImage](OPEN_SLIDES), threading.Lock()
        self._opened = 0
        self._surveying = threading.Lock()

    @cached_property
    def identity(self) -> str:
        """Changes when another run, with other calls, replaces this one."""
        calls = [(case.id, case.call, case.score and round(case.score, 6)) for case in self.cases]
        return hashlib.sha256(ascii(calls).encode()).hexdigest()[:16]

    def source(self, number: int) -> SlideSource:
        row = self.locations.slide(number)
        return SlideSource(row["path"], row["mpp"])

    def image(self, number: int, *, anew: bool = False) -> SlideImage:
        """An open slide. Unless it is wanted `anew`, one that is open is not looked for on the disk again."""
        with self._lock:
            image = self._open.get(number)
        source = self.source(number) if anew or image is None else image.source
        if image is None or image.source != source:
            image = SlideImage(source)
            with self._lock:
                self._open[number] = image
                self._opened += 1
            # A closed TIFF leaves megabytes of block offsets in cycles, which Python is slow to look for.
            if self._opened % OPEN_SLIDES == 0:
                gc.collect()
        return image

    def tiles(self, number: int) -> pd.DataFrame:
        """The slide's rows of tiles.csv."""
        return self.results.tiles.of(self.results.slides[number]["slide"], self.case_of[number].fold)

    @cached_property
    def model(self) -> SavedModel:
        """The saved model that made the calls. Raises NotFound until its folder is known."""
        from cscc_tf.methods.registry import load_model

        return load_model(self.locations.model())

    @cached_property
    def spec(self) -> TileSpec | None:
        """How the run cut tiles. None if it read ready-made bags."""
        from cscc_tf.slides.spec import TileSpec

        results = self.results
        if "tiles" in results.sources or results.model_hash:
            stated = self._model_fact("tiles")
            return stated and TileSpec.model_validate(stated)
        from cscc_tf.methods.bags import data as bags
        from cscc_tf.methods.cscc_net import data as cscc_net

        task = results.record["inputs"].get("task", results.outcome.task)
        return (cscc_net if task == "risk" else bags).tile_spec(results.settings)

    def survey(self, number: int) -> SurveyedSlide:
        """The slide's tiles, kept and rejected, from the cache or found again. Raises SlideError."""
        from cscc_tf.networks.survey import survey_slide

        if self.spec is None:
            raise InputError("The run read ready-made features, and did not look for tissue.")
        # One at a time: the search for tissue takes more memory than all else here.
        with self._surveying:
            found = survey_slide(self.source(number), self.spec, self.results.settings)
        if isinstance(found, InputError):
            raise found
        return found

    def cutoffs(self, case: Case) -> Cutoffs:
        """The rule that made a call of cSCCNet. Raises NotFound if only a model that has moved knows it."""
        from cscc_tf.methods.cscc_net.aggregate import Cutoffs

        row = self.results.fold_cutoffs.get(case.fold) or self._model_fact("cutoffs")
        return Cutoffs.of_row(
            SimpleNamespace(**{name: None if cell == "" else cell for name, cell in row.items()})
        )

    def risk_cutoff(self, case: Case) -> float | None:
        """The score above which the case is high risk, if it is known."""
        rule = self.results.sources.get("cutoffs") or {}
        return case.numbers.get("cutoff", rule.get("risk_cutoff"))

    def has_slide(self, case: Case) -> bool:
        """Whether the case has a slide, and every slide that was scored can be found."""
        used = self.used_slides(case)
        return bool(used) and all(self.locations.row(number)["path"] for number in used)

    def used_slides(self, case: Case) -> list[int]:
        """The slides behind the case's call. A study may have scored one that it could not learn from."""
        rows, excluded = self.results.slides, self.results.excluded
        counts = [n for n in case.slides if rows[n]["eligible"] or self.results.kind != "risk"]
        return [
            number for number in counts if rows[number]["slide"] not in excluded or len(self.tiles(number))
        ]

    def _model_fact(self, name: str) -> Any:
        sources = self.results.sources
        return sources[name] if name in sources else model_facts(self.model)[name]
