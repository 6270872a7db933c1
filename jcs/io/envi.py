"""ENVI: a text header (.hdr) beside a file of raw values."""

import math
import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from jcs.errors import InputError, announce
from jcs.io.checks import check_size
from jcs.io.paths import ENVI_DATA_SUFFIXES, envi_data
from jcs.io.scene import Scene
from jcs.io.stored import StoredArray, marked

Header = dict[str, Any]

AXES_ON_DISK = {
    "bsq": ("bands", "lines", "samples"),
    "bil": ("lines", "bands", "samples"),
    "bip": ("lines", "samples", "bands"),
}
# Headers are read as ASCII, so the micro sign of any encoding is a question mark.
NANOMETRES_PER_UNIT = {r"nm|nano.*": 1, r"[u?]m|micro.*": 1e3, r"mm|milli.*": 1e6, r".ngstr.*": 0.1}


def read_envi(header_path: Path, data_path: Path | None, as_scene: bool) -> StoredArray:
    """The cube as (lines, samples, bands). Only a scene gets the header's gains, scale and bad bands."""
    header = _read_header(header_path)
    data_path = data_path or envi_data(header_path)
    if data_path is None:
        raise InputError(f"its data file is missing: put {header_path.stem}{ENVI_DATA_SUFFIXES[0]} beside it")
    cube = _read_data(data_path, header)
    return _calibrated(cube, header, header_path) if as_scene else StoredArray(cube)


def _read_header(path: Path) -> Header:
    from spectral.io import envi

    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    # spectral opens a header by name in the locale's encoding, so it gets an ASCII copy.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        copy = Path(folder, "copy.hdr")
        copy.write_text("\n".join(" ".join(line.split()) for line in lines).strip(), "ascii", errors="replace")
        header = envi.read_envi_header(str(copy))
    for key in ("lines", "samples", "bands", "data type", "interleave"):
        if key not in header:
            raise InputError(f"the ENVI header has no '{key}': add that line")
    for key, known in (("interleave", AXES_ON_DISK), ("data type", envi.envi_to_dtype), ("byte order", ("0", "1"))):
        if str(header.get(key, 0)).lower() not in known:
            raise InputError(f"the ENVI header has '{key} = {header[key]}': give one of {', '.join(known)}")
    for key in ("major frame offsets", "minor frame offsets", "file compression"):
        if _numbers(header, key).any():
            raise InputError(f"ENVI's '{key}' is not supported: save the cube again as plain BSQ, BIL or BIP")
    return header


def _numbers(header: Header, key: str) -> np.ndarray:
    """Empty if the header has no such line."""
    try:
        return np.array([float(text) for text in np.atleast_1d(header.get(key, [])) if text])
    except ValueError as error:
        raise InputError(f"the ENVI header's '{key}' is not numeric: correct that line") from error


def _read_data(path: Path, header: Header) -> np.ndarray:
    from spectral.io import envi

    axes = AXES_ON_DISK[header["interleave"].lower()]
    shape = [int(header[axis]) for axis in axes]
    check_size(shape)
    dtype = np.dtype(envi.envi_to_dtype[header["data type"]]).newbyteorder("<>"[int(header.get("byte order", 0))])
    offset = int(header.get("header offset", 0))
    needed, found = offset + math.prod(shape) * dtype.itemsize, path.stat().st_size
    if found != needed:
        raise InputError(
            f"{path.name} is {'truncated' if found < needed else 'too long'}, with {found} bytes where the header "
            f"describes {needed}: copy it again, or correct the lines, samples, bands, data type or header offset"
        )
    cube = np.fromfile(path, dtype, offset=offset).reshape(shape)
    return cube.transpose([axes.index(axis) for axis in AXES_ON_DISK["bip"]])


def _calibrated(cube: np.ndarray, header: Header, path: Path) -> StoredArray:
    keys = ("data gain values", "data offset values", "bbl", "wavelength")
    gains, offsets, good, centres = lists = [_numbers(header, key) for key in keys]
    for key, values in zip(keys, lists, strict=True):
        if len(values) not in (0, cube.shape[2]):
            raise InputError(f"the ENVI header's '{key}' has {len(values)} values: give {cube.shape[2]}, one per band")
    if not good.all():
        if not good.any():
            raise InputError("the ENVI header's 'bbl' marks every band as bad: correct or delete that line")
        announce(f"{path}: leaving out {np.sum(good == 0)} bad bands: delete the header's 'bbl' to keep them")
        cube = cube[..., good != 0]
        gains, offsets, centres = (values[good != 0] if values.size else values for values in (gains, offsets, centres))
    gaps = marked(cube, next(iter(_numbers(header, "data ignore value").tolist()), None))
    if gains.size or offsets.size:
        cube = cube.astype(np.float32)
        with np.errstate(over="ignore"):  # an ignore value may be the largest float
            cube *= gains if gains.size else 1
            cube += offsets if offsets.size else 0
    scale = next(iter(_numbers(header, "reflectance scale factor")), None)
    if scale is not None and not 0 < scale < math.inf:
        raise InputError(f"the ENVI header's 'reflectance scale factor' is {scale:g}: give a positive number")
    wavelengths = _in_nanometres(centres, header.get("wavelength units", ""), path) if centres.size else None
    return StoredArray(cube, band_axis=2, wavelengths=wavelengths, scale=scale, gaps=gaps)


def _in_nanometres(centres: np.ndarray, units: str, path: Path) -> tuple[float, ...] | None:
    units = "".join(units).strip("\"'<>").lower()
    if units in ("", "unknown", "unspecified"):
        units = "um" if centres.max() < 100 else "nm"
        if units == "um":
            announce(f"{path}: taking its wavelengths as micrometres: set the header's 'wavelength units' if not")
    for spelling, nanometres in NANOMETRES_PER_UNIT.items():
        if re.fullmatch(spelling, units):
            return tuple((centres * nanometres).tolist())
    if units != "index":
        announce(f"{path}: leaving out its wavelengths in '{units}': give them with 'wavelength units = nm'")
    return None


def write_envi(path: Path, scene: Scene) -> None:
    from spectral.io import envi

    cube = np.atleast_3d(scene.values)
    header: Header = dict(zip(AXES_ON_DISK["bip"], cube.shape, strict=True))
    header |= {"header offset": 0, "file type": "ENVI Standard", "interleave": "bip"}
    header |= {"data type": 4, "byte order": 0}  # little-endian float32
    if scene.wavelengths is not None:
        header |= {"wavelength units": "Nanometers", "wavelength": list(scene.wavelengths)}
    envi.write_envi_header(str(path), header)
    path.with_suffix(ENVI_DATA_SUFFIXES[0]).write_bytes(np.ascontiguousarray(cube, "<f4").data)
