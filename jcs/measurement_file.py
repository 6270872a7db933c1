"""A measurement file: HDF5 with the dataset `y`, the whole operator, and what is known of the scene."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from jcs.errors import InputError
from jcs.io.atomic import atomic_output
from jcs.io.checks import check_size, check_values, reading
from jcs.io.paths import HDF5_SUFFIXES, PathLike
from jcs.io.versions import check_stamp, stamp
from jcs.measurement import Measurement, SceneInfo
from jcs.operators.base import Operator, operator_kinds


def save_measurement(path: PathLike, measurement: Measurement) -> None:
    with create(path, measurement.operator, measurement.source) as file:
        file["y"][...] = measurement.y


def load_measurement(path: PathLike) -> Measurement:
    operator, source = read_header(path)
    with reading(Path(path)), h5py.File(path) as file:
        return Measurement(_read(file["y"]), operator, source)


def check_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in HDF5_SUFFIXES:
        raise InputError(f"{path}: a measurement file is HDF5: end its name with .h5")


def is_measurement_file(path: Path) -> bool:
    """As opposed to a bare capture, which may be HDF5 too."""
    if path.suffix.lower() not in HDF5_SUFFIXES:
        return False
    with reading(path), h5py.File(path) as file:
        return "format_version" in file.attrs and str(file.attrs.get("format")).startswith("jcs-")


@contextlib.contextmanager
def create(path: PathLike, operator: Operator, source: SceneInfo) -> Iterator[h5py.File]:
    """A new file whose `y` is still to be filled in. It appears at `path` when the block ends well."""
    check_suffix(path)
    with atomic_output(path) as temporary, h5py.File(temporary, "w") as file:
        file.attrs.update(stamp("measurement") | {"source": json.dumps(dataclasses.asdict(source))})
        file.create_dataset("y", operator.reading_shape, np.float32)
        group, settings = file.create_group("operator"), {}
        for field in dataclasses.fields(operator):
            value = getattr(operator, field.name)
            if field.metadata.get("static"):
                settings[field.name] = value
            elif value is not None:
                group[field.name] = np.asarray(value)
        group.attrs.update(kind=operator.kind, settings=json.dumps(settings))
        yield file


def read_header(path: PathLike) -> tuple[Operator, SceneInfo]:
    """Everything but `y`, which may be too large to hold."""
    with reading(Path(path)), h5py.File(path) as file:
        check_stamp(dict(file.attrs), "measurement")
        group = file["operator"]
        if (kind := group.attrs["kind"]) not in operator_kinds:
            raise InputError(f"its operator, {kind}, is not part of jcs: pass the file that defines it as --plugin")
        arrays: dict[str, Any] = {name: _read(dataset) for name, dataset in group.items()}
        operator = operator_kinds[kind](**_from_json(group.attrs["settings"]), **arrays)
        if file["y"].shape != operator.reading_shape:
            raise InputError(f"its y is {file['y'].shape} but its operator gives {operator.reading_shape}")
        return operator, SceneInfo(**_from_json(file.attrs["source"]))


def _read(dataset: h5py.Dataset) -> np.ndarray:
    check_size(dataset.shape)
    array = np.asarray(dataset)
    check_values(array)
    return array


def _from_json(text: str) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in json.loads(text).items()}
