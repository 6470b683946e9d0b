"""Each `--set` in a message, pasted through a shell's quoting, must do what the message says."""

import re
import shlex

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cscc_tf
from cohorts.clinical import read_clinical
from cohorts.errors import InputError
from cohorts.headers import find_column
from cohorts.problems import setting
from cohorts.values import parse_yes_no


def offered(message):
    """The values of the options in a message."""
    options = re.findall(r"""--set ((?:'[^']*'|"'")+|\S*[^\s.,])""", message)
    return [shlex.split(option)[0] for option in options]


def read(table, *options):
    frame = read_clinical(table, expect=("score",), **cscc_tf.load_settings(None, options).layout)
    if "OS.status" in table:
        parse_yes_no(frame[find_column(frame, "OS.status")])
    return frame


@pytest.mark.parametrize(
    ("table", "given_before"),
    [
        ({"pni": ["no", "don't know", "a: b, {c}", "007"]}, ()),
        ({"Nerve? (y)": ["no", "maybe", "7"]}, ("columns.pni={header: Nerve? (y), values: {7: yes}}",)),
        ({"bwh": ["T1", "2"]}, ()),
        ({"metastasis": ["0", "1", "2"]}, ()),
        ({"OS.status": ["0", "1", "lost"]}, ()),
        ({"score": [0.1, 0.2, -999]}, ()),
        ({"thickness_mm": [2, 3, 99]}, ()),
        ({"diameter_mm": [12, 0]}, ()),
        ({"diameter_mm": [1.2, 2.5, 0.8]}, ()),
        ({"Size": [1.2, 2.5, 0.8]}, ("columns.diameter_mm=Size",)),
        ({"Size (cm)": [1.2, 2.5, 0.8]}, ("columns.diameter_mm={header: Size (cm), unit: mm}",)),
        ({"centre": ["A"], "Center": ["B"]}, ()),
        ({"start": ["01/02/2020"], "followup_months": ["03/04/2021"]}, ("table.dates_from=start",)),
        ({"record_id": [1, 1], "redcap_event_name": ["a", "b"], "score": [0.1, 0.2]}, ()),
    ],
)
def test_each_offered_setting_ends_the_refusal(table, given_before):
    table = pd.DataFrame(table)
    with pytest.raises(InputError) as refusal:
        read(table, *given_before)
    options = offered(str(refusal.value))
    assert options
    for option in options:
        assert len(read(table, *given_before, option))


@pytest.mark.parametrize(
    ("size", "depth"),
    [("Size (cm)", "Depth of invasion (cm)"), ("Size", "Depth"), ("Size, cm", "Breslow [cm]")],
)
def test_the_hint_for_an_unused_size_gives_its_true_unit(size, depth):
    table = pd.DataFrame({size: [4.5, 2.5, 1.2], depth: [0.8, 0.3, 0.2]})
    table = table.assign(differentiation="poor", invasion_level="fat", pni="no")
    options = offered(" ".join(cscc_tf.stage(table).notes))
    staged = cscc_tf.stage(table, settings=cscc_tf.load_settings(None, options)).table
    assert list(staged.ajcc8) == ["T3", "T2", "T1"] and list(staged.bwh) == ["T2b", "T2b", "T2a"]


HEADERS = st.sampled_from(["null", "True", "2020-01-02", "1e3", "007", "a #b", "- x", "Größe (µm)", "1.10"])


@given(HEADERS | st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1))
def test_any_header_survives_the_shell_and_yaml(header):
    entry = {"header": header, "values": {header: "yes"}}
    option = shlex.split(setting("columns.pni", entry))[1]
    assert cscc_tf.load_settings(None, [option]).layout["columns"]["pni"] == entry | {"unit": None}
