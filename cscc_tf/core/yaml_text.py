"""Reading and writing YAML. What users write has no key twice, and no id turns into another number."""

import io
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML, SafeConstructor, ScalarNode, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError


class _AsWritten(SafeConstructor):
    """Patient 007 and the hash 12e34 stay text. A setting that wants a number still parses 1e-2."""

    def number(self, node: ScalarNode) -> Any:
        for kind in (int, float):
            with suppress(ValueError):
                if str(value := kind(node.value)) == node.value:
                    return value
        return node.value


_AsWritten.add_constructor("tag:yaml.org,2002:int", _AsWritten.number)
_AsWritten.add_constructor("tag:yaml.org,2002:float", _AsWritten.number)


def parse_yaml(content: str | bytes) -> Any:
    """Raises ValueError with the cause and its line."""
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _AsWritten
    try:
        return reader.load(content)
    except DuplicateKeyError as error:
        mark = error.problem_mark
        key = mark.buffer[mark.pointer :].partition(":")[0]
        raise ValueError(f"`{key}` is given a second time on line {mark.line + 1}. Merge the two.") from None
    except YAMLError as error:
        raise ValueError(str(error)) from None


def dump_yaml(value: Any, *, flow: bool | None = False, width: int = 110) -> str:
    """Plain values as YAML, in their order. `flow` is True for braces, and None for braces at the leaves."""
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style, writer.width = flow, width
    writer.representer.sort_base_mapping_type_on_output = False
    # YAML 1.1 quotes `no` and writes 1.0e-05, which readers of either version take as meant.
    writer.version = (1, 1)
    writer.dump(value, text)
    return text.getvalue().removeprefix("%YAML 1.1\n---").lstrip()
