"""The optimiser and its learning-rate schedule."""

import math
from collections.abc import Collection
from typing import Any, Literal

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from jcs.config import Config
from jcs.layers.basic import is_kernel


class Optimiser(Config, kind="optimiser"):
    method: Literal["adam", "muon"] = "adam"
    """Muon takes the layers' kernels and leaves the other weights to Adam."""
    learning_rate: float = 1e-3
    schedule: Literal["steps", "cosine", "linear", "constant"] = "cosine"
    """How the rate falls. steps: to a tenth at half of the run, and again at three quarters."""
    warmup: float = 0.0
    """The fraction of the run over which the rate rises from zero."""
    clip_norm: float | None = None
    weight_decay: float = 0.0
    """Applies to the layers' kernels."""
    sensing_factor: float = 1.0
    """Scales the learning rate of a learned matrix and its linear decoder."""

    def __post_init__(self) -> None:
        self.require_positive("learning_rate", "clip_norm")
        self.require(0 <= self.warmup < 1, "warmup", "from 0 to under 1")

    def rate_at(self, progress: float) -> float:
        """The learning rate when this fraction of the run is done."""
        decay = {
            "steps": 0.1 ** ((progress >= 0.5) + (progress >= 0.75)),
            "cosine": 0.5 + 0.5 * math.cos(math.pi * progress),
            "linear": 1 - progress,
            "constant": 1.0,
        }[self.schedule]
        rise = min(1, (progress + 0.01 * self.warmup) / self.warmup) if self.warmup else 1
        return self.learning_rate * decay * rise

    def build(self, sensing: Collection[str] = ()) -> optax.GradientTransformation:
        """Gives the step for a learning rate of 1. `sensing` names the weights that `sensing_factor` is for."""
        kernels = optax.scale_by_adam() if self.method == "adam" else _muon()
        groups = {
            "kernel": optax.chain(kernels, optax.add_decayed_weights(self.weight_decay)),
            "thin": optax.scale_by_adam(),
            "sensing": optax.chain(optax.scale_by_adam(), optax.scale(self.sensing_factor)),
        }
        clip = optax.identity() if self.clip_norm is None else _clipping(self.clip_norm)
        return optax.chain(clip, optax.partition(groups, lambda tree: _group_names(tree, sensing)), optax.scale(-1))


def global_norm(tree: Any) -> Array:
    """Of one long vector. XLA copies a sum of many sums into each of its users, which takes gigabytes to compile."""
    return jnp.linalg.norm(jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)]))


def _clipping(most: float) -> optax.GradientTransformation:
    return optax.stateless(lambda updates, _: optax.tree.scale(most / jnp.maximum(global_norm(updates), most), updates))


def _group_names(parameters: dict[str, Any], sensing: Collection[str]) -> dict[str, str]:
    def group(name: str, shape: tuple[int, ...]) -> str:
        if name in sensing:
            return "sensing"
        return "kernel" if is_kernel(name) and min(shape[-2:]) > 1 else "thin"

    return {name: group(name, value.shape) for name, value in parameters.items()}


def _muon() -> optax.GradientTransformation:
    """Orthogonalised momentum, scaled to the size of Adam's steps so that one learning rate serves both."""

    def matrix_axes(kernels: Any) -> Any:
        return jax.tree.map(lambda k: optax.contrib.MuonDimensionNumbers(k.ndim - 2, k.ndim - 1), kernels)

    def match_adam(updates: Any, _: Any) -> Any:
        return jax.tree.map(lambda u: 0.2 * math.sqrt(max(u.shape[-2:])) * u, updates)

    return optax.chain(optax.contrib.scale_by_muon(weight_dimension_numbers=matrix_axes), optax.stateless(match_adam))
