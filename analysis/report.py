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

from collections import Counter
from collections.abc import Container, Iterable
from pathlib import Path
from typing import get_args

import pandas as pd

from analysis.blocks import Attachments, Block, Link, Part, Picture, Section, attach, picture
from analysis.glossary import terms_in
from analysis.page import render_page
from analysis.workbook import write_workbook
from cohorts.files import atomic, write_csv, write_text

__all__ = ["Link", "Picture", "Report", "Section", "picture"]

NOTICE = "For research use only. Not a diagnosis, and not for decisions about a patient's care."


class Report:
    """A first screen for a clinician, then the contents, then sections that start folded.

    The first screen holds the answers, the facts, `summary` with its one figure, the warnings, and the
    meaning of each term of `analysis.glossary` that these use.
    """

    WORD_FILE = "manuscript/manuscript.docx"

    def __init__(self, title: str, subtitle: str = "", *, png: bool = False, pack: bool = False) -> None:
        """``png`` also saves figures as 300 dpi PNG. ``pack`` asks for the manuscript pack."""
        self._pack = pack
        self.appendices: list[Section] = []  # their tables end the manuscript
        self.title, self.subtitle = title, subtitle
        self.answers: list[str] = []
        self.facts: list[tuple[str, str, str]] = []
        self.warnings: list[str] = []
        self.decisive: list[str] = []
        self.paper_warnings: list[str] = []
        self.terms: dict[str, str] = {}
        self._attachments = Attachments(png)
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

    @property
    def has_pack(self) -> bool:
        return self._pack and any(section.paper for section in self.sections)

    def packed_figures(self) -> list[Block]:
        """The figures of the manuscript pack, each given its ``pack_files``."""
        figures = [b for b in self.numbered() if self.has_pack and b["kind"] == "figure" and b["name"]]
        for block in figures:
            stem = f"manuscript/{block['label'].replace(' ', '_')}"
            block["pack_files"] = [Link(kind, f"{stem}.{kind.lower()}") for kind in ("PDF", "TIFF")]
        return figures

    def explained(self) -> dict[str, str]:
        """The terms of the first screen, with their meanings."""
        shown = [
            self.title,
            self.subtitle,
            *self.answers,
            *self.warnings,
            *(part for fact in self.facts for part in fact),
        ]
        for block in self.summary.blocks:
            shown += [block.get("text", ""), block.get("caption", ""), *block.get("headers", ())]
            for axes in block["figure"].axes if "figure" in block else ():
                shown += [label.get_text() for label in axes.get_yticklabels()]
        return self.terms | terms_in("\n".join(shown))

    def data(self, name: str, frame: pd.DataFrame) -> None:
        """Save a table as ``<name>.csv`` without showing it."""
        attach(self._attachments.tables, f"{name}.csv", frame)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table that will be saved, by its name."""
        return {name.removesuffix(".csv"): frame for name, frame in self._attachments.tables.items()}

    def html(self) -> str:
        self.packed_figures()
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
        if self.has_pack:
            from analysis.manuscript.pack import write_pack

            write_pack(self, folder)
        write_text(folder / filename, self.html())
        return folder / filename


def _by_part(sections: Iterable[Section]) -> list[Section]:
    return sorted(sections, key=lambda section: get_args(Part).index(section.part))
