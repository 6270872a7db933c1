"""PNG, JPEG, BMP and the like: one grey or colour picture a file."""

import warnings
from pathlib import Path

import numpy as np

from jcs.errors import InputError
from jcs.io.scene import Scene
from jcs.io.stored import StoredArray

ORIENTATION_TAG = 274  # the same number in EXIF and TIFF
# Named one by one because Pillow hands some other formats to outside programs.
PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "GIF", "PPM")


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
        if image.format == "PNG" and image.mode in ("RGB", "RGBA") and ";16" in str(image.tile[0][3]):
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
    return StoredArray(upright(grey_if_colourless(pixels), orientation), band_axis=2)


def grey_if_colourless(pixels: np.ndarray) -> np.ndarray:
    """One channel for a grey picture that was saved as RGB."""
    if pixels.ndim == 3 and all(np.array_equal(pixels[..., 0], pixels[..., other]) for other in (1, 2)):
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
