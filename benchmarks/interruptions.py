"""Twenty kills at random moments of `train`, `predict` and `validate`, on a small synthetic cohort.

After each kill the same command is run again. No cached or resumable file may be made twice, and the tables
must equal those of an unbroken run, byte for byte. This is a check of reliability: its times mean little.
"""

import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.harness import Row
from cscc_tf.core.executor import available_threads

KILLS = {
    **{"train risk": 4, "train grade": 3, "validate risk": 4, "validate grade": 3},
    **{"predict risk": 4, "predict grade": 2},
}
# Runs `cscc` commands, and reports each file that is put in place and each host that is looked up or called.
WATCHED = """
import json, os, socket, sys
channel = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)
def report(event, arguments):
    if event == "os.rename":
        channel.write(json.dumps(["file", os.path.abspath(arguments[1])]) + "\\n")
    elif event in ("socket.connect", "socket.sendto", "socket.sendmsg") and isinstance(arguments[1], tuple):
        channel.write(json.dumps(["host", str(arguments[1][0])]) + "\\n")
    elif event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr"):
        channel.write(json.dumps(["host", str(arguments[0])]) + "\\n")
sys.addaudithook(report)
socket.getaddrinfo("127.0.0.1", None)
from cscc_tf.cli.main import app
for words in json.loads(sys.argv[1]):
    if code := app(words, standalone_mode=False):
        sys.exit(code)
"""


@dataclass(frozen=True)
class Moment:
    """`delay` seconds after a process has put its `files`-th file in place."""

    files: int
    delay: float = 0.0


@dataclass
class Attempt:
    """What one process did. `times` are when each of `files` was put in place."""

    files: list[Path] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    hosts: set[str] = field(default_factory=set)
    seconds: float = 0.0
    killed: bool = False


def watch(commands: Sequence[Sequence[object]], kill: Moment | None = None) -> Attempt:
    """Run `cscc` commands in one new process, and send it SIGKILL at `kill`."""
    attempt, start = Attempt(), time.perf_counter()
    argv = [sys.executable, "-c", WATCHED, json.dumps([list(map(str, words)) for words in commands])]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        timer = threading.Timer(kill.delay if kill else 0, process.kill)
        if kill and not kill.files:
            timer.start()
        for kind, name in map(json.loads, process.stdout or ()):
            if kind == "host":
                attempt.hosts.add(name)
                continue
            attempt.files.append(Path(name))
            attempt.times.append(time.perf_counter() - start)
            if kill and len(attempt.files) == kill.files:
                timer.start()
        attempt.killed, attempt.seconds = process.wait() == -9, time.perf_counter() - start
        timer.cancel()
        if process.returncode and not attempt.killed:
            log.seek(0)
            raise RuntimeError(f"{commands} ended with {process.returncode}:\n{log.read()}")
    return attempt


def finished_work(out: Path, cache: Path) -> set[Path]:
    """The files that a resumed run should use as they are. An encoder or a fold counts once it is whole."""

    def is_whole(file: Path) -> bool:
        if file.parent.parent.name == "encoders":
            return (file.parent / "identity.txt").exists()
        return not file.parent.name.startswith("fold-") or any(file.parent.glob("finished-*"))

    paths = (path for folder in (cache, out / ".work") for path in folder.rglob("[!.]*"))
    return {path for path in paths if path.is_file() and is_whole(path)}


def tables(out: Path) -> dict[str, bytes]:
    """A run's tables, and a model's record without hashes of files that hold a time or layer names."""
    records = {p.name: re.sub(rb'\.(keras|xml)": "\w+"', b"", p.read_bytes()) for p in out.glob("model.json")}
    return records | {path.name: path.read_bytes() for path in out.glob("*.csv")}


def random_moment(unbroken: Attempt, done: int, left: int, rng: np.random.Generator) -> Moment:
    """The next of `left` kills, after `done` files: a random time, or as often in the midst of a write."""
    times = np.array([0.0, *unbroken.times])[min(done, len(unbroken.times) - 1) :]
    share = rng.beta(1, left)  # the earliest of `left` uniform draws
    if rng.random() < 0.5:
        return Moment(1 + int(share * (len(times) - 2)), rng.uniform(0, 0.01))
    when = times[0] + share * (times[-1] - times[0])
    files = int(np.searchsorted(times, when, "right")) - 1
    return Moment(files, when - times[files])


def interrupt(name: str, words: Sequence[object], kills: int, work: Path, rng: np.random.Generator) -> Row:
    """Run a command unbroken, then again from an empty cache with `kills` kills on the way."""

    def command(label: str) -> list[object]:
        return [*words, "--set", f"cache={work / f'{label}-cache'}", "--out", work / label]

    unbroken, written, repeated = watch([command("unbroken")]), set(), set()
    landed, seconds = 0, 0.0
    while True:
        finished = finished_work(work / "killed", work / "killed-cache")
        moment = random_moment(unbroken, len(written), kills - landed, rng) if landed < kills else None
        attempt = watch([command("killed")], moment)
        written |= set(attempt.files)
        repeated |= finished & set(attempt.files)
        landed, seconds = landed + attempt.killed, seconds + attempt.seconds
        if moment is None:
            break
        if not attempt.killed:
            written.clear()  # it finished first; a further kill then hits a rerun over finished results
    expected, found = tables(work / "unbroken"), tables(work / "killed")
    changed = sorted(name for name in expected | found if expected.get(name) != found.get(name))
    if changed or repeated:
        raise RuntimeError(f"{name}: changed results {changed}, repeated work {sorted(map(str, repeated))}")
    return Row(
        f"{name}, killed {landed} times", seconds, note=f"{len(found)} result files equal; none redone"
    )


def tiny_backbone(path: Path) -> Path:
    """A two-layer random network, so that the run is mostly bookkeeping, where a kill does harm."""
    import keras

    keras.utils.set_random_seed(0)
    layers = [keras.layers.Conv2D(width, 3, strides=2, activation="relu") for width in (16, 32)]
    pixels = keras.Input((None, None, 3))
    maps = layers[1](layers[0](keras.layers.Rescaling(1 / 127.5, offset=-1)(pixels)))
    keras.Model(pixels, keras.layers.GlobalAveragePooling2D()(maps)).save(path)
    return path


def run(work: Path, seed: int = 0) -> list[Row]:
    from cscc_tf.slides.synthetic import make_cohort

    work = Path(tempfile.mkdtemp(prefix="interruptions-", dir=work)).absolute()
    cohort = make_cohort(work / "cohort", patients=32, tile_size=64, seed=0)
    network = ["--set", f"backbone={tiny_backbone(work / 'tiny.keras')}", "--set", "tile.size=64"]
    short = {"risk": [], "grade": ["--set", "epochs=4", "--set", "grade.members=2"]}

    def check(name: str) -> Row:
        verb, task = name.split()
        words = [verb, task, cohort, *network, *short[task]]
        if verb == "predict":
            started[f"train {task}"].result()
            words = [verb, work / f"train-{task}" / "unbroken", cohort]
        rng = np.random.default_rng([seed, list(KILLS).index(name)])
        return interrupt(name, words, KILLS[name], work / f"{verb}-{task}", rng)

    # These short processes mostly import libraries, on one core each. So several commands go side by side.
    started: dict[str, Future[Row]] = {}
    with ThreadPoolExecutor(available_threads()) as pool:
        for name in KILLS:
            started[name] = pool.submit(check, name)
    return [future.result() for future in started.values()]
