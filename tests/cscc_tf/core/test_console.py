import io
import os
import subprocess
import sys
import time

import pytest
from rich.console import Console

from cscc_tf.core import progress as shown
from cscc_tf.core.progress import Step, progress

LOADING = r"""
import os
os.write(2, b"WARNING: All log messages before absl::InitializeLog() is called are written to STDERR\n")
os.write(2, b"I0000 00:00:1798872769.618954    8268 port.cc:153] oneDNN custom operations are on.\n")
os.write(2, b"E0000 00:00:1798872769.618954    8268 driver.cc:9] The driver is too old\n")
"""


@pytest.mark.skipif(os.name != "posix", reason="the notices are not filtered on Windows")
@pytest.mark.parametrize(
    ("level", "ending", "said"),
    [("3", "", "later"), ("3", "os._exit(1)", ""), ("3", "1 / 0", "ZeroDivision"), ("0", "", "oneDNN")],
)
def test_notices_are_dropped_as_tensorflow_loads_and_errors_are_not(
    tmp_path, pytestconfig, level, ending, said
):
    (tmp_path / "tensorflow.py").write_text(LOADING + ending)
    done = subprocess.run(
        [sys.executable, "-c", "import cscc_tf, os, tensorflow; os.write(2, b'later')"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(pytestconfig.rootpath), "TF_CPP_MIN_LOG_LEVEL": level},
        capture_output=True,
        text=True,
    )
    assert "The driver is too old" in done.stderr and said in done.stderr
    assert ("absl" in done.stderr or "oneDNN" in done.stderr) == (level == "0")


def test_the_time_left_holds_for_items_that_take_minutes():
    step = Step("Folds", 5, started=0)
    assert step.state(90) == "0/5, 0:01:30 so far"
    step.done, step.advanced = 2, 600
    assert [step.state(now) for now in (600, 660, 2000)] == [
        *("2/5, 0:15:00 left", "2/5, 0:14:00 left", "2/5, 0:10:00 left")
    ]


@pytest.mark.parametrize("terminal", [True, False])
def test_nested_steps_are_shown_together_while_none_advances(monkeypatch, terminal):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(shown, "console", Console(file=(seen := io.StringIO()), force_terminal=terminal))
    monkeypatch.setattr(shown, "LOG_EVERY_SECONDS", 0.01)
    with progress("Stage"), progress("Folds", 4) as advance, progress("Epochs", 9):
        advance()
        patience = time.monotonic() + 30
        while not ("1/4" in seen.getvalue() and "0/9" in seen.getvalue()):
            assert time.monotonic() < patience
            time.sleep(0.01)
    assert not shown._steps
