import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from cscc_tf.slides.outlines.geometry import carve, coverage, enclosed

RINGS = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), min_size=3, max_size=14).map(
    lambda points: np.array(points, float)
)
PROBES = np.random.default_rng(0).uniform(0, 40, (300, 2))


def squares(side, count):
    return side * np.mgrid[:count, :count].reshape(2, -1).T


@settings(max_examples=100)
@given(RINGS)
def test_a_point_is_enclosed_when_the_ring_goes_round_it(ring):
    rays = (ring[:, 0] + 1j * ring[:, 1])[:, None] - (PROBES[:, 0] + 1j * PROBES[:, 1])
    turns = np.angle(np.roll(rays, -1, axis=0) / rays).sum(0) / (2 * np.pi)
    assert (shapely.contains_xy(enclosed(ring), *PROBES.T) == (turns.round() != 0)).all()


@given(RINGS, st.integers(3, 11))
def test_shares_of_a_full_grid_add_up_to_the_area(ring, side):
    shape = shapely.segmentize(enclosed(ring), 1)
    shares = coverage(shape, squares(side, 40 // side + 1), side)
    assert shares.min() >= 0 and shares.max() <= 1 + 1e-9
    assert shares.sum() * side**2 == pytest.approx(shape.area, abs=1e-6)


def test_shares_equal_those_of_clipping_each_tile_alone():
    angles = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    star = shapely.Polygon(
        500 + (300 + 120 * np.sin(23 * angles))[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    )
    shape, corners = star - shapely.Point(500, 500).buffer(90), squares(50, 20)[::-1]
    alone = shapely.area(shapely.intersection(shape, shapely.box(*corners.T, *(corners + 50).T))) / 2500
    assert coverage(shape, corners, 50) == pytest.approx(alone, abs=1e-9)


@given(RINGS, RINGS)
def test_carving_one_area_is_its_difference(first, second):
    area, hole = enclosed(first), enclosed(second)
    (carved,) = carve([area], [hole])
    expected = shapely.contains_xy(area, *PROBES.T) & ~shapely.contains_xy(hole, *PROBES.T)
    assert (shapely.contains_xy(carved, *PROBES.T) == expected).all()
