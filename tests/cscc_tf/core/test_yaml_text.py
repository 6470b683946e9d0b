import yaml
from hypothesis import given
from hypothesis import strategies as st

from cscc_tf.core.yaml_text import dump_yaml, parse_yaml

TEXTS = st.sampled_from(
    ["no", "on", "007", "12e34", "1:30", "Mets?", "a: b", "~", "", "é", "2020-01-02", "#1"]
)
LEAVES = TEXTS | st.none() | st.booleans() | st.integers() | st.sampled_from([0.5, 0.001])
VALUES = st.dictionaries(TEXTS, LEAVES | st.lists(LEAVES, max_size=3) | st.dictionaries(TEXTS, LEAVES))


@given(VALUES, st.sampled_from([True, False, None]))
def test_what_is_written_reads_back_here_and_in_a_yaml_1_1_reader(values, flow):
    text = dump_yaml(values, flow=flow)
    assert parse_yaml(text) == yaml.safe_load(text) == values


def test_settings_are_written_in_their_order_as_plain_blocks():
    assert dump_yaml({"seed": 1, "risk": {"l2": 1e-5, "band": [0.3, 0.7]}}) == (
        "seed: 1\nrisk:\n  l2: 1.0e-05\n  band:\n  - 0.3\n  - 0.7\n"
    )
