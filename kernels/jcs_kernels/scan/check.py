"""Checking a back end against the reference on the device at hand."""

import functools

import jax
import numpy as np
from jax.typing import ArrayLike

from jcs_kernels.scan.api import selective_scan

TOLERANCE = 1e-3


def example_inputs(shape: tuple[int, ...], seed: int = 0) -> tuple[np.ndarray, ...]:
    """u, delta, A, B, C and D for (batch, length, channels, state), on the scales of a fresh Mamba layer."""
    batch, length, channels, state = shape
    rng = np.random.default_rng(seed)
    u, B, C = (rng.standard_normal((batch, length, width), np.float32) for width in (channels, state, state))
    delta = np.exp(rng.uniform(np.log(1e-3), np.log(0.1), u.shape)).astype(np.float32)
    A = -np.tile(np.arange(1, state + 1, dtype=np.float32), (channels, 1))
    return u, delta, A, B, C, np.ones(channels, np.float32)


def scan_errors(implementation: str, inputs: tuple[ArrayLike, ...]) -> tuple[float, float]:
    """The relative L2 error of the output, and the largest one among the gradients."""

    @jax.jit(static_argnums=0)
    def run(name: str, *inputs: jax.Array) -> tuple[jax.Array, ...]:
        y, pull_back = jax.vjp(functools.partial(selective_scan, implementation=name), *inputs)
        return y, *pull_back(inputs[0])

    pairs = zip(run(implementation, *inputs), run("reference", *inputs), strict=True)
    errors = [np.linalg.norm(np.subtract(a, b, dtype=float)) / np.linalg.norm(np.asarray(b, float)) for a, b in pairs]
    return float(errors[0]), float(np.max(errors[1:]))
