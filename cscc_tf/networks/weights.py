"""Where a backbone's weights lie, what identifies them and whom they have seen. No TensorFlow here."""

import functools
import hashlib
import json
import re
import zipfile
from pathlib import Path
from typing import Literal, get_args

from cohorts.errors import InputError
from cohorts.seen import Seen
from cscc_tf.core.hashes import file_hash
from cscc_tf.core.models import RECORD, read_record
from cscc_tf.core.settings import Settings
from cscc_tf.networks.pixels import CONFIG, PREPROCESSOR, read_config

HUB_PREFIX = "hf://"
APPLICATIONS = ("ResNet50", "ResNet101", "ResNet50V2", "InceptionV3", "MobileNetV2", "VGG16")
PRETRAINED_NETWORK = "encoder.keras"
SEEN_MEMBER = "cscc_seen.json"

Pooling = Literal["class", "mean", "class+mean"]

# In order of preference: a folder's weights are the files of the first kind that it has.
_WEIGHT_PATTERNS = ("model*.safetensors", "model*.weights.h5", "pytorch_model*.bin")
_SHARD_INDEXES = ("model.safetensors.index.json", "model.weights.json", "pytorch_model.bin.index.json")
_CONFIGS = (CONFIG, PREPROCESSOR, "image_converter.json")
_TRANSFORMERS_VITS = ("vit", "dinov2", "dinov2_with_registers")
_VIT_VERSION = 1  # raise it when a change moves a vision transformer's features
_ONNX_DATA = re.compile(rb"\n\x08location\x12([\x01-\x7f])")  # a tensor's data file, and its name's length


def split_pooling(name: str) -> tuple[str, Pooling | None]:
    """A backbone's name without its ending, such as #class+mean, and the pooling that this asks for."""
    for pooling in get_args(Pooling):
        if name.endswith(f"#{pooling}"):
            return name.removesuffix(f"#{pooling}"), pooling
    return name, None


def locate(name: str, *, pretrained: bool = True) -> Path | None:
    """The file or folder that holds a backbone, downloaded only if it is not on disk yet.

    None for the names that Keras resolves itself: `keras.applications` and keras-hub's own presets.
    """
    source, pooling = split_pooling(name)
    path = _place(source, pretrained)
    if pooling and not (path and (is_onnx(path) or vit_format(path))):
        raise InputError(f"backbone '{name}': only a vision transformer takes #{pooling}. Leave it out.")
    return path


def _place(name: str, pretrained: bool) -> Path | None:
    if name in APPLICATIONS or name.startswith("kaggle://"):
        return None
    if name.startswith(HUB_PREFIX):
        return _hub_folder(name.removeprefix(HUB_PREFIX), pretrained)
    path = Path(name).expanduser()
    if (path / PRETRAINED_NETWORK).is_file():
        return path / PRETRAINED_NETWORK
    if (path / "model.onnx").is_file() and not weight_files(path):
        return path / "model.onnx"
    if (path / CONFIG).is_file() or (path.is_file() and (path.suffix == ".keras" or is_onnx(path))):
        return path
    if name.isidentifier() and name.islower() and "_" in name and not path.exists():
        return None
    raise InputError(
        f"backbone '{name}' is not a network that can be loaded. Give hf://OWNER/MODEL, a folder with its "
        f"{CONFIG} and weights, one of {', '.join(APPLICATIONS)}, a keras-hub preset's name or folder, a "
        ".keras or .onnx file, or the folder of a finished `cscc pretrain`."
    )


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and path.is_file()


def onnx_settings_folder(file: Path) -> Path:
    """Where an ONNX file's pixel scaling is stated: beside it, or above the hub's usual `onnx` folder."""
    above = file.parent.name == "onnx" and not any((file.parent / name).is_file() for name in _CONFIGS)
    return file.parent.parent if above else file.parent


def vit_format(folder: Path) -> Literal["timm", "transformers"] | None:
    """The library in whose format this folder holds a vision transformer, if it does."""
    config = read_config(folder / CONFIG)
    if str(config.get("architecture")).startswith(("vit_", "deit")):
        return "timm"
    return "transformers" if config.get("model_type") in _TRANSFORMERS_VITS else None


def backbone_identity(name: str, *, pretrained: bool = True, seed: int = 0) -> str:
    """A digest that changes whenever the weights or their preprocessing do, wherever the files lie."""
    path = locate(name, pretrained=pretrained)
    if path is None:
        parts = [name]
    elif is_onnx(path):
        parts = list(map(_digest, [*_configs(onnx_settings_folder(path)), path, *_onnx_data(path)]))
    elif path.is_file():
        parts = [_digest(path)]
    else:
        # The shapes of a transformer in timm's format are read from its weights, even for a random start.
        needed = pretrained or vit_format(path) == "timm"
        parts = [_digest(file) for file in _configs(path) + (weight_files(path) if needed else [])]
        if vit_format(path):
            parts.append(f"vision transformer {_VIT_VERSION}")
    if pooling := split_pooling(name)[1]:
        parts.append(pooling)
    if not pretrained:
        parts.append(f"random start {seed}")
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:32]


def backbone_seen(name: str) -> Seen:
    """Whom an encoder has learnt from, if cscc-tf trained it. The patients behind others are unknown."""
    path = None if name.startswith(HUB_PREFIX) else locate(name)
    if path is None or not path.is_file() or is_onnx(path):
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


def _configs(folder: Path) -> list[Path]:
    return [folder / config for config in _CONFIGS if (folder / config).is_file()]


def _onnx_data(file: Path) -> list[Path]:
    """The files beside an ONNX file in which it keeps its weights, as one above 2 GB must."""
    names = _data_names(file, _digest(file))
    return [file.parent / name for name in names if (file.parent / name).is_file()]


@functools.cache
def _data_names(file: Path, digest: str) -> list[str]:
    content = file.read_bytes()
    names = {content[found.end() : found.end() + ord(found[1])] for found in _ONNX_DATA.finditer(content)}
    return sorted(name.decode(errors="replace") for name in names)


def weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHT_PATTERNS)), [])


def _has_weights(folder: Path) -> bool:
    present = {file.name for file in weight_files(folder)}
    for index in _SHARD_INDEXES:
        if (folder / index).is_file():
            places = json.loads((folder / index).read_bytes())["weight_map"].values()
            if all(present.issuperset([at] if isinstance(at, str) else at) for at in places):
                return True
    return bool(present) and not any(re.search(r"\d{5}", name) for name in present)  # numbered shards


def _hub_folder(repository: str, with_weights: bool) -> Path:
    import huggingface_hub

    def is_whole(folder: Path) -> bool:
        return _has_weights(folder) or not (with_weights or vit_format(folder) == "timm")

    try:
        config = huggingface_hub.try_to_load_from_cache(repository, CONFIG)
        if isinstance(config, str) and is_whole(Path(config).parent):
            return Path(config).parent
        # Settings come first, so that weights on disk always have their preprocessing beside them.
        for weights in ((), _WEIGHT_PATTERNS[:2], _WEIGHT_PATTERNS[2:]):
            folder = Path(huggingface_hub.snapshot_download(repository, allow_patterns=["*.json", *weights]))
            if is_whole(folder):
                return folder
    except Exception as error:  # the hub's HTTP client raises types of its own, which vary by version
        raise _download_error(repository, error) from error
    raise InputError(
        f"backbone '{HUB_PREFIX}{repository}' has no model.safetensors, pytorch_model.bin or Keras weights. "
        "For an ONNX file there, download it with its JSON files and name it as `backbone`."
    )


def _download_error(repository: str, error: Exception) -> InputError:
    from huggingface_hub.errors import GatedRepoError

    name = f"backbone '{HUB_PREFIX}{repository}'"
    if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
        return InputError(
            f"{name} is gated, and this machine is not logged in to an account that may use it. Ask for "
            "access on the model's Hugging Face page, then log in with `hf auth login` or set HF_TOKEN."
        )
    cause = (str(error).strip() or type(error).__name__).splitlines()[0]
    return InputError(
        f"{name} is not on this machine and could not be downloaded ({cause}). Check the name; for a "
        "private or gated model, log in with `hf auth login`; without internet, run `cscc fetch` elsewhere "
        "and copy its folder here."
    )
