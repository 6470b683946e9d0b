"""The Erasmus MC model of the absolute risk of metastasis (Rentroia-Pacheco et al., eClinicalMedicine 2023).

The numbers are those of the authors' calculator. They have not been compared with the article.
"""

import numpy as np
import pandas as pd

from cohorts import bounds
from cohorts.cells import type_cells
from cohorts.headers import Source, stem_and_unit
from cohorts.problems import Problem, counted
from cohorts.schema import PATIENT_FACTS
from cohorts.staging import DEFAULTS, Variants, most_needed, settled_inputs
from cohorts.staging_rules import LARGE_NERVE, POOR, YES, Groups

NAME, LABEL = "erasmus", "Erasmus MC"
# Metastasis-free survival by years since diagnosis, at a linear predictor of MEAN_PREDICTOR.
BASELINE = {1: 0.987, 3: 0.976, 5: 0.973}
MEAN_PREDICTOR = 1.86
AGES = (18, 120)
# The units that a header may state: an age in days is not used.
YEARS = (None, "years")
SITES_NOT_COVERED = ("anogenital", "lip_vermilion")
# Each grading rises with its coefficients. The sites that are not listed are the scalp and the neck.
SITE = Groups(("trunk limb shin hand_foot", "face ear lip eyelid")), (-0.72, 0.0, 0.52)
LEVEL = Groups(("subcutaneous_fat", "beyond_fat")), (0.0, 0.33, 1.40)
UNVERIFIED = (
    "Its coefficients are from the authors' calculator, and have not been verified against the article."
)


def patient_facts(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Problem]]:
    """Age, sex and earlier cSCCs, typed from the user's own columns. What is not understood is unknown."""
    stems = {
        stem: h for h in reversed(frame.columns) for stem, unit in [stem_and_unit(str(h))] if unit in YEARS
    }
    facts: dict[str, pd.Series] = {}
    problems = []
    for name, column in PATIENT_FACTS.items():
        spellings = (stem_and_unit(spelling)[0] for spelling in [name, *column.headers.split(",")])
        header = next(filter(None, map(stems.get, spellings)), name)
        cells = frame.get(header, pd.Series("", frame.index, name=name))
        typed, found = type_cells(cells, column, Source(header), codes=False)
        facts |= frame.filter([name + bounds.SUFFIX]).to_dict("series") | typed
        problems += found[:1]
    return pd.DataFrame(facts), problems


def has_erasmus_inputs(frame: pd.DataFrame) -> bool:
    """Whether a table has the patient's age and sex and the tumour's diameter, in any row."""
    wanted = patient_facts(frame)[0].reindex(columns=["age", "sex"]).assign(size=frame.get("diameter_mm"))
    return bool(wanted.notna().any().all())


def erasmus_risk(frame: pd.DataFrame, variants: Variants = DEFAULTS, years: int = 5) -> pd.DataFrame:
    """The risk of metastasis within 1, 3 or 5 years, for a table from `read_clinical`.

    `low` and `high` are the least and greatest risk that a row's unknown cells allow, and NaN if the model
    does not cover the patient. `needs` names the unknown inputs that could change the risk.
    """
    found = pd.concat([settled_inputs(frame, variants), patient_facts(frame)[0]], axis=1)
    if variants.unreported == "absent":
        unreported = found.reindex(columns=["earlier_csccs", "earlier_csccs_range"]).isna().all(axis=1)
        found.loc[unreported, "earlier_csccs"] = 0
    youngest, oldest = bounds.measurement_ends(found, "age")
    covered = (oldest >= AGES[0]) & (youngest <= AGES[1]) & ~found["site"].isin(SITES_NOT_COVERED).to_numpy()
    terms = _terms(found)
    predictor = np.sum(list(terms.values()), axis=0)
    low, high = np.where(covered, 1 - BASELINE[years] ** np.exp(predictor - MEAN_PREDICTOR), np.nan)
    needs = np.full(len(found), "", object)
    for name, (least, most) in terms.items():
        needs[covered & (least < most)] += f" {name}"
    return pd.DataFrame({"low": low, "high": high, "needs": list(map(str.strip, needs))}, frame.index)


def _terms(found: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each term of the linear predictor, at its least and its greatest, under the names of its inputs."""

    def measured(name: str) -> np.ndarray:
        return np.array(bounds.measurement_ends(found, name))

    def graded(name: str, groups: Groups, coefficients: tuple[float, ...] = (0, 1)) -> np.ndarray:
        return np.take(coefficients, groups.grades(found, name))

    large_nerve = graded("pni", YES) & np.array(LARGE_NERVE.grades(found, "nerve_diameter_mm"))
    return {
        "age": 0.25 * (measured("age").clip(*AGES) / 10 - 7.47),
        "sex": 0.51 * graded("sex", Groups(("male",))),
        "earlier_csccs": 0.57 * (np.minimum(measured("earlier_csccs"), 4) - 0.29),
        "site": graded("site", *SITE),
        "diameter_mm": 0.54 * (np.minimum(measured("diameter_mm") / 10, 4) - 1.20),
        "invasion_level": graded("invasion_level", *LEVEL),
        "differentiation": 1.30 * graded("differentiation", POOR),
        "pni nerve_diameter_mm lvi": 0.80 * (large_nerve | graded("lvi", YES)),
    }


def erasmus_notes(frame: pd.DataFrame, variants: Variants = DEFAULTS) -> list[str]:
    """What a report must say about `erasmus_risk` of this table."""
    risk = erasmus_risk(frame, variants)
    note = f"The {LABEL} risk is worked out for {counted(len(risk), 'tumour')}"
    if outside := risk["low"].isna().sum():
        note += f"; {outside:,} at a site or an age that it does not cover"
    if ranges := risk["needs"].ne("").sum():
        note += f"; {ranges:,} only as a range, for want of {most_needed(risk['needs'])}"
    unread = [
        f"The {LABEL} model takes these cells as unknown: {problem}" for problem in patient_facts(frame)[1]
    ]
    return [f"{note}. {UNVERIFIED}", *unread]
