"""What really ran, as a noun phrase for titles. Only a paper's own recipe goes by its name alone."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from cohorts.outcome import GRADE, METASTASIS
from cscc_tf.core.settings import Settings
from cscc_tf.core.sharing import without_folders
from cscc_tf.networks.weights import APPLICATIONS, HUB_PREFIX, PRETRAINED_NETWORK

if TYPE_CHECKING:
    from cscc_tf.core.options.grade import GradeOptions
    from cscc_tf.methods.bags.data import BagInputs
    from cscc_tf.methods.bags.method import BagMethod
    from cscc_tf.methods.bags.model import BagModel
    from cscc_tf.methods.base import Inputs, Method, SavedModel
    from cscc_tf.methods.cscc_net.inference import SavedCsccNet
    from cscc_tf.study.evaluation.base import Evaluation
    from cscc_tf.study.train import Training

AS_PUBLISHED = "{}, retrained by its published recipe"
RECIPES = {
    "fast": "a frozen-encoder variant of cSCCNet",
    "paper": "a retrained cSCCNet",
    "imported": "cSCCNet with imported weights",
}
READY_MADE, DINO = "ready-made", "DINO-trained NesT"
NEST_S_WIDTH = 384
# The settings in which a `paper` run must be the default to count as cSCCNet's recipe.
_RECIPE: dict[str, Any] = {
    "epochs": True,
    "finetune": {"batch_size", "learning_rate", "decay", "dropout", "augmentation", "scaling", "input_size"},
    "risk": {"area_model", "tiles_per_tumour", "aggregate"},
}


def study_name(evaluation: Evaluation) -> str:
    from cscc_tf.study.study import Frozen

    study = evaluation.study
    if isinstance(study.method, Frozen):
        return model_name(study.method.model)
    if evaluation.trials:
        return (
            f"{'a bag model' if study.method.takes_bags else 'a variant of cSCCNet'} tuned inside each fold"
        )
    return method_name(study.method, evaluation.inputs, pretrains=study.pretrains)


def training_name(training: Training) -> str:
    return method_name(training.method, training.inputs)


def method_name(method: Method, inputs: Inputs, *, pretrains: bool = False) -> str:
    """Of a model that was trained just now. With `pretrains`, its encoder was too."""
    settings = method.settings
    encoder = DINO if pretrains else features_name(settings, inputs)
    published = method.with_settings(Settings(recipe="paper"))
    same_tiles = settings.recipe == "paper" and _tiles(method) == _tiles(published)
    if method.takes_bags:
        source, options = cast("BagInputs", inputs).source, cast("BagMethod", method).options_for(inputs)
        same_encoder = encoder == DINO and source.width == NEST_S_WIDTH
        same_model = (
            _network(options) == _network(cast("BagMethod", published).options) and not settings.epochs
        )
        if options.model == "racr" and method.outcome == GRADE and same_tiles and same_encoder and same_model:
            return AS_PUBLISHED.format("RACR-MIL")
        return _bag_name(options, encoder)
    if settings.recipe == "fast":
        return f"{RECIPES['fast']} (linear models on {encoder} features)"
    same_model = settings.model_dump(include=_RECIPE) == published.settings.model_dump(include=_RECIPE)
    if method.outcome == METASTASIS and same_tiles and same_model and encoder == "ImageNet ResNet50":
        return AS_PUBLISHED.format("cSCCNet")
    return f"a variant of cSCCNet ({encoder}, trained in all layers)"


def model_name(model: SavedModel) -> str:
    """Of a saved model, as far as its record tells. Its card has the whole name."""
    if not model.takes_bags:
        return RECIPES[cast("SavedCsccNet", model).networks.record.recipe]
    bags = cast("BagModel", model)
    return _bag_name(bags.options, "frozen-encoder" if bags.source.spec else READY_MADE)


def features_name(settings: Settings, inputs: Inputs) -> str:
    """What made the features: ready-made bags, or the `backbone` in a few words and without its folders."""
    if inputs.encoder_seen is not None:
        return READY_MADE
    path, name = (
        Path(settings.backbone).expanduser(),
        without_folders(settings.backbone).removeprefix(HUB_PREFIX),
    )
    if resnet := re.fullmatch(r"timm/resnet(\d+)\.\w*in1k", name):
        name = f"ResNet{resnet[1]}"
    if not settings.pretrained:
        return f"randomly initialised {name}"
    if path.name == PRETRAINED_NETWORK or (path / PRETRAINED_NETWORK).is_file():
        return DINO
    return f"ImageNet {name}" if resnet or settings.backbone in APPLICATIONS else name


def _bag_name(options: GradeOptions, encoder: str) -> str:
    from cscc_tf.methods.bags.variants import describe

    if options.model == "racr":
        return f"a variant of {describe(options)} on {encoder} features"
    name = describe(options)
    # The ridge model's name ends in its features already.
    return (
        name.replace("tile features", f"{encoder} features")
        if "tile features" in name
        else f"{name} on {encoder} features"
    )


def _tiles(method: Method) -> tuple[int, float, str]:
    return method.spec.size, method.spec.mpp, method.spec.stain.method


def _network(options: GradeOptions) -> dict[str, Any]:
    return options.model_dump(exclude={"coverage", "export_bags"})
