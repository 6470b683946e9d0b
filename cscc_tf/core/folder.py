"""Claiming an output folder for a run, and tidying it when the run has finished."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from cohorts.errors import InputError
from cohorts.files import remove_partials, remove_written, write_json
from cohorts.ledger import UNVERIFIED, Ledger, file_hash, recording
from cscc_tf.core.progress import console
from cscc_tf.core.resuming import RunJson, differences, report_differs
from cscc_tf.core.sharing import beside

WORK, RECORD = ".work", "run.json"
# The key in run.json for the hash of an excluded.csv that lies outside the folder.
EXCLUDED_HASH = "excluded_sha256"
# Tables, pages and pictures. No run resumes from these.
REPORT_FILE = re.compile(r"[^/]+\.(csv|xlsx)|.*\.(html|png|jpg|svg)|manuscript/.*")
# Where version 0.1.0 wrote. It kept no hashes, and listed a user's files as its own.
FIRST_RELEASE_FILE = re.compile(
    r"[^/]+\.(csv|html|keras|npz)|model\.json|best\.yaml|tables\.xlsx|[A-Z]+_CARD\.md"
    r"|(\.work|figures|tumours|qupath|heatmaps|top_tiles|bags|search|(area_|risk_)?encoder"
    r"|cohort|risk|grade)/.+"
)


@contextmanager
def open_ledger(out: Path, *, shareable: bool = False) -> Iterator[Ledger]:
    """Record what is written in `out` inside the block, and say afterwards if anything was moved aside."""
    kept = f"kept-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    ledger = Ledger(out.resolve(), beside(out, kept) if shareable else out.resolve() / kept)
    try:
        with recording(ledger):
            yield ledger
    finally:
        if ledger.aside.exists():
            console.print(f"Files that may hold your own work were moved, not replaced: {ledger.aside}")


def claim(ledger: Ledger, record: RunJson, inputs: Collection[Path], overwrite: bool) -> None:
    """Resume or replace the run in the ledger's folder, or refuse it.

    On a resume, `record` takes over the earlier work folder and list of devices.
    """
    out = ledger.folder
    earlier = earlier_record(out)
    if earlier is None and any(not path.name.startswith(".") for path in out.iterdir()):
        raise InputError(f"{out} holds files that cscc did not write. Name a new or empty --out folder.")
    if (out / WORK).is_file():
        raise InputError(f"cscc needs the name {out / WORK} for a folder. Name another --out.")
    listed = _listed_files(ledger, earlier) if earlier else {}
    written = (ledger.names() | listed.keys()) - {RECORD}
    found = differences(earlier, record) if earlier and earlier["status"] != "clearing" else []
    if found and written and not overwrite:
        raise InputError(
            f"{out} holds another run ({'; '.join(found)}). "
            "Name another --out, or replace that run with --overwrite."
        )
    continued = earlier if earlier and earlier["status"] != "clearing" and not (found or overwrite) else None
    stale = _stale_files(written, continued, record)
    if clash := {out / name for name in stale} & {path.resolve() for path in inputs}:
        raise InputError(f"{min(clash)} is an input, and this run would remove it. Name another --out.")
    for name, content_hash in listed.items():
        ledger.add(name, content_hash)
    if earlier:
        ledger.add(RECORD, file_hash(out / RECORD))
        record |= {key: earlier[key] for key in (EXCLUDED_HASH,) if key in earlier}
    if written and not continued:
        # After a kill, what is left of the earlier run must not pass for a run that can be resumed.
        write_json(out / RECORD, record | {"status": "clearing"})
    _remove(ledger, stale, written)
    if continued and _can_resume(ledger, continued, written):
        record |= {"work": continued["work"], "devices": continued["devices"]}
    write_json(out / RECORD, record)
    ledger.remove(name for name in _work_files(written - stale) if not name.startswith(record["work"]))


def complete(ledger: Ledger, record: RunJson) -> None:
    """Mark the run as done, with the hash of each of its files, and delete its intermediate work."""
    written = ledger.names() - {RECORD}
    work = _work_files(written)
    hashes = {name: ledger.verified_hash(name) for name in sorted(written - work)}
    write_json(ledger.folder / RECORD, record | {"status": "done", "files": list(hashes), "sha256": hashes})
    # Windows cannot delete a file that is still mapped. The ledger then stays, for the next run to use.
    with suppress(PermissionError):
        _remove(ledger, work, written)
        # A linked .work may be shared with other runs.
        for folder in (ledger.folder / WORK).glob("[0-9a-f]" * 32):
            if folder.resolve() == folder or folder == ledger.folder / record["work"]:
                remove_written(folder)
        ledger.erase()
    with suppress(OSError):
        (ledger.folder / WORK).rmdir()


def _stale_files(written: set[str], continued: RunJson | None, record: RunJson) -> set[str]:
    """The earlier outputs that must go before this run writes its own."""
    if continued is None:
        return written
    outputs = written - _work_files(written)
    redrawn = "work" not in continued or report_differs(continued, record)
    return set(filter(REPORT_FILE.fullmatch, outputs)) if redrawn else set()


def _can_resume(ledger: Ledger, continued: RunJson, written: set[str]) -> bool:
    """Whether the run is unfinished, and none of its work files has been damaged or edited."""
    if continued["status"] == "done":
        return False
    if changed := [name for name in _work_files(written) if not ledger.verified_hash(name)]:
        console.print(f"{ledger.folder / min(changed)} has changed, so the unfinished work is done again.")
    return not changed


def _work_files(names: set[str]) -> set[str]:
    return {name for name in names if name.startswith(f"{WORK}/")}


def _remove(ledger: Ledger, names: set[str], written: set[str]) -> None:
    """Remove the files `names`, and the half-written files that a kill left beside any of `written`."""
    for folder in {ledger.folder, *((ledger.folder / name).parent for name in written)}:
        remove_partials(folder)
    ledger.remove(names)


def earlier_record(out: Path) -> RunJson | None:
    """The folder's run.json, if cscc wrote it."""
    try:
        earlier = json.loads((out / RECORD).read_bytes())
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
        return None
    ours = isinstance(earlier, dict) and {"command", "status", "settings", "inputs"} <= earlier.keys()
    return earlier if ours else None


def _listed_files(ledger: Ledger, earlier: RunJson) -> dict[str, str]:
    """The existing files that a run.json accounts for, with their hashes."""
    if "work" in earlier:
        hashes = earlier.get("sha256", {})
    else:
        names = {path.relative_to(ledger.folder).as_posix() for path in ledger.folder.rglob("*")}
        if earlier["status"] == "done":
            names = {name.replace("\\", "/") for name in earlier.get("files", [])}
        names -= set(earlier.get("kept", []))
        hashes = dict.fromkeys(filter(FIRST_RELEASE_FILE.fullmatch, names), UNVERIFIED)
    return {name: hashes[name] for name in ledger.present(hashes)}
