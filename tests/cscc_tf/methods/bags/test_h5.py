import h5py
import numpy as np
import pytest

from cohorts.seen import Seen
from cscc_tf.methods.bags.bag import Stored
from cscc_tf.methods.bags.h5 import read_bag, write_bag
from cscc_tf.slides.reader import SlideError

FEATURES = np.arange(12, dtype=np.float32).reshape(4, 3)
CELLS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])  # column by column, as CLAM writes them


def write(path, attributes=(), **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
        for owner, name, value in attributes:
            file[owner].attrs[name] = value
    return path


def test_the_three_layouts_give_one_bag(tmp_path):
    trident = [("coords", "patch_size_level0", 512), ("features", "encoder", "uni_v1")]
    stamp = [("/", "unit", "um"), ("/", "tile_size_um", 256.0), ("/", "extractor", "ctranspath")]
    paths = [
        write(tmp_path / "clam.h5", features=FEATURES, coords=CELLS * 1024),
        write(tmp_path / "trident.h5", trident, features=FEATURES, coords=CELLS * 512),
        write(tmp_path / "stamp.h5", stamp, feats=FEATURES.astype(np.float16), coords=CELLS * 256.0),
    ]
    files = [read_bag("a", path, tmp_path) for path in paths]
    assert len({file.bag.key for file in files}) == 1
    assert [(f.bag.extent, f.unit, f.encoder) for f in files] == [
        (1024, "px", ""),
        (512, "px", "uni_v1"),
        (256, "um", "ctranspath"),
    ]
    assert np.asarray(files[0].bag.features).tolist() == FEATURES[[0, 2, 1, 3]].tolist()


def test_an_exported_bag_reads_back_and_a_changed_file_is_read_anew(tmp_path):
    bag = read_bag("a", write(tmp_path / "a.h5", features=FEATURES, coords=CELLS * 300), tmp_path).bag
    write_bag(tmp_path / "b.h5", bag, "ours", "abc", Seen())
    again = read_bag("b", tmp_path / "b.h5", tmp_path)
    assert (again.bag.key, again.encoder, again.fingerprint) == (bag.key, "ours", "abc")
    assert (
        read_bag("a", write(tmp_path / "a.h5", features=FEATURES + 1, coords=CELLS * 300), tmp_path).bag.key
        != bag.key
    )


def test_the_tile_width_of_real_clam_coordinates(shared, tmp_path):
    for path in sorted((shared / "data" / "mil" / "clam_coords").glob("*/*.h5")):
        with h5py.File(path) as file:
            coords = file["coords"][()]
            width = file["coords"].attrs["patch_size"] * file["coords"].attrs["downsample"][0]
        made = write(tmp_path / "bag.h5", features=np.ones((len(coords), 2)), coords=coords)
        assert read_bag("a", made, tmp_path).bag.extent == pytest.approx(width, rel=0.01)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"coords": CELLS}, "no `features`"),
        ({"features": FEATURES[0]}, "one row per tile"),
        ({"features": FEATURES[:0]}, "at least one tile"),
        ({"features": FEATURES, "coords": CELLS[:3]}, "each of the 4 tiles"),
        ({"features": FEATURES * np.nan}, "missing, infinite"),
        ({"features": FEATURES * 1e5}, "beyond 65,504"),
        ({"features": FEATURES, "coords": CELLS * 0}, "share one position"),
        ({"features": h5py.ExternalLink("other.h5", "features")}, "not an array stored in this file"),
    ],
)
def test_bad_bags_say_what_is_wrong(tmp_path, arrays, message):
    with pytest.raises(SlideError, match=message):
        read_bag("a", write(tmp_path / "bad.h5", **arrays), tmp_path)


def test_a_truncated_file(tmp_path):
    path = write(tmp_path / "a.h5", features=FEATURES)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(SlideError, match="cannot be read"):
        read_bag("a", path, tmp_path)


def test_stored_rows_leave_out_lost_tiles(tmp_path):
    np.save(tmp_path / "a.npy", FEATURES)
    stored = Stored.of(np.load(tmp_path / "a.npy", mmap_mode="r"), np.array([0, 3]))
    assert np.asarray(stored).tolist() == FEATURES[[0, 3]].tolist()
