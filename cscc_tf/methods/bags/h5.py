"""Ready-made bags of tile features, in the .h5 layouts of CLAM, TRIDENT and STAMP."""

import json
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import h5py
import numpy as np
from scipy.spatial import KDTree

from cohorts.files import atomic
from cohorts.seen import Seen
from cscc_tf.core.cache import cached_array
from cscc_tf.core.hashes import file_hash
from cscc_tf.methods.bags.bag import Bag, make_bag, open_stored
from cscc_tf.networks.features import save_array
from cscc_tf.slides.source import SlideError

BAG_FORMAT = 1
ENCODER_SEEN = "cscc_encoder_seen"
# Far above any slide (a 50 x 25 mm section has 100,000 tiles of 112 um), and any encoder.
MOST_TILES, MOST_FEATURES = 500_000, 16_384


@dataclass(frozen=True)
class BagFile:
    """`encoder` and `fingerprint` are empty unless the file states them. `unit` is that of `bag.xy`."""

    bag: Bag
    encoder: str
    fingerprint: str
    unit: str
    encoder_seen: Seen = Seen()


def read_bag(slide: str, path: Path, cache: Path) -> BagFile:
    """The bag in row-major order, its features copied once into the cache as float16."""
    try:
        copy = cache / "bags" / f"{file_hash(path)}-{BAG_FORMAT}.npy"
        with h5py.File(path, "r") as file:
            features = _dataset(file, path, "features", "feats")
            _check_shape(features, path)
            xy = _positions(file, path, len(features))
            order = np.arange(len(features)) if xy is None else np.lexsort(xy.T)
            values = _as_float16(features[()], path)[order] if cached_array(copy) is None else None
            stated = (
                dict(file.attrs) | dict(features.attrs) | ({} if xy is None else dict(file["coords"].attrs))
            )
    except OSError as error:
        raise SlideError(
            f"{path}: this cannot be read as an .h5 bag ({error}). Copy or export it again."
        ) from None
    if values is not None:
        save_array(copy, values)
    extent = 1.0 if xy is None else _tile_width(xy, stated)
    bag = make_bag(slide, open_stored(copy), None if xy is None else xy[order], extent)
    encoder, fingerprint, unit = (
        np.asarray(stated.get(name, default)).astype(str).item()
        for name, default in (
            ("encoder", stated.get("extractor", "")),
            ("slide_fingerprint", ""),
            ("unit", "px"),
        )
    )
    return BagFile(bag, encoder, fingerprint, unit, _parsed_seen(stated.get(ENCODER_SEEN, "null")))


def write_bag(path: Path, bag: Bag, encoder: str, fingerprint: str, encoder_seen: Seen) -> None:
    """`features` and level-0 `coords`, with the attributes that TRIDENT writes for them."""
    with atomic(path) as partial, h5py.File(partial, "w") as file:
        # float32, since that is what the PyTorch loaders of those tools expect.
        file["features"], file["coords"] = np.asarray(bag.features, np.float32), np.asarray(bag.xy, np.int64)
        file["features"].attrs["encoder"] = encoder
        file["coords"].attrs["patch_size_level0"] = round(bag.extent)
        file.attrs.update(slide_fingerprint=fingerprint, cscc_bag_format=BAG_FORMAT)
        file.attrs[ENCODER_SEEN] = json.dumps(encoder_seen.to_json())


@lru_cache(maxsize=1)  # every bag of a cohort repeats the same record
def _parsed_seen(text: str) -> Seen:
    return Seen.from_json(json.loads(text))


def _dataset(file: h5py.File, path: Path, *names: str) -> h5py.Dataset:
    name = next((name for name in names if name in file), None)
    if name is None:
        raise SlideError(
            f"{path}: it holds {', '.join(file) or 'nothing'}, but no `{names[0]}`. "
            "Name the file that feature extraction wrote, not the one with patch coordinates."
        )
    # A link or external storage would read files that the cohort does not name and the cache key misses.
    dataset = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
    if not isinstance(dataset, h5py.Dataset) or dataset.external or dataset.is_virtual:
        raise SlideError(f"{path}: `{name}` is not an array stored in this file. Export the bag again.")
    if dataset.dtype.kind not in "fiu":
        raise SlideError(f"{path}: `{name}` does not hold numbers. Export the bag again.")
    return dataset


def _check_shape(features: h5py.Dataset, path: Path) -> None:
    if features.ndim != 2 or not features.size:
        raise SlideError(
            f"{path}: its features have shape {features.shape}. A bag needs one row per tile, and at least "
            "one tile. Export tile features, not a slide embedding."
        )
    if features.shape[0] > MOST_TILES or features.shape[1] > MOST_FEATURES:
        raise SlideError(
            f"{path}: its features have shape {features.shape}, but the limits are {MOST_TILES:,} tiles "
            f"and {MOST_FEATURES:,} features. Export larger tiles, with one row for each."
        )


def _positions(file: h5py.File, path: Path, tiles: int) -> np.ndarray | None:
    if "coords" not in file:
        return None
    coords = _dataset(file, path, "coords")
    if coords.shape != (tiles, 2) or not np.isfinite(xy := coords[()]).all():
        raise SlideError(
            f"{path}: `coords` has shape {coords.shape}, but needs a finite x and y for each of the "
            f"{tiles:,} tiles. Export the bag again."
        )
    if len(np.unique(xy, axis=0)) < tiles:
        raise SlideError(f"{path}: some tiles share one position. Give each slide its own bag and row.")
    return xy


def _as_float16(values: np.ndarray, path: Path) -> np.ndarray:
    with np.errstate(over="ignore"):
        small = values.astype(np.float16)
    if not np.isfinite(small).all():
        raise SlideError(
            f"{path}: some features are missing, infinite or beyond {np.finfo(np.float16).max:,.0f}. "
            "Extract them again, or scale them down."
        )
    return small


def _tile_width(xy: np.ndarray, stated: dict) -> float:
    """In the unit of `xy`. CLAM's feature files do not state it, so take the usual step between tiles."""
    width = stated.get("tile_size_um" if stated.get("unit") == "um" else "patch_size_level0")
    if isinstance(width, np.number) and 0 < width < np.inf:
        return float(width)
    return float(np.median(KDTree(xy).query(xy, k=2)[0][:, 1])) if len(xy) > 1 else 1.0
