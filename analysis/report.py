"""The report builder: one HTML file that opens offline and prints well.

::

    report = Report("Validation", subtitle="cohort.csv, four centres")
    report.answer("The score ranked tumours better than BWH stage.")
    report.fact("AUC", "0.91", "95% CI 0.85 to 0.95")
    section = report.section("Discrimination")
    section.figure(roc_figure, "roc", "ROC curves.")
    section.table(readable, "AUC of each predictor.", name="auc", data=full_precision)
    section.details("By centre").table(by_centre, name="centres")
    report.write(folder)

All text is escaped; in sentences, words between backticks are set as code. Tables with a name are also saved
as ``<name>.csv``, figures as ``figures/<name>.svg``.
"""

from __future__ import annotations

import base64
import io
import re
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup, escape

from analysis import text
from analysis.workbook import write_workbook
from cohorts.files import atomic, write_csv, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image

NOTICE = "For research use only. Not a diagnosis, and not for decisions about a patient's care."
_MIME = {"svg": "image/svg+xml", "png": "image/png", "jpg": "image/jpeg"}
_SCREEN_PIXELS_PER_INCH = 112
_LONG_CELL = 28
# Only whole words, so that a backtick within an id or within a quoted value stays as it was typed.
_BACKTICKED = re.compile(r"(?<![^\s(])`([^`]+)`(?!\w)")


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
class _Attachments:
    """What is saved beside the page."""

    png: bool
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    figures: dict[str, bytes] = field(default_factory=dict)


def _attach(files: dict[str, Any], name: str, content: Any) -> None:
    if not re.fullmatch(r"\w[\w.-]*", name):
        raise ValueError(f"{name!r} is not a plain file name")
    if name in files:
        raise ValueError(f"The report already has a file named {name!r}")
    files[name] = content


def _holds_words(cells: Sequence[Any]) -> bool:
    """Columns of words align left and may wrap; columns of numbers align right."""
    blank = ("", text.MISSING, text.UNDEFINED)
    return any(str(cell) not in blank and not re.match(r"[<>+\-]?\d", str(cell)) for cell in cells)


class Section:
    """A run of blocks under one heading. Get one from `Report.section` or `Section.details`."""

    def __init__(self, title: str, attachments: _Attachments) -> None:
        self.title = title
        self.blocks: list[dict[str, Any]] = []
        self._attachments = attachments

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
        inner = Section(title, self._attachments)
        self._add("details", section=inner, open=open)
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
    ) -> None:
        """Show ``frame`` without its index. With a ``name``, save ``data`` (default: ``frame``) as CSV.

        ``link`` points instead to a file that is saved by other means.
        """
        if name is not None:
            _attach(self._attachments.tables, f"{name}.csv", frame if data is None else data)
        columns = [
            [value if isinstance(value, Link) else text.cell(value) for value in column]
            for _, column in frame.head(max_rows).items()
        ]
        self._add(
            "table",
            caption=caption,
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

    def figure(
        self, figure: Figure, name: str | None = None, caption: str = "", *, raster: bool = False
    ) -> None:
        """Show a matplotlib figure and, with a ``name``, save it. Use ``raster`` if it holds a photograph."""
        from analysis.style import render

        kind = "png" if raster else "svg"
        content = render(figure, kind, dpi=150 if raster else 300)
        saved = {kind: content} if name else {}
        if name and self._attachments.png and not raster:
            saved["png"] = render(figure, "png")
        for suffix, encoded in saved.items():
            _attach(self._attachments.figures, f"{name}.{suffix}", encoded)
        width = round(figure.get_figwidth() * _SCREEN_PIXELS_PER_INCH)
        files = [Link(suffix.upper(), f"figures/{name}.{suffix}") for suffix in saved]
        self._add("figure", picture=Picture(content, kind, caption, width=width), files=files)

    def image(self, image: Picture | Image | np.ndarray, caption: str = "") -> None:
        shown = image if isinstance(image, Picture) else picture(image, caption)
        self._add("image", picture=shown, caption=caption or shown.caption)

    def gallery(self, pictures: Iterable[Picture], caption: str = "", *, width: int = 150) -> None:
        """A grid of small images, each about ``width`` screen pixels wide."""
        self._add("gallery", pictures=list(pictures), caption=caption, width=width)


class Report:
    """A first screen (answers, facts, warnings, then `summary`), the contents, and the sections."""

    def __init__(self, title: str, subtitle: str = "", *, png: bool = False) -> None:
        """With ``png``, figures are saved as 300 dpi PNG as well as SVG."""
        self.title, self.subtitle = title, subtitle
        self.answers: list[str] = []
        self.facts: list[tuple[str, str, str]] = []
        self.warnings: list[str] = []
        self.sections: list[Section] = []
        self._attachments = _Attachments(png)
        self.summary = Section("Summary", self._attachments)

    def answer(self, sentence: str) -> None:
        """A plain sentence for the first screen. The first one is the headline."""
        self.answers.append(sentence)

    def fact(self, label: str, value: str, note: str = "") -> None:
        """A large number on the first screen. Three to five read best."""
        self.facts.append((label, value, note))

    def warning(self, words: str) -> None:
        """A caution on the first screen. Repeats are dropped."""
        if words not in self.warnings:
            self.warnings.append(words)

    def section(self, title: str) -> Section:
        self.sections.append(Section(title, self._attachments))
        return self.sections[-1]

    def data(self, name: str, frame: pd.DataFrame) -> None:
        """Save a table as ``<name>.csv`` without showing it."""
        _attach(self._attachments.tables, f"{name}.csv", frame)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table that will be saved, by its name."""
        return {name.removesuffix(".csv"): frame for name, frame in self._attachments.tables.items()}

    def html(self) -> str:
        return _TEMPLATES.get_template("report.html").render(
            report=self,
            sections=[section for section in self.sections if section.blocks],
            notice=NOTICE,
            files=list(self._attachments.tables),
        )

    def write(
        self, folder: Path, *, xlsx: bool = False, filename: str = "report.html", written: Container[str] = ()
    ) -> Path:
        """Write the tables not already `written`, the figures and last the page, whose path is returned."""
        folder = Path(folder)
        for name, frame in self.tables.items():
            if name not in written:
                write_csv(frame, folder / f"{name}.csv")
        if xlsx and self.tables:
            write_workbook(self.tables, folder / "tables.xlsx")
        for name, content in self._attachments.figures.items():
            with atomic(folder / "figures" / name) as temporary:
                temporary.write_bytes(content)
        write_text(folder / filename, self.html())
        return folder / filename


def _prose(words: str) -> Markup:
    """Messages are written once, for the terminal and for the page. Escaping comes first."""
    return Markup(_BACKTICKED.sub(r"<code>\1</code>", str(escape(words))))


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
# The "./" and the quoting keep a file name from being read as a scheme, a host or a fragment.
_TEMPLATES.filters["href"] = lambda target: "./" + quote(str(target))
_TEMPLATES.filters["prose"] = _prose
_TEMPLATES.tests["link"] = lambda value: isinstance(value, Link)
