"""Models by name, from a model file or from a run folder; and back to a file."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jcs.config import from_dict
from jcs.errors import InputError
from jcs.instruments import BlockCamera
from jcs.io.model_file import read_model_file, write_model_file
from jcs.io.run_folder import RunFolder
from jcs.layers.basic import Placeholders
from jcs.models.base import Model
from jcs.models.classical import FISTA, FISTAConfig, GapTV, GapTVConfig
from jcs.models.tv import TV, TVConfig

WEIGHTS_FOLDER = Path(__file__).parents[1] / "weights"
# Best first.
SHIPPED = {
    "ssmnet-fast": "block sensing at any rate, clean or noisy",
    "ssmnet": "block sensing at rate 0.1, the paper's network",
    "mijun-fast": "CASSI with any mask, for 28 bands at step 2",
}
SOLVERS = {"tv": TV(TVConfig()), "fista": FISTA(FISTAConfig()), "gap-tv": GapTV(GapTVConfig())}


def load(model: str | Path | Model) -> Model:
    """Load a shipped model or a classical solver by name, a model file, or a run folder's best weights."""
    if isinstance(model, Model):
        return model
    if model in SOLVERS:
        return SOLVERS[str(model)]
    if model in SHIPPED:
        return jax.tree.map(lambda weight: weight, _shipped(str(model)))  # a copy, which the caller may change
    path = Path(model)
    if path.is_dir():
        run = RunFolder(path)
        config, checkpoint = run.read_config(), run.restore("best") or run.restore("latest")
        if checkpoint is None:
            raise InputError(f"{path}: this run has no checkpoint yet")
        return _assemble(config, checkpoint["weights"])
    if not path.exists():
        raise InputError(
            f"{model}: no such model: give a file, a run folder or one of {', '.join([*SHIPPED, *SOLVERS])}"
        )
    return _assemble(*read_model_file(path))


def save(model: Model, path: str | Path, *, half: bool = False) -> None:
    """Write a model file. `half` about halves it: kernels become float16, and a nested matrix gets 8 bits."""
    if model.instrument is None:
        raise InputError(f"{model.config.kind} has no weights to save")
    config = {"model": model.config.to_dict(), "instrument": model.instrument.config.to_dict()}
    weights = model.weights()
    if half:
        weights = {name: w.astype(np.float16) if name.endswith("kernel") else w for name, w in weights.items()}
        camera = model.instrument
        if isinstance(camera, BlockCamera) and camera.is_nested and (pattern := camera.stored_pattern) is not None:
            # No scale is kept, as its rows are normalised before use.
            weights["instrument.pattern"] = np.rint(127 * pattern / np.abs(pattern).max(1)[:, None]).astype(np.int8)
    write_model_file(path, config, weights)


@functools.cache
def _shipped(name: str) -> Model:
    return _assemble(*read_model_file(WEIGHTS_FOLDER / f"{name}.safetensors"))


def _assemble(config: dict[str, Any], weights: Mapping[str, np.ndarray]) -> Model:
    for name, value in weights.items():
        if not np.isfinite(value).all():
            raise InputError(f"the model's {name} holds NaN or infinite values: export it again")
    if (pattern := weights.get("instrument.pattern")) is not None and pattern.dtype == np.int8:
        pattern = pattern / np.linalg.norm(pattern, axis=1, keepdims=True)  # the scale that training expects
        weights = {**weights, "instrument.pattern": pattern}
    instrument = from_dict(config["instrument"]).build(pattern)
    model = from_dict(config["model"]).build(instrument, Placeholders(0))
    model = model.with_weights({name: value.astype(np.float32) for name, value in weights.items()})
    model.eval()
    return jax.device_put(model)
