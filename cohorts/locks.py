"""A lock between processes that ends with its holder, on any file system."""

import errno
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLease, Timeout

from cohorts.errors import InputError

LOCK, LEASE = ".cscc-lock", ".cscc-lease"
# What NFS without a lock daemon, Lustre without `flock` and some FUSE mounts answer.
NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}
LEASE_SECONDS = 30.0
# How many leases to wait for, before taking the holder to be alive.
PATIENCE = 2.0


@contextmanager
def locked(folder: Path, busy: str | None = None) -> Iterator[None]:
    """Lock `folder`. If another process holds it, raise InputError(`busy`), or wait if there is no `busy`.

    Without `flock`, the holder keeps renewing a lease, which any node may take over once it has lapsed.
    """
    folder.mkdir(parents=True, exist_ok=True)
    held: AbstractContextManager[object]
    try:
        held = FileLock(folder / LOCK, fallback_to_soft=False).acquire(timeout=0 if busy else -1)
    except Timeout:
        raise InputError(busy) from None
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise
        lease = SoftFileLease(folder / LEASE, lease_duration=LEASE_SECONDS)
        try:
            held = lease.acquire(timeout=PATIENCE * LEASE_SECONDS if busy else -1)
        except Timeout:
            raise InputError(f"{busy} If nothing is running, delete {folder / LEASE}.") from None
    with held:
        yield
