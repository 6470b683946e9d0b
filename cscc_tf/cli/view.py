"""`cscc view`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[Path, typer.Argument(help="The --out folder of `predict`, `validate` or `check`.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="The local port. 0 takes a free one.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    slides: Annotated[
        Path | None, typer.Option(help="Where the slides are now: their folder, or the cohort table.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="Where the model that made the calls is now.")] = None,
    out: Annotated[
        Path | None, typer.Option(help="Folder for corrections and answers. Default: FOLDER/review.")
    ] = None,
    reader: Annotated[
        str | None, typer.Option(metavar="NAME", help="Serve only this reader's blinded study.")
    ] = None,
    cases: Annotated[
        int | None, typer.Option(min=1, help="How many cases a new reader study draws. Default: all.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds a new reader study. Default: the run's.")] = None,
) -> None:
    """Look at the slide behind every call in the browser, correct regions, or run a reader study."""
    from cscc_tf.commands.view import view

    places = {"slides": slides, "model": model, "out": out}
    viewer = view(folder, port=port, browser=not no_browser, reader=reader, cases=cases, seed=seed, **places)
    with viewer, suppress(KeyboardInterrupt):
        typer.echo(f"Serving until Ctrl-C at {viewer.address}")
        viewer.wait()
