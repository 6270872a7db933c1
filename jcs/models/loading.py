"""Models by name, from a model file or from a run folder; and back to a file."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jcs.config import from_dict
from jcs.errors import InputError
from jcs.io.model_file import read_model_file, write_model_file
from jcs.io.run_folder import RunFolder
from jcs.layers.basic import Placeholders, is_kernel
from jcs.models.base import Model, ModelConfig
from jcs.models.solvers.fista import FISTA, FISTAConfig
from jcs.models.solvers.gap_tv import GapTV, GapTVConfig
from jcs.models.solvers.tv import TV, TVConfig

WEIGHTS_FOLDER = Path(__file__).parents[1] / "weights"
SHIPPED = {
    "ssmnet-fast": "block sensing at any rate, clean or noisy",
    "ssmnet": "block sensing at rate 0.1, the paper's network",
    "ssmnet-any": "any matrix or linear operator on images, such as a single-pixel camera",
    "mijun-fast": "CASSI with any mask and any disperser, from 8 bands up",
    "mijun": "CASSI with 28 bands at step 2, a small copy of the paper's network",
}
SOLVERS = {"tv": TV(TVConfig()), "fista": FISTA(FISTAConfig()), "gap-tv": GapTV(GapTVConfig())}


def load(model: str | Path | Model) -> Model:
    """A model, ready to call as `model(y, operator)`.

    Args:
        model: The name of a shipped network or a classical solver, a model file, or a run folder, whose best
            weights are taken.

    >>> load("ssmnet-fast").config.stages
    5
    """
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
    """Write a model file.

    Args:
        model: A network.
        path: A .safetensors file, which is replaced if it exists.
        half: About halve the file: kernels become float16, and a matrix learned for all rates gets 8 bits.

    >>> save(load("mijun-fast"), "copy.safetensors", half=True)
    """
    if model.instrument is None:
        raise InputError(f"{model.config.kind} has no weights to save")
    config = {"model": model.config.to_dict(), "instrument": model.instrument.config.to_dict()}
    weights = model.weights()
    if half:
        weights = {name: w.astype(np.float16) if is_kernel(name) else w for name, w in weights.items()}
        if (pattern := model.instrument.compact_pattern) is not None:
            weights["instrument.pattern"] = pattern
    write_model_file(path, config, weights)


def with_current_names(stored: Mapping[str, np.ndarray], config: ModelConfig) -> dict[str, np.ndarray]:
    """Arrays from a file of any version, whose names end in a weight's."""

    def rename(last_part: re.Match) -> str:
        return config.renamed_weights.get(last_part[0], last_part[0])

    return {re.sub(r"\w+$", rename, name): value for name, value in stored.items()}


@functools.cache
def _shipped(name: str) -> Model:
    return _assemble(*read_model_file(WEIGHTS_FOLDER / f"{name}.safetensors"))


def _assemble(config: dict[str, Any], weights: Mapping[str, np.ndarray]) -> Model:
    for name, value in weights.items():
        if not np.isfinite(value).all():
            raise InputError(f"the model's {name} holds NaN or infinite values: export it again")
    instrument = from_dict(config["instrument"]).build(weights.get("instrument.pattern"))
    model = from_dict(config["model"]).build(instrument, Placeholders(0))
    weights = with_current_names(weights, model.config)
    model = model.with_stored_weights({name: value.astype(np.float32) for name, value in weights.items()})
    model.eval()
    return jax.device_put(model)
