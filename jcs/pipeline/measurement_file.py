"""A measurement file: HDF5 with the dataset `y`, the whole operator, and what is known of the scene."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import jax
import numpy as np

import jcs.instruments  # noqa: F401, for the kinds of operator
from jcs.errors import InputError
from jcs.io.atomic import atomic_output
from jcs.io.checks import check_size, check_values, reading
from jcs.io.paths import HDF5_SUFFIXES, PathLike
from jcs.io.versions import check_stamp, stamp
from jcs.measurement import Measurement, SceneInfo
from jcs.operators.base import Operator, operator_kinds

# Stacks within stacks, which is far past real use; a link could otherwise lead round in a circle.
MAX_DEPTH = 8


def save_measurement(path: PathLike, measurement: Measurement) -> None:
    """Write a measurement file, which needs nothing else to be reconstructed.

    Args:
        path: An .h5 file, which is replaced if it exists.
        measurement: What to write.

    >>> import jcs
    >>> save_measurement("m.h5", jcs.simulate(np.zeros((32, 64))))
    """
    with create(path, measurement.operator, measurement.source) as file:
        _write(file, "y", jax.tree.map(np.float32, measurement.y))
        file.attrs["noise_known"] = measurement.noise_known


def load_measurement(path: PathLike) -> Measurement:
    """Read what `save_measurement` or `jcs simulate` wrote, in this release or an earlier one.

    Args:
        path: The .h5 file.

    >>> import jcs
    >>> save_measurement("m.h5", jcs.simulate(np.zeros((32, 64))))
    >>> load_measurement("m.h5").y.shape
    (1, 2, 1, 102)
    """
    operator, source = read_header(path)
    with reading(Path(path)), h5py.File(path) as file:
        return Measurement(_read(file["y"]), operator, source, bool(file.attrs.get("noise_known", True)))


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
    """A new file that still lacks `y`. It appears at `path` when the block ends well."""
    check_suffix(path)
    # With a chunk cache, HDF5 crashes on a full disk instead of reporting it.
    with atomic_output(path) as temporary, h5py.File(temporary, "w", rdcc_nbytes=0) as file:
        file.attrs.update(stamp("measurement") | {"source": json.dumps(dataclasses.asdict(source))})
        _write(file, "operator", operator)
        yield file


def read_header(path: PathLike) -> tuple[Operator, SceneInfo]:
    """Everything but `y`, which may be too large to hold."""
    with reading(Path(path)), h5py.File(path) as file:
        check_stamp(dict(file.attrs), "measurement")
        operator = _read(file["operator"])
        if isinstance(file["y"], h5py.Dataset) and file["y"].shape != operator.reading_shape:
            raise InputError(f"its y is {file['y'].shape} but its operator gives {operator.reading_shape}")
        return operator, SceneInfo(**_from_json(file.attrs["source"]))


def _write(parent: h5py.Group, name: str, value: Any) -> None:
    """An array is a dataset. An operator, a tuple, a list or a dict is a group."""
    if isinstance(value, Operator):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        settings = {f.name: fields.pop(f.name) for f in dataclasses.fields(value) if f.metadata.get("static")}
        attributes = {"kind": value.kind, "settings": json.dumps(settings)}
    elif isinstance(value, dict):
        fields, attributes = value, {"container": "dict"}
    elif isinstance(value, tuple | list):
        fields = {str(index): part for index, part in enumerate(value)}
        attributes = {"container": "list" if isinstance(value, list) else "tuple"}
    else:
        parent[name] = np.asarray(value)
        return
    group = parent.create_group(name)
    group.attrs.update(attributes)
    for key, part in fields.items():
        if part is not None:
            _write(group, key, part)


def _read(node: h5py.Dataset | h5py.Group, depth: int = 0) -> Any:
    if isinstance(node, h5py.Dataset):
        check_size(node.shape)
        array = np.asarray(node)
        is_variance = "variance" in node.name.split("/")
        check_values(np.where(np.isposinf(array), 0, array) if is_variance else array)
        if is_variance and array.min() < 0:
            raise InputError("its noise has a negative variance")
        return array
    if depth > MAX_DEPTH:
        raise InputError(f"its groups nest over {MAX_DEPTH} deep")
    parts = {name: _read(part, depth + 1) for name, part in node.items()}
    if (container := node.attrs.get("container")) == "dict":
        return parts
    if container is not None:
        return {"tuple": tuple, "list": list}[container](parts[str(index)] for index in range(len(parts)))
    if (kind := node.attrs["kind"]) not in operator_kinds:
        raise InputError(f"its operator, {kind}, is not part of jcs: pass the file that defines it as --plugin")
    fields = _from_json(node.attrs["settings"]) | parts
    is_version_1 = int(node.file.attrs["format_version"]) == 1
    return operator_kinds[kind](**(operator_kinds[kind].migrate(fields) if is_version_1 else fields))


def _from_json(text: str) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in json.loads(text).items()}
