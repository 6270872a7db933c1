"""A run folder while training owns it: one run at a time, one config, and state that resumes exactly."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

from jcs.config import from_dict
from jcs.data.sources import has_splits
from jcs.errors import InputError
from jcs.io.run_folder import Checkpoint, RunFolder
from jcs.models import Model
from jcs.models.loading import with_current_names
from jcs.training.experiment import Experiment
from jcs.training.step import TrainState

# These may change when a run is resumed: they say how long it goes on, or how it fits the machine.
FREE_FIELDS = ("steps", "minutes", "microbatch", "validate_every", "save_every", "lighter_config")


@contextlib.contextmanager
def claim(workdir: str | Path, experiment: Experiment) -> Iterator[RunFolder]:
    """Lock the folder, and refuse one that holds anything but a run of this experiment."""
    run = RunFolder(workdir)
    with contextlib.ExitStack() as held:
        if jax.process_index() == 0:
            if not run.config_file.exists() and any(run.path.glob("[!.]*")):
                raise InputError(f"{workdir}: this folder holds other files: choose a new --workdir")
            try:
                run.path.mkdir(parents=True, exist_ok=True)
                held.enter_context(filelock.FileLock(run.path / ".lock", blocking=False))
            except filelock.Timeout as error:
                raise InputError(f"{workdir}: another run is training here: choose a new --workdir") from error
            except OSError as error:
                raise InputError(
                    f"{workdir}: cannot write here ({error.strerror}): choose another --workdir"
                ) from error
            if run.config_file.exists():
                # Through the config classes, so that fields added since then take their defaults.
                stored, wanted = _identity(from_dict(run.read_config())), _identity(experiment)
                if field := next((field for field in wanted if stored.get(field) != wanted[field]), None):
                    raise InputError(
                        f"{workdir} belongs to another config ({field} is {stored.get(field)} there and "
                        f"{wanted[field]} here): choose a new --workdir"
                    )
            run.write_config(experiment.to_dict())
        yield run


def to_checkpoint(state: TrainState, seconds: float) -> Checkpoint:
    """Plain named arrays, which any number of devices can resume from."""
    rest = _named_leaves(state._replace(buffers={}, averaged={}))
    return {"weights": state.weights(), "training": rest | {"seconds": np.array(seconds)}}


def from_checkpoint(checkpoint: Checkpoint, like: TrainState, model: Model) -> tuple[TrainState, float]:
    """Weights that the model has gained since, and their moments, start as they are in `like`."""
    weights, training = (with_current_names(checkpoint[part], model.config) for part in ("weights", "training"))
    weights, rest = model.with_stored_weights(weights).weights() | weights, like._replace(buffers={}, averaged={})
    leaves = [training.get(name, start) for name, start in _named_leaves(rest).items()]
    state = jax.tree.unflatten(jax.tree.structure(rest), leaves)
    buffers, averaged = ({name: weights[name] for name in part} for part in (like.buffers, like.averaged))
    return state._replace(buffers=buffers, averaged=averaged), float(training["seconds"])


def _named_leaves(tree: Any) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator=":"): np.asarray(leaf) for path, leaf in leaves}


def _identity(experiment: Experiment) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in json.loads(json.dumps(experiment.to_dict())).items():
        if isinstance(value, dict):
            fields |= {f"{name}.{inner}": inner_value for inner, inner_value in value.items()}
        elif name in ("data", "extra_data", "val") and value and not has_splits(value):
            fields[name] = str(Path(value).resolve())
        elif name not in FREE_FIELDS:
            fields[name] = value
    return fields
