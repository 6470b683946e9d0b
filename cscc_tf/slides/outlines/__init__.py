"""Outlines drawn in QuPath, ASAP, ImageScope, HALO or NDP.view, and the tile labels that they give."""

from cscc_tf.slides.outlines.classes import Role, class_roles, region_of_interest
from cscc_tf.slides.outlines.labels import grade_tiles, label_tiles
from cscc_tf.slides.outlines.model import OutlineError, Outlines, Region
from cscc_tf.slides.outlines.placing import place_outlines
from cscc_tf.slides.outlines.reading import read_outlines

__all__ = [
    "OutlineError",
    "Outlines",
    "Region",
    "Role",
    "class_roles",
    "grade_tiles",
    "label_tiles",
    "place_outlines",
    "read_outlines",
    "region_of_interest",
]
