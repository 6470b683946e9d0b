"""Every column that has a meaning: its kind, its values, and the ways in which people write them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Literal

from cohorts.stages import SYSTEMS

GRADES = ("normal", "well", "moderate", "poor")
LENGTHS = {"mm": 1.0, "cm": 10.0, "um": 0.001}
DURATIONS = {"months": 1.0, "years": 12.0, "days": 12 / 365.25, "weeks": 7 * 12 / 365.25}

# A value, then its other spellings. Case, spaces and punctuation do not count.
YES_NO = {
    "yes": "y, true, t, 1, present, positive, pos",
    "no": "n, false, f, 0, absent, negative, neg, none, not identified",
}
DIFFERENTIATION = {
    "well": "well differentiated, well diff, wd, G1, grade 1",
    "moderate": "moderately, moderately differentiated, moderately diff, mod, mod diff, md, G2, grade 2",
    "poor": "poorly, poorly differentiated, poorly diff, pd, undifferentiated, G3, grade 3, G4, grade 4",
}
METASTASIS = {
    "yes": YES_NO["yes"] + ", met, mets, metastasis, metastatic, metastasised, metastasising, metastasized",
    "no": YES_NO["no"] + ", non-met, no mets, no metastasis, non-metastatic, non-metastasising",
}
DIED = {"yes": YES_NO["yes"] + ", dead, died, deceased", "no": YES_NO["no"] + ", alive"}
LEVELS = {
    "dermis": "dermal, papillary dermis, reticular dermis",
    "subcutaneous_fat": "fat, subcutis, subcutaneous, subcutaneous tissue",
    "beyond_fat": "beyond subcutaneous fat, beyond subcutis, fascia, muscle, perichondrium, periosteum",
}
BONE = {
    "none": "no, n, absent, false, 0",
    "minor_erosion": "minor, minor bone erosion",
    "gross": "cortex, cortical, marrow",
    "axial_skeleton": "axial",
    "skull_base": "base of skull",
    "yes": "y, present, true, 1",
}
SITES = {
    "scalp": "",
    "face": "cheek, nose, forehead, temple, chin",
    "ear": "pinna, helix",
    "lip": "hair-bearing lip",
    "lip_vermilion": "vermilion, vermilion lip",
    "neck": "",
    "eyelid": "",
    "trunk": "back, chest, abdomen, scrotum",
    "limb": "arm, forearm, leg, lower leg, thigh, shin, upper limb, lower limb, extremity",
    "hand_foot": "hand, foot, finger, toe",
    "anogenital": "vulva, penis, perianal",
    "head_neck": "head and neck, head & neck, H&N, head",
}
SUBTYPES = {
    "conventional": "classic, classical, usual, NOS",
    "acantholytic": "",
    "verrucous": "",
    "other": "",
    "desmoplastic": "",
    "adenosquamous": "",
    "spindle": "spindle cell, sarcomatoid, metaplastic",
}
IMMUNE = {
    "none": "no, n, absent, false, 0, immunocompetent",
    "iatrogenic": "",
    "hiv_treated": "treated HIV",
    "frailty": "",
    "transplant": "organ transplant, solid organ transplant, OTR, SOTR",
    "haematological": "hematological, hematologic, CLL",
    "other_significant": "",
    "yes": "y, present, true, 1, immunosuppressed",
}
# Answers that only narrow a finding down. Staging tries each value that they could stand for.
VAGUE = {
    ("bone_invasion", "yes"): ("minor_erosion", "gross", "axial_skeleton", "skull_base"),
    ("immunosuppression", "yes"): tuple(value for value in IMMUNE if value not in ("none", "yes")),
    ("site", "head_neck"): ("scalp", "face", "ear", "lip", "neck"),
}


@dataclass(frozen=True)
class Column:
    """`headers` are always read as this column. `guesses` only reach the map that `cscc init` drafts.

    A number lies in `limits`; a column whose median is outside `usual` is probably in another unit.
    """

    name: str
    kind: Literal["text", "path", "number", "event", "flag", "choice", "stage"]
    about: str
    headers: str = ""
    guesses: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, float] = field(default_factory=dict)
    limits: tuple[float, float] = (0, inf)
    positive: bool = False
    usual: tuple[float, float] = (0, inf)

    @property
    def unit(self) -> str | None:
        """The unit that the column is converted to."""
        return next(iter(self.units), None)


# fmt: off
SLIDE_COLUMNS = (
    Column("slide", "path", "The slide file, relative to the table", "slide path, slide file, slide filename",
           "slide id, slide name, slide no, slide number, filename, file, image, image name, wsi, scan"),
    Column("patient_id", "text", "The patient. A patient is never on both sides of a split",
           "patient, patient no, patient number",
           "subject, subject id, participant, participant id, pt id, pid, study id, study no, study number, "
           "mrn, hospital number, case id, case, case no, case number, id"),
    Column("tumour_id", "text", "The tumour. Empty: one tumour per patient", "lesion id",
           "tumour no, tumour number, lesion no, lesion number, lesion"),
    Column("centre", "text", "The hospital", "centre id, centre name, hospital, institution",
           "study site, hospital site, hospital name, source, lab, laboratory"),
    Column("annotation", "path", "The outline file. Empty: not annotated", "annotation path, annotation file",
           "annotations, outline, outlines, outline file"),
    Column("features", "path", "A ready-made .h5 bag, in place of the slide", "features path, feature file"),
    Column("mpp", "number", "Microns per pixel; overrides the slide file", "microns per pixel",
           "pixel size, resolution", positive=True),
    Column("grade", "choice", "The slide's grade", "", "tumour grade, histological grade",
           {"normal": "normal skin, no tumour, no tumor"} | DIFFERENTIATION),
    Column("eligible", "flag", "No: the slide trains only the area model", "", "include, included", YES_NO),
    Column("annotation_complete", "flag", "No: tiles outside the outline have no label", choices=YES_NO),
)
OUTCOME_COLUMNS = (
    Column("metastasis", "event", "Whether the tumour metastasised", "mets, metastases, metastasised",
           "met, metastatic, metastasized, metastasis status, nodal metastasis, outcome", METASTASIS),
    Column("months_to_metastasis", "number", "Time to metastasis", "time to metastasis",
           "time to mets, time to met", units=DURATIONS, usual=(0, 120)),
    Column("followup_months", "number", "Time to last contact or death", "follow up time",
           "length of follow up, fu, fu time, last follow up", units=DURATIONS, usual=(0, 360)),
    Column("died", "event", "Whether the patient died", "", "death, dead, deceased, vital status", DIED),
)
STAGING_INPUTS = (
    Column("diameter_mm", "number", "Largest clinical dimension", "tumour diameter, tumour size",
           "size, max diameter, maximum diameter, clinical size, lesion size",
           units=LENGTHS, limits=(0, 500), positive=True, usual=(4, 90)),
    Column("thickness_mm", "number", "From the granular layer of normal skin to the tumour base",
           "tumour thickness, breslow thickness", "depth, breslow, depth of invasion, doi, tumour depth",
           units=LENGTHS, limits=(0, 200), usual=(0.7, 30)),
    Column("differentiation", "choice", "The tumour's differentiation", "tumour differentiation",
           "diff, grade of differentiation, degree of differentiation", DIFFERENTIATION),
    Column("invasion_level", "choice", "The deepest tissue invaded", "level of invasion",
           "level, tissue level, anatomical depth", LEVELS),
    Column("pni", "choice", "Perineural invasion of any nerve", "perineural invasion", "perineural", YES_NO),
    Column("nerve_diameter_mm", "number", "The largest involved nerve", "nerve calibre, nerve caliber",
           "nerve size, pni diameter", units=LENGTHS, limits=(0, 30), positive=True, usual=(0, 4)),
    Column("nerve_deep_or_named", "choice", "The nerve lies below the dermis or is named", choices=YES_NO),
    Column("named_nerve", "choice", "A named nerve is involved clinically or on imaging", choices=YES_NO),
    Column("lvi", "choice", "Lymphovascular invasion", "lymphovascular invasion",
           "vascular invasion", YES_NO),
    Column("bone_invasion", "choice", "Invasion of bone", "bone involvement", "bone", BONE),
    Column("site", "choice", "Where on the body", "tumour site, body site, anatomical site, anatomic site",
           "location, tumour location", SITES),
    Column("subtype", "choice", "Histological subtype", "histological subtype",
           "histology, variant", SUBTYPES),
    Column("margin_mm", "number", "Smallest histological clearance; 0 is an involved margin", "",
           "margins, clearance, closest margin", units=LENGTHS, limits=(0, 90)),
    Column("immunosuppression", "choice", "Immune status", "", "immune status, immunosuppressed", IMMUNE),
    Column("scar_or_inflammation", "choice", "Arose in a scar or inflamed skin", "", "scar", YES_NO),
    Column("in_transit", "choice", "In-transit metastasis at diagnosis", "in transit metastasis", "", YES_NO),
)
STAGE_COLUMNS = (
    Column("ajcc8", "stage", "A ready-made AJCC8 T category", "ajcc8 stage, ajcc8 t", "ajcc, ajcc stage"),
    Column("uicc8", "stage", "A ready-made UICC8 T category", "uicc8 stage, uicc8 t", "uicc, uicc stage"),
    Column("bwh", "stage", "A ready-made BWH stage", "bwh stage, bwh t, bwh t stage", "brigham"),
    Column("bad", "stage", "A ready-made BAD risk group", "bad risk, bad group, bad risk group", "bad stage"),
)
# fmt: on
COLUMNS = {c.name: c for c in (*SLIDE_COLUMNS, *OUTCOME_COLUMNS, *STAGING_INPUTS, *STAGE_COLUMNS)}
# The slides of one tumour must agree on these. They may differ in grade and in eligibility.
TUMOUR_COLUMNS = tuple(column.name for column in (*OUTCOME_COLUMNS, *STAGING_INPUTS, *STAGE_COLUMNS))


def allowed(column: Column) -> str:
    """What a cell of this column may hold, in words. Empty for text and paths."""
    if column.kind == "stage":
        return ", ".join(SYSTEMS[column.name].levels)
    if column.kind == "number":
        low, high = column.limits
        bounds = f"a number above {low:g}" if column.positive else f"a number from {low:g}"
        return (
            bounds
            + (f" up to {high:g}" if high < inf else "")
            + (f", in {column.unit}" if column.unit else "")
        )
    return ", ".join(column.choices)
