import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from cscc_tf.cli.common import Config, Set, settings_from

MOST_SHOWN = 10


def command(
    folder: Annotated[Path, typer.Argument(help="Where to write study.yaml and cohort.csv.")],
    slides: Annotated[
        Path | None,
        typer.Option(help="A folder of slides, images or cut tiles, searched with its subfolders."),
    ] = None,
    outlines: Annotated[
        Path | None, typer.Option(help="A folder of outlines named after their slides.")
    ] = None,
    table: Annotated[Path | None, typer.Option(help="Your clinical table: xlsx, CSV or TSV.")] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet, if the workbook has several.")] = None,
    mpp: Annotated[
        float | None,
        typer.Option(
            help="Microns per pixel of plain images, and of scans that state none.", show_default="ask"
        ),
    ] = None,
    patient: Annotated[
        str | None,
        typer.Option(metavar="REGEX", help="The patient's id within each path, or each id of a map."),
    ] = None,
    each_image: Annotated[
        bool, typer.Option("--each-image", help="A row for each image, even for the tiles of one slide.")
    ] = False,
    cores: Annotated[
        Path | None, typer.Option(help="The slides are tissue microarrays: their map, or a folder of maps.")
    ] = None,
    orientation: Annotated[
        list[str] | None,
        typer.Option(
            help="Where a map starts and how its rows run, such as top-left-across or TMA2=top-right-down."
        ),
    ] = None,
    config: Config = None,
    overrides: Set = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the two files.")] = False,
) -> None:
    """Start a study: write its settings and a cohort table, from your own files if you name them."""
    from cscc_tf.commands.init import init

    settings = settings_from(config, overrides)
    draft = init(
        folder,
        slides=slides,
        outlines=outlines,
        table=table,
        sheet=sheet,
        cores=cores,
        orientation=orientation or (),
        patient=patient,
        each_image=each_image,
        mpp=mpp,
        ask=typer.prompt if sys.stdin and sys.stdin.isatty() else None,
        settings=settings,
        overwrite=overwrite,
    )
    lines = [*draft.notes, f"Cohort table: {draft.cohort}", f"Settings: {draft.config}"]
    left = [f"{kind} {name}: {reason}" for kind, name, reason in draft.unmatched.itertuples(index=False)]
    problems = [f"{'Warning: ' * problem.warning}{problem}" for problem in draft.problems]
    for title, items, most in (
        (f"Left out, and listed in {folder / 'unmatched.csv'}:", left, MOST_SHOWN),
        ("Guesses to check, marked CHECK in study.yaml:", draft.questions, len(draft.questions)),
        ("Still to fix in cohort.csv or study.yaml:", problems, MOST_SHOWN),
    ):
        if items:
            lines += ["", title, *(f"- {item}" for item in items[:most])]
            lines += [f"... and {len(items) - most} more."] * (len(items) > most)
    study = shlex.join([str(draft.cohort), "--config", str(draft.config)])
    validate = f"cscc validate {draft.task} {study} --out {shlex.quote(str(folder / 'validation'))}"
    typer.echo(
        "\n".join([*lines, "", f"Once the table is complete: cscc check {study}", f"Then: {validate}"])
    )
