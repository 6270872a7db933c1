"""Total variation over the last two axes, through its dual: a vector of bounded length at each pixel."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Planes = Float[Array, "batch planes height width"]
Flow = tuple[Planes, Planes]  # down and across


def ascend(flow: Flow, x: Planes, step: Array | float) -> Flow:
    """Move the flow along x's gradient, and shorten it to 1. All planes share their edges."""
    down = flow[0] + step * (jnp.concatenate([x[..., 1:, :], x[..., -1:, :]], -2) - x)
    across = flow[1] + step * (jnp.concatenate([x[..., 1:], x[..., -1:]], -1) - x)
    squared = down**2 + across**2
    # Written out, as XLA fuses additions better than reductions.
    squared = sum((squared[:, k, None] for k in range(1, x.shape[1])), squared[:, :1])
    shrink = jax.lax.rsqrt(jnp.maximum(squared, 1))
    return down * shrink, across * shrink


def divergence(flow: Flow) -> Planes:
    """The negative adjoint of the gradient."""
    down, across = flow
    above = jnp.pad(down[..., :-1, :], ((0, 0), (0, 0), (1, 0), (0, 0)))
    before = jnp.pad(across[..., :-1], ((0, 0), (0, 0), (0, 0), (1, 0)))
    return down - above + across - before
