"""File names for outputs that are named after a user's slides or tumours."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_LONGEST_BYTES = 120
_FILE_NAME = re.compile(r"[^/\\]*\.[A-Za-z]\w*\Z")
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
    """A path loses its folders. An id such as H123/19 is not a path."""
    file = _FILE_NAME.search(name)
    safe = re.sub(r"[^\w.()+-]+", "_", unicodedata.normalize("NFC", file[0] if file else name))
    stem = safe.encode()[:_LONGEST_BYTES].decode(errors="ignore").strip(".-") or "_"
    return f"_{stem}" if _WINDOWS_DEVICES.fullmatch(stem) else stem


def _short_hash(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()[:10]
