"""Read a scene, or a plain array, from any supported file."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from jcs.errors import InputError, announce
from jcs.io import envi, paths
from jcs.io.band_folder import read_band_folder
from jcs.io.checks import check_values, reading
from jcs.io.containers import read_container
from jcs.io.images import read_image
from jcs.io.paths import PathLike, split_variable
from jcs.io.scene import Scene
from jcs.io.stored import StoredArray
from jcs.io.tables import read_table


def read_scene(
    path: PathLike, *, variable: str | None = None, band_axis: int | None = None, bands: int | None = None
) -> Scene:
    """Read an image or a cube, with its bands last.

    Args:
        path: A file, or a folder of bands. FILE:NAME names an array within a file.
        variable: The array to read, in a file that holds several.
        band_axis: Where the file keeps its bands.
        bands: The expected count, only as a hint for finding that axis.

    >>> np.save("grey.npy", np.full((4, 6), 51, np.uint8))
    >>> round(float(read_scene("grey.npy").values.mean()), 3)
    0.2
    """
    file, named_in_path = split_variable(path)
    with reading(file):
        stored = _read_stored(file, named_in_path or variable, (2, 3), "--variable", as_scene=True)
        band_axis = stored.band_axis if band_axis is None else band_axis
        if stored.wavelengths:
            bands = len(stored.wavelengths)
            if band_axis is None and stored.array.ndim == 3 and stored.array.shape.count(bands) == 1:
                band_axis = stored.array.shape.index(bands)
        # Missing values are masked, so that the marks follow the axes as they move.
        array = stored.array if stored.gaps is None else np.ma.masked_array(stored.array, stored.gaps)
        array = array if array.ndim == 3 else _with_axes(array, (2, 3))
        if array.ndim == 3:
            array = bands_last(array, band_axis, bands, name=str(file))
            array = array[..., 0] if array.shape[2] == 1 else array
        if np.ma.is_masked(array):
            count = np.ma.count_masked(array)
            array = _filled(np.ma.getdata(array), np.ma.getmaskarray(array))
            announce(f"{file}: filling {count:,} values that it marks as no data from the nearest pixels")
        scene = Scene.from_array(array, stored.wavelengths, stored.scale)
        return replace(scene, metadata=stored.metadata, variable=stored.variable)


def read_array(
    path: PathLike, *, variable: str | None = None, ndim: tuple[int, ...] = (2, 3), option: str = "--variable"
) -> np.ndarray:
    """Read stored values, unscaled, in their own type and in the axis order that their author saw.

    Axes of length 1 are dropped to reach a number of axes in `ndim`, so `ndim=(1,)` takes a row or a
    column. `option` is what an error tells the user to pass when the file holds several arrays.
    """
    file, named_in_path = split_variable(path)
    with reading(file):
        array = _with_axes(_read_stored(file, named_in_path or variable, ndim, option, as_scene=False).array, ndim)
        check_values(array)
        return np.ascontiguousarray(array, array.dtype.newbyteorder("="))


def bands_last(
    cube: np.ndarray, band_axis: int | None = None, bands: int | None = None, *, name: str = "the array"
) -> np.ndarray:
    """Move a 3-D array's band axis to the end. If it is not given, the shape decides, and a guess is announced."""
    if band_axis is None:
        band_axis = _find_band_axis(cube.shape, bands)
        if not _is_clear(cube.shape, band_axis, bands):
            announce(f"{name}: taking axis {band_axis} of {cube.shape} as its bands: pass --band-axis if it is another")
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


def _is_clear(shape: tuple[int, ...], band_axis: int, bands: int | None) -> bool:
    """The axis is by far the shortest, or it alone has the expected length, or the other two make a square."""
    count, (height, width) = shape[band_axis], np.delete(shape, band_axis)
    return 2 * count <= min(height, width) or shape.count(count) == 1 and (count == bands or height == width)


def _filled(array: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Each gap takes the nearest value in its band, as a mark such as -9999 would swamp the data around it."""
    from scipy.ndimage import distance_transform_edt

    if gaps.all():
        raise InputError("every value is marked as no data: check the ignore or nodata value")
    filled, previous = np.where(gaps, 0, array).astype(array.dtype), None
    for band, missing in zip(*(np.moveaxis(np.atleast_3d(a), 2, 0) for a in (filled, gaps)), strict=True):
        if missing.any() and not missing.all():
            if previous is None or not np.array_equal(missing, previous):  # most files mark every band alike
                previous, nearest = missing, distance_transform_edt(missing, None, False, return_indices=True)
            band[...] = band[tuple(nearest)]
    return filled


def _with_axes(array: np.ndarray, ndim: tuple[int, ...]) -> np.ndarray:
    for candidate in (np.atleast_1d(array.squeeze()), array):
        if candidate.ndim in ndim:
            return candidate
    wanted = " or ".join(f"{count}-D" for count in ndim)
    raise InputError(f"the array has shape {array.shape}: give a {wanted} array")


def _read_stored(path: Path, variable: str | None, ndim: tuple[int, ...], option: str, as_scene: bool) -> StoredArray:
    suffix = path.suffix.lower()
    if path.is_dir():
        return read_band_folder(path, as_scene)
    if suffix in paths.IMAGE_SUFFIXES:
        return read_image(path, as_scene)
    if suffix in paths.CONTAINER_SUFFIXES:
        return read_container(path, variable, ndim, option)
    if suffix in paths.TABLE_SUFFIXES:
        return read_table(path)
    if suffix == ".hdr":
        return envi.read_envi(path, None, as_scene)
    if header := paths.envi_header(path):
        return envi.read_envi(header, path, as_scene)
    known = " ".join(paths.SCENE_SUFFIXES + paths.TABLE_SUFFIXES)
    raise InputError(f"the suffix '{path.suffix}' is not a known format: save it as one of {known}")
