"""`cscc view`: the slides behind a run's calls, in the browser."""

import os
import sys
import webbrowser
from pathlib import Path

from cohorts.errors import InputError
from cscc_tf.viewer.handlers import Site
from cscc_tf.viewer.server import Viewer
from cscc_tf.viewer.workspace import Workspace


def view(
    folder: Path | str,
    *,
    port: int = 0,
    browser: bool = True,
    slides: Path | str | None = None,
    model: Path | str | None = None,
    out: Path | str | None = None,
    reader: str | None = None,
    cases: int | None = None,
    seed: int | None = None,
) -> Viewer:
    """Serve the output of `predict`, `validate` or `check` on this machine, and return at once.

    The result has the `address` to open, and `close()`. `slides` (a folder or the cohort table) and `model`
    say where those are, if they have moved. Corrections and answers go to `out`, by default `folder`/review.
    With a `reader`, the address opens that reader's study alone. The first fixes its `cases` and `seed`.
    """
    if reader is None and (cases is not None or seed is not None):
        raise InputError("--cases and --seed plan a reader study. Name its first reader with --reader.")
    workspace = Workspace(Path(folder), Path(out) if out else None)
    if slides:
        workspace.locations.tell_slides(Path(slides))
    if model:
        workspace.locations.tell_model(Path(model))
    site = Site(workspace)
    viewer = Viewer(site, port, None if reader is None else site.study.enrol(reader, cases, seed))
    # Without a screen, Python would start a text browser in the terminal.
    if browser and (sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}):
        webbrowser.open(viewer.address)
    return viewer
