"""The `cscc` command."""

import atexit
import errno
import gc
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from cohorts.errors import InputError
from cscc_tf.cli.common import BAD_INPUT

COMMANDS = (
    *("demo", "init", "fetch", "check", "train", "predict", "validate", "ablate", "tune", "pretrain"),
    *("import_weights", "stage", "compare", "view"),
)
REMEDIES = {
    errno.ENOSPC: "Free some space and run the same command: finished work is kept.",
    errno.EDQUOT: "Free some space and run the same command: finished work is kept.",
    errno.EACCES: "Check the permissions, or name another folder.",
    errno.EROFS: "Name a folder that can be written.",
    errno.ENOTDIR: "Name a folder that can be written.",
}


class PlainErrors(TyperGroup):
    """Turns what the user can put right into a message and exit code 2."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            message = str(error)
        except OSError as error:
            if error.errno not in REMEDIES:
                raise
            message = f"{error}. {REMEDIES[error.errno]}"
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(BAD_INPUT)


app = typer.Typer(
    cls=PlainErrors,
    help="Metastatic risk and grade of cutaneous squamous cell carcinoma from H&E slides.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"cscc-tf {version('cscc-tf')}")
        raise typer.Exit


@app.callback()
def prepare_process(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=print_version, is_eager=True)
    ] = False,
) -> None:
    # Libraries make many lasting objects on import, which Python would scan again and again.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)


for name in COMMANDS:
    app.command(name.replace("_", "-"))(import_module(f"cscc_tf.cli.{name}").command)
