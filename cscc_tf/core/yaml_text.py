"""Reading the YAML that users write: no key twice, and no id turned into another number."""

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
