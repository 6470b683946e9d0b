"""The chromium on PATH, driven by Playwright, and `cscc view` as a process of its own."""

import shutil
import subprocess
import sys
from contextlib import contextmanager

NAMES = ("chromium", "chromium-browser", "google-chrome")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
LAPTOP = {"width": 1366, "height": 700}


def chromium_path():
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path(), args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def serving(folder, *options):
    """The process and the address that it printed. It is killed at the end, with no time to tidy up."""
    command = [sys.executable, "-m", "cscc_tf", "view", str(folder), "--no-browser", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().split()[-1]
        finally:
            process.kill()


def settled(page):
    """Wait until the slide, and all that is drawn over it, has arrived."""
    page.wait_for_function(
        """() => document.querySelector('#viewport[data-state=ready]')
            && !document.querySelector('.leaflet-tile:not(.leaflet-tile-loaded), .leaflet-zoom-anim')"""
    )


def draw(page, *points):
    """Drag through these positions on the page."""
    page.mouse.move(*points[0])
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*point)
    page.mouse.up()
