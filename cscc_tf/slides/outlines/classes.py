"""Decide which classes of a file are the region of interest (ROI), and what grade each states."""

import re
from collections.abc import Iterable
from enum import StrEnum

from shapely.geometry.base import BaseGeometry

from cohorts.problems import some
from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.slides.outlines.geometry import carve, merged
from cscc_tf.slides.outlines.model import UNCLASSIFIED, OutlineError, Outlines, Region

_GRADE_WORDS = {
    **dict.fromkeys(("well", "g1"), "well"),
    **dict.fromkeys(("moderate", "moderately", "mod", "g2"), "moderate"),
    **dict.fromkeys(("poor", "poorly", "undifferentiated", "g3", "g4"), "poor"),
}
_TUMOUR_NAMES = {
    *("tumor", "tumors", "roi", "scc", "cscc", "carcinoma", "cancer"),
    *("malignant", "metastasis", "metastases"),
}
_TUMOUR_WORDS = {*_TUMOUR_NAMES, *_GRADE_WORDS}
_NEGATIONS = {"non", "not", "no", "nontumor"}
_NEGATED_TUMOUR = re.compile(rf"\b(non|not|no)[ -]+({'|'.join(_TUMOUR_NAMES)})\b")
_OTHER_WORDS = {
    *("normal", "benign", "healthy", "stroma", "necrosis", "other", "background", "artefact", "artifact"),
    *("immune", "tils", "lymphocytes", "inflammation", "epidermis", "dermis", "fat", "adipose", "muscle"),
}
_FILLER_WORDS = {
    *("differentiated", "diff", "invasive", "primary", "cutaneous", "squamous", "cell", "cells"),
    *("area", "region", "tissue", "skin", "to"),
}


class Role(StrEnum):
    ROI = "ROI"
    EXCLUDED = "cut out of the ROI"
    OTHER = "not ROI"
    UNKNOWN = "unclear"


def _key(name: str) -> str:
    return " ".join(name.casefold().replace("tumour", "tumor").replace(":", ": ").split()).rstrip("*")


def _words(name: str) -> set[str]:
    return set(re.findall(r"g[1-4]\b|[^\W\d_]+", re.sub(r"grade ?(?=\d)", "g", _key(name)))) - _FILLER_WORDS


def is_named(name: str, wanted: Iterable[str]) -> bool:
    """Whether a class is one of `wanted`, or derived from one as "Tumor: poor" is from "Tumor"."""
    return any(f"{_key(name)}:".startswith(f"{_key(parent)}:") for parent in wanted)


def grade_of(name: str, options: OutlineOptions) -> str | None:
    """The one grade that a class states, if any."""
    given = {_key(key): grade for key, grade in options.grades.items()}
    stated = {_GRADE_WORDS[word] for word in _words(name) & _GRADE_WORDS.keys()}
    return given.get(_key(name)) or (stated.pop() if len(stated) == 1 else None)


def role_of(name: str, options: OutlineOptions) -> Role:
    """What a class means by its name alone. A name that mixes meanings ("tumour stroma") is unclear."""
    chosen = [*options.classes, *options.grades]
    if _key(name) in map(_key, chosen):
        return Role.ROI
    if is_named(name, options.exclude) or any(is_named(part, options.exclude) for part in name.split(":")):
        return Role.EXCLUDED
    if is_named(name, chosen) or "all" in options.classes:
        return Role.ROI
    words = _words(name)
    if options.classes or _denies_tumour(name) or (words and words <= _OTHER_WORDS):
        return Role.OTHER
    return Role.ROI if words and words <= _TUMOUR_WORDS else Role.UNKNOWN


def _denies_tumour(name: str) -> bool:
    """True of "non-tumour" and "not neoplastic", but not of "non-keratinising SCC" or "tumour no. 2"."""
    affirmed = _words(_NEGATED_TUMOUR.sub(" ", _key(name).replace("_", " "))) & _TUMOUR_WORDS
    return bool(_words(name) & _NEGATIONS) and not affirmed


def class_roles(outlines: Outlines, options: OutlineOptions) -> dict[str, Role]:
    """The role of each class in a file. A class of unclear meaning is ROI only if it is the only one."""
    roles = {name: role_of(name, options) for name in outlines.classes}
    roles |= {region.name: Role.EXCLUDED for region in outlines.regions if region.negative}
    drawn = [name for name, role in roles.items() if role != Role.EXCLUDED]
    if Role.UNKNOWN not in roles.values():
        return roles
    if len(drawn) == 1:
        return roles | {drawn[0]: Role.ROI}
    raise OutlineError(f"{outlines.path}: {unclear_classes(outlines.classes)}")


def unclear_classes(counts: dict[str, int]) -> str:
    return (
        f"it is unclear which classes are the region of interest. Found: {list_classes(counts)}. "
        f'Name them with the setting outlines.classes, such as "[Tumor, {UNCLASSIFIED}]" or "[all]".'
    )


def list_classes(counts: dict[str, int]) -> str:
    return some((f"{name!r} ({count})" for name, count in counts.items()), most=20)


def roi_regions(outlines: Outlines, options: OutlineOptions, *, required: bool = False) -> list[Region]:
    """The ROI's regions, without the exclusions. A slide known to hold tumour is `required` to have one."""
    roles = class_roles(outlines, options)
    chosen = [region for region in outlines.regions if roles[region.name] == Role.ROI]
    holes = [region.shape for region in outlines.regions if roles[region.name] == Role.EXCLUDED]
    shapes = carve([region.shape for region in chosen], holes)
    regions = [Region(region.name, shape) for region, shape in zip(chosen, shapes, strict=True) if shape.area]
    if required and not regions:
        found = list_classes(outlines.classes | outlines.ignored) or "nothing"
        raise OutlineError(
            f"{outlines.path} has no region of interest (found: {found}), but its row has an outcome or a "
            "tumour grade. Outline the tumour, name its class in outlines.classes, or empty the "
            "`annotation` cell."
        )
    return regions


def region_of_interest(
    outlines: Outlines, options: OutlineOptions, *, required: bool = False
) -> BaseGeometry:
    """The whole ROI as one area, in the frame of `outlines`."""
    return merged([region.shape for region in roi_regions(outlines, options, required=required)])
