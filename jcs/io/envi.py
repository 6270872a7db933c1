"""ENVI: a text header (.hdr) beside a file of raw values."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from jcs.errors import InputError
from jcs.io.checks import check_size
from jcs.io.scene import Scene
from jcs.io.stored import StoredArray

# The one we write comes first, so that an older file beside it is never read in its place.
DATA_SUFFIXES = (".img", "", ".raw", ".dat", ".bin", ".bsq", ".bil", ".bip")
AXES_ON_DISK = {
    "bsq": ("bands", "lines", "samples"),
    "bil": ("lines", "bands", "samples"),
    "bip": ("lines", "samples", "bands"),
}
NANOMETRES_PER_UNIT = {"nm": 1, "nanometers": 1, "um": 1000, "micrometers": 1000, "microns": 1000}


def find_data(header: Path) -> Path | None:
    return _first_file([header.with_name(header.stem + suffix) for suffix in DATA_SUFFIXES])


def find_header(data: Path) -> Path | None:
    if data.suffix.lower() not in DATA_SUFFIXES or not data.is_file():
        return None
    return _first_file([data.with_name(data.name + ".hdr"), data.with_suffix(".hdr")])


def written_data(header: Path) -> Path:
    """Where `write_envi` puts the values."""
    return header.with_suffix(DATA_SUFFIXES[0])


def _first_file(paths: list[Path]) -> Path | None:
    spellings = (option for path in paths for option in (path, path.with_suffix(path.suffix.upper())))
    return next((path for path in spellings if path.is_file()), None)


def read_envi(header_path: Path, data_path: Path | None = None) -> StoredArray:
    """The cube as (lines, samples, bands), whatever its interleave and byte order."""
    from spectral.io import envi

    with warnings.catch_warnings(action="ignore"):  # it warns of keys that are not in lower case
        header = envi.read_envi_header(str(header_path))
    for key in ("lines", "samples", "bands", "data type", "interleave"):
        if key not in header:
            raise InputError(f"the ENVI header has no '{key}': add that line")
    axes = AXES_ON_DISK[header["interleave"].lower()]
    shape = [int(header[axis]) for axis in axes]
    check_size(shape)
    byte_order = ">" if int(header.get("byte order", 0)) else "<"
    dtype = np.dtype(envi.envi_to_dtype[header["data type"]]).newbyteorder(byte_order)
    offset = int(header.get("header offset", 0))

    data_path = data_path or find_data(header_path)
    if data_path is None:
        raise InputError(f"its data file is missing: put {written_data(header_path).name} beside it")
    needed, found = offset + math.prod(shape) * dtype.itemsize, data_path.stat().st_size
    if found < needed:
        raise InputError(f"{data_path.name} is truncated, with {found} of {needed} bytes: copy it again")
    cube = np.fromfile(data_path, dtype, count=math.prod(shape), offset=offset).reshape(shape)
    cube = cube.transpose([axes.index(axis) for axis in AXES_ON_DISK["bip"]])
    return StoredArray(cube, band_axis=2, wavelengths=_wavelengths_nm(header))


def _wavelengths_nm(header: dict[str, Any]) -> tuple[float, ...] | None:
    wavelengths = [float(text) for text in header.get("wavelength", []) if text]
    units = header.get("wavelength units", "unknown").lower()
    if wavelengths and units == "unknown":
        units = "um" if max(wavelengths) < 100 else "nm"
    if not wavelengths or units not in NANOMETRES_PER_UNIT:
        return None  # band indices, wavenumbers or frequencies
    return tuple(wavelength * NANOMETRES_PER_UNIT[units] for wavelength in wavelengths)


def write_envi(path: Path, scene: Scene) -> None:
    from spectral.io import envi

    cube = np.atleast_3d(scene.values)
    header: dict[str, Any] = dict(zip(AXES_ON_DISK["bip"], cube.shape, strict=True))
    header |= {"header offset": 0, "file type": "ENVI Standard", "interleave": "bip"}
    header |= {"data type": 4, "byte order": 0}  # little-endian float32
    if scene.wavelengths is not None:
        header |= {"wavelength units": "Nanometers", "wavelength": list(scene.wavelengths)}
    envi.write_envi_header(str(path), header)
    cube.astype("<f4", copy=False).tofile(written_data(path))
