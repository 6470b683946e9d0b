"""Check that the README's installs resolve on every supported platform and Python. Needs `pip install uv`.

pip cannot do this from one machine: `pip download --platform` still evaluates markers for the host.
"""

import os
import runpy
import subprocess
import sys
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SUPPORTED = runpy.run_path(str(ROOT / "cscc_tf" / "core" / "platforms.py"))
INSTALLS = {
    "bootstrap": "pyproject.toml --extra stains --extra dev --constraint constraints.txt",
    "pip": "pyproject.toml --extra stains",
    "pip, with GPU": "pyproject.toml --extra stains --extra gpu",
    "without dependencies": "- --no-deps --constraint constraints.txt",
}
# These two are pure Python, and published without a wheel.
WHEELS_ONLY = "--only-binary :all: --no-binary autograd-gamma --no-binary staintools"


def main() -> None:
    failures = 0
    minors = range(SUPPORTED["OLDEST_PYTHON"][1], SUPPORTED["NEWEST_PYTHON"][1] + 1)
    for platform, minor, name in product(SUPPORTED["PLATFORMS"].values(), minors, INSTALLS):
        target = f"--python-platform {platform.target} --python-version 3.{minor}.0"
        done = subprocess.run(
            [sys.executable, *f"-m uv pip compile --quiet {INSTALLS[name]} {target} {WHEELS_ONLY}".split()],
            cwd=ROOT,
            env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": SUPPORTED["PLATFORMS"]["Darwin", "arm64"].oldest},
            input="tensorflow-gnn\nopencv-python-headless",
            capture_output=True,
            text=True,
        )
        failures += bool(done.returncode)
        print(f"{platform.name}, Python 3.{minor}, {name}: {done.stderr if done.returncode else 'resolves'}")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
