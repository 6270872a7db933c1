"""Write a scene in the format that the path's suffix names."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jcs.errors import InputError
from jcs.io.atomic import atomic_output
from jcs.io.containers import write_arrays, write_container
from jcs.io.envi import write_envi
from jcs.io.paths import CONTAINER_SUFFIXES, TIFF_SUFFIXES, PathLike
from jcs.io.pictures import write_picture
from jcs.io.scene import Scene
from jcs.io.tiff import write_tiff

WRITERS = {
    **dict.fromkeys(CONTAINER_SUFFIXES, write_container),
    **dict.fromkeys(TIFF_SUFFIXES, write_tiff),
    ".hdr": write_envi,
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), write_picture),
}


def check_format(path: PathLike, channels: int) -> None:
    """Raise the error that `write_scene` would, before any work is done."""
    suffix = Path(path).suffix
    writer = WRITERS.get(suffix.lower())
    if writer is None:
        raise InputError(f"{path}: cannot write the suffix '{suffix}': use one of {' '.join(WRITERS)}")
    if writer is write_picture and channels not in (1, 3):
        raise InputError(
            f"{path}: {suffix} holds a grey or RGB picture, not {channels} bands: "
            "use .mat, .npy, .npz, .h5, .tif or .hdr"
        )


def is_picture_format(path: PathLike) -> bool:
    return WRITERS.get(Path(path).suffix.lower()) is write_picture


def write_array(path: PathLike, array: np.ndarray, name: str) -> None:
    """Write atomically, keeping the type and the order of the axes. Text gets a line for each first index."""
    suffix = Path(path).suffix.lower()
    if suffix not in (*CONTAINER_SUFFIXES, *TIFF_SUFFIXES, ".csv"):
        raise InputError(f"{path}: cannot write the suffix '{suffix}': use .npy, .mat, .h5, .tif or .csv")
    with atomic_output(path) as temporary:
        if suffix in CONTAINER_SUFFIXES:
            write_arrays(temporary, {name: array})
        elif suffix == ".csv":
            np.savetxt(temporary, array.reshape(len(array), -1), "%.9g", ",")
        else:
            import tifffile

            tifffile.imwrite(temporary, array, photometric="minisblack")


def write_scene(path: PathLike, scene: Scene) -> None:
    """Write atomically, replacing any file that is there: call `check_output` first."""
    check_format(path, scene.channels)
    # Callers may hand over a device array, and wavelengths that are NumPy numbers.
    wavelengths = None if scene.wavelengths is None else tuple(map(float, scene.wavelengths))
    values = np.ascontiguousarray(scene.values, np.float32)
    scene = replace(scene, values=values, scale=float(scene.scale), wavelengths=wavelengths)
    with atomic_output(path) as temporary:
        WRITERS[temporary.suffix.lower()](temporary, scene)
