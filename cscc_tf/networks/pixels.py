"""How a network's pixels are scaled and resized, as the files beside its weights state it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from PIL import Image
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, ValidationError

from cohorts.errors import InputError
from cscc_tf.core.faults import list_faults

CONFIG, PREPROCESSOR = "config.json", "preprocessor_config.json"
Stated = TypeVar("Stated", bound=BaseModel)
Means = Annotated[tuple[float, ...], Field(min_length=3, max_length=3)]
Deviations = Annotated[tuple[PositiveFloat, ...], Field(min_length=3, max_length=3)]


@dataclass(frozen=True)
class Pixels:
    """What a network was trained on: (value / 255 - mean) / std, per channel, after any reordering."""

    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool = False

    @property
    def scale(self) -> list[float]:
        return [1 / (255 * std) for std in self.std]

    @property
    def offset(self) -> list[float]:
        return [-mean / std for mean, std in zip(self.mean, self.std, strict=True)]

    def __call__(self, images: Any) -> Any:
        """Keras images, 0..255, scaled."""
        import keras

        if self.bgr:
            images = keras.ops.flip(images, axis=-1)
        return keras.layers.Rescaling(self.scale, self.offset, dtype="float32")(images)


UNIT = Pixels((0.0, 0.0, 0.0), (1.0, 1.0, 1.0))


@dataclass(frozen=True)
class Preprocessing:
    """A published network's pixel scaling, input size, and resampling filter by Pillow's number."""

    pixels: Pixels
    side: int | None
    resample: int


class _TimmInput(BaseModel):
    mean: Means
    std: Deviations
    input_size: tuple[Literal[3], PositiveInt, PositiveInt] | None = None
    interpolation: Literal["bilinear", "bicubic", "lanczos"] = "bicubic"


class _Processor(BaseModel):
    do_normalize: bool = True
    do_rescale: bool = True
    do_center_crop: bool = True
    rescale_factor: PositiveFloat = 1 / 255
    image_mean: Means | None = None
    image_std: Deviations | None = None
    size: PositiveInt | dict[str, PositiveInt | None] | None = None
    crop_size: PositiveInt | dict[str, PositiveInt | None] | None = None
    resample: Image.Resampling = Image.Resampling.BILINEAR


def read_config(file: Path) -> dict[str, Any]:
    """The settings in a JSON file; empty if there is no such file."""
    try:
        values = json.loads(file.read_bytes()) if file.is_file() else {}
    except ValueError as error:
        raise InputError(f"{file} is not valid JSON ({error}). Correct it or copy it again.") from error
    if not isinstance(values, dict):
        raise InputError(f"{file} does not hold a network's settings. Copy it again.")
    return values


def validated(kind: type[Stated], values: object, file: Path) -> Stated:
    """`values` from a network's `file`, refused if any is missing or not understood."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = list_faults(error)
        raise InputError(
            f"{file} describes a network that cscc-tf cannot build ({faults}). Correct the file, or export "
            "the network to ONNX and name that file as `backbone`."
        ) from error


def stated_preprocessing(folder: Path) -> Preprocessing | None:
    """What timm's config.json, or else transformers' preprocessor_config.json, states in this folder."""
    if values := read_config(folder / CONFIG).get("pretrained_cfg"):
        timm = validated(_TimmInput, values, folder / CONFIG)
        side = min(timm.input_size[1:]) if timm.input_size else None
        return Preprocessing(Pixels(timm.mean, timm.std), side, Image.Resampling[timm.interpolation.upper()])
    if not (values := read_config(folder / PREPROCESSOR)):
        return None
    stated = validated(_Processor, values, folder / PREPROCESSOR)
    mean, std = (stated.image_mean, stated.image_std) if stated.do_normalize else (UNIT.mean, UNIT.std)
    if mean is None or std is None:
        return None
    white = 255 * (stated.rescale_factor if stated.do_rescale else 1)
    pixels = Pixels(tuple(value / white for value in mean), tuple(value / white for value in std))
    size = (stated.do_center_crop and stated.crop_size) or stated.size
    side = size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size
    return Preprocessing(pixels, side, stated.resample)


def required_preprocessing(folder: Path) -> Preprocessing:
    """`stated_preprocessing`, or a refusal: a guess at the scaling would give wrong features."""
    if (stated := stated_preprocessing(folder)) is None:
        raise InputError(
            f"{folder} does not say how the network's pixels are scaled. Put a {PREPROCESSOR} there with the "
            'values of its model card, such as {"image_mean": [0.485, 0.456, 0.406], "image_std": '
            '[0.229, 0.224, 0.225], "size": 224}, or {"do_rescale": false, "do_normalize": false} if it '
            "takes 0..255."
        )
    return stated
