"""What must be in place before libraries are imported: their variables, and a sieve for their notices."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

REQUIRED = {
    # OpenVINO, NNCF and the Hugging Face client send usage data unless told not to.
    "OPENVINO_TELEMETRY_OPTOUT": "1",
    "NNCF_CI": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    # TF-GNN refuses to import without this. It changes only `tf.keras`, which cscc-tf never uses.
    "TF_USE_LEGACY_KERAS": "1",
}
PREFERRED = {
    "TF_CPP_MIN_LOG_LEVEL": "3",
    # NumPy and SciPy each keep idle BLAS threads spinning, on the cores that the other one needs.
    "OPENBLAS_THREAD_TIMEOUT": "4",
}
# TensorFlow's native libraries print these as they load, before TF_CPP_MIN_LOG_LEVEL has any effect.
NOTICES = (b"oneDNN custom operations are on", b"All log messages before absl::InitializeLog()")
SIEVE = f"""import os
for line in open(0, "rb"):
    if not any(notice in line for notice in {NOTICES}):
        os.write(2, line)
"""


def prepare() -> None:
    """Set the variables. Importing `cscc_tf` does this, so workers get them too."""
    os.environ.update(REQUIRED)
    for name, value in PREFERRED.items():
        os.environ.setdefault(name, value)


def quiet_tensorflow() -> None:
    """Drop `NOTICES` if TensorFlow comes to be imported. For the command line, which owns standard error."""
    if _TensorFlowFinder not in sys.meta_path:
        sys.meta_path.insert(0, _TensorFlowFinder)


class _TensorFlowFinder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec: Any = PathFinder.find_spec(name) if name == "tensorflow" else None
        if spec and spec.loader:
            spec.loader.exec_module = _sieved_stderr()(spec.loader.exec_module)
        return spec


@contextmanager
def _sieved_stderr() -> Iterator[None]:
    """The sieve is a process of its own, so that it still passes on the last words of one that aborts."""
    command = [sys.executable, "-I", "-S", "-c", SIEVE]
    sieve: Any = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    original = os.dup(2)
    with sieve.stdin as pipe:
        os.dup2(pipe.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)
        # A worker that another thread started meanwhile keeps the pipe open for as long as it lives.
        with suppress(subprocess.TimeoutExpired):
            sieve.wait(timeout=1)
