"""Files that are not what they seem: each is read rightly, or refused with a remedy that can work."""

import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from cscc_tf.slides.reader import SlideError, SlideSource, open_slide
from tests.support.slide_files import difference, section, write_tiff

PICTURE = section("##", "#.")
YCBCR = np.asarray(Image.fromarray(PICTURE).convert("YCbCr"))


def whole(path, mpp=None):
    with open_slide(SlideSource(path, mpp)) as slide:
        return slide.read(0, 0, slide.dimensions[0], slide.dimensions[0])


def libtiffs(path):
    return imagecodecs.tiff_decode(path.read_bytes(), asrgb=True)[..., :3]


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw", "rowsperstrip": 100},
        {"compression": "zlib", "predictor": True, "rowsperstrip": 7},
        {"compression": None},
        {"compression": "lzw", "planarconfig": "separate", "rowsperstrip": 100},
        {"compression": "lzw", "block": 96, "metadata": {}, "ome": True},
    ],
)
def test_ycbcr_has_libtiffs_pixels(tmp_path, options):
    image = YCBCR.transpose(2, 0, 1) if "planarconfig" in options else YCBCR
    options = {"block": None, "photometric": "ycbcr", "subsampling": (1, 1)} | options
    path = write_tiff(tmp_path / "a.tif", image, **options)
    assert np.array_equal(whole(path, 0.5), libtiffs(path))
    assert difference(whole(path, 0.5), PICTURE) < 1.5


def test_subsampled_ycbcr_has_libtiffs_pixels(tmp_path):
    luma = YCBCR[..., 0].reshape(128, 2, 128, 2).swapaxes(1, 2).reshape(128, 128, 4)
    units = np.concatenate([luma, YCBCR[::2, ::2, 1:]], axis=-1)
    strips = (imagecodecs.lzw_encode(units[row : row + 32].tobytes()) for row in range(0, 128, 32))
    options = {"compression": "lzw", "photometric": "ycbcr", "subsampling": (1, 1), "rowsperstrip": 64}
    path = write_tiff(tmp_path / "a.tif", strips, block=None, shape=PICTURE.shape, **options)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tiff.pages.first.tags["YCbCrSubSampling"].overwrite((2, 2))
    assert np.array_equal(whole(path), libtiffs(path))
    assert difference(whole(path), PICTURE) < 5


def test_cielab_is_not_read_as_rgb(tmp_path):
    path = write_tiff(tmp_path / "a.tif", PICTURE, block=None, photometric="cielab")
    assert np.array_equal(whole(path), libtiffs(path))


@pytest.mark.parametrize("block", [None, 64])
@pytest.mark.parametrize(
    ("description", "resolution", "unit"),
    [
        ("Aperio Image Library v12\n256x256|AppMag = 40|MPP = 0.2500|Left = 3", 72, "INCH"),
        ("Aperio Image Library v12\n|MPP = 0,25", 1, "NONE"),
        ("ImageJ=1.54f\nunit=micron\n", 4, "NONE"),
    ],
)
def test_a_scale_in_the_description_is_used(tmp_path, block, description, resolution, unit):
    scale = {"description": description, "resolution": (resolution,) * 2, "resolutionunit": unit}
    with open_slide(SlideSource(write_tiff(tmp_path / "a.tif", PICTURE, block=block, **scale))) as slide:
        assert slide.mpp == 0.25


@pytest.mark.parametrize("codec", ["jpeg2000", "jpegxl", "webp", "png", "lzma"])
def test_codecs_that_openslide_lacks_are_read(tmp_path, codec):
    assert difference(whole(write_tiff(tmp_path / "a.tif", PICTURE, compression=codec)), PICTURE) < 5


@pytest.mark.parametrize("block", [None, 64])
def test_the_preview_in_a_vsi_file_is_never_the_slide(tmp_path, block):
    with pytest.raises(SlideError, match="Olympus VSI.*Convert it"):
        whole(write_tiff(tmp_path / "a.VSI", PICTURE, block=block), 0.5)


@pytest.mark.parametrize("block", [None, 64])
def test_a_preview_on_the_first_page_is_never_the_slide(tmp_path, block):
    path = write_tiff(tmp_path / "a.tif", PICTURE[:100, :70], block=block, mpp=5)
    assert np.array_equal(whole(write_tiff(path, PICTURE, append="force")), PICTURE)


def test_an_exported_macro_image_is_never_the_slide(tmp_path):
    with pytest.raises(SlideError, match="only the macro image"):
        whole(write_tiff(tmp_path / "a.ome.tif", PICTURE, metadata={"Name": "macro image"}), 0.5)


def dicom_element(group, element, kind, value):
    value = value.encode() if isinstance(value, str) else value
    value += b"\0" * (len(value) % 2)
    return struct.pack("<HH2sH", group, element, kind.encode(), len(value)) + value


def test_a_dicom_file_in_jpeg_ls_is_not_called_damaged(tmp_path):
    slide_class = "1.2.840.10008.5.1.4.1.1.77.1.6"
    meta = dicom_element(2, 2, "UI", slide_class) + dicom_element(2, 0x10, "UI", "1.2.840.10008.1.2.4.80")
    body = dicom_element(8, 8, "CS", "ORIGINAL\\PRIMARY\\VOLUME\\NONE ") + dicom_element(
        8, 0x16, "UI", slide_class
    )
    body += dicom_element(0x20, 0x0E, "UI", "1.2.3") + dicom_element(0x28, 8, "IS", "1 ")
    for element, value in {2: 3, 4: "RGB ", 6: 0, 0x10: 64, 0x11: 64, 0x100: 8, 0x101: 8, 0x103: 0}.items():
        typed = ("CS", value) if isinstance(value, str) else ("US", struct.pack("<H", value))
        body += dicom_element(0x28, element, *typed)
    body += struct.pack("<HH2sHI", 0x7FE0, 0x10, b"OB", 0, 0)
    length = dicom_element(2, 0, "UL", struct.pack("<I", len(meta)))
    (tmp_path / "a.dcm").write_bytes(bytes(128) + b"DICM" + length + meta + body)
    with pytest.raises(SlideError, match="OpenSlide cannot read.*1.2.4.80.*Convert it"):
        whole(tmp_path / "a.dcm")


@pytest.mark.parametrize(("kind", "name"), [("GIF", "a.gif"), ("BMP", "a.tif"), ("PNG", "a.svs")])
def test_a_plain_image_under_another_suffix_is_named(tmp_path, kind, name):
    Image.fromarray(PICTURE).save(path := tmp_path / name, kind)
    with pytest.raises(SlideError, match=f"this {kind} file.*Convert it"):
        whole(path)


def test_a_mirax_file_without_its_folder(tmp_path):
    Image.fromarray(PICTURE).save(tmp_path / "a.mrxs", "JPEG")
    with pytest.raises(SlideError, match="folder a, which is not beside it"):
        whole(tmp_path / "a.mrxs")
