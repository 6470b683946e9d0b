import os
import platform
import subprocess
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cscc_tf.core.platforms import NEWEST_PYTHON, OLDEST_PYTHON, PLATFORMS, require_supported


def pretend(monkeypatch, system, machine, release, python=(3, 12)):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setattr(platform, "libc_ver", lambda: ("glibc", release))
    monkeypatch.setattr(platform, "mac_ver", lambda: (release, "", machine))
    monkeypatch.setattr(sys, "version_info", python)


@pytest.fixture
def project(pytestconfig):
    return tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        (("Darwin", "x86_64", "15.1"), "arm64 build of Python"),
        (("Darwin", "arm64", "13.6"), "macOS 14"),
        (("Linux", "aarch64", "2.31"), "glibc 2.35"),
        (("Linux", "x86_64", ""), "glibc 2.28"),  # musl
        (("Windows", "ARM64", ""), "Windows on x86-64"),
        (("Linux", "x86_64", "2.39", (3, 14)), "3.11 to 3.13, and this is 3.14"),
    ],
)
def test_an_unsupported_machine_is_told_so_at_once(monkeypatch, machine, message):
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
        pretend(patch, *machine)
        require_supported()
    assert message in str(stopped.value)


def test_the_readme_and_the_metadata_name_what_is_supported(monkeypatch, pytestconfig, project):
    readme = (pytestconfig.rootpath / "README.md").read_text()
    for (system, machine), known in PLATFORMS.items():
        assert known.name in readme
        with monkeypatch.context() as patch:
            pretend(patch, system, machine, known.oldest)
            require_supported()
    allowed = [minor for minor in range(20) if f"3.{minor}" in SpecifierSet(project["requires-python"])]
    assert ((3, allowed[0]), (3, allowed[-1])) == (OLDEST_PYTHON, NEWEST_PYTHON)


@pytest.mark.parametrize(
    ("system", "machine", "left_out"),
    [
        ("linux", "x86_64", set()),
        ("linux", "aarch64", {"spams-bin", "staintools", "cykooz-resizer"}),
        ("darwin", "arm64", {"tensorflow-gnn"}),
    ],
)
def test_what_cannot_be_resolved_on_a_platform_is_not_asked_for(project, system, machine, left_out):
    asked = map(Requirement, project["dependencies"] + project["optional-dependencies"]["stains"])
    where = {"sys_platform": system, "platform_machine": machine}
    assert {each.name for each in asked if each.marker and not each.marker.evaluate(where)} == left_out


@pytest.mark.parametrize("name", ["analysis.py", "tuning.py", "cohorts.py", "analysis/__init__.py"])
def test_a_file_that_hides_one_of_our_packages_is_named(tmp_path, pytestconfig, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("raise SystemExit('the user file ran')")
    (tmp_path / "script.py").write_text("import cscc_tf")
    environment = os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)}
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], env=environment, capture_output=True, text=True
    )
    assert f"{tmp_path / name.split('/')[0]} hides" in done.stderr and "Rename it" in done.stderr
