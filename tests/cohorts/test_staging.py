from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cohorts.clinical import read_clinical
from cohorts.errors import InputError
from cohorts.schema import STAGING_INPUTS, VAGUE
from cohorts.stages import SYSTEMS, stage_ranks
from cohorts.staging import Variants, contradictions, stage_table, staging_notes, usable_systems
from cohorts.staging_rules import NCCN_HISTORY

BENIGN = {
    **{"diameter_mm": 10, "thickness_mm": 2, "margin_mm": 3, "differentiation": "well", "site": "face"},
    **{"invasion_level": "dermis", "subtype": "conventional", "bone_invasion": "none"},
    **dict.fromkeys(("pni", "lvi", "in_transit", *NCCN_HISTORY), "no"),
    "immunosuppression": "none",
}
VALUES = {c.name: [v for v in c.choices if (c.name, v) not in VAGUE] for c in STAGING_INPUTS} | {
    "diameter_mm": [10, 20, 30, 40, 50],
    "thickness_mm": [1, 2, 4, 5, 6, 7],
    "nerve_diameter_mm": [0.05, 0.1],
    "margin_mm": [0, 0.5, 1],
    "site": ["face", "ear"],
    "subtype": ["conventional", "desmoplastic", "spindle"],
}
VARIANTS = st.sampled_from([Variants(), Variants("first_printing", "named_nerve_only", "tumour_factors")])


def staged(variants=None, **findings):
    return stage_table(pd.DataFrame([BENIGN | findings]), variants or Variants(), explain=True).iloc[0]


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ({}, "T1 T1 T1 low"),
        ({"diameter_mm": 20}, "T1 T1 T2a low"),
        ({"diameter_mm": 40}, "T2 T2 T2a high"),
        ({"diameter_mm": 41}, "T3 T3 T2a very_high"),
        ({"thickness_mm": 6}, "T1 T1 T1 high"),
        ({"thickness_mm": 6.5}, "T3 T3 T1 very_high"),
        ({"pni": "yes", "nerve_diameter_mm": 0.1}, "T3 T3 T2a very_high"),
        ({"pni": "yes", "nerve_diameter_mm": 0.05, "nerve_deep_or_named": "yes"}, "T3 T3 T1 very_high"),
        ({"pni": None, "nerve_diameter_mm": 1}, "T3 T3 T2a very_high"),
        ({"thickness_mm": None, "thickness_mm_range": ">6"}, "T3 T3 T1 very_high"),
        ({"thickness_mm": None, "thickness_mm_range": ">=6"}, "T1..T3 T1..T3 T1 high..very_high"),
        ({"diameter_mm": None, "diameter_mm_range": "<20"}, "T1 T1 T1 low"),
        ({"diameter_mm": None, "diameter_mm_range": "<=20"}, "T1 T1 T1..T2a low"),
        ({"diameter_mm": None, "diameter_mm_range": "30..50"}, "T2..T3 T2..T3 T2a high..very_high"),
        ({"diameter_mm": 25, "differentiation": "poor"}, "T2 T2 T2b high"),
        ({"diameter_mm": 25, "margin_mm": 0.5}, "T2 T2 T2a high"),
        ({"diameter_mm": 25, "margin_mm": 0}, "T2 T2 T2a very_high"),
        ({"margin_mm": 0, "immunosuppression": "frailty"}, "T1 T1 T1 high"),
        ({"invasion_level": "beyond_fat", "bone_invasion": "axial_skeleton"}, "T4a T4b T3 very_high"),
        ({"site": "limb"}, "out_of_scope T1 T1 low"),
        ({"site": "lip_vermilion"}, "T1 out_of_scope T1 high"),
        ({"site": "head_neck"}, "T1 T1 T1 low..high"),
        ({"immunosuppression": "yes"}, "T1 T1 T1 high..very_high"),
        ({"invasion_level": None, "bone_invasion": "yes"}, "T3..T4b T3..T4b T3 very_high"),
        ({"thickness_mm": 7, "diameter_mm": None}, "T3 T3 T1..T2a very_high"),
    ],
)
def test_boundaries(findings, expected):
    assert " ".join(staged(**findings)[["ajcc8", "uicc8", "bwh", "bad"]]) == expected


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ({}, "low"),
        ({"diameter_mm": 19.9, "site": "limb"}, "low"),
        *(({"diameter_mm": mm}, "high") for mm in (20, 40)),
        *(({"thickness_mm": mm}, "high") for mm in (2, 6)),
        *(
            ({"site": site}, "high")
            for site in ("scalp", "eyelid", "head_neck", "shin", "hand_foot", "anogenital")
        ),
        *(({name: "yes"}, "high") for name in (*NCCN_HISTORY, "immunosuppression")),
        ({"pni": "yes", "nerve_diameter_mm": 0.09, "nerve_deep_or_named": "no"}, "high"),
        ({"pni": "yes", "nerve_diameter_mm": 0.09, "nerve_deep_or_named": "yes"}, "very_high"),
        ({"pni": "yes", "nerve_diameter_mm": 0.1}, "very_high"),
        ({"diameter_mm": 40.1}, "very_high"),
        ({"thickness_mm": 6.1}, "very_high"),
        ({"differentiation": "poor"}, "very_high"),
        ({"invasion_level": "beyond_fat"}, "very_high"),
        ({"lvi": "yes"}, "very_high"),
        *(({"subtype": subtype}, "high..very_high") for subtype in ("adenosquamous", "spindle")),
        ({"rapid_growth": None}, "low..high"),
    ],
)
def test_nccn_groups(findings, expected):
    assert staged(**{"site": "trunk", "thickness_mm": 1.9} | findings).nccn == expected


def test_the_notes_mark_nccn_as_unverified():
    notes = " ".join(staging_notes(pd.DataFrame([BENIGN | {"subtype": "spindle"}])))
    assert "unofficial transcription" in notes and "unresolved" in notes


def test_variants():
    assert [staged(Variants(ajcc8="first_printing"), diameter_mm=mm).ajcc8 for mm in (20, 40)] == ["T2", "T3"]
    literal = Variants(uicc8="named_nerve_only")
    assert [staged(literal, pni="yes", nerve_diameter_mm=1, named_nerve=n).uicc8 for n in ("no", "yes")] == [
        "T1",
        "T3",
    ]
    assert staged(Variants(bad="tumour_factors"), margin_mm=0, in_transit="yes").bad == "low"


def test_absent_applies_to_findings_and_not_to_measurements_or_a_described_nerve():
    absent = Variants(unreported="absent")
    assert (staged(pni=None).bwh, staged(absent, pni=None).bwh) == ("T1..T2a", "T1")
    assert staged(absent, diameter_mm=None).bwh == "T1..T2a"
    assert staged(absent, pni=None, nerve_diameter_mm=0.3).bwh == "T2a"


@given(
    st.fixed_dictionaries(
        {name: st.sampled_from([BENIGN.get(name, v[0])] * 3 + v) for name, v in VALUES.items()}
    ),
    st.lists(st.sampled_from(list(VALUES)), min_size=1, max_size=3, unique=True),
    VARIANTS,
)
def test_a_range_spans_exactly_the_stages_of_the_possible_tumours(tumour, unknown, variants):
    tumour |= {"named_nerve": "no"} if tumour["pni"] == "no" or tumour["nerve_deep_or_named"] == "no" else {}
    tumour |= {"invasion_level": "beyond_fat"} if tumour["bone_invasion"] != "none" else {}
    tumour |= {"nerve_diameter_mm": None, "nerve_deep_or_named": "no"} if tumour["pni"] == "no" else {}
    unknown += ["nerve_diameter_mm"] * (tumour["pni"] == "no" and "nerve_diameter_mm" not in unknown)
    every = pd.DataFrame(
        [tumour | dict(zip(unknown, v, strict=True)) for v in product(*map(VALUES.get, unknown))]
    )
    every.loc[every.pni.eq("no") & ("nerve_diameter_mm" in unknown), "nerve_diameter_mm"] = None
    every = every.drop(index=[row for problem in contradictions(every) for row in problem.rows])
    assume(len(every))
    both = stage_table(
        pd.concat([pd.DataFrame([tumour]).drop(columns=unknown), every]), variants, explain=True
    )
    for name in SYSTEMS:
        (low, high), *possible = stage_ranks(both[name], name).to_numpy()
        assert (low, high) == (np.min(possible), np.max(possible))
        needs = both[f"{name}_needs"].iloc[0].split()
        assert set(needs) <= {*unknown, "subtype"} and bool(needs) == (low < high)


def test_given_stages_are_kept_and_disagreement_is_reported():
    table = read_clinical(pd.DataFrame([BENIGN | {"BWH": stage} for stage in ("pT2b", "T1", "")]))
    assert list(stage_table(table).bwh) == ["T2b", "T1", "T1"]
    assert any("for 2 tumours, although" in note and note.endswith("for 1.") for note in staging_notes(table))


def test_thickness_alone_makes_no_comparator():
    assert usable_systems(stage_table(pd.DataFrame({"thickness_mm": [2, 8], "bwh": ["T1", "T3"]}))) == ["bwh"]


@pytest.mark.parametrize(
    "findings",
    [
        {"bone_invasion": "gross"},
        {"named_nerve": "yes"},
        {"nerve_diameter_mm": 0.3},
        {"nerve_diameter_mm_range": ">=0.1"},
        {"nerve_deep_or_named": "yes"},
        {"pni": "yes", "named_nerve": "yes", "nerve_deep_or_named": "no"},
        {"invasion_level": "beyond_fat", "bone_invasion": "skull_base", "site": "limb"},
    ],
)
def test_contradictions_are_refused(findings):
    with pytest.raises(InputError, match="row 0: .* but "):
        staged(**findings)
