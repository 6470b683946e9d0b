import os
import shutil

import numpy as np
import pytest

from cscc_tf.slides import fingerprint as module
from cscc_tf.slides.fingerprint import fingerprint
from cscc_tf.slides.reader import SlideError
from tests.support.slide_files import section, swapped_profile, write_mirax, write_tiff

PICTURE = section("##", "##")


@pytest.mark.parametrize("name", ["a.tiff", "other/a.tif", "Zoë's slide (2) [v1.2].tif", "=1+1.tif"])
def test_name_folder_and_time_do_not_matter(tmp_path, name):
    first = write_tiff(tmp_path / "a.tif", PICTURE)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    os.utime(shutil.copy(first, tmp_path / name), (0, 0))
    assert fingerprint(tmp_path / name) == fingerprint(first)


@pytest.mark.parametrize("block", [64, None])
def test_one_pixel_the_scale_and_the_profile_matter(tmp_path, block):
    touched = PICTURE.copy()
    touched[131, 77, 1] ^= 1
    variants = [
        (PICTURE, {}),
        (touched, {}),
        (PICTURE, {"mpp": 0.25}),
        (PICTURE, {"iccprofile": swapped_profile()}),
    ]
    path = tmp_path / "a.tif"
    found = {
        fingerprint(write_tiff(path, image, block=block, compression=None, **how)) for image, how in variants
    }
    assert len(found) == len(variants)


def test_every_file_of_a_mirax_slide_counts(tmp_path):
    block = PICTURE[:128, :128]
    first, same, flipped, moved = (
        fingerprint(write_mirax(tmp_path / f"{name}.mrxs", blocks, 2, 2))
        for name, blocks in enumerate(
            [{(0, 0): block}, {(0, 0): block}, {(0, 0): block[::-1]}, {(1, 0): block}]
        )
    )
    assert first == same and len({first, flipped, moved}) == 3


def test_a_dicom_slide_is_its_own_series_and_not_its_neighbours(shared, tmp_path):
    original = next((shared / "data/slides/dicom").iterdir())
    data = original.read_bytes()
    (tmp_path / "a.dcm").write_bytes(data)
    start = data.index(b"\x20\x00\x0e\x00UI") + 8
    (tmp_path / "other series.dcm").write_bytes(data[:start] + b"2.9" + data[start + 3 :])
    (tmp_path / "notes.txt").write_text("not a slide")
    assert (
        fingerprint(tmp_path / "a.dcm") == fingerprint(original) != fingerprint(tmp_path / "other series.dcm")
    )


def test_a_large_slide_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "REMEMBER_ABOVE_BYTES", 0)
    path, cache = write_tiff(tmp_path / "a.tif", PICTURE, compression=None), tmp_path / "cache"
    first = fingerprint(path, cache)
    assert not cache.exists(), "a file this young could change again within one tick of its clock"
    monkeypatch.setattr(module, "SETTLED_NS", -(10**9))
    assert fingerprint(path, cache) == first
    with monkeypatch.context() as patch:
        patch.delattr(module, "_hash")
        assert fingerprint(path, cache) == first
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        write_tiff(path, np.flipud(PICTURE), compression=None)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert fingerprint(path, cache) != first


def test_a_missing_slide(tmp_path):
    with pytest.raises(SlideError, match="does not exist"):
        fingerprint(tmp_path / "a.svs")
