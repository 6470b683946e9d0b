"""Pickling a task, and running it in a worker process."""

import contextlib
import io
import mmap
import os
import pickle
import threading
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
from threadpoolctl import threadpool_limits

from cohorts.errors import InputError
from cohorts.ledger import Ledger, recording
from cscc_tf.core.device_log import on_device_used
from cscc_tf.core.executor import Executor, available_threads, using

# Keras keeps its seeds and its graph per process, so a worker with several threads still runs one task.
_one_at_a_time = threading.Lock()


class ClusterError(InputError, ConnectionError):
    """The cluster cannot run tasks. This is never recorded as the failure of a slide or trial."""


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Executor):
            return Executor, ()
        # Cached features run to gigabytes, and the worker can open the same file. A view has another base.
        if isinstance(value, np.memmap) and value.mode == "r" and isinstance(value.base, mmap.mmap):
            order = "F" if np.isfortran(value) else "C"
            return np.memmap, (value.filename, value.dtype, "r", value.offset, value.shape, order)
        return super().reducer_override(value)


def pack(value: Any) -> bytes:
    """Pickle `value` for another process of the same run."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


@dataclass(frozen=True)
class PackedTask:
    """A pickled function and its argument, with the driver's working folder, version and ledgers."""

    call: bytes
    folder: Path
    version: str
    ledgers: tuple[Ledger, ...] = ()


def run_task(task: PackedTask) -> bytes:
    """Run `task` in the driver's working folder on this job's cores.

    Returns a pickled pair: the result, and the names of the devices that were used.
    """
    if (here := version("cscc-tf")) != task.version:
        raise ClusterError(f"A worker has cscc-tf {here}, not {task.version}. Start it from the same set-up.")
    if not task.folder.is_dir():
        raise ClusterError(f"A worker cannot see {task.folder}. Work in a folder that all nodes share.")
    threads = available_threads()
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(threads))
    devices: set[str] = set()
    with (
        _one_at_a_time,
        contextlib.chdir(task.folder),
        using(Executor()),
        threadpool_limits(threads),  # Dask starts its workers with one BLAS thread each.
        recording(*task.ledgers),
        on_device_used(devices.add),
    ):
        function, item = pickle.loads(task.call)
        return pack((function(item), sorted(devices)))
