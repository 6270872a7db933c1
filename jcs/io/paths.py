"""Which suffix means which format, and how folders are listed."""

import os
import re
from pathlib import Path

PathLike = str | os.PathLike[str]

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".gif", ".pgm")
TIFF_SUFFIXES = (".tif", ".tiff")
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
CONTAINER_SUFFIXES = (".mat", ".npy", ".npz", *HDF5_SUFFIXES)
TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
IMAGE_SUFFIXES = (*PICTURE_SUFFIXES, *TIFF_SUFFIXES)
# Text files are left out: in a folder of scenes they are notes, labels or wavelengths.
SCENE_SUFFIXES = (*IMAGE_SUFFIXES, *CONTAINER_SUFFIXES, ".hdr")


def split_variable(path: PathLike) -> tuple[Path, str | None]:
    """Split `file.mat:name` into the file and the name of an array in it."""
    file, _, variable = os.fspath(path).rpartition(":")
    if file.lower().endswith(CONTAINER_SUFFIXES) and not Path(path).exists():
        return Path(file), variable or None
    return Path(path), None


def list_files(folder: Path, suffixes: tuple[str, ...] = SCENE_SUFFIXES) -> list[Path]:
    """The folder's files with these suffixes in any case, in natural order, without hidden ones."""
    return [path for path in _visible(folder) if path.suffix.lower() in suffixes and path.is_file()]


def list_folders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """A sort key that puts image2 before image10."""
    parts = re.split(r"(\d+)", path.as_posix().casefold())
    return [int(part) if part.isdecimal() else part for part in parts], path.as_posix()


def _visible(folder: Path) -> list[Path]:
    entries = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(entries, key=natural_order)
