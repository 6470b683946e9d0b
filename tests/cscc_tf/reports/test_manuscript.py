"""The manuscript pack: the page's own content, editable, at a journal's size, and naming nobody."""

import html
import re
import zipfile

import docx
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cscc_tf
from analysis.planning.covariates import is_identifier
from benchmarks.support.bags import write_cohort

ODD = '<w:p>&"$x^$'


def words_of(path):
    document = docx.Document(path)
    cells = [cell.text for table in document.tables for row in table.rows for cell in row.cells]
    return "\n".join([*(paragraph.text for paragraph in document.paragraphs), *cells])


def test_a_comparison_has_the_same_tables_and_figures_in_word(packs, tmp_path):
    rng = np.random.default_rng(0)
    ids, event = [f"SECRET{n}" for n in range(80)], np.arange(80) % 2
    table = pd.DataFrame({"tumour_id": ids, "metastasis": event, "score": 3 * event + rng.normal(size=80)})
    clinical = pd.DataFrame({"tumour_id": ids, "kind": rng.choice([f"{ODD}\x07", "plain"], 80)})[1:]
    result = cscc_tf.compare(table, clinical=clinical, covariates="kind", out=tmp_path)
    page, word = html.unescape(result.report.read_text()), tmp_path / "manuscript" / "manuscript.docx"
    document, words = docx.Document(word), words_of(word)
    with zipfile.ZipFile(word) as archive:
        assert "SECRET" in page and not any(b"SECRET" in archive.read(name) for name in archive.namelist())
    assert ODD in words and "DeLong's variance" in words and result.summary.splitlines()[0] in words
    captions = [p.runs[0].text for p in document.paragraphs if p.style.name in ("Caption", "Figure Legend")]
    assert captions[0] == "Table 1. Baseline characteristics." and all(
        caption in page for caption in captions
    )
    assert {table.style.name for table in document.tables} == {"Journal Table"}
    assert all(cell.text in page for cell in document.tables[1].rows[1].cells)
    places = pd.read_csv(tmp_path / "tripod.csv").set_index("item").in_the_manuscript
    assert places["20b"] == "Table 1" and places["12e"] == "Methods"
    assert all(place in words for own in places.dropna() for place in own.split(", "))
    figures = [re.match(r"Figure S?\d+", caption)[0] for caption in captions if caption.startswith("Figure")]
    assert len(figures) == len(list(tmp_path.glob("figures/*.svg"))) > 1
    for stem in (tmp_path / "manuscript" / figure.replace(" ", "_") for figure in figures):
        with Image.open(stem.with_suffix(".tiff")) as image:
            assert image.mode == "RGB" and image.info["dpi"] == (300, 300)
            assert round(image.width / 300 * 25.4) in (85, 175) and image.getextrema()[0][0] < 50
        pdf = stem.with_suffix(".pdf").read_bytes()
        assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"/Subtype /Image" not in pdf


def test_a_grading_study_has_a_pack_unless_it_is_turned_off(packs, tmp_path):
    rng = np.random.default_rng(0)
    table = write_cohort(tmp_path, [(rng.normal(size=(4, 8)), 1 + n % 2, 1.0 + n % 5) for n in range(48)])
    rows = pd.read_csv(table)
    rows.assign(patient_id="SECRET" + rows.patient_id.astype(str), mrn="SECRET").to_csv(table, index=False)
    settings = cscc_tf.load_settings(None, {"grade.model": "ridge"})
    result = cscc_tf.validate("grade", table, test_centres=["C"], out=tmp_path / "out", settings=settings)
    words = words_of(result.out / "manuscript" / "manuscript.docx")
    assert "cannot be told from chance" in result.summary and result.summary.splitlines()[0] in words
    assert (
        "Table 1. Baseline characteristics." in words and "Thickness (mm)" in words and "SECRET" not in words
    )
    baseline = result.tables["baseline"]
    assert baseline.n[baseline.variable == "slides"].sum() == len(result.tables["predictions"])
    settings = settings.updated({"report.manuscript": False})
    again = cscc_tf.validate("grade", table, test_centres=["C"], out=result.out, settings=settings)
    assert not list(again.out.glob("manuscript/*")) and "manuscript.docx" not in again.report.read_text()


@pytest.mark.parametrize(
    ("name", "values", "named"),
    [
        ("Hospital No", [101, 101, 102, 103], True),
        ("initials", ["ab", "ab", "cd", "ef"], True),
        ("lab_value", [1.5, 1.5, 2.5, 3.5], False),
        ("number of nodes", [1, 1, 1, 2], False),
    ],
)
def test_a_second_id_is_no_covariate(name, values, named):
    assert is_identifier(pd.Series(values, name=name), pd.Series(list("aabc"))) == named
