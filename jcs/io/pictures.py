"""PNG, JPEG, BMP and the like: one grey or colour picture a file."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from jcs.errors import InputError
from jcs.io.scene import Scene
from jcs.io.stored import StoredArray

ORIENTATION_TAG = 274  # the same number in EXIF and TIFF
# Named one by one because Pillow hands some other formats to outside programs.
PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "GIF", "PPM")
# Pillow stretches these shallow greys to 0..255.
SHALLOW_MAXIMA = {"L;2": 3, "L;4": 15}


def read_picture(path: Path) -> StoredArray:
    """The picture as a viewer shows it: upright, with its palette applied and without alpha."""
    from PIL import Image

    # Pillow checks the size in the header: it warns at half of the limit that it enforces.
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)
    try:
        image = Image.open(path, formats=PILLOW_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError("the picture is over the limit of 178 million pixels: crop it or use TIFF") from error
    with image:
        decoder, _, offset, layout = image.tile[0] if image.tile else ("", None, 0, None)
        if decoder in ("ppm", "ppm_plain") and image.mode != "1":
            return _read_netpbm(path, image, decoder == "ppm_plain", offset, layout)
        maximum = SHALLOW_MAXIMA.get(str(layout))
        if maximum:
            pixels = np.array(image) // (255 // maximum)
        elif image.format == "PNG" and image.mode in ("RGB", "RGBA") and ";16" in str(layout):
            import imagecodecs  # Pillow would keep only the top 8 of these 16 bits

            pixels = imagecodecs.png_decode(path.read_bytes())
            pixels = pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :3]
        elif image.mode.startswith("I"):
            pixels = np.array(image).astype(np.uint16)
        elif image.mode in ("1", "L", "F", "RGB"):
            pixels = np.array(image)
        else:
            pixels = np.array(image.convert("RGBA"))[..., :3]
        if image.mode == "1":
            pixels = pixels != 0  # Pillow's True is the byte 255, which other libraries misread
        orientation = image.getexif().get(ORIENTATION_TAG, 1)
    return StoredArray(upright(grey_if_colourless(pixels), orientation), band_axis=2, scale=maximum)


def _read_netpbm(path: Path, image: Any, is_text: bool, offset: int, layout: Any) -> StoredArray:
    """The counts themselves, which Pillow would stretch from the header's maximum to 8 or 16 bits."""
    maximum, shape = layout[-1], (image.height, image.width, len(image.getbands()))
    dtype, data = np.min_scalar_type(maximum), path.read_bytes()[offset:]
    counts = np.array(data.split(), dtype) if is_text else np.frombuffer(data, dtype.newbyteorder(">"), np.prod(shape))
    pixels = counts.astype(dtype).reshape(shape if shape[2] > 1 else shape[:2])
    return StoredArray(grey_if_colourless(pixels), band_axis=2, scale=float(maximum))


def opaque_value(pieces: Iterable[np.ndarray], maximum: float) -> float | None:
    """The value for "opaque" if a band that is tagged as alpha is a mask, or None if it holds data.

    Writers tag any fourth band as alpha, near infrared included. A mask is zero or opaque but for its soft
    edges. Opaque is the format's `maximum`, or 255, which GDAL also writes in wider types.
    """
    counts = np.sum([[np.count_nonzero(a) for a in (piece, piece == maximum, piece == 255)] for piece in pieces], 0)
    visible, *opaque = counts
    return next((value for value, count in zip((maximum, 255), opaque, strict=True) if count > 0.9 * visible), None)


def grey_if_colourless(pixels: np.ndarray) -> np.ndarray:
    """One channel for a grey picture that was saved as RGB."""
    if pixels.shape[2:] == (3,) and all(np.array_equal(pixels[..., 0], pixels[..., other]) for other in (1, 2)):
        return pixels[..., 0]
    return pixels


def upright(pixels: np.ndarray, orientation: int, row_axis: int = 0) -> np.ndarray:
    """Undo an EXIF or TIFF orientation, 1 to 8. Columns are the axis after `row_axis`."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(row_axis, row_axis + 1)
    if orientation in (3, 4, 7, 8):
        pixels = np.flip(pixels, row_axis)
    if orientation in (2, 3, 6, 7):
        pixels = np.flip(pixels, row_axis + 1)
    return pixels


def write_picture(path: Path, scene: Scene) -> None:
    """Write 0..1 as 8 bits, or as 16 in a PNG whose source had 16."""
    if path.suffix.lower() == ".png" and scene.dtype in ("uint16", "int16"):
        import imagecodecs

        path.write_bytes(imagecodecs.png_encode(Scene(scene.values, "uint16", 65535).stored_values()))
        return
    from PIL import Image

    pixels = Scene(scene.values, "uint8", 255).stored_values()
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    image.save(path, quality=95, subsampling=0)  # only JPEG uses these
