"""The addresses of the run: its worklist, each case, corrections, moved files and the reader study."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from tornado.web import HTTPError

from cohorts.errors import InputError
from cohorts.readings import AIDED
from cscc_tf.viewer.cases import Case
from cscc_tf.viewer.handlers import Guarded
from cscc_tf.viewer.readers import Reader
from cscc_tf.viewer.review import CORRECTED_CALLS, READERS
from cscc_tf.viewer.tables import read_rows

MAYBE_NUMBER = (int, type(None))


class Worklist(Guarded):
    async def get(self) -> None:
        await self.reply(self._content)

    def _content(self) -> dict[str, Any]:
        workspace, results = self.workspace, self.workspace.results
        corrected = {
            row.get("case"): row.get("call", "") if row.get("run") == workspace.identity else ""
            for row in read_rows(workspace.review / CORRECTED_CALLS)
        }
        return {
            "name": results.folder.name,
            "command": results.record["command"],
            "kind": results.kind,
            "outcome": asdict(results.outcome),
            "recalls": results.selects_region,
            "review": str(workspace.review),
            "cases": [case.line() | {"corrected": corrected.get(case.id)} for case in workspace.cases],
        }


class OfCase(Guarded):
    def case(self, number: str) -> Case:
        if int(number) >= len(self.workspace.cases):
            raise HTTPError(404)
        return self.workspace.cases[int(number)]


class Details(OfCase):
    async def get(self, number: str) -> None:
        case = self.case(number)
        await self.reply(lambda: self._content(case))

    def _content(self, case: Case) -> dict[str, Any]:
        workspace = self.workspace
        used, rows = workspace.used_slides(case), workspace.results.slides
        slides = [
            {"key": str(own), "name": rows[own]["slide"], "used": own in used}
            for own in sorted(case.slides, key=lambda own: own not in used)
        ]
        return asdict(case) | {"slides": slides, "cutoff": workspace.risk_cutoff(case)}


class Correction(OfCase):
    async def get(self, number: str) -> None:
        case = self.case(number)
        await self.reply(lambda: self.site.corrections.state(case))

    async def post(self, number: str) -> None:
        case, request = self.case(number), self.body()
        await self.reply(lambda: self.site.corrections.edit(case, request))


class Preparation(OfCase):
    async def post(self, number: str) -> None:
        case = self.case(number)
        await self.reply(lambda: self.site.corrections.prepare(case))


class Moved(Guarded):
    async def post(self, what: str) -> None:
        typed, locations = self.body(place=str)["place"], self.workspace.locations

        def tell() -> dict[str, Any]:
            # Windows' "Copy as path" adds the quotes.
            if not (place := typed.strip().strip('"')) or "\0" in place:
                raise InputError("Type the folder's path on the machine that runs cscc view.")
            if what == "model":
                locations.tell_model(Path(place).expanduser())
                return {}
            found = locations.tell_slides(Path(place).expanduser())
            return {"found": found, "total": len(self.workspace.results.slides)}

        await self.reply(tell)


class Readers(Guarded):
    async def get(self) -> None:
        await self.reply(self._content)

    def _content(self) -> dict[str, Any]:
        study, workspace = self.site.study, self.workspace
        plan = study.plan()
        return {
            "cases": plan and len(plan.cases),
            "seed": plan.seed if plan else workspace.results.record.get("seed", 0),
            "readers": list(study.progress().items()),
            "file": str(workspace.review / READERS),
        }

    async def post(self) -> None:
        asked = self.body(name=str, count=MAYBE_NUMBER, seed=MAYBE_NUMBER, among=list)
        plan = asked.get("count"), asked.get("seed"), list(map(str, asked["among"]))
        reader = await self.work(lambda: self.site.study.enrol(asked["name"], *plan))
        self.write({"token": self.site.admit(reader)})


class Reading(Guarded):
    """A reader's next step. It holds no id or outcome, and no call before the blind answer."""

    open_to_readers = True

    @property
    def who(self) -> Reader:
        if not self.reader:
            raise HTTPError(403)
        return self.reader

    async def get(self) -> None:
        await self.reply(self._step)

    async def post(self) -> None:
        fields: dict[str, Any] = {
            "position": int,
            "reading": str,
            "choice": str,
            "seconds": (int, float),
            "note": str,
        }
        asked, reader = self.body(**fields), self.who
        await self.work(lambda: self.site.study.answer(reader, *(asked[name] for name in fields)))
        await self.reply(self._step)

    def _step(self) -> dict[str, Any]:
        reader, study, workspace = self.who, self.site.study, self.workspace
        position, reading, blind_choice = study.step(reader)
        step = {"reader": reader.name, "position": position, "total": len(reader.cases), "reading": reading}
        if position == len(reader.cases):
            return step
        case = reader.cases[position]
        step |= {"choices": study.choices, "kind": workspace.results.kind}
        step |= {"outcome": workspace.results.outcome.name}
        step["slides"] = [f"{position}-{number}" for number in range(len(workspace.used_slides(case)))]
        if reading == AIDED:
            model = {"call": case.call, "score": case.score, "probabilities": case.probabilities}
            step |= {"blind": blind_choice, "model": model | {"cutoff": workspace.risk_cutoff(case)}}
        return step


ROUTES = {
    "run": Worklist,
    r"cases/(\d{1,9})": Details,
    r"cases/(\d{1,9})/correction": Correction,
    r"cases/(\d{1,9})/preparation": Preparation,
    "moved/(slides|model)": Moved,
    "readers": Readers,
    "reading": Reading,
}
