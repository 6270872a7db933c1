"""The portable path for accelerators: a parallel scan within each chunk, chunk after chunk."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jcs_kernels.scan import Coefficients, State, Tokens
from jcs_kernels.scan.chunks import join_chunks, split_chunks

# State values alive at once: enough to occupy an accelerator, and a bound on memory at any length.
CHUNK_VALUES = 2**22
# The gradient keeps one state a chunk, so very wide scans must not shrink the chunk to nothing.
MIN_STEPS = 16


def scan(u: Tokens, delta: Tokens, A: State, B: Coefficients, C: Coefficients, state: State) -> tuple[Tokens, State]:
    @jax.checkpoint
    def run_chunk(h: State, chunk: list[Array]) -> tuple[State, Tokens]:
        u, delta, B, C = (x.astype(A.dtype) for x in chunk)
        decay = jnp.exp(delta[..., None] * A[:, None])
        drive = (delta * u)[..., None] * B[:, :, None]
        decay, drive = lax.associative_scan(_compose, (decay, drive), axis=1)
        states = decay * h[:, None] + drive
        return states[:, -1], (states * C[:, :, None]).sum(-1)

    steps = max(MIN_STEPS, CHUNK_VALUES // state.size)
    state, y = lax.scan(run_chunk, state, [split_chunks(x, steps) for x in (u, delta, B, C)])
    return join_chunks(y, u.shape[1]), state


def _compose(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    """Two maps h -> decay * h + drive, one after the other, as one such map."""
    return first[0] * second[0], second[0] * first[1] + second[1]
