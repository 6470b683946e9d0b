"""The manual: its examples run, its links lead somewhere and its reference pages are current."""

import re
import runpy
import shlex
import shutil
from operator import attrgetter
from pathlib import Path

import pandas as pd
import pytest
import typer

import cscc_tf
from cscc_tf.cli.main import app
from cscc_tf.core import settings as settings_module

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]
# The other pages' examples need downloads or long training. They are parsed here, and their commands are
# run by their own tests.
RUN = ("tutorial", "compare", "tuning", "predict", "staging", "tables", "library")


def examples(page):
    """Each `cscc` command as a list of words, and each Python block as text."""
    for language, block in re.findall(r"```(sh|bash|python)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            yield block
        else:
            lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines())
            yield from (words[1:] for words in lines if words[:1] == ["cscc"])


def test_every_command_in_the_manual_parses_with_valid_settings():
    commands, found = typer.main.get_command(app).commands, 0
    for words in (example for page in PAGES for example in examples(page) if isinstance(example, list)):
        commands[words[0]].make_context(words[0], words[1:])
        cscc_tf.load_settings(None, [words[at + 1] for at, word in enumerate(words) if word == "--set"])
        found += 1
    assert found > 25


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_reference_pages_are_current():
    for path, text in runpy.run_path(ROOT / "scripts" / "reference.py")["pages"]().items():
        assert path.read_text() == text, "run scripts/reference.py"


def test_every_setting_in_the_reference_exists():
    keys = re.findall(r"^\| `(.*?)`", (ROOT / "docs" / "settings.md").read_text(), re.MULTILINE)
    assert "grade.graph.links" in keys
    for key in keys:
        attrgetter(key)(cscc_tf.Settings())


@pytest.fixture
def desk(small_cohort, tiny_backbone, tmp_path, monkeypatch):
    """A folder with the files that the manual speaks of, and a tiny network in place of ResNet50."""
    monkeypatch.chdir(shutil.copytree(small_cohort.parent, tmp_path / "desk"))
    rows = pd.read_csv("cohort.csv", dtype=str)
    first = rows.dropna(subset="metastasis").iloc[0]
    for folder in ("outlines", "new-slides", "predicted"):
        Path(folder).mkdir(exist_ok=True)
    for outline in map(Path, rows.annotation.dropna()):
        (Path("outlines") / outline.name).write_bytes(outline.read_bytes())
    for copy in ("a.svs", "case.svs", "new-slides/new.svs"):
        shutil.copy(first.slide, copy)
    shutil.copy(first.annotation, "a.geojson")
    names = rows.slide.map(lambda name: Path(name).stem)
    rows.drop(columns="annotation").assign(slide=names).to_excel("clinical.xlsx", index=False)

    small = {"backbone": str(tiny_backbone), "tile.size": 64, "report.top_tiles": 1}
    load = settings_module.load_settings
    for module in (cscc_tf, settings_module):
        monkeypatch.setattr(module, "load_settings", lambda *given: load(*given).updated(small))
    return rows


def statisticians_tables(rows):
    tumours = rows.drop(columns=["slide", "annotation", "grade"]).drop_duplicates("tumour_id")
    frame = tumours.dropna(subset="metastasis").astype(
        {"metastasis": float, "age": float, "thickness_mm": float}
    )
    frame = frame.assign(score=frame.thickness_mm.rank(pct=True).fillna(0.5), fold=frame.centre)
    Path("study").mkdir()
    frame.to_csv("study/predictions.csv", index=False)
    frame[["tumour_id", "score"]].to_csv("predicted/tumours.csv", index=False)
    frame.rename(columns={"metastasis": "Mets", "score": "gep"}).to_excel("scores.xlsx", index=False)
    pairs = frame.groupby("metastasis").cumcount()
    nested = frame[["metastasis", "score"]].assign(
        pair=pairs, ipw=20 - 19 * frame.metastasis, months=30 + 3 * pairs
    )
    nested.to_csv("nested.csv", index=False)
    tumours.to_excel("pathology.xlsx", index=False)
    return frame


@pytest.mark.parametrize("name", RUN)
def test_the_examples_run(name, desk, cscc):
    names = {"frame": statisticians_tables(desk)} if name in ("compare", "staging", "library") else {}
    if name == "library":
        from cscc_tf.slides.synthetic import paint_tile, write_slide

        write_slide(Path("case.svs"), paint_tile("poor", 512), mpp=0.5)
    ran = 0
    for example in examples(ROOT / "docs" / f"{name}.md"):
        shutil.rmtree("stats", ignore_errors=True)  # the examples of compare are alternatives
        if isinstance(example, str):
            exec(example, names)
        else:
            result = cscc(*("2" if word == "30" else word for word in example))  # trials
            assert result.exit_code == 0, (example, result.output)
        ran += 1
    assert ran
