"""Write a scene in the format that the path's suffix names."""

from pathlib import Path

import numpy as np

from jcs.errors import InputError, announce
from jcs.io.atomic import atomic_output
from jcs.io.containers import write_arrays, write_container
from jcs.io.envi import write_envi
from jcs.io.paths import CONTAINER_SUFFIXES, TIFF_SUFFIXES, PathLike
from jcs.io.pictures import write_picture
from jcs.io.scene import DIMMEST_PEAK, Scene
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


def fitted_to_format(
    scene: Scene, path: PathLike, *, from_0_to_1: bool = False, is_data: np.ndarray | None = None
) -> Scene:
    """A picture holds 0..1, so a scene with no scale of its own is stretched to fit one."""
    if WRITERS.get(Path(path).suffix.lower()) is not write_picture:
        return scene
    data = scene.values if is_data is None else scene.values[is_data.reshape(scene.values.shape)]
    low, white = float(data.min(initial=0)), float(data.max(initial=0))
    black = low if low < -0.5 * white else 0.0  # anything less is ringing, not a signed scene
    if white == black or scene.dtype in ("bool", "uint8", "uint16") or from_0_to_1 and white >= DIMMEST_PEAK:
        return scene
    announce(f"{path} is stretched from {black:.4g} for black to {white:.4g} for white: .npy and .tif keep the values")
    return scene.replace(values=(scene.values - black) / (white - black))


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
    """Write an image or cube, atomically.

    Args:
        path: Its suffix picks the format. A file that is there is replaced.
        scene: What to write.

    >>> write_scene("grey.png", Scene.from_array(np.full((4, 4), 0.5)))
    """
    check_format(path, scene.channels)
    # Callers may hand over a device array, and wavelengths that are NumPy numbers.
    wavelengths = None if scene.wavelengths is None else tuple(map(float, scene.wavelengths))
    values = np.ascontiguousarray(scene.values, np.float32)
    scene = scene.replace(values=values, scale=float(scene.scale), wavelengths=wavelengths)
    with atomic_output(path) as temporary:
        WRITERS[temporary.suffix.lower()](temporary, scene)
