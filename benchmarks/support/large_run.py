"""A prediction of 5,000 tumours to view, with invented scores. Its first 50 have a slide of 20,480 tiles.

The slide is a 20x SVS of synthetic tissue, whose JPEG blocks repeat. The 50 are links to that one file.
"""

import io
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

from cohorts.outcome import METASTASIS
from cscc_tf.methods.cscc_net.aggregate import Cutoffs
from cscc_tf.slides.spec import TileSpec
from cscc_tf.slides.synthetic_tissue import GLASS, paint_tile
from cscc_tf.viewer.sources import FORMAT, SOURCES, file_stamp

TUMOURS, SLIDES = 5000, 50
TILE, BLOCK, PERIOD = 512, 256, 2048
SIZE = np.array([208, 160]) * TILE
TISSUE = np.array([[24, 16], [184, 144]]) * TILE


def _jpeg(block: np.ndarray) -> bytes:
    Image.fromarray(block).save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def _write_slide(path: Path) -> None:
    texture, chosen = Image.fromarray(paint_tile("moderate", PERIOD)), []
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for factor in (1, 4, 16):
            period = np.tile(np.asarray(texture.reduce(factor)), (2, 2, 1))
            across = max(1, PERIOD // factor // BLOCK)
            corners = np.argwhere(np.ones((across, across))) * BLOCK
            blocks = [period[y : y + BLOCK, x : x + BLOCK] for y, x in corners]
            encoded = [*map(_jpeg, blocks), _jpeg(np.full((BLOCK, BLOCK, 3), GLASS, np.uint8))]
            (width, height), (start, end) = SIZE // factor, TISSUE // factor // BLOCK
            rows, columns = np.indices((height // BLOCK, width // BLOCK)).reshape(2, -1)
            inside = (start[0] <= columns) & (columns < end[0]) & (start[1] <= rows) & (rows < end[1])
            chosen.append(np.where(inside, rows % across * across + columns % across, len(blocks)))
            tiff.write(
                iter([*encoded, *[b""] * (len(rows) - len(encoded))]),
                shape=(height, width, 3),
                dtype=np.uint8,
                tile=(BLOCK, BLOCK),
                compression="jpeg",
                photometric="ycbcr",
                subsampling=(2, 2),
                description="Aperio Image Library\n|MPP = 0.5",
                metadata=None,
            )
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for page, blocks in zip(tiff.pages, chosen, strict=True):
            for tag in (page.tags["TileByteCounts"], page.tags["TileOffsets"]):
                tag.overwrite(np.array(tag.value)[blocks].tolist())


def large_run(work: Path, tumours: int = TUMOURS) -> tuple[Path, Path]:
    """The run's folder and its slide. They are written once. A smaller run has fewer slides in proportion."""
    work, with_slide = work / str(tumours), SLIDES * tumours // TUMOURS
    run, slide, rng = work / "run", work / "slide.svs", np.random.default_rng(0)
    if (run / "run.json").exists():
        return run, slide
    run.mkdir(parents=True)
    _write_slide(slide)
    ids, scores = [f"T{number:04}" for number in range(tumours)], rng.random(tumours)
    calls = {"tumour_id": ids, "score": scores, "call": np.where(scores > Cutoffs.risk, "high", "low")}
    pd.DataFrame(calls).to_csv(run / "tumours.csv", index=False)
    y, x = np.mgrid[TISSUE[0, 1] : TISSUE[1, 1] : TILE, TISSUE[0, 0] : TISSUE[1, 0] : TILE].reshape(2, -1)
    area = (np.sin(x / 9000) * np.cos(y / 7000) + 1) / 2
    risk = np.where(area >= Cutoffs.roi, rng.random(len(x)), np.nan)
    columns = {
        "slide": "@",
        "tumour_id": "@",
        "x": x,
        "y": y,
        "size": TILE,
        "roi_score": area,
        "risk_score": risk,
    }
    header, _, body = pd.DataFrame(columns).to_csv(index=False).partition("\n")
    (run / "tiles.csv").write_text(
        "".join([header, "\n", *(body.replace("@", name) for name in ids[:with_slide])])
    )
    blurred = pd.DataFrame({"x": x[:160], "y": y[0] - TILE, "size": TILE, "reason": "blur"})
    pd.DataFrame({"slide": ids[:with_slide]}).merge(blurred, "cross").to_csv(
        run / "rejected.csv", index=False
    )
    for name in ids[:with_slide]:
        (work / f"{name}.svs").symlink_to(slide)
    unknown = dict.fromkeys(["mpp", "fingerprint", "annotation_path"])
    slides = [
        {"slide": name, "tumour_id": name, "patient_id": name, "centre": "ABCD"[number % 4], "eligible": True}
        | {"path": str(work / f"{name}.svs"), "stamp": file_stamp(slide), "reference": "no", **unknown}
        for number, name in enumerate(ids)
    ]
    cutoffs = json.loads(Cutoffs().table().to_json(orient="records"))[0]
    sources = {"format": FORMAT, "outcome": asdict(METASTASIS), "cutoffs": cutoffs, "slides": slides}
    (run / SOURCES).write_text(json.dumps(sources | {"tiles": TileSpec().model_dump(mode="json")}))
    record = {"command": "predict", "status": "done", "settings": {}, "inputs": {}}
    (run / "run.json").write_text(json.dumps(record))
    return run, slide
