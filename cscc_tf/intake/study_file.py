"""The text of study.yaml, made from the settings' schema and the known columns so that it cannot drift."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from cohorts.drafting import Entry
from cohorts.schema import COLUMNS, allowed
from cscc_tf.core.settings import Settings
from cscc_tf.core.yaml_text import dump_yaml

WIDTH = 108
MOST_CODES = 20
OPENING = """\
The settings of a study. Pass this file to each command with --config study.yaml.
A setting that starts with one # is at its default: remove the # to change it."""
ABOUT_COLUMNS = """\
Your table's headers for the known columns. An entry is `known name: your header`, or has `header`, \
`unit` (mm, cm, um; months, years, weeks, days) and `values` (your codes and what each means)."""


def study_text(settings: Settings, entries: Sequence[Entry] = ()) -> str:
    """The column map, every setting with its description, and the meaning of each known column."""
    lines = [*_comment(OPENING), "", *_comment(ABOUT_COLUMNS)]
    lines += ["columns:"] + ["  # metastasis: Mets", "  # diameter_mm: {header: Size, unit: cm}"] * (
        not entries
    )
    for entry in entries:
        lines += _entry_lines(entry)
    lines += ["", *_setting_lines(settings, "")]
    lines += ["", *_comment("The known columns. Only slide and patient_id are required. Empty is unknown.")]
    for column in COLUMNS.values():
        values = f" ({allowed(column)})" if allowed(column) else ""
        lines += _comment(f"{column.name}: {column.about}{values}.", hang="    ")
    return "\n".join(lines) + "\n"


def _comment(text: str, indent: str = "", hang: str = "") -> list[str]:
    start = f"{indent}## "
    return [
        line
        for paragraph in text.splitlines()
        for line in textwrap.wrap(paragraph, WIDTH + 4, initial_indent=start, subsequent_indent=start + hang)
    ]


def _flow(value: Any) -> str:
    """One line of YAML."""
    text = dump_yaml({"key": value}, flow=True, width=2**30)
    return " ".join(text.strip().removeprefix("{key: ")[:-1].splitlines())


def _entry_lines(entry: Entry) -> list[str]:
    fields = {key: value for key, value in vars(entry.source).items() if value} if entry.source else {}
    lines = [f"{entry.name}: {_flow(fields if len(fields) > 1 else fields.get('header'))}"]
    if entry.untranslated:
        codes = _flow(dict.fromkeys(entry.untranslated[:MOST_CODES], "MEANING"))
        lines = [
            f"{entry.name}:",
            f"  header: {_flow(fields['header'])}",
            f"  {'# ' * entry.active}values: {codes}",
        ]
    question = _comment(f"CHECK: {entry.question}", "  ") if entry.question else []
    return question + [f"  {'' if entry.active else '# '}{line}" for line in lines]


def _setting_lines(options: BaseModel, prefix: str) -> Iterator[str]:
    """Dotted keys, as --set takes them. Defaults stay commented, since some depend on the model trained."""
    values, fields = options.model_dump(mode="json"), type(options).model_fields
    sections = [name for name in fields if isinstance(getattr(options, name), BaseModel)]
    for name, field in fields.items():
        key, chosen = prefix + name, name in options.model_fields_set
        if name not in sections and key != "columns" and (key != "tuned_on" or chosen):
            yield from _comment(" ".join((field.description or "").split()))
            yield f"{'' if chosen else '# '}{key}: {_flow(values[name])}"
    for name in sections:
        section = getattr(options, name)
        about = fields[name].description or (type(section).__doc__ or "").strip().partition("\n")[0]
        yield from ["", *_comment(f"---- {prefix}{name}: {about}")]
        yield from _setting_lines(section, f"{prefix}{name}.")
