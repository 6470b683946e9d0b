import pytest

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
