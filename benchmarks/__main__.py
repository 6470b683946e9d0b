"""python -m benchmarks [NAME...]: time features on a quiet machine and print a Markdown table."""

import argparse
import os
import pkgutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks.harness import CASES, PEER_SIDE, Row


def line(row: Row) -> str:
    memory = "" if row.peak_mb is None else f"{row.peak_mb:,.0f}"
    ratio = "" if row.ratio is None else f"{row.ratio:.1f}x {row.against}"
    return f"| {row.name} | {row.seconds:,.3f} | {memory} | {ratio} | {row.growth} | {row.note} |"


def run_one(name: str, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    rows = import_module(f"benchmarks.{name}").run(work)
    print(f"\n## {name}\n\n| Case | Seconds | Peak MB | Speed | Growth | Note |\n{'| --- ' * 6}|")
    print(*map(line, rows), sep="\n")


def run_each(names: list[str], work: Path) -> None:
    """Each in a process of its own, so that none inherits another's imports, threads or failure."""
    command = [sys.executable, "-m", "benchmarks", "--work", str(work)]
    if failed := [name for name in names if subprocess.call([*command, name])]:
        sys.exit(f"Failed: {', '.join(failed)}")


def main() -> None:
    found = (module.name for module in pkgutil.iter_modules(benchmarks.__path__) if not module.ispkg)
    known = [name for name in found if name not in ("harness", "__main__")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(known)}")
    parser.add_argument("--work", type=Path, help="keep inputs and outputs in this folder")
    parser.add_argument(
        "--case", action="append", metavar="TEXT", help="where cases can be chosen: only those with this text"
    )
    parser.add_argument(
        "--peer-side", type=int, metavar="N", help="time WSInfer on N x N tiles, and scale its time per tile"
    )
    arguments = parser.parse_args()
    os.environ.update({CASES: "\n".join(arguments.case)} if arguments.case else {})
    os.environ.update({PEER_SIDE: str(arguments.peer_side)} if arguments.peer_side else {})
    if unknown := set(arguments.names) - set(known):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch:
        names, work = arguments.names or known, (arguments.work or Path(scratch)).absolute()
        if len(names) == 1:
            run_one(names[0], work / names[0])
        else:
            run_each(names, work)


if __name__ == "__main__":
    main()
