"""The platforms that cscc-tf installs on. Set-up runs this file on its own, under any Python 3."""

import platform
import sys
from typing import NamedTuple

OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 13)


class Platform(NamedTuple):
    name: str
    oldest: str
    """The oldest glibc or macOS for which all dependencies have wheels."""
    target: str
    """The platform's name for a resolver."""


# By `platform.system()` and `platform.machine()`.
PLATFORMS = {
    ("Linux", "x86_64"): Platform("Linux on x86-64 (glibc 2.28+)", "2.28", "x86_64-manylinux_2_28"),
    ("Linux", "aarch64"): Platform("Linux on ARM (glibc 2.35+)", "2.35", "aarch64-manylinux_2_35"),
    ("Darwin", "arm64"): Platform("macOS 14+ on Apple silicon", "14", "aarch64-apple-darwin"),
    ("Windows", "AMD64"): Platform("Windows on x86-64", "0", "x86_64-pc-windows-msvc"),
}


def require_supported() -> None:
    """Exit with a plain message where pip would fail after minutes of downloads."""
    if not OLDEST_PYTHON <= sys.version_info[:2] <= NEWEST_PYTHON:
        sys.exit(
            f"cscc-tf needs Python 3.{OLDEST_PYTHON[1]} to 3.{NEWEST_PYTHON[1]}, and this is "
            f"{sys.version_info[0]}.{sys.version_info[1]}. Run the command with one of those."
        )
    system, machine = platform.system(), platform.machine()
    release = {"Linux": platform.libc_ver()[1], "Darwin": platform.mac_ver()[0]}.get(system, "0")
    known = PLATFORMS.get((system, machine))
    if known is None or _numbers(release) < _numbers(known.oldest):
        rosetta = " On Apple silicon, use an arm64 build of Python." if system == "Darwin" else ""
        sys.exit(
            f"cscc-tf cannot be installed here ({system}, {machine}): TensorFlow or OpenVINO has no build "
            f"for it. It needs one of: {'; '.join(each.name for each in PLATFORMS.values())}.{rosetta}"
        )


def _numbers(version: str) -> "list[int]":
    return [int(part) for part in version.split(".") if part.isdigit()]
