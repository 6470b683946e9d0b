"""Where a backbone's weights lie, what identifies them and whom they have seen. No TensorFlow here."""

import functools
import hashlib
import json
import zipfile
from pathlib import Path
from typing import Literal

from cohorts.errors import InputError
from cohorts.seen import Seen
from cscc_tf.core.hashes import file_hash
from cscc_tf.core.models import RECORD, read_record
from cscc_tf.core.settings import Settings

HUB_PREFIX = "hf://"
APPLICATIONS = ("ResNet50", "ResNet101", "ResNet50V2", "InceptionV3", "MobileNetV2", "VGG16")
PRETRAINED_NETWORK = "encoder.keras"
SEEN_MEMBER = "cscc_seen.json"

_WEIGHT_PATTERNS = ("model*.safetensors", "model*.weights.h5")
_SHARD_INDEXES = ("model.safetensors.index.json", "model.weights.json")
_CONFIGS = ("config.json", "preprocessor_config.json", "image_converter.json")


def locate(name: str, *, pretrained: bool = True) -> Path | None:
    """The file or folder that holds a backbone, downloaded only if it is not on disk yet.

    None for the names that Keras resolves itself: `keras.applications` and keras-hub's own presets.
    """
    if name in APPLICATIONS or name.startswith("kaggle://"):
        return None
    if name.startswith(HUB_PREFIX):
        return _hub_folder(name.removeprefix(HUB_PREFIX), pretrained)
    path = Path(name).expanduser()
    if (path / PRETRAINED_NETWORK).is_file():
        return path / PRETRAINED_NETWORK
    if (path / "config.json").is_file() or (path.is_file() and path.suffix == ".keras"):
        return path
    if name.isidentifier() and name.islower() and "_" in name and not path.exists():
        return None
    raise InputError(
        f"backbone '{name}' is not a network that can be loaded. Give hf://OWNER/MODEL, one of "
        f"{', '.join(APPLICATIONS)}, a keras-hub preset's name or folder, a .keras file, "
        "or the folder of a finished `cscc pretrain`."
    )


def backbone_identity(name: str, *, pretrained: bool = True, seed: int = 0) -> str:
    """A digest that changes whenever the weights or their preprocessing do, wherever the files lie."""
    path = locate(name, pretrained=pretrained)
    if path is None:
        parts = [name]
    elif path.is_file():
        parts = [_digest(path)]
    else:
        configs = [path / config for config in _CONFIGS if (path / config).is_file()]
        parts = [_digest(file) for file in configs + (_weight_files(path) if pretrained else [])]
    if not pretrained:
        parts.append(f"random start {seed}")
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def backbone_seen(name: str) -> Seen:
    """Whom an encoder has learnt from, if cscc-tf trained it. The patients behind others are unknown."""
    path = None if name.startswith(HUB_PREFIX) else locate(name)
    if path is None or not path.is_file():
        return Seen()
    with _archive(path) as archive:
        if SEEN_MEMBER in archive.namelist():
            return Seen.from_json(json.loads(archive.read(SEEN_MEMBER)))
    # A network that is named inside a model folder may have been trained with that model.
    model = path.resolve().parent.parent
    return Seen.from_json(read_record(model).get("seen")) if (model / RECORD).is_file() else Seen()


def pretraining_seen(settings: Settings) -> Seen:
    """`backbone_seen`, unless the backbone starts from random weights."""
    return backbone_seen(settings.backbone) if settings.pretrained else Seen()


def record_seen(network: Path, seen: Seen) -> None:
    """Store whom a `.keras` network has seen inside that file, so that every copy of it says so."""
    with _archive(network, "a") as archive:
        archive.writestr(SEEN_MEMBER, json.dumps(seen.to_json()))


def _archive(path: Path, mode: Literal["r", "a"] = "r") -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path, mode)
    except zipfile.BadZipFile:
        raise InputError(f"{path} is not a whole .keras file. Copy it again.") from None


def _digest(file: Path) -> str:
    status = file.stat()
    return _content_digest(file.resolve(), status.st_size, status.st_mtime_ns)


@functools.cache
def _content_digest(file: Path, size: int, modified: int) -> str:
    return file_hash(file)


def _weight_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _WEIGHT_PATTERNS for file in folder.glob(pattern))


def _has_weights(folder: Path) -> bool:
    present = {file.name for file in _weight_files(folder)}
    for index in _SHARD_INDEXES:
        if (folder / index).is_file():
            places = json.loads((folder / index).read_bytes())["weight_map"].values()
            return all(present.issuperset([at] if isinstance(at, str) else at) for at in places)
    return bool(present)


def _hub_folder(repository: str, with_weights: bool) -> Path:
    import huggingface_hub

    try:
        config = huggingface_hub.try_to_load_from_cache(repository, "config.json")
        if isinstance(config, str) and (not with_weights or _has_weights(Path(config).parent)):
            return Path(config).parent
        # Settings come first, so that weights on disk always have their preprocessing beside them.
        folder = Path(huggingface_hub.snapshot_download(repository, allow_patterns="*.json"))
        if with_weights:
            patterns = ["*.json", *_WEIGHT_PATTERNS]
            folder = Path(huggingface_hub.snapshot_download(repository, allow_patterns=patterns))
    except Exception as error:  # the hub's HTTP client raises types of its own, which vary by version
        raise InputError(
            f"backbone '{HUB_PREFIX}{repository}' is not on this machine and could not be downloaded "
            f"({str(error).strip().splitlines()[0]}). Check the name; for a gated model, log in with "
            "`hf auth login`; without internet, run `cscc fetch` elsewhere and copy its folder here."
        ) from error
    if with_weights and not _has_weights(folder):
        raise InputError(
            f"backbone '{HUB_PREFIX}{repository}' has no safetensors or Keras weights. Pickled PyTorch "
            "files are never loaded: convert them to model.safetensors and name that folder."
        )
    return folder
