"""Install cscc-tf into .venv beside this folder, then run the demo or the tests. Needs only Python."""

import argparse
import ast
import hashlib
import os
import runpy
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PACKAGES = VENV / ("Lib" if os.name == "nt" else f"lib/python3.{sys.version_info[1]}") / "site-packages"
PINS = ROOT / "constraints.txt"
DOWNLOADS = VENV / "downloads"
# Each job installs all that those before it do.
JOBS = ("demo", "test", "install")
# TF-GNN is not declared on macOS, where it asks for the retired tensorflow-macos. StainTools asks for the
# desktop OpenCV, which needs libGL. Servers have none; the headless build needs none.
ADDED = ("tensorflow-gnn", "opencv-python-headless")
# Other libraries ask for these, for parts of theirs that cscc-tf never imports.
UNUSED = (
    *("tensorflow-macos", "opencv-python", "apache-beam", "google-vizier", "ml-collections"),
    *("libclang", "tensorboard-data-server"),
)
# pip's settings, with uv's variable for each and its separator of several values.
AS_UV = {
    "index-url": ("UV_DEFAULT_INDEX", " "),
    "extra-index-url": ("UV_INDEX", " "),
    "find-links": ("UV_FIND_LINKS", ","),
    "trusted-host": ("UV_INSECURE_HOST", " "),
    "constraint": ("UV_CONSTRAINT", " "),
    "cert": ("SSL_CERT_FILE", " "),
    "timeout": ("UV_HTTP_TIMEOUT", " "),
    "default-timeout": ("UV_HTTP_TIMEOUT", " "),
}
# These have no say in what is installed, or from where.
IMMATERIAL = {
    *("disable-pip-version-check", "root-user-action", "break-system-packages", "require-virtualenv"),
    *("cache-dir", "no-cache-dir", "progress-bar", "quiet", "retries", "no-input"),
}


# No newer syntax in this file: Python 3.6, still common on clusters, must get as far as the version check.
def call(program: str, *arguments: object, **variables: str) -> int:
    print("+", program, *arguments, flush=True)
    environment = dict(os.environ, **variables)
    # Modules are compiled as they are first imported, and two in three never are.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    return subprocess.call([str(BIN / program), *map(str, arguments)], cwd=ROOT, env=environment)


def run(program: str, *arguments: object) -> None:
    code = call(program, *arguments)
    if code:
        sys.exit(code)


def pip_install(*arguments: object) -> None:
    run("python", "-m", "pip", "install", "--quiet", "--no-compile", "--constraint", PINS, *arguments)


def uv_variables(pip_config: str) -> "dict[str, str] | None":
    """What makes uv follow the output of `pip config list`. None if only pip can follow it."""
    listed = [line.partition("=") for line in pip_config.splitlines()]
    variables = {"UV_NO_CONFIG": "1", "UV_SYSTEM_CERTS": "1", "UV_INDEX_STRATEGY": "unsafe-best-match"}
    for section in ("global.", "install.", ":env:."):  # the last has the say
        for key, _, value in (entry for entry in listed if entry[0].startswith(section)):
            name = key[len(section) :]
            if name in AS_UV:
                variable, separator = AS_UV[name]
                variables[variable] = separator.join(ast.literal_eval(value).split())
            elif name not in IMMATERIAL:
                return None
    return variables


def installed_by_uv(project: str) -> bool:
    """uv downloads and unpacks in parallel, and can leave out what is not used."""
    pip = ("-m", "pip")
    variables = uv_variables(subprocess.check_output([BIN / "python", *pip, "config", "list"], text=True))
    if variables is None or call("python", *pip, "install", "--quiet", "--constraint", PINS, "uv"):
        return False
    DOWNLOADS.mkdir(exist_ok=True)
    unused = DOWNLOADS / "unused.txt"
    unused.write_text("\n".join(UNUSED))
    # uv splits these two lists at spaces, which the checkout's own path may have.
    variables["UV_CONSTRAINT"] = f"{PINS.name} {variables.get('UV_CONSTRAINT', '')}".strip()
    variables["UV_EXCLUDE"] = str(unused.relative_to(ROOT))
    places = ("--python", VENV, "--cache-dir", DOWNLOADS / "uv", "--link-mode", "hardlink")
    bars = () if sys.stderr.isatty() else ("--quiet",)
    return not call("uv", "pip", "install", *bars, *places, "--editable", project, *ADDED, **variables)


def install(job: str) -> None:
    """Does nothing when what this job needs of this checkout's requirements is already installed."""
    wanted = hashlib.sha256(
        bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes() + PINS.read_bytes()
    ).hexdigest()
    stamp = VENV / "installed"
    if stamp.is_file() and stamp.read_text() in [wanted + each for each in JOBS[JOBS.index(job) :]]:
        return
    print("Installing into .venv, which takes about 3 GB.", flush=True)
    venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    project = ".[stains]" if job == "demo" else ".[stains,dev]"
    if not installed_by_uv(project):
        pip_install("--editable", project)
        pip_install("--force-reinstall", "--no-deps", *ADDED)
    # TensorFlow's C++ headers serve only to build new operations.
    for folder in (DOWNLOADS, PACKAGES / "tensorflow" / "include"):
        shutil.rmtree(folder, ignore_errors=True)
    if job == "install":  # others may use this environment, and be unable to write in it
        call("python", "-m", "compileall", "-qq", "-j0", PACKAGES)
    stamp.write_text(wanted + job)


def test(*arguments: str) -> None:
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    with ThreadPoolExecutor(1) as beside:
        checks = [beside.submit(run, program) for program in ("mypy", "lint-imports")]
        # Files go in the order of tests/conftest.py, the slowest first.
        run("pytest", "--quiet", "--numprocesses=2", "--dist=loadfile", "--no-loadscope-reorder", *arguments)
    for check in checks:
        check.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("rest", nargs=argparse.REMAINDER, help="passed to `cscc demo` or to pytest")
    arguments = parser.parse_args()
    runpy.run_path(str(ROOT / "cscc_tf" / "core" / "platforms.py"))["require_supported"]()
    install(arguments.job)
    if arguments.job == "demo":
        run("cscc", "demo", *arguments.rest)
    elif arguments.job == "test":
        test(*arguments.rest)


if __name__ == "__main__":
    main()
