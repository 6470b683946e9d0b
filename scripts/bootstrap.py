"""Install cscc-tf into .venv beside this folder, then run the demo or the tests. Needs only Python."""

import argparse
import hashlib
import os
import runpy
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PINS = ROOT / "constraints.txt"


def run(program: str, *arguments: object) -> None:
    print("+", program, *arguments, flush=True)
    # No newer syntax here: Python 3.6, still common on clusters, must get as far as the version check.
    code = subprocess.call([str(BIN / program), *map(str, arguments)], cwd=ROOT)
    if code:
        sys.exit(code)


def install() -> None:
    """Does nothing when this checkout's requirements are already installed."""
    wanted = hashlib.sha256(
        bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes() + PINS.read_bytes()
    ).hexdigest()
    stamp = VENV / "installed"
    if stamp.is_file() and stamp.read_text() == wanted:
        return
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = ("python", "-m", "pip", "install", "--quiet", "--constraint", PINS)
    run(*pip, "--editable", ".[stains,dev]")
    if sys.platform == "darwin":
        # TF-GNN asks for the retired tensorflow-macos. The parts that cscc-tf uses need only TensorFlow.
        run(*pip, "--no-deps", "tensorflow-gnn")
    # StainTools asks for the desktop OpenCV, which needs libGL. Servers have none; this build needs none.
    run(*pip, "--force-reinstall", "--no-deps", "opencv-python-headless")
    stamp.write_text(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("install", "demo", "test"))
    parser.add_argument("rest", nargs=argparse.REMAINDER, help="passed to `cscc demo` or to pytest")
    arguments = parser.parse_args()
    runpy.run_path(str(ROOT / "cscc_tf" / "core" / "platforms.py"))["require_supported"]()
    install()
    if arguments.job == "demo":
        run("cscc", "demo", *arguments.rest)
    elif arguments.job == "test":
        run("ruff", "check", ".")
        run("ruff", "format", "--check", ".")
        run("mypy")
        run("lint-imports")
        run("pytest", "--quiet", "--numprocesses=2", "--dist=loadfile", *arguments.rest)


if __name__ == "__main__":
    main()
