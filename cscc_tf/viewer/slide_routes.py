"""The addresses of one slide: its geometry, its pixels, what is drawn over it, and a figure of it."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from tornado.web import HTTPError

from cohorts.readings import AIDED
from cscc_tf.viewer.handlers import Guarded

if TYPE_CHECKING:
    from cscc_tf.viewer.overlays import Drawing

THUMBNAIL = 160


class OfSlide(Guarded):
    """A slide's key is its number in the run. For a reader it is POSITION-NUMBER, which tells nothing."""

    def number(self, key: str) -> int:
        position, _, within = key.rpartition("-")
        if bool(position) != bool(self.reader):
            raise HTTPError(403)
        if not self.reader:
            slides = {int(within): int(within)} if int(within) in self.workspace.case_of else {}
        elif int(position) < len(self.reader.cases):
            slides = dict(enumerate(self.workspace.used_slides(self.reader.cases[int(position)])))
        else:
            slides = {}
        if int(within) not in slides:
            raise HTTPError(404)
        return slides[int(within)]

    def drawing(self, number: int, part: str) -> Drawing:
        from cscc_tf.viewer import overlays

        if part == "correction":
            return self.site.corrections.drawing(number)
        draw = {"model": overlays.model_drawing, "tissue": overlays.tissue_drawing}
        return draw.get(part, overlays.outline_drawing)(self.workspace, number)

    def send_image(self, content: bytes, kind: str = "jpeg") -> None:
        self.set_header("Content-Type", f"image/{kind}")
        self.write(content)


class Geometry(OfSlide):
    open_to_readers = True

    async def get(self, key: str) -> None:
        number = self.number(key)
        await self.reply(lambda: self.workspace.image(number, anew=True).geometry())


class Square(OfSlide):
    open_to_readers = True

    async def get(self, key: str, *place: str) -> None:
        number = self.number(key)
        self.send_image(
            await self.work(lambda: self.workspace.image(number).square(*map(int, place)), "pixels")
        )
        self.set_header("Cache-Control", "private, max-age=600")


class Thumbnail(OfSlide):
    async def get(self, key: str, x: str, y: str, extent: str) -> None:
        number, place = self.number(key), (int(x), int(y), int(extent), THUMBNAIL)
        self.send_image(await self.work(lambda: self.workspace.image(number).jpeg(*place), "pixels"))


class Drawn(OfSlide):
    open_to_readers = True

    async def get(self, key: str, part: str) -> None:
        number = self.number(key)
        if reader := self.reader:
            position, reading, _ = await self.work(lambda: self.site.study.step(reader))
            if part != "model" or (position, reading) != (int(key.partition("-")[0]), AIDED):
                raise HTTPError(403)
        await self.reply(
            lambda: self.drawing(number, part).as_json(), "tissue" if part == "tissue" else "data"
        )


class Figure(OfSlide):
    async def get(self, key: str) -> None:
        number, overlay, shown = (
            self.number(key),
            self.get_argument("overlay", ""),
            self.get_arguments("show"),
        )
        try:
            *box, opacity = (
                float(self.get_argument(n)) for n in ("left", "top", "right", "bottom", "opacity")
            )
        except ValueError:
            raise HTTPError(400) from None
        if not (all(map(math.isfinite, box)) and 0 <= opacity <= 1):
            raise HTTPError(400)

        def draw() -> bytes:
            from cscc_tf.viewer.figure import draw_figure

            parts = ["model", "outline", "correction"] + ["tissue"] * ("marks" in shown or overlay == "tiles")
            hidden: dict = {name: [] for name in ("marks", "lines") if name not in shown}
            drawings = [replace(self.drawing(number, part), **hidden) for part in parts]
            image = self.workspace.image(number)
            return draw_figure(image.slide, box, drawings, overlay, opacity)

        self.send_image(await self.work(draw), "png")


SLIDE, NUMBER = r"slides/((?:\d{1,9}-)?\d{1,9})", r"(\d{1,9})"
ROUTES = {
    SLIDE: Geometry,
    rf"{SLIDE}/{NUMBER}/{NUMBER}/{NUMBER}\.jpg": Square,
    rf"{SLIDE}/tile/{NUMBER}/{NUMBER}/{NUMBER}\.jpg": Thumbnail,
    rf"{SLIDE}/(model|tissue|outline|correction)": Drawn,
    rf"{SLIDE}/figure\.png": Figure,
}
