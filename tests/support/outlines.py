"""Outline files as each program writes them, and small slides to lay them on."""

import json

import numpy as np
import tifffile

from cscc_tf.slides.synthetic import paint_tile, write_slide
from cscc_tf.slides.synthetic_tissue import GLASS

TILE = 64


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def feature(*rings, name="Tumor", **properties):
    classification = {"classification": {"name": name}} if name else {}
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": list(rings)},
        "properties": {"objectType": "annotation", **classification, **properties},
    }


def write(path, content):
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def qupath(path, *features):
    return write(path, {"type": "FeatureCollection", "features": features})


def asap(path, *annotations, groups=""):
    """Each annotation is (type, group, points)."""
    body = "".join(
        f'<Annotation Name="Annotation {index}" Type="{kind}" PartOfGroup="{group}"><Coordinates>'
        + "".join(f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>' for order, (x, y) in enumerate(points))
        + "</Coordinates></Annotation>"
        for index, (kind, group, points) in enumerate(annotations)
    )
    groups = f"<AnnotationGroups>{groups}</AnnotationGroups>"
    return write(path, f"<ASAP_Annotations><Annotations>{body}</Annotations>{groups}</ASAP_Annotations>")


def imagescope(path, layers, vertex="Vertex"):
    """`layers` maps a name to regions, each (type, negative, points)."""
    body = "".join(
        f'<Annotation Name="{name}"><Regions>'
        + "".join(
            f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>'
            + "".join(f'<{vertex} X="{x}" Y="{y}"/>' for x, y in points)
            + "</Vertices></Region>"
            for kind, negative, points in regions
        )
        + "</Regions></Annotation>"
        for name, regions in layers.items()
    )
    return write(path, f"<Annotations>{body}</Annotations>")


def ndpa(path, points=None, circle=None):
    if circle:
        drawn = '<annotation type="circle"><x>{}</x><y>{}</y><radius>{}</radius>'.format(*circle)
    else:
        listed = "".join(f"<point><x>{x}</x><y>{y}</y></point>" for x, y in points)
        drawn = f'<annotation type="freehand"><closed>1</closed><pointlist>{listed}</pointlist>'
    return write(
        path, f"<annotations><ndpviewstate><title/>{drawn}</annotation></ndpviewstate></annotations>"
    )


def section(seed=0):
    """Ten by six tiles of glass, with tissue in columns 1 to 4 of rows 1 to 4."""
    image = np.full((6 * TILE, 10 * TILE, 3), GLASS, np.uint8)
    image[TILE : 5 * TILE, TILE : 5 * TILE] = paint_tile("moderate", 4 * TILE, seed=seed)
    return image


def plain_slide(path, seed=0, mpp=0.5):
    return write_slide(path, section(seed), mpp=mpp)


def bounded_slide(path, offset):
    """A Leica file: `section` scanned at `offset` pixels into a larger glass."""
    image = section()
    height, width, _ = image.shape
    x, y, across, down = (500 * pixels for pixels in (*offset, width, height))
    description = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{x + across}" sizeY="{y + down}"><image><pixels>'
        f'<dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>'
        f'<view sizeX="{across}" sizeY="{down}" offsetX="{x}" offsetY="{y}"/><scanSettings>'
        "<objectiveSettings><objective>20</objective></objectiveSettings>"
        "<illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>"
        "</scanSettings></image></collection></scn>"
    )
    scale = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(
        path, image, bigtiff=True, tile=(128, 128), description=description, metadata=None, **scale
    )
    return path
