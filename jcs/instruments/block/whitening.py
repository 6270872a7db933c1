"""Orthonormal rows for a matrix that is too large for an SVD."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcs.operators import readings
from jcs.operators.base import einsum

# From about this many entries, an SVD takes seconds.
LARGE_MATRIX = 2**21


def whitened(y: Float[Any, "*batch rows"], matrix: Float[Any, "rows pixels"]) -> tuple[Array, Array, Array]:
    """L⁻¹y and L⁻¹Φ, where LLᵀ = ΦΦᵀ, and how many times that multiplies the noise's variance on average."""
    gram = einsum("mn,kn->mk", matrix, matrix)
    ridge = 1e-6 * jnp.abs(gram).sum(1).max()  # just above rounding, so that repeated rows come out as zeros
    factor = jnp.linalg.cholesky(gram + ridge * jnp.eye(len(gram)))
    whiten = jax.scipy.linalg.solve_triangular(factor, jnp.eye(len(gram)), lower=True)
    rows = einsum("km,mn->kn", whiten, matrix)
    noise = einsum("km,bm,kn->bn", whiten, readings.signs(gram[:1]), rows)
    return einsum("...m,km->...k", y, whiten), rows, (noise**2).sum() / (rows**2).sum()
