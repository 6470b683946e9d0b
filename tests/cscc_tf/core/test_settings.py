import pytest
import yaml

from cscc_tf import InputError, load_settings


def test_set_overrides_the_file_and_keeps_the_rest_of_a_section(tmp_path):
    config = tmp_path / "study.yaml"
    config.write_text("seed: 3\ncache: here\nrisk:\n  l2: 1e-2\n  folds: 3\narea:\n", encoding="utf-8-sig")
    settings = load_settings(config, ["risk.folds=4", "tile.size=224"])
    assert (settings.seed, settings.risk.l2, settings.risk.folds, settings.tile.size) == (3, 0.01, 4, 224)
    assert settings.cache_folder == tmp_path / "here"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tile.sise=224", "Did you mean tile.size"),
        ("tiles.size=224", "Did you mean tile.size"),
        ("sensitivity=0.9", "Did you mean risk.sensitivity"),
        ("epochs=0", "epochs=0"),
        ("recipe=quick", "'fast' or 'paper'"),
        ("risk.band=[0.7,0.3]", "band must be"),
        ("seed", "key=value"),
    ],
)
def test_a_bad_setting_names_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        load_settings(None, [text])


@pytest.mark.parametrize("content", ["- a list", "seed: ["])
def test_a_bad_file_is_named(tmp_path, content):
    (tmp_path / "study.yaml").write_text(content)
    with pytest.raises(InputError, match="study.yaml"):
        load_settings(tmp_path / "study.yaml")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seed: 1\nepochs: 2\nseed: 3\n", "`seed` is given a second time on line 3"),
        ("risk:\n  l2: 1\nrisk:\n  folds: 3\n", "`risk` is given a second time on line 3"),
        ("tile.size: 224\ntile:\n  size: 512\n", "tile.size both with a dot and inside its section"),
    ],
)
def test_a_setting_given_twice_is_refused(tmp_path, content, message):
    (tmp_path / "study.yaml").write_text(content)
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path / "study.yaml")


@pytest.mark.parametrize("patient", ["010", "12", "1E5", "12.10", "no"])
def test_an_id_is_kept_as_written(patient):
    assert load_settings(None, [f"validation.reference_from={patient}"]).validation.reference_from == patient


def test_hashes_that_look_like_numbers_survive_a_best_yaml(tmp_path):
    seen = {"format": 1, "hashes": ["12345e67", "0912", "0017", "123", "0b11"]}
    (tmp_path / "best.yaml").write_text(
        yaml.safe_dump({"risk": {"l2": 1e-5}, "tuned_on": seen}) + "pretrained: no"
    )
    settings = load_settings(tmp_path / "best.yaml")
    assert (settings.tuned_on, settings.risk.l2, settings.pretrained) == (seen, 1e-5, False)
