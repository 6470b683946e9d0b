"""The report builder. What it is given becomes one HTML page and, for a study, a manuscript pack.

::

    report = Report("Validation", subtitle="cohort.csv, four centres")
    report.answer("The score ranked tumours better than BWH stage.")
    report.fact("AUC", "0.91", "95% CI 0.85 to 0.95")
    report.warning("One centre had only 3 events.")
    report.summary.figure(simple_figure, "ranking", "The first screen's one figure.")
    section = report.section("Discrimination", "How well each predictor ranks tumours.")
    section.table(readable, "With 95% intervals.", name="auc", data=full_precision, paper="AUCs")
    section.details("By centre").table(by_centre, name="centres")
    report.section("Statistical methods", part="Methods", paper=True).paragraph("Tests are two-sided.")
    report.write(folder)

All text is escaped; in sentences, words between backticks are set as code. Tables with a name are also saved
as ``<name>.csv``, figures as ``figures/<name>.svg``. What is marked ``paper`` must name no patient or slide.
"""

from __future__ import annotations

import base64
import io
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
import pandas as pd

from analysis import text
from analysis.glossary import terms_in
from analysis.page import render_page
from analysis.workbook import write_workbook
from cohorts.files import atomic, write_csv, write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image

Part = Literal["Patients", "Results", "Checks", "Methods"]
Block = dict[str, Any]
NOTICE = "For research use only. Not a diagnosis, and not for decisions about a patient's care."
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


@dataclass(eq=False)
class Section:
    """A run of blocks under one heading. Get one from `Report.section` or `Section.details`."""

    title: str
    _attachments: _Attachments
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
            _attach(self._attachments.tables, f"{name}.csv", frame if data is None else data)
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
            _attach(self._attachments.figures, f"{name}.{suffix}", encoded)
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


class Report:
    """A first screen for a clinician, then the contents, then sections that start folded.

    The first screen holds the answers, the facts, `summary` with its one figure, the warnings, and the
    meaning of each term of `analysis.glossary` that these use.
    """

    def __init__(self, title: str, subtitle: str = "", *, png: bool = False) -> None:
        """With ``png``, figures are saved as 300 dpi PNG as well as SVG."""
        self.title, self.subtitle = title, subtitle
        self.answers: list[str] = []
        self.facts: list[tuple[str, str, str]] = []
        self.warnings: list[str] = []
        self.decisive: list[str] = []
        self.paper_warnings: list[str] = []
        self.terms: dict[str, str] = {}
        self._attachments = _Attachments(png)
        self.summary = Section("Summary", self._attachments)
        self._sections: list[Section] = []
        self._findings = self.section("The findings in full", "As a paper would state them.", paper=True)

    def answer(self, sentence: str) -> None:
        """A plain sentence for the first screen. The first one is the headline."""
        self.answers.append(sentence)

    def fact(self, label: str, value: str, note: str = "") -> None:
        """A large number on the first screen. Three or four read best."""
        self.facts.append((label, value, note))

    def warning(self, words: str, *, decisive: bool = False, paper: bool = False) -> None:
        """A limit of the answer, for the first screen. Repeats are dropped.

        A ``decisive`` one voids the answer, and stands next to it. It is in the manuscript, as is a ``paper``
        one.
        """
        if words in self.warnings:
            return
        self.warnings.insert(len(self.decisive) if decisive else len(self.warnings), words)
        self.decisive += [words] * decisive
        self.paper_warnings += [words] * (decisive or paper)

    def term(self, name: str, meaning: str) -> None:
        """Explain a term of the first screen that the glossary lacks."""
        self.terms[name] = meaning

    def finding(self, sentence: str) -> None:
        """A result in a statistician's words: folded away on the page, and in the manuscript's results."""
        self._findings.paragraph(sentence)

    @property
    def findings(self) -> list[str]:
        return [block["text"] for block in self._findings.blocks]

    def section(
        self, title: str, gist: str = "", *, part: Part = "Results", open: bool = False, paper: bool = False
    ) -> Section:
        """A section at the end of its ``part``. Unless ``open``, it is folded to its title and ``gist``.

        With ``paper``, its paragraphs and bullets are text of the manuscript.
        """
        self._sections.append(Section(title, self._attachments, gist, part, open, paper))
        return self._sections[-1]

    @property
    def sections(self) -> list[Section]:
        """Those that hold anything, in reading order."""
        return _by_part(section for section in self._sections if section.blocks)

    def numbered(self) -> list[Block]:
        """The captioned tables and figures, each given a ``label``. The manuscript's have the same there."""
        blocks = [block for section in _by_part([self.summary, *self._sections]) for block in section.walk()]
        blocks = [block for block in blocks if "paper" in block and (block["paper"] or block["caption"])]
        has_paper, counts = any(block["paper"] for block in blocks), Counter[str]()
        for block in blocks:
            series = f"{block['kind'].capitalize()} {'S' * (has_paper and not block['paper'])}"
            counts[series] += 1
            block["label"] = f"{series}{counts[series]}"
        return blocks

    def explained(self) -> dict[str, str]:
        """The terms of the first screen, with their meanings."""
        shown = [
            self.subtitle,
            *self.answers,
            *self.warnings,
            *(part for fact in self.facts for part in fact),
        ]
        for block in self.summary.blocks:
            shown += [block.get("text", ""), block.get("caption", ""), *block.get("headers", ())]
        return terms_in("\n".join(shown)) | self.terms

    def data(self, name: str, frame: pd.DataFrame) -> None:
        """Save a table as ``<name>.csv`` without showing it."""
        _attach(self._attachments.tables, f"{name}.csv", frame)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table that will be saved, by its name."""
        return {name.removesuffix(".csv"): frame for name, frame in self._attachments.tables.items()}

    def html(self) -> str:
        self.numbered()
        return render_page(report=self, notice=NOTICE, files=list(self._attachments.tables))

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


def _by_part(sections: Iterable[Section]) -> list[Section]:
    return sorted(sections, key=lambda section: get_args(Part).index(section.part))
