"""The one loop behind every solver and network: extrapolate, fit the measurement, apply a prior."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float


class Iterate(NamedTuple):
    """What a stage starts from."""

    extrapolated: Array
    current: Array
    memory: Any  # whatever the last stage's prior left for this one


def unfold(
    start: Array,
    fit: Callable[[Any, Iterate], Any],
    prior: Callable[[Any, Any, Any], tuple[Array, Any]],
    momentum: Float[np.ndarray, " stages"],
    stages: Any = None,
    memory: Any = None,
    rematerialise: bool = False,
) -> Array:
    """Run one stage for each entry of `momentum`, as a `lax.scan`, so compile time ignores their number:

        extrapolated = x + momentum * (x - previous x)
        fitted = fit(stage, Iterate(extrapolated, x, memory))
        x, memory = prior(stage, fitted, memory)

    `stages` holds what differs between stages along a leading axis: arrays, or a module from `stack`.
    With `rematerialise`, a gradient keeps only each stage's input and computes the rest again.
    """
    structure, weights = nnx.split(stages) if isinstance(stages, nnx.Module) else (None, stages)

    def run_stage(carry: tuple, inputs: tuple) -> tuple[tuple, Any]:
        x, previous, memory = carry
        beta, stage = inputs
        if structure is not None:
            stage = nnx.merge(structure, stage, copy=True)
        fitted = fit(stage, Iterate(x + beta * (x - previous), x, memory))
        following, memory = prior(stage, fitted, memory)
        return (following, x, memory), None if structure is None else _statistics_in_training(stage)

    body = jax.checkpoint(run_stage, prevent_cse=False) if rematerialise else run_stage
    (x, _, _), statistics = jax.lax.scan(body, (start, start, memory), (np.float32(momentum), weights))
    if statistics:
        nnx.update(stages, statistics)
    return x


def fista_momentum(stages: int) -> Float[np.ndarray, " stages"]:
    """(t_k - 1) / t_{k+1}, where t_1 = 1 and t_{k+1} = (1 + √(1 + 4 t_k²)) / 2."""
    t = [1.0]
    for _ in range(stages):
        t.append((1 + (1 + 4 * t[-1] ** 2) ** 0.5) / 2)
    return (np.array(t[:-1]) - 1) / t[1:]


def stack(stages: Sequence[nnx.Module]) -> Any:
    """Modules of one structure as a single module whose weights have a leading stage axis."""
    return jax.tree.map(lambda *weights: np.stack(weights), *stages)


def _statistics_in_training(stage: nnx.Module) -> nnx.State | None:
    norms = (module for _, module in nnx.iter_modules(stage) if isinstance(module, nnx.BatchNorm))
    return nnx.state(stage, nnx.BatchStat) if any(not norm.use_running_average for norm in norms) else None
