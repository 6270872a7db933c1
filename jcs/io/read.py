"""Read a scene, or a plain array, from any supported file."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jcs.errors import InputError
from jcs.io import envi, paths
from jcs.io.band_folder import read_band_folder
from jcs.io.checks import check_values, reading
from jcs.io.containers import read_container
from jcs.io.paths import PathLike, split_variable
from jcs.io.pictures import read_picture
from jcs.io.scene import Scene
from jcs.io.stored import StoredArray
from jcs.io.tables import read_table
from jcs.io.tiff import read_tiff


def read_scene(
    path: PathLike, *, variable: str | None = None, band_axis: int | None = None, bands: int | None = None
) -> Scene:
    """Read an image or a cube, with its bands last.

    `band_axis` says where the file keeps its bands. `bands`, the expected count, is only a hint for
    finding that axis: a cube with another count is still read.
    """
    file, named_in_path = split_variable(path)
    with reading(file):
        stored = _read_stored(file, named_in_path or variable, (2, 3), "--variable")
        array = stored.array if stored.array.ndim == 3 else _with_axes(stored.array, (2, 3))
        if array.ndim == 3:
            if band_axis is None:
                band_axis = stored.band_axis
            array = bands_last(array, band_axis, len(stored.wavelengths) if stored.wavelengths else bands)
            array = array[..., 0] if array.shape[2] == 1 else array
        scene = replace(Scene.from_array(array, stored.wavelengths), metadata=stored.metadata)
        if stored.scale not in (None, scene.scale):
            scene = replace(scene, values=(array / stored.scale).astype(np.float32), scale=stored.scale)
        return scene


def read_array(
    path: PathLike, *, variable: str | None = None, ndim: tuple[int, ...] = (2, 3), option: str = "--variable"
) -> np.ndarray:
    """Read stored values, unscaled, in their own type and in the axis order that their author saw.

    Axes of length 1 are dropped to reach a number of axes in `ndim`, so `ndim=(1,)` takes a row or a
    column. `option` is what an error tells the user to pass when the file holds several arrays.
    """
    file, named_in_path = split_variable(path)
    with reading(file):
        array = _with_axes(_read_stored(file, named_in_path or variable, ndim, option).array, ndim)
        check_values(array)
        return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def bands_last(cube: np.ndarray, band_axis: int | None = None, bands: int | None = None) -> np.ndarray:
    """Move a 3-D array's band axis to the end, finding it from the shape if it is not given."""
    if band_axis is None:
        band_axis = _find_band_axis(cube.shape, bands)
    if not -3 <= band_axis < 3:
        raise InputError(f"a cube has no axis {band_axis}: pass --band-axis 0, 1 or 2")
    return np.moveaxis(cube, band_axis, 2)


def _find_band_axis(shape: tuple[int, ...], bands: int | None) -> int:
    first, middle, last = shape
    if bands in (first, last):
        return 2 if bands == last else 0
    if first == middle or last in (1, 3) and first != 1:
        return 2
    if middle == last or 2 * first <= min(middle, last):
        return 0
    if last <= first:
        return 2
    raise InputError(f"the shape {shape} could have {first} bands first or {last} last: pass --band-axis 0 or 2")


def _with_axes(array: np.ndarray, ndim: tuple[int, ...]) -> np.ndarray:
    for candidate in (np.atleast_1d(array.squeeze()), array):
        if candidate.ndim in ndim:
            return candidate
    wanted = " or ".join(f"{count}-D" for count in ndim)
    raise InputError(f"the array has shape {array.shape}: give a {wanted} array")


def _read_stored(path: Path, variable: str | None, ndim: tuple[int, ...], option: str) -> StoredArray:
    suffix = path.suffix.lower()
    if path.is_dir():
        return read_band_folder(path)
    if suffix in paths.PICTURE_SUFFIXES:
        return read_picture(path)
    if suffix in paths.TIFF_SUFFIXES:
        return read_tiff(path)
    if suffix in paths.CONTAINER_SUFFIXES:
        return read_container(path, variable, ndim, option)
    if suffix in paths.TABLE_SUFFIXES:
        return read_table(path)
    if suffix == ".hdr":
        return envi.read_envi(path)
    if header := envi.find_header(path):
        return envi.read_envi(header, path)
    known = " ".join(paths.SCENE_SUFFIXES + paths.TABLE_SUFFIXES)
    raise InputError(f"the suffix '{path.suffix}' is not a known format: save it as one of {known}")
