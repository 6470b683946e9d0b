"""Tile encoders from any source, behind one interface: RGB 0..255 in, pooled features out."""

import zipfile
from pathlib import Path
from typing import Any, Literal

import keras
from safetensors import SafetensorError

from cohorts.errors import InputError
from cscc_tf.networks import nest  # noqa: F401 (registers NesT with Keras)
from cscc_tf.networks.pixels import UNIT, Pixels, stated_preprocessing
from cscc_tf.networks.vit.layer import to_keras
from cscc_tf.networks.vit.loading import load_vit
from cscc_tf.networks.weights import APPLICATIONS, is_onnx, locate, split_pooling, vit_format

Scaling = Literal["native", "unit"]

IMAGENET = Pixels((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_SYMMETRIC = Pixels((0.5, 0.5, 0.5), (0.5, 0.5, 0.5))
_CAFFE = Pixels((103.939 / 255, 116.779 / 255, 123.68 / 255), (1 / 255,) * 3, bgr=True)
_CAFFE_APPLICATIONS = ("ResNet50", "ResNet101", "VGG16")
_SMALLEST_INPUT = {"InceptionV3": 75, "VGG16": 32}


def load_backbone(
    name: str, size: int, *, pretrained: bool = True, scaling: Scaling = "native", seed: int = 0
) -> keras.Model:
    """An encoder of float RGB tiles (n, size, size, 3), 0..255, to features (n, d).

    Convolutional networks accept tiles of any size. A network with a fixed input size sees the whole
    tile, resized. `scaling="unit"` divides by 255 in place of the network's own preprocessing; a
    `.keras` file holds its preprocessing itself.
    """
    path = locate(name, pretrained=pretrained)
    if path is not None and is_onnx(path):
        raise InputError(f"backbone '{name}': an ONNX network cannot be trained. Set recipe=fast.")
    if path is not None and vit_format(path):
        vit, weights = load_vit(path, split_pooling(name)[1], pretrained=pretrained, seed=seed)
        return to_keras(vit.model_copy(update={"pixels": UNIT}) if scaling == "unit" else vit, weights, size)
    if not pretrained:
        keras.utils.set_random_seed(seed)
    pixels: Pixels | None = None
    if name in APPLICATIONS:
        body, pixels = _application(name, size, pretrained)
    elif path is not None and path.is_file():
        body = load_network(path)
        body = body if pretrained else keras.models.clone_model(body, recursive=True)
    else:
        body, pixels = _preset(name, path, pretrained)
    if pixels is not None and scaling == "unit":
        pixels = UNIT
    return _encoder(name, body, pixels, size)


def load_network(path: Path) -> keras.Model:
    """A saved network, with this package's layers known to Keras and no stored code run."""
    try:
        return keras.saving.load_model(path, compile=False, safe_mode=True)
    except (ValueError, TypeError, OSError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: cannot be loaded as a Keras 3 network ({str(error).strip()[:300]}). "
            "Save it with model.save('NAME.keras'), without Lambda or custom layers."
        ) from error


def for_tile_size(encoder: keras.Model, size: int, side: int) -> keras.Model:
    """An encoder that shrinks tiles of `size` pixels to the `side` that this one was trained on."""
    if size == side:
        return encoder
    images = keras.Input((size, size, 3), name="tiles")
    return keras.Model(images, encoder(_resized(images, size, side)), name="shrinking_encoder")


def _encoder(name: str, body: keras.Model, pixels: Pixels | None, size: int) -> keras.Model:
    shape = body.inputs[0].shape
    if len(body.inputs) != 1 or len(body.outputs) != 1 or len(shape) != 4 or shape[-1] != 3:
        raise InputError(
            f"backbone '{name}' is not an image encoder: it must take one RGB image, channels last, "
            "and give one output. Choose another backbone."
        )
    if isinstance(body, keras.Sequential):  # which has no `input` until it is called
        body = keras.Model(body.inputs[0], body.outputs[0])
    side = shape[1]
    images = keras.Input((None, None, 3) if side is None else (size, size, 3), name="tiles")
    values = images if side is None else _resized(images, size, side)
    values = values if pixels is None else pixels(values)
    values = body({next(iter(body.input)): values} if isinstance(body.input, dict) else values)
    return keras.Model(images, _pooled(body, values), name="encoder")


def _resized(images: Any, size: int, side: int) -> Any:
    # Averaging first stands in for an antialiased resize, which OpenVINO cannot convert.
    if size >= 2 * side:
        images = keras.layers.AveragePooling2D(size // side, padding="same")(images)
    return images if images.shape[1] == side else keras.layers.Resizing(side, side)(images)


def _pooled(body: keras.Model, values: Any) -> Any:
    if len(values.shape) == 4:
        return keras.layers.GlobalAveragePooling2D()(values)
    if len(values.shape) == 3:
        has_class_token = getattr(body, "use_class_token", "DINO" in type(body).__name__)
        if has_class_token or "DeiT" in type(body).__name__:
            return values[:, 0]
        return keras.layers.GlobalAveragePooling1D()(values)
    return values


def _application(name: str, size: int, pretrained: bool) -> tuple[keras.Model, Pixels]:
    if size < _SMALLEST_INPUT.get(name, 1):
        raise InputError(
            f"backbone '{name}' needs tiles of at least {_SMALLEST_INPUT[name]} px, not {size}. "
            "Raise tile.size or choose another backbone."
        )
    build = getattr(keras.applications, name)
    try:
        body = build(include_top=False, weights="imagenet" if pretrained else None)
    except Exception as error:  # Keras reports a failed download as a bare Exception
        raise InputError(
            f"backbone '{name}': its ImageNet weights could not be had ({error}). Run `cscc fetch` on a "
            "machine with internet and copy its folder here, or choose another backbone."
        ) from error
    return body, _CAFFE if name in _CAFFE_APPLICATIONS else _SYMMETRIC


def _preset(name: str, folder: Path | None, pretrained: bool) -> tuple[keras.Model, Pixels]:
    import keras_hub

    preset = name if folder is None else str(folder)
    stated = None if folder is None else stated_preprocessing(folder)
    try:
        body = keras_hub.models.Backbone.from_preset(preset, load_weights=pretrained)
        pixels = stated.pixels if stated else _converter_pixels(preset)
    except (ValueError, KeyError, OSError, TypeError, AttributeError, SafetensorError) as error:
        raise InputError(
            f"backbone '{name}' cannot be loaded by keras-hub ({str(error).strip()[:300]}). It reads its "
            "own presets and timm's convolutional networks, as safetensors. Export any other network to "
            "ONNX and name that file."
        ) from error
    if isinstance(body, keras_hub.models.ResNetBackbone):
        # As a plain Keras graph it can be loaded again without the import of keras-hub.
        body = keras.Model(body.input, body.output, name="resnet")
    return body, pixels


def _converter_pixels(preset: str) -> Pixels:
    import keras_hub
    import numpy as np

    converter = keras_hub.layers.ImageConverter.from_preset(preset)
    if converter is None:
        raise ValueError("it does not say how pixels are scaled: add its preprocessor_config.json")
    scale = np.broadcast_to(1.0 if converter.scale is None else converter.scale, 3)
    offset = np.broadcast_to(0.0 if converter.offset is None else converter.offset, 3)
    std = 1 / (255 * scale)
    return Pixels(tuple((-offset * std).tolist()), tuple(std.tolist()))
