"""The XML outlines of ASAP, ImageScope, HALO and NDP.view."""

import io
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, iterparse
from shapely.geometry.base import BaseGeometry

from cscc_tf.slides.outlines.geometry import Points, carve, ellipse, enclosed, rectangle, spline
from cscc_tf.slides.outlines.model import MAX_NESTING, Drawing, class_name
from cscc_tf.slides.outlines.strokes import join_strokes

_ASAP_MARKS = {"Dot": "points", "PointSet": "points", "Measurement": "lines"}
# ImageScope numbers its kinds of region. HALO, which took over the layout, names them.
_LAYER_SHAPES = {"0": "Polygon", "1": "Rectangle", "2": "Ellipse"}
_LAYER_MARKS = {"3": "lines", "4": "lines", "5": "points", "Ruler": "lines", "Pin": "points"}
_NDPA_MARKS = {"pin": "points", "pointer": "lines", "linearmeasure": "lines"}


def read_markup(content: bytes) -> Drawing:
    root = _parse(content)
    readers = {"ASAP_Annotations": _read_asap, "Annotations": _read_layers, "annotations": _read_ndpa}
    if root.tag not in readers:
        raise ValueError(f"its root element <{root.tag}> is not that of ASAP, ImageScope, HALO or NDP.view")
    return readers[root.tag](root)


def _parse(content: bytes) -> Element:
    depth = 0
    try:
        events = iterparse(io.BytesIO(content), ("start", "end"))
        for event, _ in events:
            depth += 1 if event == "start" else -1
            if depth > MAX_NESTING:
                raise ValueError(f"it is nested more than {MAX_NESTING} deep, which is the limit")
    except DefusedXmlException:
        raise ValueError("it declares XML entities, which are never expanded") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"it is not complete, valid XML ({error})") from None
    return events.root


def _children(root: Element, path: str, expected: tuple[str, ...]) -> list[Element]:
    """Another program's file can share a root element's name. It must not pass as an empty one."""
    if len(root) and not any(child.tag in expected for child in root):
        raise ValueError(f"<{root.tag}> holds <{root[0].tag}>, which none of the supported programs writes")
    return root.findall(path)


def _positions(vertices: list[Element], drawing: Drawing) -> Points:
    # Both ASAP and ImageScope write a decimal comma under some of Windows' regional settings.
    return drawing.points([[vertex.get(axis, "").replace(",", ".") for axis in "XY"] for vertex in vertices])


def _read_asap(root: Element) -> Drawing:
    drawing = Drawing("ASAP", "full")
    parents = {group.get("Name"): group.get("PartOfGroup") for group in root.iter("Group")}
    for annotation in _children(root, "Annotations/Annotation", ("Annotations", "AnnotationGroups")):
        kind = annotation.get("Type", "Polygon")
        if kind in _ASAP_MARKS:
            drawing.ignored[_ASAP_MARKS[kind]] += 1
            continue
        if kind not in ("Polygon", "Rectangle", "Spline", "None"):
            raise ValueError(f"it has an annotation of the unknown type {kind!r}")
        points = _positions(annotation.findall("Coordinates/Coordinate"), drawing)
        name = class_name(_lineage(annotation.get("PartOfGroup"), parents), annotation.get("Name"))
        drawing.add(name, _shape(kind, spline(points) if kind == "Spline" and len(points) > 2 else points))
    return drawing


def _lineage(group: str | None, parents: dict[str | None, str | None]) -> str:
    """Nested groups as "outer: inner", which is how QuPath writes derived classes."""
    line: list[str] = []
    while group and group != "None" and group not in line and len(line) < MAX_NESTING:
        line.insert(0, group)
        group = parents.get(group)
    return ": ".join(line)


def _shape(kind: str, points: Points) -> BaseGeometry:
    # A "rectangle" with more than its two corners may be rotated, or even freehand.
    if kind == "Rectangle" and len(points) == 2:
        return rectangle(points)
    return ellipse(points) if kind == "Ellipse" and 2 <= len(points) <= 5 else enclosed(points)


def _read_layers(root: Element) -> Drawing:
    is_halo = root.find("Annotation/Regions/Region/Vertices/V") is not None
    drawing = Drawing("HALO", "bounds") if is_halo else Drawing("ImageScope", "full")
    for number, layer in enumerate(_children(root, "Annotation", ("Annotation",)), 1):
        if len(layer) and layer.find("Regions") is None and layer.find("Attributes") is None:
            raise ValueError("its layers have no <Regions>, unlike those of ImageScope and HALO")
        _read_layer(layer, number, drawing)
    return drawing


def _read_layer(layer: Element, number: int, drawing: Drawing) -> None:
    """A negative region cuts its own layer, or every layer if its own has nothing to cut."""
    shapes: list[tuple[str, bool, BaseGeometry]] = []
    strokes: dict[tuple[str, bool], list[Points]] = {}
    layer_name = _layer_name(layer)
    for region in layer.iterfind("Regions/Region"):
        kind = _LAYER_SHAPES.get(region.get("Type", "0"), region.get("Type", ""))
        if kind in _LAYER_MARKS:
            drawing.ignored[_LAYER_MARKS[kind]] += 1
            continue
        if kind not in _LAYER_SHAPES.values():
            raise ValueError(f"it has a region of the unknown type {kind!r}")
        points = _positions(region.findall("Vertices/*"), drawing)
        title = region.get("Text", "").strip()
        name = class_name(layer_name, title) if layer_name or title else f"Layer {number}"
        negative = region.get("NegativeROA", "0").casefold() in ("1", "true")
        if kind == "Polygon" and len(points) > 1:
            strokes.setdefault((name, negative), []).append(points)
        else:
            shapes.append((name, negative, _shape(kind, points)))
    shapes += [(*key, enclosed(ring)) for key, lines in strokes.items() for ring in join_strokes(lines)]
    names = [name for name, negative, _ in shapes if not negative]
    holes = [shape for _, negative, shape in shapes if negative]
    areas = carve([shape for _, negative, shape in shapes if not negative], holes)
    for name, area in zip(names, areas, strict=True):
        drawing.add(name, area)
    for hole in () if names else holes:
        drawing.add("negative", hole, negative=True)


def _layer_name(layer: Element) -> str:
    """Older files keep a layer's name in its first attribute, which is called Description until changed."""
    names = [layer.get("Name", "")]
    for attribute in layer.findall("Attributes/Attribute")[:1]:
        names += [attribute.get("Value", ""), attribute.get("Name", "")]
    return next((name for name in map(str.strip, names) if name not in ("", "Description")), "")


def _read_ndpa(root: Element) -> Drawing:
    drawing = Drawing("NDP.view", "stage")
    for view in _children(root, "ndpviewstate", ("ndpviewstate",)):
        if (view.findtext("coordformat") or "nanometers").strip() != "nanometers":
            raise ValueError("its coordinates are not in nanometres, as NDP.view writes them")
        name = class_name(None, view.findtext("title"))
        for annotation in view.iterfind("annotation"):
            kind = annotation.get("type", "")
            if kind == "circle":
                x, y, radius = (annotation.findtext(tag) for tag in ("x", "y", "radius"))
                middle, radii = drawing.points([[x, y], [radius, radius]])
                drawing.add(name, ellipse(np.array([middle - radii, middle + radii])))
            elif kind != "freehand":
                drawing.ignored[_NDPA_MARKS.get(kind, "other objects")] += 1
            elif annotation.findtext("closed", "1").strip() == "0":
                drawing.ignored["lines"] += 1
            else:
                points = [[p.findtext("x"), p.findtext("y")] for p in annotation.iterfind("pointlist/point")]
                drawing.add(name, enclosed(drawing.points(points)))
    return drawing
