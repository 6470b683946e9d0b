"""What a report is made of: sections, and the text, tables and pictures in them."""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from analysis import text

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image

Part = Literal["Patients", "Results", "Checks", "Methods"]
Block = dict[str, Any]
_MIME = {"svg": "image/svg+xml", "png": "image/png", "jpg": "image/jpeg"}
_SCREEN_PIXELS_PER_INCH = 120
_LONG_CELL = 28


@dataclass(frozen=True)
class Picture:
    """An encoded image. ``link`` is a path relative to the report; ``width`` is in screen pixels."""

    content: bytes
    kind: str
    caption: str = ""
    link: str | None = None
    width: int | None = None

    @property
    def uri(self) -> str:
        return f"data:{_MIME[self.kind]};base64,{base64.b64encode(self.content).decode()}"


def picture(
    image: Image | np.ndarray, caption: str = "", *, link: str | None = None, lossless: bool = False
) -> Picture:
    """Encode a PIL image or a uint8 array: as JPEG, or as PNG if ``lossless``."""
    from PIL import Image as pillow

    source = pillow.fromarray(image) if isinstance(image, np.ndarray) else image
    buffer = io.BytesIO()
    if lossless:
        source.save(buffer, "PNG")
    else:
        source.convert("RGB").save(buffer, "JPEG", quality=85)
    return Picture(buffer.getvalue(), "png" if lossless else "jpg", caption, link)


@dataclass(frozen=True)
class Link:
    """A table cell that links to a file; ``target`` is a path relative to the report."""

    label: str
    target: str

    def __str__(self) -> str:
        return self.label


@dataclass
class Attachments:
    """What is saved beside the page."""

    png: bool
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, bytes] = field(default_factory=dict)


def attach(files: dict[str, Any], name: str, content: Any) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(f"{name!r} is not a plain file name")
    if name in files:
        raise ValueError(f"The report already has a file named {name!r}")
    files[name] = content


def _holds_words(cells: Sequence[Any]) -> bool:
    """Columns of words align left and may wrap; columns of numbers align right."""
    blank = ("", text.MISSING, text.UNDEFINED)
    return any(str(cell) not in blank and not re.match(r"[<>+\-]?\d", str(cell)) for cell in cells)


@dataclass(eq=False)
class Section:
    """A run of blocks under one heading. Get one from `Report.section` or `Section.details`."""

    title: str
    _attachments: Attachments
    gist: str = ""
    part: Part = "Results"
    open: bool = False
    paper: bool = False
    blocks: list[Block] = field(default_factory=list)

    def walk(self) -> Iterator[Block]:
        """Every block in order, those of folded parts included."""
        for block in self.blocks:
            yield from block["section"].walk() if block["kind"] == "details" else [block]

    def _add(self, kind: str, **content: Any) -> None:
        self.blocks.append({"kind": kind, **content})

    def heading(self, words: str) -> None:
        self._add("heading", text=words)

    def paragraph(self, words: str) -> None:
        self._add("paragraph", text=words)

    def note(self, words: str) -> None:
        """Small print, such as how a figure was computed."""
        self._add("note", text=words)

    def warning(self, words: str) -> None:
        self._add("warning", text=words)

    def code(self, words: str) -> None:
        self._add("code", text=words)

    def bullets(self, items: Iterable[str]) -> None:
        self._add("bullets", entries=list(items))

    def link(self, label: str, target: str) -> None:
        """A link to a file, by its path relative to the report."""
        self._add("link", link=Link(label, target))

    def details(self, title: str, *, open: bool = False) -> Section:
        """A part that starts folded. It unfolds in print."""
        inner = Section(title, self._attachments, open=open)
        self._add("details", section=inner)
        return inner

    def table(
        self,
        frame: pd.DataFrame,
        caption: str = "",
        *,
        name: str | None = None,
        data: pd.DataFrame | None = None,
        link: str | None = None,
        max_rows: int = 200,
        note: str = "",
        paper: str = "",
    ) -> None:
        """Show ``frame`` without its index. With a ``name``, save ``data`` (default: ``frame``) as CSV.

        ``link`` points instead to a file that is saved by other means. ``note`` is a footnote. With
        ``paper``, a short title, the table is also in the manuscript.
        """
        if name is not None:
            attach(self._attachments.tables, f"{name}.csv", frame if data is None else data)
        columns = [
            [value if isinstance(value, Link) else text.cell(value) for value in column]
            for _, column in frame.head(max_rows).items()
        ]
        self._add(
            "table",
            name=name or (link and link.removesuffix(".csv")),
            caption=caption,
            note=note,
            paper=paper,
            file=f"{name}.csv" if name else link,
            headers=[str(header) for header in frame.columns],
            styles=[
                ("long" if any(len(str(cell)) > _LONG_CELL for cell in column) else "words")
                if _holds_words(column)
                else "number"
                for column in columns
            ],
            rows=list(zip(*columns, strict=True)),
            total=len(frame),
        )

    def figure(self, figure: Figure, name: str | None = None, caption: str = "", *, paper: str = "") -> None:
        """Show a matplotlib figure and, with a ``name``, save it.

        With ``paper``, a short title, it is a main figure of the manuscript. Other named ones supplement it.
        """
        from analysis.style import render

        svg = render(figure, "svg")
        saved = {"svg": svg} if name else {}
        if name and self._attachments.png:
            saved["png"] = render(figure, "png")
        for suffix, encoded in saved.items():
            attach(self._attachments.figures, f"{name}.{suffix}", encoded)
        files = [Link(suffix.upper(), f"figures/{name}.{suffix}") for suffix in saved]
        shown = Picture(svg, "svg", caption, width=round(figure.get_figwidth() * _SCREEN_PIXELS_PER_INCH))
        self._add(
            "figure", name=name, caption=caption, paper=paper, figure=figure, picture=shown, files=files
        )

    def image(self, image: Picture | Image | np.ndarray, caption: str = "") -> None:
        shown = image if isinstance(image, Picture) else picture(image, caption)
        self._add("image", picture=shown, caption=caption or shown.caption)

    def gallery(self, pictures: Iterable[Picture], caption: str = "", *, width: int = 150) -> None:
        """A grid of small images, each about ``width`` screen pixels wide."""
        self._add("gallery", pictures=list(pictures), caption=caption, width=width)
