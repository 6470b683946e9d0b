from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.interruptions import Attempt, tables, watch


@dataclass(frozen=True)
class Study:
    """Three commands, and what they gave when nothing went wrong."""

    cohort: Path
    commands: dict[str, list]
    folder: Path
    attempt: Attempt

    def command(self, name, folder):
        """The command, writing to `folder`. Its cache starts with the compiled backbone and nothing else."""
        if not (encoders := folder / "cache" / "encoders").exists():
            encoders.parent.mkdir(parents=True, exist_ok=True)
            encoders.symlink_to(self.folder / "cache" / "encoders")
        return [*self.commands[name], "--set", f"cache={folder / 'cache'}", "--out", folder / name]

    def assert_same(self, name, folder):
        expected = tables(self.folder / name)
        assert len(expected) > 1
        assert tables(folder / name) == expected


@pytest.fixture(scope="session")
def study(small_cohort, tiny_backbone, tmp_path_factory):
    """Run in a new process, so that whatever a library does on import is seen too."""
    folder = tmp_path_factory.mktemp("study")
    rows = pd.read_csv(small_cohort, dtype=str)
    rows = rows[rows.centre.isin(sorted(set(rows.centre))[:2]) & rows.metastasis.notna()]
    for column in ("slide", "annotation"):
        rows[column] = [str(small_cohort.parent / name) for name in rows[column]]
    rows.to_csv(cohort := folder / "cohort.csv", index=False)
    rows[:4].to_csv(few := folder / "few.csv", index=False)
    network = ["--set", f"backbone={tiny_backbone}", "--set", "tile.size=64"]
    commands = {
        "train": ["train", "risk", cohort, *network],
        "predict": ["predict", folder / "train", few],
        "validate": ["validate", "risk", cohort, *network, "--set", "report.manuscript=false"],
    }
    cache = ["--set", f"cache={folder / 'cache'}"]
    attempt = watch([[*words, *cache, "--out", folder / name] for name, words in commands.items()])
    return Study(cohort, commands, folder, attempt)
