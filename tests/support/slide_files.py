"""Small slide files of invented tissue, sound and faulty."""

import struct

import numpy as np
import tifffile
from PIL import Image, ImageCms

from cscc_tf.slides.reader import SlideSource
from cscc_tf.slides.synthetic_tissue import GLASS, paint_tile
from cscc_tf.slides.tiles import StainSpec, TileSpec, open_tiles

SIZE = 128
SPEC = TileSpec(size=SIZE)
RAW = TileSpec(size=SIZE, stain=StainSpec(method="none"))


def section(*rows, size=SIZE, seed=0):
    """A picture from a plan with a character per tile: `#` is tissue and `.` is glass."""
    tissue = paint_tile("moderate", size * max(len(rows), len(rows[0])), seed=seed)
    mask = np.array([[cell == "#" for cell in row] for row in rows]).repeat(size, 0).repeat(size, 1)
    return np.where(mask[..., None], tissue[: mask.shape[0], : mask.shape[1]], GLASS).astype(np.uint8)


def planned(*rows):
    """The (column, row) of each `#`."""
    return [[x, y] for y, row in enumerate(rows) for x, cell in enumerate(row) if cell == "#"]


def resized(image, factor):
    size = round(image.shape[1] * factor), round(image.shape[0] * factor)
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.LANCZOS))


def write_tiff(path, image, *, mpp=0.5, block=64, shape=None, **options):
    """One tiled level, which OpenSlide opens as a generic TIFF. `image` may be an iterator of blocks."""
    options = {"compression": "zlib", "photometric": "rgb", "metadata": None} | options
    resolution = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"}
    tile = (block, block) if block else None
    tifffile.imwrite(path, image, shape=shape, dtype=np.uint8, tile=tile, **resolution | options)
    return path


def write_pyramid(path, image, factors=(1, 4, 16), *, block=64, pad_to=1, tags=True, fill=GLASS, **options):
    """A pyramid in the format that the name ends in: .svs, .ome.tif or .tif. Levels may be padded."""
    options = {
        "compression": "zlib",
        "photometric": "rgb",
        "tile": (block, block),
        "metadata": None,
    } | options
    is_ome = path.name.endswith(".ome.tif")
    with tifffile.TiffWriter(path, ome=is_ome) as tiff:
        for factor in factors:
            level = np.asarray(Image.fromarray(image).reduce(factor))
            level = np.pad(
                level, [*((0, -side % pad_to) for side in level.shape[:2]), (0, 0)], constant_values=fill
            )
            own = {"resolution": (2e4 / factor if tags else 2e4,) * 2, "resolutionunit": "CENTIMETER"}
            if path.suffix == ".svs":
                own["description"] = "Aperio Image Library\n|MPP = 0.5"
            elif is_ome and factor == 1:
                own |= {"subifds": len(factors) - 1, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}}
            else:
                own["subfiletype"] = int(factor > 1)
            tiff.write(level, **options | own)
    return path


def remove_blocks(path, level, where):
    """Give a length of zero to the level's blocks for which `where(rows, columns)` is true."""
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        page = tiff.series[0].levels[level].pages[0].aspage() if tiff.is_ome else tiff.pages[level]
        gone = where(*np.divmod(np.arange(len(page.databytecounts)), page.chunked[1]))
        for tag in (page.tags["TileByteCounts"], page.tags["TileOffsets"]):
            tag.overwrite(np.where(gone, 0, tag.value).tolist())
    return path


def corrupt(path, blocks, page=0):
    """Overwrite the second half of some blocks, leaving their headers sound."""
    with tifffile.TiffFile(path) as tiff:
        offsets, counts = tiff.pages[page].dataoffsets, tiff.pages[page].databytecounts
    with path.open("r+b") as file:
        for block in blocks:
            file.seek(offsets[block] + counts[block] // 2)
            file.write(b"\xff\xd9" * (counts[block] // 4))


def swapped_profile():
    """An ICC profile that says a file's red and blue channels are sRGB's blue and red."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")


def write_mirax(path, blocks, columns, rows, side=SIZE):
    """A one-level MIRAX slide from {(column, row): RGB block}. The other positions are unscanned."""
    folder = path.with_suffix("")
    folder.mkdir()
    path.write_bytes(b"")
    records = b""
    with (folder / "Data0000.dat").open("wb") as data:
        for (column, row), block in blocks.items():
            start = data.tell()
            Image.fromarray(block).save(data, "PNG")
            records += struct.pack("<4i", row * columns + column, start, data.tell() - start, 0)
    head = b"01.02" + b"0" * 32
    root = len(head) + 8
    pages = struct.pack("<7i", root, root, root + 4, 0, root + 12, len(blocks), 0)
    (folder / "Index.dat").write_bytes(head + pages + records)
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_VERSION=01.02\nSLIDE_ID={'0' * 32}\nIMAGENUMBER_X={columns}\n"
        f"IMAGENUMBER_Y={rows}\nOBJECTIVE_MAGNIFICATION=20\nCameraImageDivisionsPerSide=1\n"
        "[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=1\nINDEXFILE=Index.dat\nHIER_0_NAME=Slide zoom level\n"
        "HIER_0_COUNT=1\nHIER_0_VAL_0_SECTION=LEVEL\nNONHIER_0_NAME=Nothing\nNONHIER_0_COUNT=1\n"
        "[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n"
        "[LEVEL]\nIMAGE_CONCAT_FACTOR=0\nOVERLAP_X=0\nOVERLAP_Y=0\nMICROMETER_PER_PIXEL_X=0.5\n"
        "MICROMETER_PER_PIXEL_Y=0.5\nIMAGE_FILL_COLOR_BGR=0\nIMAGE_FORMAT=PNG\n"
        f"DIGITIZER_WIDTH={side}\nDIGITIZER_HEIGHT={side}\n"
    )
    return path


def grid_of(path, spec=SPEC, mpp=None):
    with open_tiles(SlideSource(path, mpp), spec) as tiles:
        return tiles.grid


def tiles_of(path, spec=SPEC, mpp=None, size=None, **options):
    with open_tiles(SlideSource(path, mpp), spec, **options) as tiles:
        return [tiles.read(index, size) for index in range(len(tiles))]


def difference(first, second):
    """Mean absolute difference in grey levels."""
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()
