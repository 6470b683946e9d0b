import shutil
from pathlib import Path

import pytest


@pytest.fixture
def published(tmp_path):
    """A folder of tiny encoders as PyTorch's libraries saved them, and `expected.npz`. See write.py."""
    shutil.unpack_archive(Path(__file__).with_name("published.zip"), tmp_path / "published")
    return tmp_path / "published"
