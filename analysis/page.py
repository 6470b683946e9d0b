"""A report as one HTML file, which needs no script and no network."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2
from markupsafe import Markup, escape

from analysis.text import BACKTICKED


def render_page(**content: Any) -> str:
    return _TEMPLATES.get_template("report.html").render(**content)


def _prose(words: str) -> Markup:
    """Messages are written once, for the terminal and for the page. Escaping comes first."""
    return Markup(BACKTICKED.sub(r"<code>\1</code>", str(escape(words))))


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
