from types import SimpleNamespace

import pytest

from cohorts.outcome import GRADE, METASTASIS
from cohorts.seen import Seen
from cscc_tf import load_settings
from cscc_tf.methods.bags.data import FeatureSource
from cscc_tf.methods.bags.method import BagMethod
from cscc_tf.methods.cscc_net.method import CsccNet
from cscc_tf.reports.naming import method_name

PUBLISHED = ", retrained by its published recipe"


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ([], "a frozen-encoder variant of cSCCNet (linear models on ImageNet ResNet50 features)"),
        (["recipe=paper"], f"cSCCNet{PUBLISHED}"),
        (["recipe=paper", "backbone=ResNet50", "seed=3"], f"cSCCNet{PUBLISHED}"),
        (["recipe=paper", "epochs=1"], "a variant of cSCCNet (ImageNet ResNet50, trained in all layers)"),
        (["recipe=paper", "tile.size=256"], "a variant of cSCCNet"),
        (["recipe=paper", "pretrained=false"], "a variant of cSCCNet (randomly initialised ResNet50"),
        (["recipe=paper", "backbone=/home/ann/net.keras"], "a variant of cSCCNet (net.keras,"),
    ],
)
def test_only_the_published_recipe_is_called_csccnet(given, name):
    method = CsccNet(METASTASIS, load_settings(None, given))
    assert method_name(method, SimpleNamespace(encoder_seen=None)).startswith(name)


def test_only_the_published_pipeline_is_called_racr_mil():
    def name(*given, pretrains=False, ready=False):
        method = BagMethod(GRADE, load_settings(None, ["grade.model=racr", *given]))
        inputs = SimpleNamespace(
            source=FeatureSource("", 384), unplaced=0, encoder_seen=Seen() if ready else None
        )
        return method_name(method, inputs, pretrains=pretrains)

    assert name("recipe=paper", pretrains=True) == f"RACR-MIL{PUBLISHED}"
    for variant, features in [
        (name("recipe=paper"), "ImageNet ResNet50"),
        (name("recipe=paper", ready=True), "ready-made"),
        (name(pretrains=True), "DINO-trained NesT"),
        (name("recipe=paper", "grade.edges=none", pretrains=True), "DINO-trained NesT"),
    ]:
        assert variant.startswith("a variant of RACR-MIL") and variant.endswith(f"on {features} features")
