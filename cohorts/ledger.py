"""The files that cscc wrote in an output folder, so that it never deletes or replaces any other."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

RECEIPTS = ".cscc-written"
# In place of a hash: the file is an output, but its content may be the user's.
UNVERIFIED = ""


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True)
class Ledger:
    """The names and hashes of the files written under `folder`. Both paths are absolute.

    Each entry is a small file of its own, so workers on several nodes can add entries without a lock.
    A file that is in the way, and is not cscc's own unchanged output, is moved to `aside`.
    """

    folder: Path
    aside: Path

    def add(self, name: str, content_hash: str) -> None:
        receipt = self._receipt(name, content_hash)
        receipt.parent.mkdir(exist_ok=True)
        receipt.write_text(json.dumps(name))

    def names(self) -> set[str]:
        """The files that were written and still exist, as POSIX paths relative to the folder."""
        names = set()
        for receipt in (self.folder / RECEIPTS).glob("*.receipt"):
            # A receipt that a kill cut short belongs to a file that was never put in place.
            with suppress(ValueError):
                names.add(json.loads(receipt.read_bytes()))
        return self.present(names)

    def present(self, names: Iterable[str]) -> set[str]:
        """The `names` of regular files inside the folder. No link is followed."""
        paths = {name: self.folder / name for name in names}
        return {
            name
            for name, path in paths.items()
            if path.is_file() and path.resolve() == path and path.is_relative_to(self.folder)
        }

    def verified_hash(self, name: str) -> str:
        """The file's hash if cscc wrote exactly this content, otherwise UNVERIFIED."""
        path = self.folder / name
        found = file_hash(path) if path.is_file() and not path.is_symlink() else UNVERIFIED
        return found if self._receipt(name, found).exists() else UNVERIFIED

    def set_aside(self, name: str) -> None:
        kept = self.aside / name
        while os.path.lexists(kept):
            kept = kept.with_stem(f"{kept.stem}+")
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(self.folder / name, kept)

    def remove(self, names: Iterable[str]) -> None:
        """Delete the unchanged files, move the others aside, and remove the folders that this empties."""
        for name in names:
            if self.verified_hash(name):
                (self.folder / name).unlink()
            else:
                self.set_aside(name)
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.folder / parent).rmdir()

    def erase(self) -> None:
        """Forget every entry."""
        for receipt in (self.folder / RECEIPTS).glob("*.receipt"):
            receipt.unlink()
        with suppress(OSError):
            (self.folder / RECEIPTS).rmdir()

    def _receipt(self, name: str, content_hash: str) -> Path:
        key = hashlib.sha256(json.dumps([name, content_hash]).encode()).hexdigest()[:32]
        return self.folder / RECEIPTS / f"{key}.receipt"


# Outermost first. This is shared by all threads, since reports are written from thread pools.
open_ledgers: list[Ledger] = []


@contextmanager
def recording(*ledgers: Ledger) -> Iterator[None]:
    """Enter in these ledgers every file that `cohorts.files.atomic` writes under their folders."""
    open_ledgers.extend(ledgers)
    try:
        yield
    finally:
        for ledger in ledgers:
            open_ledgers.remove(ledger)


def is_recorded(path: Path) -> bool:
    """Whether an open ledger has the file with its present content."""
    return any(ledger.verified_hash(name) for ledger, name in _names_of(path))


def before_replacing(path: Path, content: Path) -> None:
    """Record that the file `content` is about to become `path`, and move aside a user's file there."""
    if names := _names_of(path):
        content_hash = file_hash(content)
        for ledger, name in names:
            ledger.add(name, content_hash)
        if os.path.lexists(path) and not is_recorded(path):
            ledger.set_aside(name)


def _names_of(path: Path) -> list[tuple[Ledger, str]]:
    """Each open ledger whose folder holds `path`, with the file's name in it."""
    place = path.parent.resolve() / path.name
    holders = [ledger for ledger in tuple(open_ledgers) if place.is_relative_to(ledger.folder)]
    return [(ledger, place.relative_to(ledger.folder).as_posix()) for ledger in holders]
