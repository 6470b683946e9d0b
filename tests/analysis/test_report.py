import math
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from analysis import text
from analysis.report import NOTICE, Link, Report, picture
from analysis.style import new_figure, styled

ODD = '<b>"$\\frac$'


@styled
def plot():
    figure, axes = new_figure(2, 1)
    axes.set_title(ODD)
    return figure


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    report = Report(ODD, ODD, png=True)
    report.answer(ODD)
    report.fact(ODD, ODD, ODD)
    report.warning(ODD)
    section = report.section(ODD)
    for add in (section.heading, section.paragraph, section.note, section.warning, section.code):
        add(ODD)
    table = pd.DataFrame({ODD: ["=1+1", "007", None], "x": [1 / 3, math.inf, math.nan]})
    section.table(table, ODD, name="ids", max_rows=2)
    section.table(pd.DataFrame({"page": [Link(ODD, "tumours/a #1.html")]}))
    section.figure(plot(), "plot", ODD)
    section.details(ODD).gallery([picture(np.zeros((4, 4, 3), np.uint8), ODD, link="a:b.png")], ODD)
    report.section("Empty")
    report.section("Last").bullets([ODD])
    return report.write(tmp_path_factory.mktemp("report"), xlsx=True).parent


def test_the_page_is_escaped_and_stands_alone(folder):
    page = (folder / "report.html").read_text()
    assert ODD not in page and page.count("&lt;b&gt;") > 15
    assert page.count(NOTICE.split(".")[0]) == 1
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]*)"', page))
    links = re.findall(r'href="([^"]*)"', page)
    assert {"./tumours/a%20%231.html", "./a%3Ab.png", "#s2"} <= set(links)
    assert all(link.startswith(("./", "#")) for link in links)
    assert "Empty" not in page and "The first 2 of 3 rows" in page


def test_tables_and_figures_are_saved_in_full_with_text_as_text(folder):
    assert (folder / "ids.csv").read_text().splitlines()[1:] == [f"'=1+1,{1 / 3}", "007,inf", ","]
    sheet = openpyxl.load_workbook(folder / "tables.xlsx")["ids"]
    assert [(cell.value, cell.data_type) for cell in (sheet["A2"], sheet["A3"])] == [
        ("=1+1", "s"),
        ("007", "s"),
    ]
    assert sheet["B2"].value == pytest.approx(1 / 3)
    assert (folder / "figures" / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in (folder / "figures" / "plot.svg").read_text()


def test_backticks_in_sentences_become_code_and_ids_keep_theirs():
    report = Report("")
    report.answer("Run `cscc check <b>` on a`b`c and '`7`'.")
    reasons = pd.DataFrame({"slide": ["`007`"], "reason": ["Give its scale in the table's `mpp` column."]})
    report.section("Excluded").table(reasons)
    page = report.html()
    assert re.findall("<code>(.*?)</code>", page) == ["cscc check &lt;b&gt;", "mpp"]
    assert all(typed in page for typed in ("a`b`c", "`7`", "`007`"))


@pytest.mark.parametrize("name", ["twice", "../up", ""])
def test_a_file_name_is_plain_and_used_once(name):
    report = Report("")
    report.data("twice", pd.DataFrame())
    with pytest.raises(ValueError, match="name"):
        report.data(name, pd.DataFrame())


def test_the_builder_loads_no_heavy_library():
    code = "import sys, analysis.report; print({'matplotlib', 'statsmodels', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_numbers_never_round_to_a_false_certainty():
    assert [text.percent(x) for x in (0, 0.001, 46 / 80, 0.999, 1)] == ["0%", "<1%", "58%", ">99%", "100%"]
    assert [text.p_value(p) for p in (1e-9, 0.0496, 0.05, math.nan)] == [
        "<0.001",
        "0.0496",
        "0.050",
        "undefined",
    ]
    assert text.interval(0.5, math.nan, math.nan) == "0.50 (no interval)"
    assert text.interval(0, 0, 0, 3, signed=True) == "+0.000 (no interval)"
    assert text.percent_interval(1, 1, 1) == "100% (no interval)"
    assert text.interval(0.9991, 0.998, 0.9996) == "0.999 (0.998 to 1.000)"
    assert text.spread(3, 3, 3) == "3.00 (3.00 to 3.00)"
    assert text.ratio_interval(12.345, 0.012345, math.inf) == "12.3 (0.0123 to \N{INFINITY})"
