"""Every column that has a meaning: its kind, its values, and the ways in which people write them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Literal

from cohorts.bounds import SUFFIX
from cohorts.stages import SYSTEMS

GRADES = ("normal", "well", "moderate", "poor")
LENGTHS = {"mm": 1.0, "cm": 10.0, "um": 0.001}
DURATIONS = {"months": 1.0, "years": 12.0, "days": 12 / 365.25, "weeks": 7 * 12 / 365.25}

# A value, then its other spellings. Case, spaces and punctuation do not count.
YES_NO = {
    "yes": "y, true, t, 1, present, positive, pos, +ve, identified, seen, detected, checked",
    "no": "n, false, f, 0, absent, negative, neg, -ve, none, nil, unchecked, not present, not identified, "
    "not seen, not found, not detected, none identified, none seen, no evidence",
}
DIFFERENTIATION = {
    "well": "well differentiated, well diff, wd, G1, grade 1, grade I",
    "moderate": "moderately, moderately differentiated, moderately diff, mod, mod diff, md, G2, grade 2, "
    "grade II",
    "poor": "poorly, poorly differentiated, poorly diff, pd, undifferentiated, anaplastic, G3, grade 3, "
    "grade III, G4, grade 4, grade IV",
}
_METASTASIS = "met, mets, metastasis, metastases, metastatic, metastasised, metastasising, metastasized"
_DEAD, _ALIVE = "dead, died, death, deceased", "alive, living, censored"
_DIED_FIRST = (
    "competing event, competing risk, competing death, other death, "
    "death without metastasis, died without metastasis, dead without metastasis, "
    "died of other cause, died of other causes, dead of other cause, dead of other causes"
)
# `competing` is a death that came before any event, in a status of three levels.
METASTASIS = {
    "yes": f"{YES_NO['yes']}, {_METASTASIS}",
    "no": f"{YES_NO['no']}, {_ALIVE}, non-met, no mets, no metastasis, non-metastatic, non-metastasising",
    "competing": f"{_DEAD}, {_DIED_FIRST}",
}
DIED = {"yes": f"{YES_NO['yes']}, {_DEAD}", "no": f"{YES_NO['no']}, {_ALIVE}"}
# Any outcome. Whether `died` is the event or competes with it depends on the rest of the column.
EVENTS = {
    "yes": YES_NO["yes"],
    "no": f"{METASTASIS['no']}, no event, event free, disease free, tumour free, tumor free, no recurrence",
    "event": f"{_METASTASIS}, recurrence, recurred, relapse, relapsed, progression, progressed, "
    "with tumour, with tumor, died of disease, dead of disease",
    "died": _DEAD,
    "competing": _DIED_FIRST,
}
LEVELS = {
    "dermis": "dermal, papillary dermis, reticular dermis, Clark II, Clark III, Clark IV, Clark 2, Clark 3, "
    "Clark 4, II, III, IV",
    "subcutaneous_fat": "fat, subcutis, subcutaneous, subcutaneous tissue, hypodermis, adipose, Clark V, "
    "Clark 5, V",
    "beyond_fat": "beyond subcutaneous fat, beyond subcutis, fascia, muscle, galea, perichondrium, "
    "cartilage, periosteum, parotid, bone",
}
BONE = {
    "none": f"no, {YES_NO['no']}",
    "minor_erosion": "minor, minor bone erosion",
    "gross": "cortex, cortical, marrow, gross cortical",
    "axial_skeleton": "axial",
    "skull_base": "base of skull, base skull",
    "yes": YES_NO["yes"],
}
SITES = {
    "scalp": "vertex, occiput, back scalp",
    "face": "cheek, nose, nasal ala, nasal tip, forehead, temple, chin, jaw, eyebrow, preauricular",
    "ear": "pinna, helix, antihelix, auricle, earlobe, concha, tragus, ear helix, helix ear, back ear",
    "lip": "hair-bearing lip, cutaneous lip",
    "lip_vermilion": "vermilion, vermilion lip, vermillion, vermillion lip, lip vermillion",
    "neck": "back neck, nape",
    "eyelid": "lid, canthus",
    "trunk": "back, chest, chest wall, abdomen, shoulder, flank, buttock, torso, scrotum",
    "limb": "limbs, upper limb, lower limb, arm, forearm, elbow, wrist, leg, lower leg, thigh, knee, calf, "
    "extremity, extremities",
    "shin": "pretibial, pretibia",
    "hand_foot": "hand, foot, finger, thumb, toe, palm, sole, heel, back hand, hand and foot",
    "anogenital": "vulva, penis, perianal, genital",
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
    "none": f"no, {YES_NO['no']}, immunocompetent",
    "iatrogenic": "",
    "hiv_treated": "treated HIV",
    "frailty": "",
    "transplant": "organ transplant, solid organ transplant, OTR, SOTR",
    "haematological": "hematological, hematologic, CLL, lymphoma, leukaemia, leukemia",
    "other_significant": "",
    "yes": f"{YES_NO['yes']}, immunosuppressed",
}
# Words that may stand beside a value without changing it.
GRADE_FILLER = "differentiated differentiation diff to and or with focally focal areas scc"
LEVEL_FILLER = (
    "invades invading invasion into to the and of level s papillary reticular superficial mid deep upper "
    "lower skeletal striated tissue gland"
)
SITE_FILLER = (
    "left right l r lt rt upper lower anterior posterior medial lateral central mid dorsal dorsum "
    "frontal parietal occipital skin of the region nos"
)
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
    A `bounded` one may be typed as `>6`. The choices of an `ordered` column run from best to worst.
    """

    name: str
    kind: Literal["text", "path", "number", "event", "flag", "choice", "stage", "range"]
    about: str
    headers: str = ""
    guesses: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, float] = field(default_factory=dict)
    limits: tuple[float, float] = (0, inf)
    positive: bool = False
    usual: tuple[float, float] = (0, inf)
    bounded: bool = False
    filler: str = ""
    ordered: bool = False

    @property
    def unit(self) -> str | None:
        """The unit that the column is converted to."""
        return next(iter(self.units), None)


# fmt: off
SLIDE_COLUMNS = (
    Column("slide", "path", "The slide file, relative to the table", "slide path, slide file, slide filename",
           "slide id, slide name, slide no, slide number, filename, file, image, image name, wsi, scan"),
    Column("patient_id", "text", "The patient. A patient is never on both sides of a split",
           "patient, patient no, patient number, patient identifier, case submitter id, cases submitter id, "
           "bcr patient barcode",
           "subject, subject id, participant, participant id, pt id, pid, study id, study no, study number, "
           "mrn, hospital number, record id, case id, case, case no, case number, id"),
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
           {"normal": "normal skin, no tumour, no tumor"} | DIFFERENTIATION,
           filler=GRADE_FILLER, ordered=True),
    Column("eligible", "flag", "No: the slide trains only the area model", "", "include, included", YES_NO),
    Column("annotation_complete", "flag", "No: tiles outside the outline have no label", choices=YES_NO),
)
OUTCOME_COLUMNS = (
    Column("metastasis", "event", "Whether the tumour metastasised", "mets, metastases, metastasised",
           "met, metastatic, metastasized, metastasis status, nodal metastasis, outcome", METASTASIS),
    Column("months_to_metastasis", "number", "Time to metastasis",
           "time to metastasis, date of metastasis, metastasis date",
           "time to mets, time to met", units=DURATIONS, usual=(0, 120)),
    Column("followup_months", "number", "Time to last contact or death",
           "follow up time, date of last follow up, last follow up date, date of last contact, "
           "last contact date, date last seen",
           "length of follow up, fu, fu time, last follow up", units=DURATIONS, usual=(0, 360)),
    Column("died", "event", "Whether the patient died", "", "death, dead, deceased, vital status", DIED),
)
STAGING_INPUTS = (
    Column("diameter_mm", "number", "Largest clinical dimension", "tumour diameter, tumour size",
           "size, max diameter, maximum diameter, clinical size, lesion size",
           units=LENGTHS, limits=(0, 500), positive=True, usual=(4, 90), bounded=True),
    Column("thickness_mm", "number", "From the granular layer of normal skin to the tumour base",
           "tumour thickness, breslow thickness", "depth, breslow, depth of invasion, doi, tumour depth",
           units=LENGTHS, limits=(0, 200), usual=(0.7, 30), bounded=True),
    Column("differentiation", "choice", "The tumour's differentiation", "tumour differentiation",
           "diff, grade of differentiation, degree of differentiation", DIFFERENTIATION,
           filler=GRADE_FILLER, ordered=True),
    Column("invasion_level", "choice", "The deepest tissue invaded", "level of invasion",
           "level, tissue level, anatomical depth, clark level", LEVELS, filler=LEVEL_FILLER, ordered=True),
    Column("pni", "choice", "Perineural invasion of any nerve", "perineural invasion", "perineural", YES_NO,
           filler="pni perineural invasion of"),
    Column("nerve_diameter_mm", "number", "The largest involved nerve", "nerve calibre, nerve caliber",
           "nerve size, pni diameter", units=LENGTHS, limits=(0, 30), positive=True, usual=(0, 4),
           bounded=True),
    Column("nerve_deep_or_named", "choice", "The nerve lies below the dermis or is named", choices=YES_NO),
    Column("named_nerve", "choice", "A named nerve is involved clinically or on imaging", choices=YES_NO),
    Column("lvi", "choice", "Lymphovascular invasion", "lymphovascular invasion",
           "vascular invasion", YES_NO, filler="lvi lymphovascular invasion of"),
    Column("bone_invasion", "choice", "Invasion of bone", "bone involvement", "bone", BONE,
           filler="bone invasion involvement of the"),
    Column("site", "choice", "Where on the body", "tumour site, body site, anatomical site, anatomic site",
           "location, tumour location", SITES, filler=SITE_FILLER),
    Column("subtype", "choice", "Histological subtype", "histological subtype",
           "histology, variant", SUBTYPES, filler="scc squamous cell carcinoma type variant"),
    Column("margin_mm", "number", "Smallest histological clearance; 0 is an involved margin", "",
           "margins, clearance, closest margin", units=LENGTHS, limits=(0, 90), bounded=True),
    Column("immunosuppression", "choice", "Immune status", "", "immune status, immunosuppressed", IMMUNE,
           filler="renal kidney heart cardiac liver lung recipient malignancy"),
    Column("scar_or_inflammation", "choice", "Arose in a scar or inflamed skin", "", "scar", YES_NO),
    Column("in_transit", "choice", "In-transit metastasis at diagnosis", "in transit metastasis", "", YES_NO),
    Column("ill_defined_border", "choice", "The clinical border is ill defined",
           "ill defined borders, poorly defined border, poorly defined borders", "", YES_NO),
    # Not `recurrence`, which is usually a later event.
    Column("recurrent_tumour", "choice", "The tumour was itself a recurrence", choices=YES_NO),
    Column("prior_radiotherapy", "choice", "The site had been irradiated", "",
           "previous radiotherapy, prior radiation", YES_NO),
    Column("rapid_growth", "choice", "The tumour grew rapidly", "rapidly growing", "", YES_NO),
    Column("neurological_symptoms", "choice", "Neurological symptoms", "neurologic symptoms", "", YES_NO),
)
RANGE_COLUMNS = tuple(
    Column(column.name + SUFFIX, "range", f"Bounds, where {column.name} is not known exactly")
    for column in STAGING_INPUTS if column.bounded
)
# The Erasmus MC model reads these. Everything else takes them for the user's own columns, as typed.
PATIENT_FACTS = {column.name: column for column in (
    Column("age", "number", "Age at diagnosis",
           "age at diagnosis, age at surgery, age at excision, patient age",
           units={"years": 1.0}, limits=(0, 130), bounded=True),
    Column("sex", "choice", "Sex", "gender", "", {"female": "f, woman", "male": "m, man"}),
    Column("earlier_csccs", "number", "The number of earlier cSCCs",
           "previous csccs, prior csccs, number of previous csccs, number of prior csccs", bounded=True),
)}
STAGE_COLUMNS = (
    Column("ajcc8", "stage", "A ready-made AJCC8 T category", "ajcc8 stage, ajcc8 t", "ajcc, ajcc stage"),
    Column("uicc8", "stage", "A ready-made UICC8 T category", "uicc8 stage, uicc8 t", "uicc, uicc stage"),
    Column("bwh", "stage", "A ready-made BWH stage", "bwh stage, bwh t, bwh t stage", "brigham"),
    Column("bad", "stage", "A ready-made BAD risk group", "bad risk, bad group, bad risk group", "bad stage"),
    Column("nccn", "stage", "A ready-made NCCN risk group", "nccn risk, nccn group, nccn risk group"),
)
# fmt: on
_OF_TUMOUR = (*OUTCOME_COLUMNS, *STAGING_INPUTS, *RANGE_COLUMNS, *STAGE_COLUMNS)
COLUMNS = {column.name: column for column in (*SLIDE_COLUMNS, *_OF_TUMOUR)}
# The slides of one tumour must agree on these. They may differ in grade and in eligibility.
TUMOUR_COLUMNS = tuple(column.name for column in _OF_TUMOUR)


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
    return ", ".join(value for value in column.choices if value != "competing")
