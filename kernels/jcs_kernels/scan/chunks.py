"""Cutting sequences into equal chunks."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def even_parts(length: int, most: int) -> tuple[int, int]:
    """The fewest equal parts, of at most `most`, that cover a length: their number and their size."""
    count = -(-length // most)
    return count, -(-length // count)


def pad_length(x: Float[Array, "batch length width"], length: int) -> Float[Array, "batch padded width"]:
    """Zeros fill the end: Δ = 0 leaves a state as it is."""
    return jnp.pad(x, ((0, 0), (0, length - x.shape[1]), (0, 0)))


def split_chunks(x: Float[Array, "batch length width"], most: int) -> Float[Array, "chunks batch steps width"]:
    """Cut into the fewest chunks of at most `most` steps."""
    batch, length, width = x.shape
    chunks, steps = even_parts(length, most)
    return pad_length(x, chunks * steps).reshape(batch, chunks, steps, width).swapaxes(0, 1)


def join_chunks(x: Float[Array, "chunks batch steps width"], length: int) -> Float[Array, "batch length width"]:
    _, batch, _, width = x.shape
    return x.swapaxes(0, 1).reshape(batch, -1, width)[:, :length]
