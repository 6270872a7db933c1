"""TIFF: pictures, and cubes with a page or a sample for each band."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from jcs.errors import InputError
from jcs.io.checks import check_size
from jcs.io.pictures import ORIENTATION_TAG, grey_if_colourless, opaque_value, upright
from jcs.io.scene import Scene, full_range
from jcs.io.stored import StoredArray, marked

NODATA_TAG = 42113  # GDAL's


def read_tiff(path: Path, as_scene: bool) -> StoredArray:
    """Only a scene is inverted where the file says that zero is white."""
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # damage is reported once, as our error
    with tifffile.TiffFile(path) as tiff:
        _check_complete(tiff)
        first = tiff.series[0]
        # Pages that were appended one at a time are each a series. Thumbnails have another shape.
        alike = [series for series in tiff.series if series.shape == first.shape]
        check_size((len(alike), *first.shape) if len(alike) > 1 else first.shape)
        if len(alike) > 1:
            pixels, axes = np.stack([series.asarray() for series in alike]), "I" + first.axes
        else:
            pixels, axes = first.asarray(), first.axes
        page = first.keyframe
        pixels = upright(pixels, page.tags.valueof(ORIENTATION_TAG, 1), max(axes.find("Y"), 0))
        is_palette = page.photometric == tifffile.PHOTOMETRIC.PALETTE
        is_counts = pixels.dtype.kind == "u" and pixels.itemsize <= 2 and not is_palette
        maximum = 2**page.bitspersample - 1 if is_counts else None
        pixels = _without_alpha_or_palette(pixels, axes, page, maximum or full_range(pixels))
        gaps = marked(pixels, page.tags.valueof(NODATA_TAG)) if as_scene and not is_palette else None
        if as_scene and page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            if maximum:
                pixels = maximum - pixels
            elif pixels.dtype == bool and not tiff.is_shaped:  # tifffile tags every boolean array so
                pixels = ~pixels
        notes = (tiff.shaped_metadata or [{}])[0].get("jcs", {})
    wavelengths = notes.get("wavelengths")
    return StoredArray(
        pixels,
        band_axis=_band_axis(axes),
        wavelengths=tuple(wavelengths) if wavelengths else None,
        scale=notes.get("scale", maximum),
        metadata=notes.get("metadata", {}),
        gaps=gaps,
    )


def _check_complete(tiff: Any) -> None:
    """tifffile carries on with a cut file, which would pass for one with black rows or fewer bands."""
    for page in tiff.pages:
        pieces = zip(page.dataoffsets, page.databytecounts, strict=True)
        if any(offset + length > tiff.filehandle.size for offset, length in pieces):
            raise EOFError("some of its pixels are missing")
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise EOFError("its last pages are missing")


def _band_axis(axes: str) -> int | None:
    if axes.startswith("YX"):
        return 2
    # Q marks an array that was saved as it lay in memory, so its pages may be rows and not bands.
    return None if "Q" in axes else 0


def _without_alpha_or_palette(pixels: np.ndarray, axes: str, page: Any, maximum: float) -> np.ndarray:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    if page.photometric in (PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB):
        raise InputError("CMYK and Lab TIFFs are not supported: save it as RGB or grey")
    tagged_as_alpha = page.extrasamples in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    if axes.endswith("S") and tagged_as_alpha and opaque_value([pixels[..., -1]], maximum):
        pixels = pixels[..., 0] if pixels.shape[-1] == 2 else pixels[..., :-1]
    if page.photometric == PHOTOMETRIC.PALETTE and pixels.ndim == 2:
        # A palette holds 8-bit colours, which most writers put in the top of 16 bits.
        palette = page.colormap.T >> 8 if page.colormap.max() > 255 else page.colormap.T
        return grey_if_colourless(palette.astype(np.uint8).take(pixels, axis=0))
    if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and axes == "YXS":
        return grey_if_colourless(pixels)
    return pixels


def write_tiff(path: Path, scene: Scene) -> None:
    """Write the source's type and scale: one page for a picture, or one for each band of a cube."""
    import tifffile

    pixels = scene.stored_values()
    if scene.channels == 1:
        pixels, axes = pixels.reshape(pixels.shape[:2]), "YX"
    elif scene.channels == 3 and scene.wavelengths is None and pixels.dtype != bool:
        axes = "YXS"
    else:
        pixels, axes = np.moveaxis(pixels, 2, 0), "CYX"
    notes = {"wavelengths": scene.wavelengths, "scale": scene.scale, "metadata": scene.metadata}
    photometric = "rgb" if axes == "YXS" else "minisblack"
    tifffile.imwrite(path, pixels, photometric=photometric, metadata={"axes": axes, "jcs": notes})
