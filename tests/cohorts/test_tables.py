"""Tables as people save them."""

import re
import zipfile
from contextlib import suppress
from datetime import date, datetime, time

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from cohorts import grids
from cohorts.clinical import read_clinical
from cohorts.cohort import inspect_cohort
from cohorts.errors import InputError
from cohorts.files import write_csv
from cohorts.tables import clean, read_table

CLEAN = (
    "patient_id,centre,diameter_mm,metastasis,bwh\n007,Zürich,12.5,1,T2b\n7,Málaga,20,0,T1\nNA,Málaga,31,,\n"
)
SEMICOLONS = CLEAN.replace(",", ";").replace("12.5", "12,5")
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "decimal commas": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Cohort, March 2024\nExported by,Ann\n\n" + CLEAN,
    "group headers": "Patient,,Pathology,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "spaces": CLEAN.replace(",", " ,\xa0").replace("\n", " \n"),
    "quoted": "".join('"' + line.replace(",", '", "') + '" \n' for line in CLEAN.splitlines()),
    "spelling": "Patient ID,Center,Tumor diameter (mm),Mets (Y/N),BWH stage\n" + BODY,
    "words": CLEAN.replace("1,T2b", "Yes,pT2B").replace("0,T1", "FALSE,t1"),
    "floats": CLEAN.replace("1,T2b", "1.0,T2b").replace("31,,", "3.1E+01,N/A,unknown"),
    "centre in two cases": CLEAN.replace("NA,Málaga", "NA,MÁLAGA"),
    "units in cells": CLEAN.replace("12.5", "1.25 cm").replace("20", "20mm"),
    "centimetres": CLEAN.replace("_mm", " (cm)")
    .replace("12.5", "1.25")
    .replace("20", "2")
    .replace("31", "3.1"),
    "units row": HEADER.replace("_mm", "") + "\n-,,mm,-,\n" + BODY,
    "units row without units": HEADER + "\n,,-,-,\n" + BODY,
    "totals": CLEAN + "Total,,63.5,1,\n\n* measured before fixation\n",
    "cBioPortal": "#Patient Identifier,Center,Size,Mets,BWH\n#STRING,STRING,NUMBER,STRING,STRING\n" + CLEAN,
    "stray cell": CLEAN + "\n" * 50 + ",,,,,,,x\n",
    "repeated header": CLEAN.replace("\nNA", f"\n{HEADER}\nNA"),
}


def saved(folder, content, name="table.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def workbook(folder, sheets, edit=lambda sheet: None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    edit(sheet)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


@pytest.mark.parametrize("form", ["clean", *SAVED])
def test_a_table_means_the_same_however_it_was_saved(tmp_path, form):
    assert records(read_clinical(saved(tmp_path, SAVED.get(form, CLEAN)))) == {
        "patient_id": ["007", "7", "NA"],
        "centre": ["Zürich", "Málaga", "Málaga"],
        "diameter_mm": [12.5, 20, 31],
        "metastasis": [1, 0, None],
        "bwh": ["T2b", "T1", None],
    }


def test_the_index_is_the_spreadsheet_row(tmp_path):
    table = read_table(saved(tmp_path, 'Title\n\nid,note\n1E5,"two\nlines"\n\n2,x\n'))
    assert table.to_dict("index") == {4: {"id": "1E5", "note": "two\nlines"}, 6: {"id": "2", "note": "x"}}


@pytest.mark.parametrize(
    ("text", "columns", "rows"),
    [
        ("Exported,today\nBy,Ann\nid,y,score\n1,0,0.5\n2,1,0.7\n", ["id", "y", "score"], 2),
        ('"","y","score"\n"1",0,0.5\n"2",1,0.7\n', ["(column 1)", "y", "score"], 2),
        ("id,2023,2024\n1,0,0.5\n", ["id", "2023", "2024"], 1),
        ("id,state,score\n1,died,0.5\n2,bad,0.1\n", ["id", "state", "score"], 2),
        ("y;score\n1;0,5\n0;0,25\n", ["y", "score"], 2),
        ("id,Date,Date\n1,a,b\n", ["id", "Date (column 2)", "Date (column 3)"], 1),
        ("id,who,where\n1,Patient,Hospital\n2,GP,Home\n", ["id", "who", "where"], 2),
    ],
)
def test_the_header_is_found_without_known_names(tmp_path, text, columns, rows):
    table = read_table(saved(tmp_path, text))
    assert (list(table.columns), len(table)) == (columns, rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows below its header"),
        (CLEAN.replace("12.5", "12,5"), "row 2: more cells than the header"),
        (CLEAN.replace("Zürich", '"Zürich'), "stray quotation mark"),
        (CLEAN.replace("bwh", "centre"), "all mean centre"),
        (CLEAN.replace("bwh", "Center"), "all mean centre"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "not a readable xlsx or xls"),
        (b"PK\x03\x04" + bytes(26), "nor a whole xlsx"),
        (b"PK\x05\x06" + bytes(18), "not a readable xlsx"),
        (bytes(range(1, 256)), "table.encoding"),
        (b"II*\0" + bytes(100), "neither text"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read_clinical(saved(tmp_path, content))


def test_another_encoding_can_be_named(tmp_path):
    table = saved(tmp_path, "patient_id,centre\n1,Łódź\n".encode("cp1250"))
    assert list(read_clinical(table, encoding="cp1250").centre) == ["Łódź"]


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    def edit(sheet):
        sheet["A2"].number_format = "000"
        sheet.merge_cells("B2:B3")
        sheet["XFD5000"].number_format = "0.0"

    rows = [
        ["patient_id", "centre", "metastasis", "score"],
        [7, "A", True, 0.1 + 0.2],
        ["=1+1", None, 0.0, "#N/A"],
    ]
    book = workbook(tmp_path, {"Notes": [["Read me"], ["a", "b"], ["c", "d"]], "Data": rows}, edit)
    table = read_clinical(book)
    assert list(table.patient_id) == ["007", "=1+1"]
    assert (list(table.centre), list(table.metastasis)) == (["A", "A"], [1, 0])
    assert float(table.score.iloc[0]) == pytest.approx(0.3)


def rewritten(book, pattern, replacement):
    """The workbook with its sheet's XML changed, as other programs write it."""
    with zipfile.ZipFile(book) as old, zipfile.ZipFile(book.with_name("other.xlsx"), "w") as new:
        for name in old.namelist():
            part = old.read(name).decode()
            new.writestr(name, re.sub(pattern, replacement, part) if "worksheets/" in name else part)
    return book.with_name("other.xlsx")


def test_each_kind_of_workbook_cell_keeps_its_value(tmp_path):
    def edit(sheet):
        sheet["F4"].number_format = "0%"
        sheet.row_dimensions[4].hidden = True

    values = [date(2020, 1, 2), datetime(2020, 1, 2, 3, 4), time(3, 4), 1234567890123456, 0.25, "7.0", 1e-7]
    book = workbook(tmp_path, {"Data": [[], [], [None, *"abcdefg"], [None, *values]]}, edit)
    assert read_table(book).loc[4].tolist() == [
        *("2020-01-02", "2020-01-02 03:04:00", "03:04:00", "1234567890123456", "0.25", "7.0", "1e-07")
    ]


@pytest.mark.parametrize(
    ("pattern", "replacement", "read"),
    [
        (r' r="\w+"', "", "=B1&C1"),
        ("<f>", '<f t="shared" ref="B2:B2" si="0">', "=B1&C1"),
        ("<f>.*</f><v(?: ?/>|></v>)", '<f t="shared" si="0"/>', "="),
        ("</f><v(?: ?/>|></v>)", "</f><v>12</v>", "12"),
        ('"B2"', '"B2" t="str"', ""),
    ],
)
def test_formulas_and_zeros_are_read_as_other_programs_write_them(tmp_path, pattern, replacement, read):
    def edit(sheet):
        sheet["A2"].number_format = "000"

    book = workbook(tmp_path, {"Data": [["patient_id", "size"], [7, "=B1&C1"]]}, edit)
    assert read_table(rewritten(book, pattern, replacement)).loc[2].tolist() == ["007", read]


def test_a_line_end_inside_a_cell_cannot_start_a_row_when_written_again(tmp_path):
    write_csv(read_table(saved(tmp_path, 'patient_id,note\n1,"a\rb"\n')), tmp_path / "again.csv")
    assert list(read_table(tmp_path / "again.csv").note) == ["a\nb"]


@pytest.mark.parametrize("cell", ["#DIV/0!", "=B1*10"])
def test_a_failed_or_uncalculated_formula_is_not_an_unknown_value(tmp_path, cell):
    with pytest.raises(InputError, match="row 2, column 'diameter_mm'.*not a"):
        read_clinical(workbook(tmp_path, {"Data": [["patient_id", "diameter_mm"], ["a", cell]]}))


def test_one_of_several_sheets_has_to_be_named(tmp_path):
    book = workbook(tmp_path, {name: [["patient_id", "died"], [name, 0]] for name in ("Leeds", "York")})
    assert list(read_table(book, sheet="york").patient_id) == ["York"]
    with pytest.raises(InputError, match="several sheets.*'Leeds', 'York'.*table.sheet=Leeds"):
        read_table(book)
    with pytest.raises(InputError, match="no sheet 'Hull'"):
        read_table(book, sheet="Hull")


ROWS = [line.split(",") for line in CLEAN.splitlines()]


@pytest.mark.parametrize(
    ("sheet", "cell"), [("Notes", "XFD1048576"), ("Notes", "ZZ90000"), ("Data", "H60000")]
)
def test_a_far_cell_outside_the_table_changes_nothing(tmp_path, sheet, cell):
    def edit(last):
        last.parent[sheet][cell] = "x"
        last.merge_cells("B3:B4")

    book = workbook(tmp_path, {"Notes": [["notes"]], "Data": ROWS}, edit)
    assert records(read_clinical(book)) == records(read_clinical(saved(tmp_path, CLEAN)))


@pytest.mark.parametrize("cell", ["XFD1048576", "CV900000", "XFD3", "A500", "C60000"])
def test_a_far_cell_that_cannot_be_passed_over_is_named(tmp_path, cell):
    with pytest.raises(InputError, match=f"the cell {cell} is filled"):
        read_table(workbook(tmp_path, {"Data": ROWS}, lambda sheet: sheet.__setitem__(cell, "x")))


def test_an_xls_workbook_gives_the_same_table(tmp_path):
    book = xlwt.Workbook()
    book.add_sheet("Empty")
    sheet = book.add_sheet("Data")
    for (row, column), cell in np.ndenumerate(np.array(ROWS, object)):
        sheet.write(row + 2, column, float(cell) if row and column in (2, 3) and cell else cell)
    book.save(str(tmp_path / "old.xls"))
    assert records(read_clinical(tmp_path / "old.xls")) == records(read_clinical(saved(tmp_path, CLEAN)))


CODED = pd.DataFrame(
    {"patient_id": ["007", "7", "NA"], "pni": [2.0, 1.0, 9.0], "thickness_cm": [0.6, 0.2, 99.0]}
)
DECODED = {"patient_id": ["007", "7", "NA"], "pni": ["yes", "no", None], "thickness_mm": [6, 2, None]}
LABELS = {"pni": {1: "Absent", 2: "Present", 9: "Not recorded"}}


def test_spss_labels_and_declared_missing_values_are_used(tmp_path):
    missing = {"thickness_cm": [99]}
    pyreadstat.write_sav(CODED, tmp_path / "t.SAV", variable_value_labels=LABELS, missing_ranges=missing)
    assert records(read_clinical(tmp_path / "t.SAV")) == DECODED


def test_stata_labels_are_used_and_its_floats_keep_their_decimals(tmp_path):
    table = CODED.replace(99, np.nan).astype({"pni": "int8", "thickness_cm": "float32"})
    table.to_stata(tmp_path / "t.dta", value_labels=LABELS, write_index=False, version=118)
    assert records(read_clinical(tmp_path / "t.dta")) == DECODED


def test_a_sas_transport_file_is_read(tmp_path):
    table = CODED.assign(pni=[1, 0, None], thickness_cm=[0.6, 0.2, None], seen=date(2020, 1, 2))
    pyreadstat.write_xport(table, tmp_path / "t.xpt")
    assert records(read_clinical(tmp_path / "t.xpt")) == DECODED | {"seen": ["2020-01-02"] * 3}


@pytest.mark.parametrize(("name", "program"), [("t.sav", "SPSS"), ("t.dta", "Stata"), ("t.sas7bdat", "SAS")])
def test_a_damaged_statistics_file_is_named(tmp_path, name, program):
    with pytest.raises(InputError, match=f"{name} is not a readable {program} file"):
        read_table(saved(tmp_path, CLEAN, name))


@given(st.text(min_size=1), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_unicode_text_is_never_taken_for_another_encoding(tmp_path_factory, text, encoding):
    cell = "".join(letter for letter in text if letter not in '"\0')
    path = saved(tmp_path_factory.mktemp("text"), f'id,note\n1,"{cell}"\n'.encode(encoding))
    assert list(read_table(path).note) == [clean(cell)]


@pytest.mark.parametrize("what", ["rows", "columns", "cells", "bytes"])
def test_limits_are_stated_when_passed(tmp_path, monkeypatch, what):
    monkeypatch.setitem(grids.LIMITS, what, 3)
    with pytest.raises(InputError, match=f"more than 3 {what}"):
        read_table(workbook(tmp_path, {"Data": [line.split(",") for line in CLEAN.splitlines()]}))
    with pytest.raises(InputError, match=f"more than 3 {what}"):
        read_table(saved(tmp_path, CLEAN))


def test_a_workbook_is_measured_before_it_is_unpacked(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 100_000)
    monkeypatch.setitem(grids.LIMITS, "unpacked bytes", 10_000)
    with pytest.raises(InputError, match="unpacked bytes"):
        read_table(tmp_path / "book.xlsx")


AWKWARD = st.sampled_from(
    ["=1+1", "'=1+1", "<b>", "-1", "@x", "007", "1E5", "NA", 'a" ,b', "a;b", "'", "Total", "mm"]
)


@given(st.lists(AWKWARD | st.text(min_size=1).filter(lambda text: clean(text) == text), min_size=1))
def test_ids_come_back_from_our_own_files_unchanged(tmp_path_factory, ids):
    path = tmp_path_factory.mktemp("own") / "table.csv"
    write_csv(pd.DataFrame({"patient_id": ids, "died": 1}), path)
    assert list(read_table(path).patient_id) == ids


PIECES = st.sampled_from(
    [
        *",,,,;\t\n\n\n\"' \r\0",
        "slide",
        "patient_id",
        "centre",
        "tumour_id",
        "metastasis",
        "diameter_mm",
        "bwh",
    ]
    + ["1", "0", "1,5", "yes", "T2b", "cm", "Total", "é", "NA", "~x/", "1e999", "..", "path", "features"]
)
STARTS = st.sampled_from(["", "slide,patient_id\n", "slide,patient_id,centre,bwh,diameter_mm,pni\n"])


@given(
    st.tuples(STARTS, st.lists(PIECES, max_size=40).map("".join)).map("".join) | st.binary(), st.booleans()
)
def test_any_file_gives_a_cohort_or_a_clear_error(tmp_path_factory, content, per_centre):
    with suppress(InputError):
        cohort, problems = inspect_cohort(
            saved(tmp_path_factory.mktemp("any"), content), ids_per_centre=per_centre
        )
        assert all(problem.cause and problem.remedy for problem in problems)
        assert any(not p.warning for p in problems) or (
            cohort.slide.is_unique and cohort.patient_id.notna().all()
        )
