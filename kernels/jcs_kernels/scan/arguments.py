"""What every scan does with its arguments."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax


def check_floating(name: str, value: Array) -> None:
    if not jnp.issubdtype(value.dtype, jnp.floating):
        raise ValueError(f"{name} must be floating point, not {value.dtype}")


def check_shapes(given: str, leading: Sequence[int], **expected: tuple[Array | None, tuple[int, ...]]) -> None:
    """Each keyword is an argument, or None for one left out, and its shape after the `leading` axes."""
    for name, (value, shape) in expected.items():
        if value is not None and jnp.shape(value) != (*leading, *shape):
            raise ValueError(f"with {given}, {name} must be {(*leading, *shape)}, not {jnp.shape(value)}")


def spread(weights: Array, shape: tuple[int, ...]) -> Array:
    """`broadcast_to`, but its gradient's sum keeps no axis of size 1, which JAX 0.10 does 50 times slower on a CPU."""
    kept = [axis for axis, size in enumerate(weights.shape) if size > 1]
    return lax.broadcast_in_dim(weights.squeeze(), shape, kept)


def vary_like(arrays: Sequence[Array], sources: Sequence[Array]) -> list[Array]:
    """Inside `shard_map`, mark arrays as differing between devices wherever a source does.

    A kernel's outputs need that, and so does a loop's first state.
    """

    def axes(x: Array) -> frozenset[str]:
        return jax.typeof(x).manual_axis_type.varying

    wanted = frozenset().union(*map(axes, sources))
    return [lax.pcast(x, tuple(wanted - axes(x)), to="varying") if wanted - axes(x) else x for x in arrays]
