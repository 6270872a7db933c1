"""Arithmetic on a batch of readings, which may be one array or a pytree of them. Each signal stands alone."""

import functools
import math
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Signals = Float[Array, "batch height width channels"]
# Every array has a leading batch axis.
Readings = Any
PerSignal = Float[Array, " batch"]


def array_module(*trees: Any) -> ModuleType:
    """NumPy unless JAX arrays are involved. Outside jit, JAX would compile each step for each new shape."""
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(trees)) else np


def batch_size(y: Readings) -> int:
    return len(jax.tree.leaves(y)[0])


def per_signal(value: Any, like: Any) -> Any:
    """A number, or one number per signal, shaped to broadcast against `like`."""
    return array_module(value).reshape(value, (-1,) + (1,) * (like.ndim - 1))


def total(y: Readings) -> PerSignal:
    sums = [leaf.reshape(len(leaf), -1).sum(1) for leaf in jax.tree.leaves(y)]
    return sum(sums[1:], sums[0])


def count(y: Readings) -> int:
    """How many readings each signal has."""
    return sum(math.prod(leaf.shape[1:]) for leaf in jax.tree.leaves(y))


def dot(a: Readings, b: Readings) -> PerSignal:
    return total(multiply(a, b))


def multiply(a: Readings, b: Readings) -> Readings:
    return jax.tree.map(lambda p, q: p * q, a, b)


def add(a: Readings, b: Readings) -> Readings:
    return jax.tree.map(lambda p, q: p + q, a, b)


def subtract(a: Readings, b: Readings) -> Readings:
    return jax.tree.map(lambda p, q: p - q, a, b)


def scale(y: Readings, factor: PerSignal | float) -> Readings:
    return jax.tree.map(lambda leaf: per_signal(factor, leaf) * leaf, y)


def as_batch(y: Any) -> Readings:
    """One signal's readings as a batch of one."""
    return jax.tree.map(lambda leaf: np.asarray(leaf, np.float32)[None], y)


def first(y: Readings) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[0], y)


def spread(value: Any, y: Readings) -> Readings:
    """A pytree like y, from one that gives a single value for a whole branch of it."""
    return jax.tree.map(lambda leaf, branch: jax.tree.map(lambda _: leaf, branch), value, y)


def signs(like: Readings) -> Readings:
    """A fixed pattern of ±1, the same for every signal, to probe a linear map with."""
    return jax.tree.map(lambda leaf: _signs(leaf.shape[1:]), like)


@functools.lru_cache(4)
def _signs(shape: tuple[int, ...]) -> np.ndarray:
    return np.float32(2 * np.random.default_rng(0).integers(0, 2, (1, *shape), np.int8) - 1)  # type: ignore[return-value]


def safe_divide(numerator: Any, denominator: Any) -> Any:
    """Where no light gets through the denominator is zero, and so is whatever multiplies the result."""
    return numerator / array_module(denominator).where(denominator == 0, 1, denominator)
