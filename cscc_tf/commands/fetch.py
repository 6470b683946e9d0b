"""`cscc fetch`: download weights now, for a study that will have no internet."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cohorts.files import atomic
from cscc_tf.core.settings import Settings
from cscc_tf.networks.weights import APPLICATIONS, HUB_PREFIX, locate, split_pooling

READY = "Studies on this machine now run offline."


@dataclass(frozen=True)
class Fetched:
    """Where a backbone's weights lie, and how to use them on another machine."""

    backbone: str
    place: Path
    advice: str


def fetch(
    backbones: Sequence[str] = (), *, out: Path | str | None = None, settings: Settings | None = None
) -> list[Fetched]:
    """Download these backbones, or those of the settings. `out` gets a portable copy of hf:// ones."""
    backbones = [backbones] if isinstance(backbones, str) else backbones
    settings = settings or Settings()
    names = backbones or [settings.backbone, *settings.validation.backbones]
    return [_fetch(name, out) for name in dict.fromkeys(names)]


def _fetch(name: str, out: Path | str | None) -> Fetched:
    place = locate(name)
    if place is None:
        return _through_keras(name)
    if not name.startswith(HUB_PREFIX):
        return Fetched(name, place, "This is already on disk.")
    if out is None:
        return Fetched(name, place, f"{READY} For another machine, add --out FOLDER.")
    folder = Path(out) / split_pooling(name)[0].removeprefix(HUB_PREFIX).replace("/", "--")
    # config.json comes last, since it is what makes a folder a backbone.
    for file in sorted(filter(Path.is_file, place.iterdir()), key=lambda file: file.name == "config.json"):
        with atomic(folder / file.name) as partial:
            shutil.copyfile(file, partial)
    return Fetched(name, folder, "Copy that folder to the other machine, and set `backbone` to it there.")


def _through_keras(name: str) -> Fetched:
    """Keras downloads these itself when it first builds them."""
    from cscc_tf.networks.backbones import load_backbone

    load_backbone(name, 224)
    if name in APPLICATIONS:
        place = Path(os.environ.get("KERAS_HOME", "~/.keras")) / "models"
    else:
        place = Path(os.environ.get("KAGGLEHUB_CACHE", "~/.cache/kagglehub"))
    return Fetched(
        name, place.expanduser(), f"{READY} For another machine, copy that folder to the same place."
    )
