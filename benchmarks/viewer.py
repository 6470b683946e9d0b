"""`cscc view` on slides of 20,000 tiles: the first picture, tile requests, the worklist and memory."""

import io
import re
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from openslide import OpenSlide
from openslide.deepzoom import DeepZoomGenerator

import cscc_tf
from benchmarks.harness import Row, at_two_sizes, call
from benchmarks.support.browser import LAPTOP, chromium, serving, settled
from benchmarks.support.large_run import SLIDES, TISSUE, TUMOURS, large_run
from cscc_tf.viewer.images import QUALITY, SIDE

STARTS, SQUARES = 3, 150


def squares(level: int, count: int, rng: np.random.Generator) -> list[tuple[int, int, int]]:
    """Distinct squares of tissue, so that neither side answers from a cache."""
    start, end = TISSUE // (SIDE << level)
    places = start + rng.permutation(np.argwhere(np.ones(end - start)))[:count]
    return [(level, x, y) for x, y in places.tolist()]


def fetch(address: str, slide: int, places: list[tuple[int, int, int]]) -> None:
    connection = HTTPConnection((parts := urlsplit(address)).netloc)
    for level, x, y in places:
        connection.request("GET", f"{parts.path}api/slides/{slide}/{level}/{x}/{y}.jpg")
        assert connection.getresponse().read().startswith(b"\xff\xd8")


@contextmanager
def served_in_python(folder: Path) -> Iterator[tuple[None, str]]:
    with closing(cscc_tf.view(folder, browser=False)) as viewer:
        yield None, viewer.address


def first_picture(page, work: Path, tumours: int) -> list[Row]:
    """From the command until every square of the first slide is on the page, in a browser that is open."""
    folder, rows = large_run(work, tumours)[0], []
    for name, serve in (("cscc view", serving), ("cscc_tf.view", served_in_python)):
        times = []
        for _ in range(STARTS):
            start = time.perf_counter()
            with serve(folder) as (_, address):
                page.goto(address, wait_until="commit")
                page.wait_for_function(
                    "() => document.querySelector('#viewport:is([data-state=picture], [data-state=ready])')"
                )
                times.append(time.perf_counter() - start)
                page.goto("about:blank")
        label = f"{name}, first picture, {tumours:,} tumours"
        rows.append(Row(label, statistics.median(times), note=f"median of {STARTS}"))
    return rows


def tile_requests(address: str, slide: Path) -> list[Row]:
    """One request at a time over HTTP, against the peer called in this process with no server at all."""
    peer, rng, rows = DeepZoomGenerator(OpenSlide(slide), SIDE, 0), np.random.default_rng(0), []
    peers = []

    def deep_zoom(places: list[tuple[int, int, int]]) -> None:
        for level, x, y in places:
            peer.get_tile(peer.level_count - 1 - level, (x, y)).save(io.BytesIO(), "JPEG", quality=QUALITY)

    fetch(address, 0, [(0, 0, 0)])
    for level in range(5):
        places = squares(level, SQUARES, rng)
        theirs = call("DeepZoomGenerator", lambda own=places: deep_zoom(own))
        ours = call(f"{len(places)} squares at {20 / 2**level:g}x", lambda own=places: fetch(address, 0, own))
        rows.append(ours.versus(theirs))
        peers.append(theirs)
    ours, theirs = (sum(row.seconds for row in each) for each in (rows, peers))
    return [*rows, Row("All those squares", ours).versus(Row("DeepZoomGenerator", theirs))]


def browse(page, address: str) -> None:
    """Each slide with its overlay and rejected tissue, and a screen's worth of squares at two powers."""
    rng = np.random.default_rng(1)
    page.goto(address)
    for slide in range(SLIDES):
        page.wait_for_selector(f"#title h1:text('T{slide:04}')")
        settled(page)
        fetch(address, slide, squares(0, 12, rng) + squares(2, 12, rng))
        page.keyboard.press("n")


def run(work: Path) -> list[Row]:
    folder, slide = large_run(work)
    with chromium() as browser:
        page = browser.new_page(viewport=LAPTOP)
        page.set_default_timeout(600_000)
        rows = at_two_sizes(partial(first_picture, page, work), TUMOURS // 10, TUMOURS)
        with serving(folder) as (process, address):
            rows += tile_requests(address, slide)
            browsed = call(f"Browsing {SLIDES} slides", lambda: browse(page, address))
            peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            rows.append(replace(browsed, peak_mb=int(peak[1]) / 1024))
            rows.append(
                call(f"Sorting {TUMOURS:,} tumours", lambda: page.select_option("[name=sort]", "high"))
            )
    return rows
