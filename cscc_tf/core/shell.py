"""Commands that are printed for the user to paste into a shell."""

import os
import shlex
from pathlib import Path


def view_command(folder: Path) -> str:
    """The command that opens a run in the viewer, from any working folder. Its path stays text."""
    path = str(Path(folder).absolute())
    # PowerShell reads nothing inside single quotes but a doubled quote.
    quoted = "'" + path.replace("'", "''") + "'" if os.name == "nt" else shlex.quote(path)
    return f"cscc view {quoted}"
