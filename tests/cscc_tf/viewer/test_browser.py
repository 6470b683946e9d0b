"""The viewer in real Chromium."""

import io
import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from PIL import Image
from playwright.sync_api import expect

import cscc_tf
from benchmarks.support.browser import LAPTOP, chromium, chromium_path, draw, serving, settled
from cscc_tf.slides.reader import SlideSource, open_slide
from tests.support.slide_files import resized, section, write_mirax, write_tiff
from tests.support.viewer import EXACT, MARKUP, predicted_from_outlines, read_text_table

expect.set_options(timeout=30_000)
PLAN = ("........", ".####.#.", ".##.###.", ".######.", "..###...", "........", "........", "........")


@pytest.fixture(scope="module")
def browser():
    if lock := os.environ.get("CHROMIUM_LOCK"):  # .ci/run holds it while it installs Chromium
        with FileLock(lock):
            assert chromium_path(), "apt did not install chromium"
    elif not chromium_path():
        pytest.skip("needs chromium on PATH")
    with chromium() as own:
        yield own


@pytest.fixture
def page(browser):
    """A page that fails its test on a script error, an alert, or a request to another machine."""
    own, faults = browser.new_page(viewport=LAPTOP), []
    own.set_default_timeout(30_000)
    own.on("pageerror", faults.append)
    own.on("dialog", faults.append)
    own.on(
        "request",
        lambda asked: re.match(r"http://127\.0\.0\.1:|data:|blob:", asked.url) or faults.append(asked),
    )
    yield own
    own.close()
    assert not faults


@pytest.fixture
def address(predicted):
    with cscc_tf.view(predicted, browser=False) as viewer:
        yield viewer.address


def field(page):
    return page.locator(".canvas").bounding_box()


def lasso(page, left, top, right, bottom):
    """Draw around a part of the field, given as shares of its sides."""
    box = field(page)
    corners = (left, top), (right, top), (right, bottom), (left, bottom)
    draw(page, *((box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in corners))


def test_browsing_filters_keys_hover_top_tiles_a_figure_and_a_reload(page, address, predicted):
    tumours, tiles = (pd.read_csv(predicted / f"{name}.csv") for name in ("tumours", "tiles"))
    page.goto(address)
    expect(page.locator(".case .id")).to_have_text(["SYN001", "SYN002", MARKUP, "SYN006"])
    for key, name in [("n", "SYN002"), ("n", MARKUP), ("p", "SYN002")]:
        page.keyboard.press(key)
        expect(page.locator("#title h1")).to_have_text(name)
    expect(page.locator("#model-call")).to_contain_text(f"Score {tumours.score[1]:.3f}")
    page.select_option("[name=call]", "high")
    expect(page.locator(".case")).to_have_count(tumours.call.tolist().count("high"))
    page.select_option("[name=call]", "")
    page.fill("[name=search]", "<img")
    page.keyboard.press("Enter")
    expect(page.locator("#title h1")).to_have_text(MARKUP)
    settled(page)

    own = tiles[tiles.tumour_id == f"'{MARKUP}"]
    best = own.loc[own.risk_score.idxmax()]
    page.locator(".gallery button").first.click()
    page.wait_for_url(re.compile(rf"x={best.x + best['size'] // 2}&y={best.y + best['size'] // 2}&zoom=0"))
    settled(page)
    page.locator(".canvas").hover()
    expect(page.locator(".tooltip .entry")).to_have_text(
        [
            re.compile(f"Risk score{best.risk_score:.3f}"[:-1]),
            re.compile(f"Area score{best.roi_score:.3f}"[:-1]),
        ]
    )
    expect(page.locator(".tooltip")).to_contain_text(f"x {best.x}, y {best.y}")
    microns = float(page.inner_text(".scalebar").removesuffix(" µm"))
    with open_slide(SlideSource(best.slide)) as slide:
        assert page.locator(".scalebar").bounding_box()["width"] == pytest.approx(
            microns / slide.mpp, abs=0.1
        )

    page.get_by_role("button", name="Area score").click()
    before = page.url
    page.reload()
    settled(page)
    expect(page.locator(".legend strong")).to_have_text("Area score")
    expect(page.locator(".case .id")).to_have_text([MARKUP])
    assert page.url == before
    with page.expect_download() as saved:
        page.keyboard.press("s")
    assert min(Image.open(saved.value.path()).size) > 1500


@pytest.fixture(scope="module")
def scans(released, tmp_path_factory):
    """One section at 20x, at 40x with tiles of no whole size, and in the middle of a slide with bounds."""
    folder, picture = tmp_path_factory.mktemp("scans"), section(*PLAN, size=32)
    write_tiff(folder / "20x.tif", picture)
    write_tiff(folder / "40x.tif", resized(picture, 0.5 / 0.2527), mpp=0.2527)
    blocks = {(7 + x, 5 + y): picture[128 * y :, 128 * x :][:128, :128] for x in (0, 1) for y in (0, 1)}
    write_mirax(folder / "bounds.mrxs", blocks, 12, 9)
    run = cscc_tf.predict(released / "risk", folder, out=tmp_path_factory.mktemp("run"), settings=EXACT)
    with cscc_tf.view(run.out, browser=False) as viewer:
        yield viewer.address, run.tables["tiles"]


@pytest.mark.parametrize("name", ["20x", "40x", "bounds"])
def test_an_overlay_sits_on_its_tiles_to_a_pixel(page, scans, name):
    address, tiles = scans[0], scans[1][scans[1].tumour_id == name]
    size, side = tiles["size"].iloc[0], 8 * tiles["size"].iloc[0] - 16
    left, top = tiles.x.min() - size + 4, tiles.y.min() - size + 4
    look = "overlay=area&opacity=1&marks=false&lines=false"
    page.goto(f"{address}#case={name}&x={left + side // 2}&y={top + side // 2}&zoom=0&{look}")
    settled(page)
    page.evaluate("() => document.querySelectorAll('.field > :not(.canvas)').forEach((own) => own.remove())")

    def on_screen():
        return np.asarray(Image.open(io.BytesIO(page.screenshot(clip=field(page)))).convert("RGB")).astype(
            int
        )

    coloured = on_screen()
    page.keyboard.press("0")
    plain = on_screen()
    with open_slide(SlideSource(tiles.slide.iloc[0])) as slide:
        scanned = slide.read(left, top, side, side).astype(int)
    # Where the slide's own pixels are on the screen is found from the pixels, not asked of the page.
    middle = (np.array(plain.shape[:2]) - side) // 2
    places = [np.s_[y : y + side, x : x + side] for y, x in middle + np.argwhere(np.ones((7, 7))) - 3]
    errors = [np.abs(plain[place] - scanned).mean() for place in places]
    assert min(errors) < 0.8 * sorted(errors)[1]
    expected = np.zeros((side, side), bool)
    for x, y in zip(tiles.x - left, tiles.y - top, strict=True):
        expected[y : y + size, x : x + size] = True
    assert len(tiles) >= 15
    np.testing.assert_array_equal((coloured != plain).any(2)[places[np.argmin(errors)]], expected)


def test_a_correction_and_an_answer_outlive_a_kill(page, predicted, released, tmp_path):
    results = {path: path.read_bytes() for path in predicted.rglob("*") if path.is_file()}
    with serving(predicted) as (_, address):
        page.goto(f"{address}#case=SYN006")
        settled(page)
        own, card = page.inner_text("#model-call"), page.locator("#corrected-call")
        page.get_by_role("button", name="+ Add").click()
        lasso(page, 0.1, 0.2, 0.8, 0.8)
        expect(card).to_contain_text("Score")
        added = card.text_content()
        page.keyboard.press("r")
        lasso(page, 0.1, 0.2, 0.5, 0.8)
        expect(card).to_contain_text(re.compile(f"^(?!{re.escape(added)}).*Score"))
        removed = card.text_content()
        page.keyboard.press("Control+z")
        expect(card).to_have_text(added)
        page.keyboard.press("Control+Shift+z")
        expect(card).to_have_text(removed)
        assert page.inner_text("#model-call") == own
        view = page.url.partition("#")[2]

        page.click("#readers")
        page.get_by_label("Reader's name").fill("Reader A")
        page.keyboard.press("Enter")
        page.goto(page.get_attribute(".address a", "href"))
        page.get_by_label("Probably high").check()
        page.click("#save")
        page.wait_for_selector("body[data-step='1 aided']")
    with serving(predicted) as (_, again):
        assert page.goto(again.replace(again.split("/")[3], address.split("/")[3])).status == 403
        page.goto(f"{again}#{view}")
        expect(card).to_have_text(removed)
        expect(page.locator(".legend")).to_contain_text("Corrected region")
        page.click("#readers")
        page.get_by_role("button", name="Carry on").click()
        page.goto(page.get_attribute(".address a", "href"))
        expect(page.locator("#choices label", has_text="your first answer")).to_contain_text("Probably high")
    tumour = predicted_from_outlines(released / "risk", predicted / "review", tmp_path / "again").loc[
        "SYN006"
    ]
    assert f"{tumour.call.capitalize()} riskScore {tumour.score:.3f}" in removed
    assert f"{tumour.n_roi} tiles" in removed
    assert all(path.read_bytes() == content for path, content in results.items())


def test_a_reader_is_sent_nothing_of_the_model_until_the_blind_answer(page, predicted, cscc, tmp_path):
    responses = []
    page.on(
        "response", lambda own: "/api/" in own.url and not own.url.endswith(".jpg") and responses.append(own)
    )
    with cscc_tf.view(predicted, browser=False, reader="Reader A", cases=2) as viewer:
        page.goto(viewer.address)
        settled(page)
        blind = " ".join(own.text() for own in responses)
        assert not re.search("SYN|score|model|call|reference|svs|centre", blind) and "bounds" in blind
        expect(page.locator(".legend, .segments, .call").locator("visible=true")).to_have_count(0)
        for step in ("1 blind", "1 aided", "2 blind", "2 aided"):
            page.wait_for_selector(f"body[data-step='{step}']")
            expect(page.locator(".legend strong, .call strong")).to_have_count(2 * ("aided" in step))
            assert not re.search("SYN|reference", " ".join(own.text() for own in responses))
            page.keyboard.press("1" if "1" in step else "4")
            page.get_by_label("Note").fill(MARKUP)
            page.click("#save")
        expect(page.locator(".finished")).to_contain_text("2 cases")
    answers = read_text_table(predicted / "review" / "readers.csv")
    assert answers.answer.tolist() == ["low", "low", "high", "high"] and set(answers.note) == {f"'{MARKUP}"}
    assert (answers.seconds.astype(float) >= 0).all() and float(answers.seconds[0]) > 0
    assert cscc("compare", predicted / "review" / "readers.csv", "--out", tmp_path / "stats").exit_code == 0


def test_a_request_without_the_token_shows_nothing(page, address):
    assert page.goto(address.rsplit("/", 2)[0]).status == 403
    expect(page.locator("body")).to_contain_text("Open the one that `cscc view` printed")


def test_moved_slides_are_asked_for_once_and_bags_show_what_there_is(page, released, tmp_path):
    run = shutil.copytree(released / "results" / "predict-grade", tmp_path / "run")
    with cscc_tf.view(run, browser=False) as viewer:
        page.goto(viewer.address)
        page.get_by_label("Folder of the slides").fill(str(released / "slides"))
        page.keyboard.press("Enter")
        expect(page.locator(".pixels img").first).to_be_visible()
        page.keyboard.press("n")
        expect(page.locator(".segments button")).to_have_text(["None", "Attention"])
        expect(page.locator(".moved")).to_have_count(0)
    with cscc_tf.view(released / "results" / "validate-bags", browser=False) as viewer:
        page.goto(viewer.address)
        expect(page.locator(".message")).to_contain_text("ready-made features")
        page.get_by_role("button", name="Tile grade").click()
        expect(page.locator(".legend .entry")).to_have_count(4)
        expect(page.locator(".overlay canvas").first).to_be_visible()
        expect(page.locator(".level")).to_have_count(4)
