"""What a wheel holds, and how the set-up script follows the user's pip."""

import runpy
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
BOOTSTRAP = runpy.run_path(ROOT / "scripts" / "bootstrap.py")


def test_a_wheel_holds_every_file_of_the_packages():
    rules = PROJECT["tool"]["setuptools"]
    packages = [path.parent for path in ROOT.glob("*/py.typed")]
    assert {f"{package.name}*" for package in packages} == set(rules["packages"]["find"]["include"])
    for package in packages:
        shipped = {
            path
            for pattern in rules["package-data"]["*"]
            for path in package.glob(pattern)
            if not any(fnmatch(path, left_out) for left_out in rules["exclude-package-data"]["*"])
        }
        files = {path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts}
        assert files <= shipped and not any(path.suffix == ".pyc" for path in shipped)


def test_every_requirement_is_pinned_and_none_is_left_out_by_the_set_up():
    pins = {line.partition("==")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    extras = PROJECT["project"]["optional-dependencies"]
    asked = [
        *PROJECT["project"]["dependencies"],
        *extras["dev"],
        *extras["stains"],
        *BOOTSTRAP["ADDED"],
        "uv",
    ]
    names = {canonicalize_name(Requirement(each).name) for each in asked}
    assert names <= set(map(canonicalize_name, pins)) and names.isdisjoint(BOOTSTRAP["UNUSED"])


def test_uv_takes_its_packages_from_where_pip_would():
    variables = BOOTSTRAP["uv_variables"](
        ":env:.index-url='file:///chosen?a=b'\n:env:.disable-pip-version-check='1'\n"
        "download.no-index='true'\nglobal.cert='/etc/our ca.pem'\nglobal.index-url='file:///overruled'\n"
        "global.find-links='/overruled'\ninstall.find-links='\\n/one\\n/two'\n"
    )
    wanted = {"UV_DEFAULT_INDEX": "file:///chosen?a=b", "UV_FIND_LINKS": "/one,/two"}
    assert (wanted | {"SSL_CERT_FILE": "/etc/our ca.pem"}).items() <= variables.items()


@pytest.mark.parametrize("setting", ["global.no-index", "global.proxy", ":env:.require-hashes"])
def test_a_setting_that_uv_is_not_given_leaves_the_work_to_pip(setting):
    assert BOOTSTRAP["uv_variables"](f"{setting}='1'") is None
