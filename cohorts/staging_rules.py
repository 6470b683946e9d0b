"""The staging rules. Each system reads findings, graded 0, 1, 2, ..., and gives a rank on its scale."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohorts.bounds import measurement_ends
from cohorts.schema import VAGUE

SIZE_LIMITS_MM = (20, 40)
DEEP_MM = 6
BAD_THICK_MM = 4
NCCN_THICK_MM = 2
LARGE_NERVE_MM = 0.1
CLEAR_MARGIN_MM = 1
BELOW_NECK = ("trunk", "limb", "shin", "hand_foot", "anogenital")


@dataclass(frozen=True)
class Steps:
    """Grades a measurement by how many limits it is above, or has reached. `falling` counts down."""

    above: tuple[float, ...] = ()
    reached: tuple[float, ...] = ()
    falling: bool = False

    @property
    def count(self) -> int:
        return len(self.above) + len(self.reached) + 1

    def grades(self, found: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest grade that each row allows."""
        low, high = (
            np.searchsorted(self.above, values, "left") + np.searchsorted(self.reached, values, "right")
            for values in measurement_ends(found, name)
        )
        return (self.count - 1 - high, self.count - 1 - low) if self.falling else (low, high)


@dataclass(frozen=True)
class Groups:
    """Grades a category: 1 for the first group, 2 for the second, and 0 for any value not listed.

    A value that is listed in two groups may have either grade.
    """

    groups: tuple[str, ...]

    @property
    def count(self) -> int:
        return len(self.groups) + 1

    def grades(self, found: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest grade that each row allows."""
        codes, values = pd.factorize(found[name])
        allowed = [[n for v in VAGUE.get((name, value), [value]) for n in self._of(v)] for value in values]
        allowed.append([0, self.count - 1])  # an empty cell has the code -1
        return np.array(list(map(min, allowed)))[codes], np.array(list(map(max, allowed)))[codes]

    def _of(self, value: str) -> list[int]:
        return [n for n, group in enumerate(self.groups, 1) if value in group.split()] or [0]


Grading = dict[str, Steps | Groups]
Findings = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Rule:
    """`rank` is plain array arithmetic, and never falls when the grade of a finding rises."""

    findings: Grading
    rank: Callable[[Findings], np.ndarray]
    sites_not_covered: tuple[str, ...] = ()


YES = Groups(("yes",))
POOR = Groups(("poor",))
BEYOND_FAT = Groups(("beyond_fat",))
ANY_BONE = Groups(("minor_erosion gross axial_skeleton skull_base",))
LARGE_NERVE = Steps(reached=(LARGE_NERVE_MM,))
NERVES: Grading = {"pni": YES, "nerve_diameter_mm": LARGE_NERVE, "nerve_deep_or_named": YES}


def _highest(*ranks: np.ndarray) -> np.ndarray:
    return np.maximum.reduce(np.broadcast_arrays(*ranks))


def _qualifying_nerve(found: Findings) -> np.ndarray:
    if "named_nerve" in found:
        return found["named_nerve"]
    return found["pni"] & (found["nerve_diameter_mm"] | found["nerve_deep_or_named"])


def _t_category(found: Findings) -> np.ndarray:
    t3 = found["thickness_mm"] | found["invasion_level"] | _qualifying_nerve(found)
    bone = found["bone_invasion"]  # minor erosion is T3, and the next two grades are T4a and T4b
    return _highest(found["diameter_mm"], 2 * t3, np.where(bone, bone + 1, 0))


def ajcc8(first_printing: bool = False) -> Rule:
    """The corrected text keeps exactly 20 and 40 mm in the lower category; the first printing did not."""
    findings: Grading = {
        **NERVES,
        "diameter_mm": Steps(reached=SIZE_LIMITS_MM) if first_printing else Steps(above=SIZE_LIMITS_MM),
        "thickness_mm": Steps(above=(DEEP_MM,)),
        "invasion_level": BEYOND_FAT,
        "bone_invasion": Groups(("minor_erosion", "gross axial_skeleton", "skull_base")),
    }
    return Rule(findings, _t_category, ("eyelid", *BELOW_NECK))


def uicc8(named_nerve_only: bool = False) -> Rule:
    """As printed, only a named nerve makes T3. UK practice applies AJCC8's three nerve criteria."""
    findings: Grading = {
        **({"named_nerve": YES} if named_nerve_only else NERVES),
        "diameter_mm": Steps(above=SIZE_LIMITS_MM),
        "thickness_mm": Steps(above=(DEEP_MM,)),
        "invasion_level": BEYOND_FAT,
        "bone_invasion": Groups(("minor_erosion", "gross", "axial_skeleton skull_base")),
    }
    return Rule(findings, _t_category, ("eyelid", "lip_vermilion", "anogenital"))


def _bwh_stage(found: Findings) -> np.ndarray:
    large_nerve = found["pni"] & found["nerve_diameter_mm"]
    factors = found["diameter_mm"] + found["differentiation"] + large_nerve + found["invasion_level"]
    return _highest(np.array([0, 1, 2, 2, 3])[factors], 3 * found["bone_invasion"])


def bwh() -> Rule:
    findings: Grading = {
        "diameter_mm": Steps(reached=SIZE_LIMITS_MM[:1]),
        "differentiation": POOR,
        "pni": YES,
        "nerve_diameter_mm": LARGE_NERVE,
        "invasion_level": BEYOND_FAT,
        "bone_invasion": ANY_BONE,
    }
    return Rule(findings, _bwh_stage)


def _bad_apart_from_size(found: Findings) -> np.ndarray:
    high = (
        found["pni"] | found["differentiation"] | found["lvi"] | found["site"] | found["scar_or_inflammation"]
    )
    very_high = _qualifying_nerve(found) | found["bone_invasion"] | found["subtype"]
    return _highest(high, 2 * very_high, found["thickness_mm"], found["invasion_level"])


def _bad_tumour_group(found: Findings) -> np.ndarray:
    return _highest(found["diameter_mm"], _bad_apart_from_size(found))


def _bad_group(found: Findings) -> np.ndarray:
    tumour = _bad_tumour_group(found)
    involved, close = found["margin_mm"] == 2, found["margin_mm"] == 1
    high_by_size_alone = (found["diameter_mm"] == 1) & (_bad_apart_from_size(found) == 0)
    raised = np.minimum(tumour + (involved | (close & ~high_by_size_alone)), 2)
    return _highest(raised, found["immunosuppression"], 2 * found["in_transit"])


def bad(tumour_factors_only: bool = False) -> Rule:
    """The margin, immune and in-transit rules have not been checked against the guideline's own table."""
    tumour: Grading = {
        **NERVES,
        "diameter_mm": Steps(above=SIZE_LIMITS_MM),
        "thickness_mm": Steps(above=(BAD_THICK_MM, DEEP_MM)),
        "invasion_level": Groups(("subcutaneous_fat", "beyond_fat")),
        "bone_invasion": ANY_BONE,
        "differentiation": POOR,
        "lvi": YES,
        "site": Groups(("ear lip lip_vermilion",)),
        "scar_or_inflammation": YES,
        "subtype": Groups(("adenosquamous desmoplastic spindle",)),
    }
    others: Grading = {
        "margin_mm": Steps(above=(0,), reached=(CLEAR_MARGIN_MM,), falling=True),
        "immunosuppression": Groups(
            ("iatrogenic hiv_treated frailty", "transplant haematological other_significant")
        ),
        "in_transit": YES,
    }
    return Rule(tumour, _bad_tumour_group) if tumour_factors_only else Rule(tumour | others, _bad_group)


NCCN_HISTORY = (
    *("ill_defined_border", "recurrent_tumour", "prior_radiotherapy", "scar_or_inflammation"),
    *("rapid_growth", "neurological_symptoms"),
)


def _nccn_group(found: Findings) -> np.ndarray:
    high = _highest(*(found[name] for name in (*NCCN_HISTORY, "site", "immunosuppression", "pni")))
    deep = found["invasion_level"] | found["bone_invasion"]
    very_high = deep | _qualifying_nerve(found) | found["differentiation"] | found["lvi"]
    return _highest(high, 2 * very_high, found["diameter_mm"], found["thickness_mm"], found["subtype"])


def nccn() -> Rule:
    """Version 2.2026, from an unofficial transcription, which lists two subtypes under both groups."""
    findings: Grading = {
        **NERVES,
        **dict.fromkeys(NCCN_HISTORY, YES),
        "diameter_mm": Steps(reached=SIZE_LIMITS_MM[:1], above=SIZE_LIMITS_MM[1:]),
        "thickness_mm": Steps(reached=(NCCN_THICK_MM,), above=(DEEP_MM,)),
        "invasion_level": BEYOND_FAT,
        "bone_invasion": ANY_BONE,
        "differentiation": POOR,
        "lvi": YES,
        "site": Groups(("scalp face ear lip lip_vermilion neck eyelid shin hand_foot anogenital",)),
        "subtype": Groups(("adenosquamous spindle",) * 2),
        "immunosuppression": Groups((" ".join(VAGUE["immunosuppression", "yes"]),)),
    }
    return Rule(findings, _nccn_group)
