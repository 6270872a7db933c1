"""Cutting sequences into equal chunks."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def split_chunks(x: Float[Array, "batch length width"], most: int) -> Float[Array, "chunks batch steps width"]:
    """Cut into the fewest chunks of at most `most` steps. Zeros fill the last: Δ = 0 leaves a state as it is."""
    batch, length, width = x.shape
    chunks = -(-length // most)
    steps = -(-length // chunks)
    padded = jnp.pad(x, ((0, 0), (0, chunks * steps - length), (0, 0)))
    return padded.reshape(batch, chunks, steps, width).swapaxes(0, 1)


def join_chunks(x: Float[Array, "chunks batch steps width"], length: int) -> Float[Array, "batch length width"]:
    _, batch, _, width = x.shape
    return x.swapaxes(0, 1).reshape(batch, -1, width)[:, :length]
