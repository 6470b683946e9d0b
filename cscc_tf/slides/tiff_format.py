"""OME-TIFF, and the plain TIFFs that OpenSlide cannot read, through tifffile."""

from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPageSeries

from cscc_tf.slides.images import is_plain_tiff
from cscc_tf.slides.pyramid import Pyramid
from cscc_tf.slides.source import SlideError
from cscc_tf.slides.stored_levels import StoredLevel, gaps_of, unpadded, usable_levels
from cscc_tf.slides.tiff_blocks import BlockFile, BlockImage
from cscc_tf.slides.tiff_scale import described_mpp, ome_mpp, tag_mpp

COLOUR_AXES = ("YXS", "SYX", "CYX")
NOT_THE_SCAN = ("label", "macro", "overview", "thumbnail")
EXPORT = "Export the H&E scan alone as an 8-bit RGB OME-TIFF in one file, for example from QuPath."


def open_with_tifffile(path: Path) -> Pyramid:
    with ExitStack() as stack:
        tiff = stack.enter_context(TiffFile(path))
        scan = scan_series(tiff, path)
        file = stack.enter_context(closing(BlockFile(path)))
        images = [BlockImage(file, [page for page in level.pages if page]) for level in scan.levels]
        width, height = images[0].width, images[0].height
        stored = unpadded([StoredLevel(image, _downsample(images[0], image)) for image in images])
        mpp = ome_mpp(tiff, width, height) if tiff.is_ome else described_mpp(tiff) or tag_mpp(scan.keyframe)
        return Pyramid(
            format="ome-tiff" if tiff.is_ome else "tiff",
            dimensions=(width, height),
            levels=tuple(usable_levels(stored)),
            mpp=mpp,
            gaps=gaps_of(stored),
            icc_profile=scan.keyframe.iccprofile,
            pictures=np.array([[0, 0, width, height]]) if is_plain_tiff(tiff) else None,
            close=stack.pop_all().close,
        )


def scan_series(tiff: TiffFile, path: Path) -> TiffPageSeries:
    """The scanned image, as opposed to the label and the photograph of the whole glass."""
    named = [each for each in tiff.series if not (each.name or "").lower().startswith(NOT_THE_SCAN)]
    scan = max(named or tiff.series, key=lambda series: series.size)
    if (scan.name or "").lower().removesuffix(" image") in NOT_THE_SCAN:
        raise SlideError(f"{path}: the file holds only the {scan.name}, not the scan. {EXPORT}")
    if sum(len(series.levels) > 1 for series in named) > 1:
        raise SlideError(f"{path}: the file holds several scans. Export each to a file of its own.")
    if scan.is_multifile or any(page is None for page in scan.pages):
        raise SlideError(f"{path}: the image is spread over several files, or is truncated. {EXPORT}")
    channels = scan.sizes.get("sample", scan.sizes.get("channel"))
    is_colour = scan.axes in COLOUR_AXES and channels in ((3,) if "C" in scan.axes else (3, 4))
    if scan.dtype != np.uint8 or not is_colour or scan.keyframe.photometric == PHOTOMETRIC.SEPARATED:
        raise SlideError(
            f"{path}: this is not an 8-bit colour image (axes {scan.axes}, shape {scan.shape}, "
            f"{scan.dtype}); it may be fluorescence or a focus stack. {EXPORT}"
        )
    return scan


def _downsample(full: BlockImage, reduced: BlockImage) -> float:
    """Writers round each level's size, so a ratio within a pixel of a whole number is that number."""
    whole = round(full.width / reduced.width)
    return float(whole) if abs(full.width / whole - reduced.width) <= 1 else full.width / reduced.width
