"""Reading a grid as sequences, and putting the results back."""

import functools
from collections.abc import Callable
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

ScanOrders = Literal["rows", "two-way", "diagonal"]
Tokens = Float[Array, "batch tokens channels"]
Order = Int[Array | np.ndarray, " tokens"]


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
    if kind == "rows":
        return tokens[None]
    return jnp.stack([_permute(tokens, *way) for way in zip(*_orders_and_places(height, width, kind), strict=True)])


def sum_on_grid(
    sequences: Float[Array, "directions batch tokens channels"], height: int, width: int, kind: ScanOrders
) -> Float[Array, "batch height width channels"]:
    orders, places = _orders_and_places(height, width, kind)
    parts = list(sequences if kind == "rows" else map(_permute, sequences, places, orders))
    return sum(parts[1:], parts[0]).reshape(-1, height, width, sequences.shape[-1])


def mean_over_orders(
    layer: Callable[[Tokens], Tokens], grid: Float[Array, "batch height width channels"], kind: ScanOrders
) -> Float[Array, "batch height width channels"]:
    """Run a layer, which keeps its input's shape and type, along each direction; average its results on the grid."""
    batch, height, width, channels = grid.shape
    orders, places = _orders_and_places(height, width, kind)
    if jax.default_backend() != "cpu":
        sequences = to_sequences(grid, kind)
        results = layer(sequences.reshape(-1, height * width, channels)).reshape(sequences.shape)
        return sum_on_grid(results, height, width, kind) / len(orders)

    # A CPU waits for memory, so it takes one direction at a time, and computes it again for the gradient.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def add_direction(total: Tokens, direction: tuple[Order, Order]) -> tuple[Tokens, None]:
        order, place = direction
        return total + _permute(layer(_permute(tokens, order, place)), place, order), None

    tokens = grid.reshape(batch, -1, channels)
    return jax.lax.scan(add_direction, jnp.zeros_like(tokens), (orders, places))[0].reshape(grid.shape) / len(orders)


def _orders_and_places(height: int, width: int, kind: ScanOrders) -> tuple[np.ndarray, np.ndarray]:
    """Each direction's order, and its inverse: the place in the sequence of each position on the grid."""
    orders = scan_orders(height, width, kind)
    return orders, np.argsort(orders, axis=1).astype(np.int32)


# The gradient goes back by the inverse. Saying so spares autodiff's slow scatters.
@jax.custom_vjp
def _permute(tokens: Tokens, order: Order, inverse: Order) -> Tokens:
    return jnp.take(tokens, order, 1, mode="clip")


_permute.defvjp(
    lambda tokens, order, inverse: (_permute(tokens, order, inverse), (inverse, order)),
    lambda way_back, gradient: (_permute(gradient, *way_back), None, None),
)
