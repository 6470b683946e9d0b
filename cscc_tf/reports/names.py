"""File names for outputs that are named after a user's slides or tumours."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_LONGEST = 60
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """A safe file name for each name or path, distinct even on a disk that ignores case.

    A slide keeps its suffix, so `a.svs` and `a.tiff` differ. Names that would still collide, such as
    one file name in two folders, each get a short hash of the whole name.
    """
    plain = {name: _plain(name) for name in names}
    uses = Counter(stem.casefold() for stem in plain.values())
    return {
        name: stem if uses[stem.casefold()] == 1 else f"{stem}~{_short_hash(name)}"
        for name, stem in plain.items()
    }


def _plain(name: str) -> str:
    last = unicodedata.normalize("NFC", re.split(r"[/\\]", name)[-1])
    stem = re.sub(r"[^\w.()+-]+", "_", last)[:_LONGEST].strip(".-") or "_"
    return f"_{stem}" if _WINDOWS_DEVICES.fullmatch(stem) else stem


def _short_hash(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:10]
