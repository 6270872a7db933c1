"""Files of named arrays: MATLAB, NumPy and HDF5. Shapes come from headers, and only one array is loaded."""

import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from jcs.errors import InputError
from jcs.io.checks import check_size
from jcs.io.paths import HDF5_SUFFIXES
from jcs.io.scene import Scene
from jcs.io.stored import StoredArray

WAVELENGTH_NAMES = ("wavelengths", "wavelength", "wavelengths_nm", "wavelength_nm", "bands")
# ICVL's and ARAD's names for the cube, which may have its picture, `rgb`, beside it.
CUBE_NAMES = ("rad", "cube")
MATLAB_TYPES = {"double": "float64", "single": "float32", "logical": "bool", "sparse": "float64"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


@dataclass(frozen=True)
class Variable:
    """An array that has not been loaded yet."""

    shape: tuple[int, ...]
    loader: Callable[[], np.ndarray]

    @property
    def long_axes(self) -> int:
        """MATLAB has no scalars or vectors, so axes of length 1 do not count."""
        return sum(length != 1 for length in self.shape)

    def load(self) -> np.ndarray:
        check_size(self.shape)
        return self.loader()


def read_container(path: Path, variable: str | None, ndim: tuple[int, ...], option: str) -> StoredArray:
    """The named array, or else the only one with a number of axes in `ndim`."""
    with ExitStack() as open_files:
        variables = _list_variables(path, open_files)
        # The one array of a .npy has no name, so a name meant for other files is no mistake.
        name = "" if "" in variables else _choose(variables, variable, ndim, option)
        array = variables[name].load()
        band_axis = 2 if name == "img" and "bands_last" in variables else None
        return StoredArray(array, band_axis, _wavelengths(variables, array.shape), variable=name or None)


def _choose(variables: dict[str, Variable], name: str | None, ndim: tuple[int, ...], option: str) -> str:
    def listed(names: list[str]) -> str:
        shown = [f"{name} {variables[name].shape}" for name in names[:12]]
        return ", ".join(shown + ["..."] * (len(names) > 12))

    if not variables:
        raise InputError("it holds no numeric array: save a plain array, not a struct, cell or object")
    if name is not None:
        if name.lstrip("/") not in variables:
            raise InputError(f"it has no array '{name}': choose from {listed(list(variables))} with {option}")
        return name.lstrip("/")
    candidates = [name for name, found in variables.items() if found.long_axes in ndim] or list(variables)
    cubes = [name for name in candidates if name in CUBE_NAMES]
    if len(cubes) == 1 and {*candidates} <= {*cubes, "rgb"}:
        return cubes[0]
    if len(candidates) > 1:
        raise InputError(f"it holds several arrays, {listed(candidates)}: choose one with {option}")
    return candidates[0]


def _wavelengths(variables: dict[str, Variable], shape: tuple[int, ...]) -> tuple[float, ...] | None:
    """The file's list of wavelengths, if it has one that can belong to an array of this shape."""
    band_counts = shape if len(shape) > 2 else (1,)
    for name, found in variables.items():
        is_named = name.rpartition("/")[2].lower() in WAVELENGTH_NAMES
        if is_named and found.long_axes <= 1 and max(found.shape, default=1) in band_counts:
            centres = found.load().astype(float).ravel()
            if not name.lower().endswith("bands") or centres.min() >= 200 and centres.size > 1:  # or it numbers them
                return tuple(centres.tolist())
    return None


def _list_variables(path: Path, open_files: ExitStack) -> dict[str, Variable]:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        return {"": _numpy_variable(lambda: path.open("rb"))}
    if suffix == ".npz":
        archive = open_files.enter_context(zipfile.ZipFile(path))
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        return {name.removesuffix(".npy"): _numpy_variable(partial(archive.open, name)) for name in members}
    import h5py

    if suffix in HDF5_SUFFIXES or h5py.is_hdf5(path):  # MATLAB's v7.3 is HDF5
        return _hdf5_variables(open_files.enter_context(h5py.File(path, "r")))
    from scipy.io import whosmat

    return {
        name: Variable(shape, partial(_load_matlab, path, name, MATLAB_TYPES[matlab_class]))
        for name, shape, matlab_class in whosmat(str(path))
        if matlab_class in MATLAB_TYPES and not name.startswith("__")
    }


def _numpy_variable(open_file: Callable[[], IO[bytes]]) -> Variable:
    npy = np.lib.format
    with open_file() as file:
        is_first_version = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)

    def load() -> np.ndarray:
        if dtype.hasobject:
            raise InputError("it holds pickled objects, which could run code: save a plain numeric array")
        with open_file() as file:
            return npy.read_array(file, allow_pickle=False)

    return Variable(shape, load)


def _load_matlab(path: Path, name: str, dtype: str) -> np.ndarray:
    from scipy.io import loadmat

    array = loadmat(str(path), variable_names=[name], spmatrix=False)[name]
    if not isinstance(array, np.ndarray):
        array = array.toarray()  # sparse
    # MATLAB packs whole-numbered doubles into bytes, which must not be scaled like an 8-bit picture.
    return array if np.iscomplexobj(array) else array.astype(dtype, copy=False)


def _hdf5_variables(file: Any) -> dict[str, Variable]:
    import h5py

    variables = {}

    def add(name: str, node: Any) -> None:
        # MATLAB keeps the insides of cells under #refs#, and a sparse array's in a group.
        if name.startswith("#") or "MATLAB_sparse" in node.parent.attrs:
            return
        matlab_class = np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()
        if "MATLAB_sparse" in node.attrs:
            shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
            variables[name] = Variable(shape, partial(_load_sparse, node, shape, MATLAB_TYPES[matlab_class]))
        if not isinstance(node, h5py.Dataset) or node.shape is None or node.dtype.kind in "OSU":
            return
        if not matlab_class:
            variables[name] = Variable(node.shape, lambda: np.asarray(node))
        elif matlab_class in MATLAB_TYPES and "MATLAB_empty" not in node.attrs:
            # MATLAB is column-major, so its axes are stored in reverse.
            dtype = bool if matlab_class == "logical" else None
            variables[name] = Variable(node.shape[::-1], lambda: np.asarray(node[()], dtype).T)

    file.visititems(add)
    return variables


def _load_sparse(group: Any, shape: tuple[int, int], dtype: str) -> np.ndarray:
    """Compressed columns. An array of zeros has no `data` or `ir`."""
    array = np.zeros(shape, dtype)
    if "data" in group:
        columns = np.repeat(np.arange(shape[1]), np.diff(group["jc"]).astype(int))
        array[group["ir"][: len(columns)], columns] = group["data"][: len(columns)]
    return array


def write_container(path: Path, scene: Scene) -> None:
    """Write the float32 values as `img`, the name that the field's test cubes use."""
    arrays: dict[str, Any] = {"img": np.asarray(scene.values, np.float32)}
    if scene.wavelengths is not None:
        arrays["wavelengths"] = np.array(scene.wavelengths)
    elif scene.values.ndim == 3:
        arrays["bands_last"] = np.uint8(1)  # with no wavelengths to count, the shape alone may not tell
    write_arrays(path, arrays)


def write_arrays(path: Path, arrays: dict[str, Any]) -> None:
    """A .npy file gets only the first."""
    suffix = path.suffix.lower()
    # Given a name and not a file, NumPy and SciPy would add their suffix to an upper-case one.
    with path.open("w+b") as file:
        if suffix == ".npy":
            np.save(file, next(iter(arrays.values())))
        elif suffix == ".npz":
            np.savez(file, **arrays)
        elif suffix == ".mat":
            from scipy.io import savemat

            savemat(file, arrays)
        else:
            import h5py

            with h5py.File(file, "w") as hdf5:
                hdf5.update(arrays)
