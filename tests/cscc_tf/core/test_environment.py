import subprocess
import sys

import pytest

STAND_IN = """import os
os.write(2, b"I0000 port.cc:153] oneDNN custom operations are on. You may see\\nF0000 This CPU has no AVX\\n")
"""
PROGRAM = """import os, cscc_tf.core.environment
cscc_tf.core.environment.quiet_tensorflow()
import tensorflow
os.write(2, b"afterwards\\n")
"""


@pytest.mark.parametrize(("ending", "rest"), [("", "afterwards\n"), ("os.kill(os.getpid(), 9)", "")])
def test_tensorflows_notices_are_dropped_and_its_errors_are_not(tmp_path, ending, rest):
    (tmp_path / "tensorflow.py").write_text(STAND_IN + ending)
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert sorted(done.stderr.splitlines()) == ["F0000 This CPU has no AVX", *rest.splitlines()]
