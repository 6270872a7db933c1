"""`selective_scan` behind the interface of the PyTorch package mamba-ssm."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcs_kernels.scan.api import selective_scan
from jcs_kernels.scan.arguments import check_floating, check_shapes

Channels = Float[Array, "batch channels length"]
Selection = Float[Array, "batch *groups state length"] | Float[Array, "channels state"]


def selective_scan_fn(
    u: Channels,
    delta: Channels,
    A: Float[Array, "channels state"],
    B: Selection,
    C: Selection,
    D: Float[Array, " channels"] | None = None,
    z: Channels | None = None,
    delta_bias: Float[Array, " channels"] | None = None,
    delta_softplus: bool = False,
    return_last_state: bool = False,
) -> Any:
    """mamba-ssm's function of this name: `selective_scan` with Δ = softplus(delta + delta_bias), times SiLU(z).

    B and C are each (batch, state, length); or (batch, groups, state, length), where a run of neighbouring channels
    shares a group; or (channels, state), the same for every token. Returns y in the type of u, or with
    `return_last_state` y and the (batch, channels, state) state. Unlike in mamba-ssm, that state has a gradient,
    and A must be real.

    >>> ones = jnp.ones((1, 1, 3))
    >>> selective_scan_fn(ones, ones, jnp.zeros((1, 1)), ones, ones).ravel().tolist()
    [1.0, 2.0, 3.0]
    """
    u, delta, A, B, C = map(jnp.asarray, (u, delta, A, B, C))
    _check_arguments(u, delta, A, D, z, delta_bias)
    batch, channels, length = u.shape
    B, C = (_in_groups(name, value, u.shape, A.shape[1]) for name, value in (("B", B), ("C", C)))
    groups, precision = math.lcm(len(B), len(C)), jnp.result_type(jnp.float32, u, delta)
    if delta_bias is not None:
        delta = delta.astype(precision) + jnp.asarray(delta_bias)[:, None]
    if delta_softplus:
        delta = jax.nn.softplus(delta.astype(precision))

    def by_group(x: Channels) -> Float[Array, "groups batch length members"]:
        return x.reshape(batch, groups, -1, length).transpose(1, 0, 3, 2)

    # The groups run as directions. A wide u keeps y from being rounded before the gate.
    y, state = selective_scan(
        by_group(u if z is None else u.astype(precision)),
        by_group(delta),
        A.reshape(groups, -1, A.shape[1]),
        jnp.repeat(B, groups // len(B), 0),
        jnp.repeat(C, groups // len(C), 0),
        None if D is None else jnp.reshape(D, (groups, -1)),
        return_final_state=True,
    )
    y = y.transpose(1, 0, 3, 2).reshape(u.shape)
    if z is not None:
        y = (y * jax.nn.silu(jnp.asarray(z, precision))).astype(u.dtype)
    return (y, state.swapaxes(0, 1).reshape(batch, channels, -1)) if return_last_state else y


def _in_groups(
    name: str, x: Selection, tokens: tuple[int, ...], size: int
) -> Float[Array, "groups batch length state"]:
    batch, channels, length = tokens
    if x.shape == (channels, size):
        return jnp.broadcast_to(x[:, None, None], (channels, batch, length, size))
    if x.shape == (batch, size, length):
        return x.mT[None]
    if x.ndim == 4 and x.size and x.shape == (batch, x.shape[1], size, length) and channels % x.shape[1] == 0:
        return x.transpose(1, 0, 3, 2)
    raise ValueError(
        f"with u of {tokens}, {name} must be {(batch, size, length)}, {(channels, size)}, "
        f"or ({batch}, groups, {size}, {length}) with groups that divide {channels}, not {x.shape}"
    )


def _check_arguments(u: Array, delta: Array, A: Array, D: Array | None, z: Array | None, bias: Array | None) -> None:
    if u.ndim != 3 or A.ndim != 2 or u.size == 0 or A.size == 0:
        raise ValueError(f"u must be (batch, channels, length) and A (channels, state), not {u.shape} and {A.shape}")
    check_floating("u", u)
    if jnp.iscomplexobj(A):
        raise ValueError("A must be real: complex states are not supported")
    channels = u.shape[1]
    check_shapes(
        f"u of {u.shape}",
        (),
        delta=(delta, u.shape),
        A=(A, (channels, A.shape[1])),
        D=(D, (channels,)),
        z=(z, u.shape),
        delta_bias=(bias, (channels,)),
    )
