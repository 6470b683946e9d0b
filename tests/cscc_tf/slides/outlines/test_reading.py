import json
import math
from xml.etree import ElementTree

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from cscc_tf.core.options.outlines import OutlineOptions
from cscc_tf.core.settings import load_settings
from cscc_tf.slides.outlines import OutlineError, model, read_outlines, reading, region_of_interest
from tests.support.outlines import asap, box, feature, imagescope, ndpa, qupath, write

SQUARE, HOLE, FAR = box(0, 0, 10, 10), box(2, 2, 8, 8), box(20, 0, 24, 5)
POLYGON = {"type": "Polygon", "coordinates": [SQUARE]}


def area(path, **options):
    return region_of_interest(read_outlines(path), OutlineOptions(**options)).area


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"type": "FeatureCollection", "features": [feature(SQUARE), feature(FAR)]}, 120),
        ([{**feature(SQUARE), "id": "PathAnnotationObject"}], 100),
        (feature(SQUARE, HOLE), 64),
        (POLYGON, 100),
        ({"type": "MultiPolygon", "coordinates": [[SQUARE, HOLE], [FAR], [box(4, 4, 5, 5)]]}, 85),
        (
            {"type": "GeometryCollection", "geometries": [POLYGON, {"type": "Point", "coordinates": [1, 1]}]},
            100,
        ),
        (feature(SQUARE[:-1]), 100),
        (feature([[x, y, 0] for x, y in SQUARE]), 100),
        (feature([[0, 0], [10, 10], [10, 0], [0, 10]]), 50),
        (feature(SQUARE + HOLE), 100),
        (feature(SQUARE, childObjects=[feature(FAR)]), 120),
        ([feature(SQUARE), feature(box(5, 0, 15, 10))], 150),
        ([], 0),
    ],
)
def test_geojson_gives_the_area_that_was_drawn(tmp_path, content, expected):
    assert area(write(tmp_path / "a.geojson", content)) == pytest.approx(expected)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings_are_read(tmp_path, encoding):
    (tmp_path / "a.JSON").write_text(json.dumps(feature(SQUARE, name="Tumör"), ensure_ascii=False), encoding)
    assert read_outlines(tmp_path / "a.JSON").classes == {"Tumör": 1}


def test_points_lines_and_detections_are_ignored_and_counted(tmp_path):
    marks = [
        {**feature(), "geometry": {"type": "MultiPoint", "coordinates": [[1, 1]]}},
        {**feature(), "geometry": {"type": "LineString", "coordinates": FAR}},
        feature(FAR, objectType="cell"),
        {"type": "Feature", "id": "PathDetectionObject", "geometry": POLYGON, "properties": {}},
        feature([[0, 0], [1, 1], [2, 2]]),
    ]
    outlines = read_outlines(qupath(tmp_path / "a.geojson", feature(SQUARE), *marks))
    assert outlines.classes == {"Tumor": 1}
    assert outlines.ignored == {"points": 1, "lines": 1, "detections": 2, "shapes with no area": 1}


def test_asap_exclusions_are_cut_out_but_an_island_inside_one_stays(tmp_path):
    drawn = [("Polygon", "tumor", SQUARE), ("Polygon", "Exclusion", HOLE), ("Dot", "tumor", [[1, 1]])]
    assert area(asap(tmp_path / "a.xml", *drawn)) == 64
    assert area(asap(tmp_path / "a.xml", *drawn, ("Rectangle", "tumor", box(4, 4, 6, 6)[:4]))) == 68
    assert area(asap(tmp_path / "a.xml", ("Polygon", "tumor", HOLE), ("Polygon", "negative", SQUARE))) == 0


def test_asap_groups_nest_and_any_can_be_named_as_an_exclusion(tmp_path):
    groups = '<Group Name="_2" PartOfGroup="Tumor"/><Group Name="Tumor" PartOfGroup="_2"/>'
    path = asap(tmp_path / "a.xml", ("Polygon", "_0", SQUARE), ("Polygon", "_2", HOLE), groups=groups)
    assert read_outlines(path).classes == {"_0": 1, "Tumor: _2": 1}
    assert area(path, exclude="_2") == 64


def test_an_asap_spline_is_a_curve_through_its_points(tmp_path):
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    octagon = 100 * np.c_[np.cos(angles), np.sin(angles)]
    assert area(asap(tmp_path / "a.xml", ("Spline", "None", octagon))) == pytest.approx(
        math.pi * 1e4, rel=0.015
    )


def test_decimal_commas_are_read(tmp_path):
    assert area(asap(tmp_path / "a.xml", ("Polygon", "None", box("0,5", 0, "10,5", 10)))) == 100


def test_imagescope_ellipses_rectangles_and_negative_regions(tmp_path):
    regions = [(2, 0, [[0, 0], [200, 100]]), (1, 1, box(90, 40, 110, 60)[:4]), (4, 0, [[0, 0], [9, 9]])]
    path = imagescope(tmp_path / "a.xml", {"": regions})
    assert area(path) == pytest.approx(math.pi * 100 * 50 - 400, rel=1e-3)
    assert read_outlines(path).ignored == {"lines": 1}


def test_a_negative_region_cuts_only_its_own_layer_unless_it_is_alone_there(tmp_path):
    tumour = {"Tumor": [(0, 0, SQUARE)]}
    assert (
        area(
            imagescope(tmp_path / "a.xml", tumour | {"Stroma": [(0, 0, box(-5, -5, 15, 15)), (0, 1, SQUARE)]})
        )
        == 100
    )
    assert area(imagescope(tmp_path / "a.xml", tumour | {"holes": [(0, 1, HOLE)]})) == 64


def test_an_outline_drawn_in_several_strokes_is_one_area(tmp_path):
    angles = np.linspace(0, 2 * np.pi, 300, endpoint=False)
    first, second, third = np.split(1000 * np.c_[np.cos(angles), np.sin(angles)], 3)
    for strokes, share in (([first, third[::-1], second], 1), ([second, first], 0.80)):
        path = imagescope(tmp_path / "a.xml", {"": [(0, 0, stroke) for stroke in strokes]})
        assert area(path) == pytest.approx(share * math.pi * 1e6, rel=0.01)


def test_neighbouring_polygons_are_not_taken_for_strokes(tmp_path):
    regions = [(0, 0, SQUARE[:4]), (0, 0, box(0, 0, -10, 10)[:4])]
    assert read_outlines(imagescope(tmp_path / "a.xml", {"": regions})).classes == {"Layer 1": 2}


def test_halo_layers(tmp_path):
    regions = [("Rectangle", 0, [[0, 0], [10, 10]]), ("Polygon", 1, HOLE)]
    path = imagescope(tmp_path / "a.annotations", {"Tumour": regions}, vertex="V")
    assert (read_outlines(path).program, area(path)) == ("HALO", 64)


def test_ndpa_circle(tmp_path):
    assert area(ndpa(tmp_path / "a.ndpa", circle=(-5000, 70, 100))) == pytest.approx(math.pi * 1e4, rel=1e-3)


@pytest.mark.parametrize("name", ["Non-keratinising SCC", "Tumor: not graded", "Tumour no. 2", "SCC, no PNI"])
def test_tumour_with_a_negation_in_its_name_is_not_taken_for_normal_tissue(tmp_path, name):
    path = qupath(tmp_path / "a.geojson", feature(SQUARE, name="Tumor"), feature(FAR, name=name))
    with pytest.raises(OutlineError, match="unclear which classes"):
        area(path)


@pytest.mark.parametrize(
    ("first", "second", "options", "expected"),
    [
        ("Tumor", "Stroma", {}, 100),
        ("tumour 2", "non-tumor", {}, 100),
        ("Tumor", "Non-neoplastic", {}, 100),
        ("Tumor", "stroma_no_tumour", {}, 100),
        ("Poorly differentiated SCC", "Tumor: well", {}, 120),
        ("Normal skin", "Immune cells", {}, 0),
        ("A", "B", {"classes": "b"}, 20),
        ("Tumor: well", "Tumor stroma", {"classes": "Tumour"}, 100),
        ("Tumor", None, {"classes": ["Tumor", "unclassified"]}, 120),
        ("A", "Ignore*", {"classes": "all"}, 100),
        ("Red", "Stroma", {"grades": {"red": "poor"}}, 100),
        ("Tumor", "Negative", {"classes": "Negative"}, 20),
    ],
)
def test_classes_choose_the_roi(tmp_path, first, second, options, expected):
    path = qupath(tmp_path / "a.geojson", feature(SQUARE, name=first), feature(FAR, name=second))
    assert area(path, **options) == expected


@pytest.mark.parametrize("second", ["Tumor stroma", "Invasive front", None])
def test_unclear_classes_are_listed(tmp_path, second):
    path = qupath(tmp_path / "a.geojson", feature(SQUARE), feature(FAR, name=second))
    with pytest.raises(
        OutlineError, match=rf"'Tumor' \(1\), '{second or 'unclassified'}' \(1\).*outlines.classes"
    ):
        area(path)


def test_one_class_can_be_set_without_brackets():
    assert load_settings(None, ["outlines.classes=Tumor", "outlines.exclude=[2]"]).outlines == OutlineOptions(
        classes=("Tumor",), exclude=("2",)
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.geojson", "", "not complete, valid JSON"),
        ("a.geojson", json.dumps(feature(SQUARE))[:-9], "not complete, valid JSON"),
        ("a.json", {"shapes": []}, "not a GeoJSON"),
        ("a.geojson", feature([[0, 0], [1, math.nan], [1, 1]]), "impossible coordinates"),
        ("a.geojson", feature([[0, 0], [1], [1, 1]]), "not numbers"),
        ("a.geojson", feature(np.random.default_rng(0).random((3000, 2)).tolist()), "tangle"),
        ("a.geojson", "[" * 100_000, "nested more than 32"),
        ("a.xml", "<a>" * 33, "nested more than 32"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "entities"),
        ("a.xml", "<ASAP_Annotations><Annotations>", "not complete, valid XML"),
        ("a.xml", "<session/>", "<session>"),
        ("a.xml", "<annotations><image/></annotations>", "<image>"),
        ("a.xml", "<Annotations><Annotation><Coordinates/></Annotation></Annotations>", "no <Regions>"),
        ("a.qpdata", "", "Export objects as GeoJSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(OutlineError, match=f"{name}.*{cause}"):
        read_outlines(write(tmp_path / name, content))


def test_limits_on_vertices_and_size(tmp_path, monkeypatch):
    path = qupath(tmp_path / "a.geojson", feature(SQUARE), feature(FAR))
    monkeypatch.setattr(model, "MAX_VERTICES", 9)
    with pytest.raises(OutlineError, match="more than 9 vertices"):
        read_outlines(path)
    monkeypatch.setattr(reading, "MAX_BYTES", 100)
    with pytest.raises(OutlineError, match="over the limit"):
        read_outlines(path)


def assert_result_or_clear_error(path):
    try:
        outlines = read_outlines(path)
        roi = region_of_interest(outlines, OutlineOptions(classes="all"))
    except OutlineError as error:
        assert path.name in str(error)
    else:
        assert roi.is_valid
        assert all(region.shape.is_valid and region.shape.area > 0 for region in outlines.regions)


RINGS = st.lists(st.lists(st.integers(0, 9) | st.floats(-50, 50), min_size=2, max_size=2), max_size=9)
WORDS = [
    *("type", "Feature", "FeatureCollection", "Polygon", "MultiPolygon", "features", "geometry", "id"),
    *("coordinates", "properties", "classification", "name", "names", "label", "childObjects", "objectType"),
]
JUNK = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.sampled_from(WORDS) | RINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4),
    max_leaves=6,
)


@settings(max_examples=150)
@given(data=st.data(), rings=st.lists(RINGS, max_size=3), junk=JUNK)
def test_damaged_geojson_gives_a_result_or_a_clear_error(tmp_path_factory, data, rings, junk):
    content = node = {"type": "FeatureCollection", "features": [feature(*rings), feature(box(0, 0, 5, 5))]}
    while node:
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not isinstance(node[key], dict | list) or data.draw(st.integers(0, 3)) == 3:
            node[key] = junk
            break
        node = node[key]
    assert_result_or_clear_error(write(tmp_path_factory.getbasetemp() / "fuzz.geojson", content))


@settings(max_examples=150)
@given(data=st.data(), first=RINGS, second=RINGS, kind=st.integers(0, 2))
def test_damaged_xml_gives_a_result_or_a_clear_error(tmp_path_factory, data, first, second, kind):
    path = tmp_path_factory.getbasetemp() / "fuzz.xml"
    writers = [
        lambda: asap(
            path, (["Polygon", "Rectangle", "Spline"][kind], "a", first), ("Polygon", "negative", second)
        ),
        lambda: imagescope(path, {"": [(kind, 0, first), (0, 0, second), (0, 1, first[::2])]}),
        lambda: ndpa(path, first, circle=second[0] + [kind] if second else None),
    ]
    assert_result_or_clear_error(data.draw(st.sampled_from(writers))())
    whole = path.read_bytes()
    start, length = data.draw(st.integers(0, len(whole))), data.draw(st.integers(0, 12))
    path.write_bytes(whole[:start] + data.draw(st.binary(max_size=2)) + whole[start + length :])
    assert_result_or_clear_error(path)


PUBLIC_FILES = {
    "asap/CMU-1_classification.xml": ({"malignant": 2, "benign": 2}, {"points": 1}),
    "asap/CMU-1_detection.xml": ({"malignant": 22, "benign": 1}, {"points": 1}),
    "asap/asap-dot.xml": ({}, {"points": 1}),
    "asap/asap-pointset.xml": ({}, {"points": 1}),
    "asap/asap-polygon.xml": ({"unclassified": 1}, {}),
    "asap/tumor_039.xml": ({"metastasis": 4, "negative": 144}, {}),
    "asap/tumor_076.xml": ({"metastasis": 39}, {}),
    "dsa/1006844.annotation.geojson": ({"Other": 3, "Tumor": 4, "TILs": 8}, {}),
    "dsa/123.annotation.geojson": ({"Other": 1, "Tumor": 1}, {}),
    "imagescope/TCGA-EJ-5518-01Z-00-DX1.xml": ({"CaP": 2, "Layer 3": 1, "Layer 4": 1}, {}),
    "ndpa/annotations_mixed.ndpa": ({"Tumor": 1}, {"lines": 1, "points": 1, "other objects": 1}),
    "qupath/geojson_example.json": ({"Tumor": 1, "Invborder": 1}, {}),
    "qupath/holed.geojson": ({"unclassified": 1}, {}),
    "qupath/polygon.geojson": ({"unclassified": 1}, {}),
    "qupath/qupath-polygon-cell-classified.json": ({"Cell": 2, "Nucleus": 2}, {}),
    "qupath/qupath05.geojson": ({"UT": 1, "I": 2}, {}),
    "qupath/test_cell_detections.geojson": ({}, {"detections": 2}),
    **{f"qupath/qupath-{t}.json": ({t: 1}, {}) for t in ("brush", "ellipse", "polygon", "rectangle", "wand")},
    **{f"qupath/qupath-{tool}.json": ({}, {"lines": 1}) for tool in ("line", "polyline")},
    **{f"qupath/qupath-{tool}.json": ({}, {"points": 1}) for tool in ("point", "multipoint")},
}


@pytest.mark.parametrize("name", PUBLIC_FILES)
def test_public_files(shared, name):
    outlines = read_outlines(shared / "data/annotations" / name)
    assert (outlines.classes, outlines.ignored) == PUBLIC_FILES[name]
    assert all(region.shape.is_valid for region in outlines.regions)


def test_areas_match_those_that_imagescope_recorded(shared):
    """Two of these are freehand regions that the file calls rectangles."""
    path = shared / "data/annotations/imagescope/TCGA-EJ-5518-01Z-00-DX1.xml"
    recorded = sorted(float(region.get("Area")) for region in ElementTree.parse(path).iter("Region"))
    assert sorted(region.shape.area for region in read_outlines(path).regions) == pytest.approx(
        recorded, rel=2e-3
    )


TURNED_BOX = [[60, 0], [120, 80], [80, 110], [20, 30], [60, 0]]  # 100 by 50
ARCHIVE_ELEMENTS = [
    ({"type": "circle", "center": [50, 50, 0], "radius": 20}, math.pi * 400),
    (
        {"type": "ellipse", "center": [70, 55, 0], "width": 100, "height": 50, "rotation": 0.9273},
        math.pi * 1250,
    ),
    ({"type": "rectangle", "center": [70, 55, 0], "width": 100, "height": 50, "rotation": 0.9273}, 5000),
    ({"type": "polyline", "closed": True, "points": [[*p, 0] for p in SQUARE], "holes": [HOLE]}, 64),
]


@pytest.mark.parametrize(
    ("kind", "corners", "expected"),
    [
        ("circle", box(30, 30, 70, 70), math.pi * 400),
        ("ellipse", TURNED_BOX, math.pi * 1250),
        ("rectangle", TURNED_BOX, 5000),
    ],
)
def test_the_archives_geojson_gives_a_round_shape_as_its_box(tmp_path, kind, corners, expected):
    [region] = read_outlines(write(tmp_path / "a.geojson", feature(corners, type=kind))).regions
    assert region.shape.area == pytest.approx(expected, rel=1e-3)
    assert shapely.Polygon(corners).buffer(1e-6).covers(region.shape)


@pytest.mark.parametrize("wrap", [lambda layer: layer, lambda layer: [{"_id": "1", "annotation": layer}]])
@pytest.mark.parametrize(("element", "expected"), ARCHIVE_ELEMENTS)
def test_the_archives_own_json(tmp_path, wrap, element, expected):
    others = [{"type": "point", "center": [1, 1, 0]}, {"type": "polyline", "points": SQUARE}]
    stroma = {"type": "circle", "center": [900, 900, 0], "radius": 5, "label": {"value": "Stroma"}}
    found = read_outlines(
        write(tmp_path / "a.json", wrap({"name": "Tumor", "elements": [element, stroma, *others]}))
    )
    assert (found.program, found.classes) == ("Digital Slide Archive", {"Tumor": 1, "Stroma": 1})
    assert found.ignored == {"points": 1, "lines": 1}
    assert found.regions[0].shape.area == pytest.approx(expected, rel=1e-3)
    assert "rotation" not in element or shapely.Polygon(TURNED_BOX).buffer(0.01).covers(
        found.regions[0].shape
    )
