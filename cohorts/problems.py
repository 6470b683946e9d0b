"""What is wrong with a table, collected so that a user can fix everything in one go."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cohorts.errors import InputError

MOST_SHOWN = 12
# Text that YAML reads as itself without quotation marks.
BARE = re.compile(r"(?!(?i:null|true|false)\Z|\d{4}-)(?:-?\d|[^\W\d])(?:[\w ()./%-]*[\w)%])?")


@dataclass(frozen=True)
class Problem:
    """One fault. `rows` are a spreadsheet's row numbers. A warning does not stop a run."""

    cause: str
    remedy: str
    rows: tuple[int, ...] = ()
    column: str = ""
    warning: bool = False

    @property
    def place(self) -> str:
        rows = f"row{'s' * (len(self.rows) > 1)} {some(self.rows)}" if self.rows else ""
        return ", ".join(filter(None, [rows, self.column and f"column '{self.column}'"]))

    def __str__(self) -> str:
        return f"{self.place}{': ' * bool(self.place)}{self.cause} {self.remedy}"


def some(items: Iterable[object], most: int = 8) -> str:
    """The first few items, and how many more there are."""
    listed = list(items)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(map(str, listed[:most])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(items: Iterable[object], most: int = 8) -> str:
    return some((repr(str(item)[:80]) for item in items), most)


def setting(key: str, value: object) -> str:
    """`--set key=value`, quoted so that it can be pasted into a shell."""
    return f"--set {shlex.quote(f'{key}={_flow(value)}')}"


def _flow(value: object) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    return (
        value if isinstance(value, str) and BARE.fullmatch(value) else json.dumps(value, ensure_ascii=False)
    )


def refuse(source: object, problems: Sequence[Problem]) -> None:
    """Raise one InputError for all the problems that are not warnings."""
    errors = [problem for problem in problems if not problem.warning]
    if len(errors) == 1:
        raise InputError(f"{source}{', ' if errors[0].place else ': '}{errors[0]}")
    if errors:
        lines = [f"- {problem}" for problem in errors[:MOST_SHOWN]]
        lines += [f"... and {len(errors) - MOST_SHOWN} more."] * (len(errors) > MOST_SHOWN)
        raise InputError("\n".join([f"{source} has {len(errors)} problems:", *lines]))
