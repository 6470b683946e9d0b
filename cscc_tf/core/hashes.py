"""Names for content: of a file, and of the values that a result depends on."""

import hashlib
import json
from typing import Any

from cohorts.ledger import file_hash

__all__ = ["digest", "file_hash"]


def digest(*parts: Any) -> str:
    """A short key for values that JSON, or `str`, can write."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]
