"""Locks on a stand-in for a file system without `flock`."""

import errno
import fcntl
import subprocess
import sys

import pytest

from cohorts import locks
from cohorts.errors import InputError

ON_ANOTHER_NODE = """
import errno, fcntl, pathlib, socket, sys
def flock(*_):
    raise OSError(errno.ENOLCK, "No locks available")
fcntl.flock, socket.gethostname = flock, lambda: "another-node"
from cohorts import locks
locks.LEASE_SECONDS = 0.5
with locks.locked(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP])
@pytest.mark.parametrize("busy", ["Busy.", None])
def test_the_lock_of_a_run_killed_on_another_node_is_taken_over(
    tmp_path, monkeypatch, pytestconfig, code, busy
):
    def flock(*_):
        raise OSError(code, "no flock here")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locks, "LEASE_SECONDS", 0.5)
    monkeypatch.setattr(locks, "PATIENCE", 100)
    command, pipes = [sys.executable, "-c", ON_ANOTHER_NODE, tmp_path], {"stdin": -1, "stdout": -1}
    with subprocess.Popen(command, cwd=pytestconfig.rootpath, **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        holder.kill()
    assert b"another-node" in (tmp_path / locks.LEASE).read_bytes()
    with locks.locked(tmp_path, busy):
        assert b"another-node" not in (tmp_path / locks.LEASE).read_bytes()
    assert not (tmp_path / locks.LEASE).exists()


def test_a_lease_that_is_held_is_named(tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(errno.ENOLCK, "no flock here")

    monkeypatch.setattr(fcntl, "flock", flock)
    with locks.locked(tmp_path):
        monkeypatch.setattr(locks, "PATIENCE", 0.001)
        with (
            pytest.raises(InputError, match=f"Busy.*delete .*{locks.LEASE}"),
            locks.locked(tmp_path, "Busy."),
        ):
            pass
