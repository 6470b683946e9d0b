"""A small invented four-centre cohort, for the demo and the tests. It says nothing about real cSCC.

The outcome is planted, imperfectly, in the clefts between tumour cells. Grade, size and the other
clinical findings each lean towards it too, so that staging is a fair comparator.
"""

from dataclasses import dataclass
from functools import partial
from operator import call
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from shapely.geometry.base import BaseGeometry

from cohorts.files import write_csv, write_json, write_text
from cohorts.schema import GRADES
from cscc_tf.core.threads import map_slides
from cscc_tf.slides.synthetic_tissue import Gain, paint_section, paint_tile, write_slide

__all__ = ["make_cohort", "paint_tile", "write_slide"]

_GRADES = GRADES[1:]
_FIELD = np.array([8, 7])  # a slide's width and height, in tiles
_NOTICE = "Synthetic cohort: every slide, patient and outcome here is invented by cscc-tf.\n"


@dataclass(frozen=True)
class _Centre:
    name: str
    gain: Gain
    zoom: int  # 1 for a 20x scanner, 2 for 40x


_CENTRES = (
    _Centre("A", (1.0, 1.0, 1.0), 1),
    _Centre("B", (0.80, 0.86, 0.82), 1),
    _Centre("C", (1.25, 1.08, 0.98), 1),
    _Centre("D", (0.92, 1.16, 1.12), 2),
)
# Each centre's patients take these in turn, so that even a tiny cohort has every outcome and grade.
_OUTCOMES = (1, 0, 0, 1, 0)
_GRADE_CYCLES = {1: (2, 1, 2, 0, 1), 0: (0, 1, 2, 0, 1, 0, 2)}


def make_cohort(out: Path, *, patients: int = 48, tile_size: int = 128, seed: int = 0) -> Path:
    """Write slides, QuPath outlines and a cohort table under `out`, and return the table's path.

    Every patient has one tumour, about 40% of which metastasise. Every seventh tumour has two slides,
    and every third patient also has a slide of normal skin. A slide holds some 20 tiles of `tile_size`.
    """
    out = Path(out)
    (out / "outlines").mkdir(parents=True, exist_ok=True)
    tasks = []
    earlier = {0: 0, 1: 0}
    for index in range(patients):
        turn, place = divmod(index, len(_CENTRES))
        outcome = _OUTCOMES[turn % len(_OUTCOMES)]
        cycle = _GRADE_CYCLES[outcome]
        grade = cycle[earlier[outcome] % len(cycle)]
        earlier[outcome] += 1
        rng = np.random.default_rng([seed, index])
        tasks.append(partial(_write_patient, out, index, _CENTRES[place], outcome, grade, tile_size, rng))
    rows = [row for own in map_slides(None, call, tasks, "Painting slides") for row in own]
    write_text(out / "SYNTHETIC.txt", _NOTICE)
    write_csv(pd.DataFrame(rows, dtype=object), out / "cohort.csv")
    return out / "cohort.csv"


def _write_patient(
    out: Path, index: int, centre: _Centre, outcome: int, grade: int, tile_size: int, rng: np.random.Generator
) -> list[dict[str, object]]:
    patient = f"SYN{index + 1:03}"
    person = {
        "patient_id": patient,
        "centre": centre.name,
        "age": int(np.clip(rng.normal(75 + 3 * outcome, 9), 40, 99)),
        "sex": "male" if rng.random() < 0.6 + 0.1 * outcome else "female",
    }
    tumour = {
        "tumour_id": patient,
        "grade": _GRADES[grade],
        **_follow_up(outcome, rng),
        **_pathology(outcome, grade, rng),
    }
    aggression = float(np.clip(0.27 + 0.46 * outcome + rng.normal(0, 0.22), 0, 1))
    slides: dict[str, int | None] = {f"{patient}-1": grade}
    if index % 7 == 5:
        slides[f"{patient}-2"] = grade
    if index % 3 == 2:
        slides[f"{patient}-skin"] = None
    rows = []
    for name, worst in slides.items():
        files = {"slide": f"slides/{name}.svs", "annotation": f"outlines/{name}.geojson"}
        tissue, regions = _layout(worst, tile_size, rng)
        masks = {kind: _mask(area, tile_size) for kind, area in {"normal": tissue, **regions}.items()}
        picture = Image.fromarray(paint_section(masks, rng, aggression=aggression, gain=centre.gain))
        scan = picture.resize([side * centre.zoom for side in picture.size], Image.Resampling.BICUBIC)
        write_slide(out / files["slide"], np.asarray(scan), mpp=0.5 / centre.zoom)
        write_json(out / files["annotation"], _qupath(regions, centre.zoom))
        findings = {"tumour_id": name, "grade": "normal"} if worst is None else tumour
        rows.append({**files, **person, **findings})
    return rows


def _follow_up(outcome: int, rng: np.random.Generator) -> dict[str, object]:
    months = round(float(min(2 + rng.gamma(2, 5), 48)), 1)
    followed = months + rng.uniform(2, 30) if outcome else rng.uniform(24, 84)
    return {
        "metastasis": outcome,
        "months_to_metastasis": months if outcome else None,
        "followup_months": round(followed, 1),
        "died": int(rng.random() < (0.45 if outcome else 0.12)),
    }


def _pathology(outcome: int, grade: int, rng: np.random.Generator) -> dict[str, object]:
    """Every staging input, free of contradictions."""

    def answer(chance: float) -> str:
        return "yes" if rng.random() < chance else "no"

    bulk = rng.normal(0.8 * outcome + 0.15 * grade, 1)
    thickness = round(float(3.0 * np.exp(0.45 * bulk + rng.normal(0, 0.2))), 1)
    level = ("dermis", "subcutaneous_fat", "beyond_fat")[np.searchsorted([4.5, 8.0], thickness)]
    pni = answer(0.10 + 0.18 * outcome)
    nerves = {
        "nerve_diameter_mm": round(rng.uniform(0.03, 0.2), 2),
        "nerve_deep_or_named": answer(0.3 * (level != "dermis")),
    }
    return {
        "diameter_mm": max(4, round(float(15 * np.exp(0.4 * bulk + rng.normal(0, 0.25))))),
        "thickness_mm": thickness,
        "differentiation": _GRADES[grade],
        "invasion_level": level,
        "pni": pni,
        **(nerves if pni == "yes" else dict.fromkeys(nerves)),
        "named_nerve": "no",
        "lvi": answer(0.04 + 0.12 * outcome),
        "bone_invasion": "minor_erosion" if level == "beyond_fat" and rng.random() < 0.15 else "none",
        "site": str(rng.choice(["scalp", "face", "ear", "lip", "neck"], p=[0.3, 0.35, 0.15, 0.08, 0.12])),
        "subtype": str(rng.choice(["conventional", "acantholytic", "desmoplastic"], p=[0.88, 0.08, 0.04])),
        "margin_mm": round(float(rng.gamma(3, 1.1)), 1),
        "immunosuppression": str(rng.choice(["none", "iatrogenic", "transplant"], p=[0.86, 0.08, 0.06])),
        "scar_or_inflammation": answer(0.04),
        "in_transit": "no",
    }


def _layout(
    worst: int | None, tile_size: int, rng: np.random.Generator
) -> tuple[BaseGeometry, dict[str, BaseGeometry]]:
    """The section and its tumour regions by grade, in 20x pixels. The worst grade may be the minority."""
    middle = (_FIELD / 2 + rng.uniform(-0.2, 0.2, 2)) * tile_size
    radii = np.array([3.0, 2.4]) * rng.uniform(0.88, 1.05) * tile_size
    tissue = _blob(middle, radii, rng)
    if worst is None:
        return tissue, {}
    heart = middle + radii * [rng.uniform(-0.3, 0.3), -0.3]
    tumour = _blob(heart, radii * rng.uniform(0.68, 0.82), rng) & tissue
    if worst == 0 or rng.random() < 0.3:
        return tissue, {_GRADES[worst]: tumour}
    focus = _blob(heart + radii * [rng.choice([-0.25, 0.25]), 0.1], radii * 0.55, rng)
    return tissue, {_GRADES[worst - 1]: tumour - focus, _GRADES[worst]: tumour & focus}


def _blob(middle: NDArray[np.float64], radii: NDArray[np.float64], rng: np.random.Generator) -> BaseGeometry:
    angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    lobes = np.arange(2, 7)[:, None]
    wobble = 1 + (0.14 / lobes * np.sin(lobes * angles + rng.uniform(0, 2 * np.pi, lobes.shape))).sum(0)
    return shapely.Polygon(middle + radii * wobble[:, None] * np.c_[np.cos(angles), np.sin(angles)])


def _mask(area: BaseGeometry, tile_size: int) -> NDArray[np.bool_]:
    """Holes are left filled: the only one possible is a worse grade, which is painted over it."""
    canvas = Image.new("1", (_FIELD * tile_size).tolist())
    for part in shapely.get_parts(area):
        ImageDraw.Draw(canvas).polygon(list(part.exterior.coords), fill=1)
    return np.asarray(canvas)


def _qupath(regions: dict[str, BaseGeometry], zoom: int) -> dict[str, object]:
    features = [
        {
            "type": "Feature",
            "geometry": shapely.transform(area, lambda xy: (xy * zoom).round(2)).__geo_interface__,
            "properties": {"objectType": "annotation", "classification": {"name": f"Tumor: {grade}"}},
        }
        for grade, area in regions.items()
    ]
    return {"type": "FeatureCollection", "features": features}
