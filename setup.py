"""Refuses an unsupported platform before pip downloads anything. The metadata is in pyproject.toml."""

import runpy
from pathlib import Path

from setuptools import setup

runpy.run_path(str(Path(__file__).parent / "cscc_tf" / "core" / "platforms.py"))["require_supported"]()
setup()
