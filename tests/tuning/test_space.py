import pytest
from hypothesis import given
from hypothesis import strategies as st

from cohorts.errors import InputError
from tuning.space import Dimension, read_space


def test_a_space_is_read_from_yaml(tmp_path):
    file = tmp_path / "space.yaml"
    file.write_text("settings:\n  rate: {min: 1e-4, max: 1e-2, scale: log}\n  band: [none, [0.3, 0.7]]\n")
    space = read_space(file)
    assert space.settings["rate"].examples() == [1e-4, 1e-3, 1e-2]
    assert space.settings["band"].values == ["none", [0.3, 0.7]]
    assert (space.size(), space.on_grid().size()) == (float("inf"), 6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file"),
        ("settings: [", "cannot be read"),
        ("settings: {}", "at least 1"),
        ("settings: {a: []}", "settings.a.values"),
        ("settings: {a: [1, 1]}", "listed twice"),
        ("settings: {a: {min: 2, max: 1}}", "larger `max`"),
        ("settings: {a: {min: 0, max: 1, scale: log}}", "above 0"),
        ("settings: {a: {min: 0, max: 1, step: 2}}", "settings.a.step"),
        ("settings: {a: {values: [1], when: {b: [1]}}, b: [1]}", "above it"),
        ("settings: {a: [1]}\nfixed: {a: 2}", "both searched and held"),
        ("settings: {a: [1], a: [2]}", "duplicate key"),
        ("settings: {a: &x [1, 2], b: *x}", "aliases"),
    ],
)
def test_a_bad_space_is_explained(tmp_path, text, message):
    (tmp_path / "space.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_space(tmp_path / "space.yaml")


@given(st.floats(1e-6, 10), st.floats(1.0001, 1000), st.floats(0, 1), st.sampled_from(["linear", "log"]))
def test_rounded_values_stay_in_their_range(low, factor, position, scale):
    assert low <= Dimension(min=low, max=low * factor, scale=scale).at(position) <= low * factor
