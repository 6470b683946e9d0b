from cscc_tf import load_settings
from cscc_tf.methods.overruled import overruled_settings
from cscc_tf.slides.tiles import TileSpec

MADE_WITH = {"risk.aggregate": "mean", "risk.band": (0.4, 0.6)}


def overruled(*given):
    return overruled_settings(load_settings(None, given), TileSpec(size=224, mpp=1), MADE_WITH)


def test_each_given_setting_that_the_model_contradicts_is_named():
    found = overruled("tile.mpp=0.5", "tissue.min_share=0.2", "stain.scope=tile", "risk.aggregate=median")
    assert {sentence.partition("=")[0] for sentence in found} == {
        *("tile.mpp", "tissue.min_share", "stain.scope", "risk.aggregate")
    }
    assert "tile.mpp=0.5 was not applied: the model was made with 1.0." in found


def test_defaults_and_settings_that_agree_or_are_left_open_are_not():
    assert overruled() == overruled("tile.size=224", "risk.band=[0.4, 0.6]", "seed=3") == []
    assert overruled("tile.size=null", "risk.band=auto") == []
