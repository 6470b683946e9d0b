"""GeoJSON, as every version of QuPath and the Digital Slide Archive write it, and the latter's own JSON."""

import json
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cscc_tf.slides.outlines.geometry import Points, enclosed, inscribed_ellipse, merged
from cscc_tf.slides.outlines.model import MAX_NESTING, UNCLASSIFIED, Drawing, class_name

# Before version 0.3 QuPath wrote the kind of object as the feature's id.
_NOT_ANNOTATIONS = {
    **dict.fromkeys(("cell", "detection", "tile"), "detections"),
    **dict.fromkeys(("PathCellObject", "PathDetectionObject", "PathTileObject"), "detections"),
    **dict.fromkeys(("tmaCore", "tma_core", "TMACoreObject"), "TMA cores"),
}
_NO_AREA = {"Point": "points", "MultiPoint": "points", "LineString": "lines", "MultiLineString": "lines"}
_ARCHIVE = "Digital Slide Archive"
_ARCHIVE_ROUND = ("circle", "ellipse")
_ARCHIVE_NO_AREA = {"point": "points", "arrow": "lines", "polyline": "lines"}
_UNIT_BOX = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def read_geojson(content: bytes) -> Drawing:
    """QuPath crops a slide to its scanned area, so its coordinates start at that corner."""
    drawing = Drawing("QuPath", "bounds")
    try:
        _walk(json.loads(content), UNCLASSIFIED, drawing, depth=0)
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_NESTING} deep, which is the limit") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is not complete, valid JSON ({error})") from None
    return drawing


def _walk(node: Any, name: str, drawing: Drawing, depth: int) -> None:
    if depth > MAX_NESTING:
        raise RecursionError
    match node:
        case (
            list(members)
            | {"type": "FeatureCollection", "features": list(members)}
            | {"type": "GeometryCollection", "geometries": list(members)}
        ):
            for member in members:
                _walk(member, name, drawing, depth + 1)
        case {"type": "Feature"}:
            _feature(node, drawing, depth)
        case {"type": "Polygon", "coordinates": list(rings)}:
            drawing.add(name, _polygon(rings, drawing))
        case {"type": "MultiPolygon", "coordinates": list(polygons)}:
            drawing.add(name, merged([_polygon(rings, drawing) for rings in polygons]))
        case {"type": str(kind)} if kind in _NO_AREA:
            drawing.ignored[_NO_AREA[kind]] += 1
        case {"annotation": {"elements": list(elements)} as layer} | ({"elements": list(elements)} as layer):
            drawing.program = _ARCHIVE
            for element in elements:
                _archive_element(element, layer.get("name"), drawing)
        case _:
            raise ValueError(
                f"it holds JSON that is not a GeoJSON object, nor an annotation of the {_ARCHIVE}"
            )


def _feature(feature: dict[str, Any], drawing: Drawing, depth: int) -> None:
    properties = feature.get("properties") or {}
    if not isinstance(properties, dict) or ("geometry" not in feature and "childObjects" not in properties):
        raise ValueError("a feature lacks its geometry or has malformed properties")
    if properties.keys() & {"annotation_girder_id", "lineColor"}:
        drawing.program = _ARCHIVE
    stated = (properties.get(key) for key in ("objectType", "object_type", "type"))
    kind = str(next(filter(None, stated), feature.get("id")))
    if kind in _NOT_ANNOTATIONS or "nucleusGeometry" in feature:
        drawing.ignored[_NOT_ANNOTATIONS.get(kind, "detections")] += 1
    elif kind not in ("root", "PathRootObject") and feature.get("geometry") is not None:
        name = class_name(_classification(properties), properties.get("name"))
        match feature["geometry"]:
            # The Digital Slide Archive writes a round shape as the box around it.
            case {"type": "Polygon", "coordinates": [[_, _, _, _, _] | [_, _, _, _] as box]} if (
                properties.get("type") in _ARCHIVE_ROUND
            ):
                drawing.add(name, inscribed_ellipse(drawing.points(box)))
            case geometry:
                _walk(geometry, name, drawing, depth + 1)
    _walk(
        properties.get("childObjects") or properties.get("children") or [], UNCLASSIFIED, drawing, depth + 1
    )


def _archive_element(element: Any, layer: object, drawing: Drawing) -> None:
    """One shape of the Digital Slide Archive's own JSON. Without a label or group, its layer names it."""
    if not isinstance(element, dict):
        raise ValueError("an element of the annotation is not an object")
    name, kind = class_name(_classification(element), layer), str(element.get("type"))
    if kind == "polyline" and element.get("closed"):
        holes = element.get("holes")
        drawing.add(
            name, _polygon([element.get("points"), *(holes if isinstance(holes, list) else [])], drawing)
        )
    elif kind in _ARCHIVE_ROUND:
        drawing.add(name, inscribed_ellipse(_archive_box(element, drawing)))
    elif kind in ("rectangle", "rectanglegrid"):
        drawing.add(name, enclosed(_archive_box(element, drawing)))
    else:
        drawing.ignored[_ARCHIVE_NO_AREA.get(kind, "other objects")] += 1


def _archive_box(element: dict[str, Any], drawing: Drawing) -> Points:
    """The corners of the box around a rectangle, ellipse or circle. Its rotation is in radians."""
    is_circle = element["type"] == "circle"
    sides = [element.get(key) for key in (("radius", "radius") if is_circle else ("width", "height"))]
    [centre] = drawing.points([element.get("center")])
    size, (angle, _) = drawing.points([sides, [element.get("rotation", 0), 0]])
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    return centre + (_UNIT_BOX * size * (2 if is_circle else 1)) @ turn


def _classification(properties: dict[str, Any]) -> object:
    match properties.get("classification") or properties.get("label") or properties.get("group"):
        case {"names": list(names)} | list(names):
            return ": ".join(map(str, names))
        case dict(fields):
            return fields.get("name") or fields.get("value")
        case other:
            return other


def _polygon(rings: Any, drawing: Drawing) -> BaseGeometry:
    if not isinstance(rings, list):
        raise ValueError("a polygon is not a list of rings")
    areas = [enclosed(drawing.points(ring)) for ring in rings] or [shapely.Polygon()]
    return areas[0].difference(merged(areas[1:])) if areas[1:] else areas[0]
