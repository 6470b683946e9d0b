"""Write the manual's three reference pages from the code. A test fails when they are out of date."""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path

import typer
from pydantic import BaseModel

import cscc_tf
from cscc_tf.cli.main import COMMANDS, app

DOCS = Path(__file__).resolve().parents[1] / "docs"


def cell(text: str | None) -> str:
    return " ".join((text or "").split()).replace("|", "\\|")


def commands() -> Iterator[str]:
    yield "# Commands\n\nEach is as `cscc COMMAND --help` shows it. [Files](files.md) gives the exit codes."
    for name, command in typer.main.get_command(app).commands.items():  # type: ignore[attr-defined]
        yield f"\n## cscc {name}\n\n{cell(command.help)}\n\n| Argument or option | Meaning |\n| --- | --- |"
        for parameter in command.params:
            label = parameter.opts[0] if parameter.param_type_name == "option" else parameter.name.upper()
            required = " Required." if parameter.required and label.startswith("-") else ""
            yield f"| `{label}` | {cell(parameter.help)}{required} |"


def settings_table(options: BaseModel, prefix: str = "") -> Iterator[str]:
    yield "\n| Setting | Default | Meaning |\n| --- | --- | --- |"
    values, fields = options.model_dump(mode="json"), type(options).model_fields
    sections = {name: value for name in fields if isinstance(value := getattr(options, name), BaseModel)}
    for name in (name for name in fields if name not in sections):
        default = "" if values[name] in (None, [], {}) else f"`{json.dumps(values[name]).strip(chr(34))}`"
        yield f"| `{prefix}{name}` | {default} | {cell(fields[name].description)} |"
    for name, section in sections.items():
        yield f"\n## {prefix}{name}\n\n{cell(section.__doc__)}"
        yield from settings_table(section, f"{prefix}{name}.")


def settings() -> Iterator[str]:
    yield (
        "# Settings\n\nSettings come from `--config study.yaml`, then from each `--set key=value`. "
        "In the file, write dotted keys or\nnested sections. "
        "An unknown or repeated key is an error. Ids such as `007` are kept as written.\n"
        "A relative `cache` starts at the file's folder, and other paths at the working folder."
    )
    yield from settings_table(cscc_tf.Settings())


def python() -> Iterator[str]:
    yield (
        "# Python\n\nEach command is a function of the same name in `cscc_tf`. Bad input raises "
        "`cscc_tf.InputError`.\nImport `cscc_tf` before TensorFlow, Keras or keras-hub: it sets "
        "variables that they read once.\n[The tutorial](tutorial.md#from-python) has an example."
    )
    for name in ("load_settings", *COMMANDS, "Result"):
        item = getattr(cscc_tf, name)
        signature = inspect.signature(item)
        bare = [parameter.replace(annotation=parameter.empty) for parameter in signature.parameters.values()]
        shown = re.sub(r"PosixPath\((.*?)\)", r"\1", str(inspect.Signature(bare)))
        yield f"\n## {name}\n\n`cscc_tf.{name}{shown}`\n\n{inspect.getdoc(item)}"


def pages() -> dict[Path, str]:
    return {DOCS / f"{page.__name__}.md": "\n".join(page()) + "\n" for page in (commands, settings, python)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
