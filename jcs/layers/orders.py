"""Reading a grid as sequences, and putting the results back."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

ScanOrders = Literal["rows", "two-way", "diagonal"]


def scan_orders(height: int, width: int, kind: ScanOrders) -> Int[np.ndarray, "directions tokens"]:
    """For each direction, the grid's positions in the order they are visited.

    rows: row by row. two-way: rows, columns and both reversed, as in VMamba.
    diagonal: rows, columns, diagonals and anti-diagonals, as in SSM-Net.
    """
    row, column = np.divmod(np.arange(height * width), width)
    keys = {
        "rows": [row],
        "two-way": [row, column, -(row * width + column), -(column * height + row)],
        "diagonal": [row, column, column - row, column + row],
    }[kind]
    return np.argsort(keys, axis=1, kind="stable").astype(np.int32)


def to_sequences(
    grid: Float[Array, "batch height width channels"], kind: ScanOrders
) -> Float[Array, "directions batch tokens channels"]:
    batch, height, width, channels = grid.shape
    tokens = grid.reshape(batch, -1, channels)
    return tokens[None] if kind == "rows" else _spread(tokens, (height, width, kind))


def sum_on_grid(
    sequences: Float[Array, "directions batch tokens channels"], height: int, width: int, kind: ScanOrders
) -> Float[Array, "batch height width channels"]:
    tokens = sequences[0] if kind == "rows" else _gather(sequences, (height, width, kind))
    return tokens.reshape(-1, height, width, tokens.shape[-1])


# Each of these two is the other's transpose. Saying so spares autodiff's slow scatters.
@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _spread(tokens: Array, layout: tuple) -> Array:
    return jnp.stack([jnp.take(tokens, order, 1, mode="clip") for order in scan_orders(*layout)])


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _gather(sequences: Array, layout: tuple) -> Array:
    places = np.argsort(scan_orders(*layout), axis=1).astype(np.int32)
    parts = [jnp.take(sequence, place, 1, mode="clip") for sequence, place in zip(sequences, places, strict=True)]
    return sum(parts[1:], parts[0])


_spread.defvjp(lambda x, layout: (_spread(x, layout), None), lambda layout, _, d: (_gather(d, layout),))
_gather.defvjp(lambda x, layout: (_gather(x, layout), None), lambda layout, _, d: (_spread(d, layout),))
