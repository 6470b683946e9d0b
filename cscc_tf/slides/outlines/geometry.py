"""Plane geometry: from drawn vertices to valid areas, and from areas to the share of each tile covered."""

from collections.abc import Sequence

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

Points = NDArray[np.float64]

# A self-crossing line this many times longer than its own extent is noise, and crosses itself so
# often that untangling it would take hours.
MAX_TANGLE = 500
_ELLIPSE_SIDES = 256
_SPLINE_STEPS = 8
_FEW_VERTICES = 64


def enclosed(ring: Points) -> BaseGeometry:
    """The area inside a line, closed if need be. Where it crosses itself, every loop counts."""
    if len(ring) < 3:
        return shapely.Polygon()
    polygon = shapely.polygons(np.vstack([ring, ring[:1]]))
    if polygon.is_valid:
        return polygon
    if polygon.length > MAX_TANGLE * np.hypot(*np.ptp(ring, axis=0)):
        raise ValueError("a region's vertices are a tangle, not an outline")
    faces = shapely.get_parts(shapely.polygonize(shapely.get_parts(shapely.union_all([polygon.exterior]))))
    inner = shapely.get_coordinates(shapely.point_on_surface(faces))
    return merged(faces[_winding(ring, inner) != 0])


def _winding(ring: Points, points: Points) -> NDArray[np.int64]:
    """How many times the ring goes round each point, from the edges that cross a ray going right."""
    start, end = ring, np.roll(ring, -1, axis=0)
    order = np.argsort(points[:, 1])
    first, last = np.searchsorted(points[order, 1], np.sort([start[:, 1], end[:, 1]], axis=0))
    turns = np.zeros(len(points), np.int64)
    for edge in np.flatnonzero(last > first):
        level = order[first[edge] : last[edge]]
        (x, y), (across, up) = start[edge], end[edge] - start[edge]
        turns[level] += int(np.sign(up)) * (x + (points[level, 1] - y) * across / up > points[level, 0])
    return turns


def rectangle(corners: Points) -> BaseGeometry:
    """The upright box around the points."""
    return shapely.box(*corners.min(0), *corners.max(0))


def ellipse(corners: Points) -> BaseGeometry:
    """The ellipse that fills the upright box around the points."""
    (left, top), (right, bottom) = corners.min(0), corners.max(0)
    return inscribed_ellipse(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))


def inscribed_ellipse(box: Points) -> BaseGeometry:
    """The ellipse that fills a box at any angle, given its four corners in order."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_SIDES, endpoint=False)
    half_axes = (box[1:3] - box[:2]) / 2
    return enclosed((box[0] + box[2]) / 2 + np.c_[np.cos(angles), np.sin(angles)] @ half_axes)


def spline(controls: Points) -> Points:
    """The closed Catmull-Rom curve through the control points."""
    t = np.linspace(0, 1, _SPLINE_STEPS, endpoint=False)[None, :, None]
    a, b, c, d = (np.roll(controls, shift, axis=0)[:, None] for shift in (1, 0, -1, -2))
    curve = b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
    return curve.reshape(-1, 2)


def merged(shapes: Sequence[BaseGeometry] | NDArray[np.object_]) -> BaseGeometry:
    """The union, as a polygon or multipolygon."""
    return _areas_of(shapes[0] if len(shapes) == 1 else shapely.union_all(shapes))


def _areas_of(shape: BaseGeometry) -> BaseGeometry:
    """Drop the points and lines that overlays leave where two areas only touch."""
    if shape.geom_type in ("Polygon", "MultiPolygon"):
        return shape
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def carve(areas: Sequence[BaseGeometry], holes: Sequence[BaseGeometry]) -> list[BaseGeometry]:
    """Cut the holes out of each area. An island drawn inside a hole of a larger area stays."""
    if not holes:
        return list(areas)
    cutters, outer = shapely.STRtree(holes), shapely.STRtree(areas)
    carved = []
    for area in areas:
        cuts = [
            hole
            for hole in cutters.geometries[cutters.query(area, "intersects")]
            if not (hole.area > area.area and hole.covers(area) and len(outer.query(hole, "covered_by")))
        ]
        carved.append(_areas_of(area.difference(merged(cuts))) if cuts else area)
    return carved


def coverage(shape: BaseGeometry, corners: NDArray[np.integer], side: float) -> NDArray[np.float64]:
    """The exact share of each square, given by its top-left corner, that lies inside `shape`."""
    corners = np.asarray(corners).reshape(-1, 2)
    squares = shapely.box(*corners.T, *(corners + side).T)
    shapely.prepare(shape)
    touched = np.flatnonzero(shapely.intersects(shape, squares))
    crossed = touched[~shapely.contains_properly(shape, squares[touched])]
    shares = np.zeros(len(squares))
    shares[touched] = 1
    shares[crossed] = _areas_within(shape, squares[crossed]) / side**2
    return shares


def _areas_within(shape: BaseGeometry, squares: NDArray[np.object_]) -> NDArray[np.float64]:
    """Halve the squares and clip the shape to each half, so that no square meets every vertex."""
    if len(squares) <= 2 or shapely.get_num_coordinates(shape) <= _FEW_VERTICES:
        return shapely.area(shapely.intersection(shape, squares))
    corners = shapely.bounds(squares)[:, :2]
    order = np.argsort(corners[:, np.ptp(corners, axis=0).argmax()], kind="stable")
    areas = np.empty(len(squares))
    for half in np.array_split(order, 2):
        window = shapely.box(*shapely.total_bounds(squares[half]))
        areas[half] = _areas_within(_areas_of(shape.intersection(window)), squares[half])
    return areas
