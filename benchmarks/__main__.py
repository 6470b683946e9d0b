"""python -m benchmarks [NAME...]: time features on a quiet machine and print a Markdown table."""

import argparse
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks.harness import Row


def line(row: Row) -> str:
    memory = "" if row.peak_mb is None else f"{row.peak_mb:,.0f}"
    ratio = "" if row.ratio is None else f"{row.ratio:.1f}x {row.against}"
    return f"| {row.name} | {row.seconds:.2f} | {memory} | {ratio} | {row.growth} | {row.note} |"


def main() -> None:
    found = (module.name for module in pkgutil.iter_modules(benchmarks.__path__) if not module.ispkg)
    names = [name for name in found if name != "harness" and name != "__main__"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--work", type=Path, help="keep inputs and outputs in this folder")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no benchmark named {', '.join(sorted(unknown))}")
    print("| Case | Seconds | Peak MB | Speed | Growth | Note |\n| --- | --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names or names:
            work = (arguments.work or Path(scratch)).absolute() / name
            work.mkdir(parents=True, exist_ok=True)
            for row in import_module(f"benchmarks.{name}").run(work):
                print(line(row), flush=True)


if __name__ == "__main__":
    main()
