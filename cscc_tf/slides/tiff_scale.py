"""The microns per pixel, across and down, that a TIFF states."""

import re

from defusedxml import ElementTree
from tifffile import RESUNIT, TiffFile, TiffPage

Scale = tuple[float, float]
# From a 100x oil lens to a 1x overview. Values outside are defaults, such as 72 dpi, or wrong units.
PLAUSIBLE_MPP = (0.06, 10.0)
MICRONS = {"µm": 1.0, "μm": 1.0, "um": 1.0, "nm": 1e-3, "mm": 1e3, "cm": 1e4, "m": 1e6}
IMAGEJ_MICRONS = MICRONS | dict.fromkeys(("micron", "microns", "\\u00B5m"), 1.0)
MICRONS_PER_INCH = 25400
MICRONS_PER_TIFF_UNIT = {RESUNIT.INCH: MICRONS_PER_INCH, RESUNIT.CENTIMETER: 1e4}
APERIO_MPP = re.compile(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)")


def ome_mpp(tiff: TiffFile, width: int, height: int) -> Scale | None:
    """From the OME-XML of the image of this size."""
    for pixels in ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels"):
        if (pixels.get("SizeX"), pixels.get("SizeY")) == (str(width), str(height)):
            across, down = (
                float(pixels.get(name, 0)) * MICRONS.get(pixels.get(f"{name}Unit", "µm"), 0)
                for name in ("PhysicalSizeX", "PhysicalSizeY")
            )
            return (across, down or across) if across else None
    return None


def described_mpp(tiff: TiffFile) -> Scale | None:
    """From a description that Aperio's software or ImageJ wrote. It overrules the tags' default of 72 dpi."""
    page = tiff.pages.first
    if page.description.startswith("Aperio") and (stated := APERIO_MPP.search(page.description)):
        mpp = float(stated[1].replace(",", "."))
        return mpp, mpp
    return _per_pixel(page, IMAGEJ_MICRONS.get((tiff.imagej_metadata or {}).get("unit", "")))


def tag_mpp(page: TiffPage) -> Scale | None:
    """From the resolution tags."""
    return _per_pixel(page, MICRONS_PER_TIFF_UNIT.get(RESUNIT(page.resolutionunit)))


def _per_pixel(page: TiffPage, unit: float | None) -> Scale | None:
    across, down = page.resolution
    return (unit / across, unit / down) if unit and across and down and "XResolution" in page.tags else None
