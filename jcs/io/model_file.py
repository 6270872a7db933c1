"""A model file: safetensors, with the configs and a format version as metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from jcs.io.atomic import atomic_output
from jcs.io.checks import reading
from jcs.io.versions import check_stamp, stamp


def write_model_file(path: str | Path, config: dict[str, Any], weights: Mapping[str, Any]) -> None:
    metadata = {name: str(value) for name, value in stamp("model").items()} | {"config": json.dumps(config)}
    content = safetensors.numpy.save({name: np.array(value, order="C") for name, value in weights.items()}, metadata)
    with atomic_output(path) as temporary:
        temporary.write_bytes(content)


def read_model_file(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with reading(path), safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        check_stamp(metadata, "model")
        return json.loads(metadata["config"]), safetensors.numpy.load_file(path)
