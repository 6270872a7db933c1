"""One reader for each kind of image file."""

from pathlib import Path

from jcs.io.geotiff import read_jpeg2000
from jcs.io.paths import TIFF_SUFFIXES
from jcs.io.pictures import read_picture
from jcs.io.stored import StoredArray
from jcs.io.tiff import read_tiff


def read_image(path: Path, as_scene: bool) -> StoredArray:
    if path.suffix.lower() in TIFF_SUFFIXES:
        return read_tiff(path, as_scene)
    return read_jpeg2000(path) if path.suffix.lower() == ".jp2" else read_picture(path)
