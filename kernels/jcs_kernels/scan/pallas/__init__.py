"""The selective scan as Mosaic GPU kernels, parallel along the length. docs/kernel.md gives the design."""

import functools

import jax
import jax.numpy as jnp

from jcs_kernels.scan import Coefficients, State, Tokens
from jcs_kernels.scan.pallas.backward import LN2, backward
from jcs_kernels.scan.pallas.forward import Inputs, forward
from jcs_kernels.scan.pallas.layout import (
    LANES,
    MAX_STATES,
    LaneTokens,
    Plan,
    make_plan,
    pad_to,
    sequences_from_lanes,
    sequences_to_lanes,
    to_lanes,
)


def scan(
    u: Tokens, delta: Tokens, A: State, B: Coefficients, C: Coefficients, state: State, interpret: bool = False
) -> tuple[Tokens, State]:
    # States do not interact, so more of them than fit in registers are separate scans whose outputs add.
    parts = [slice(n, n + MAX_STATES) for n in range(0, A.shape[-1], MAX_STATES)]
    ys, finals = zip(
        *(_scan_part(u, delta, *(x[..., part] for x in (A, B, C, state)), interpret) for part in parts), strict=True
    )
    return functools.reduce(jnp.add, ys), jnp.concatenate(finals, -1)


@functools.partial(jax.jit, static_argnames="interpret")
def _scan_part(
    u: Tokens, delta: Tokens, A: State, B: Coefficients, C: Coefficients, state: State, interpret: bool
) -> tuple[Tokens, State]:
    """Change to the kernels' layout and back. Autodiff does the same for the gradients."""
    batch, length, channels = u.shape
    plan = make_plan(batch, length, channels, A.shape[-1], interpret)
    u, delta = (sequences_to_lanes(plan, x, plan.channels) for x in (u, delta))
    BC = sequences_to_lanes(plan, jnp.concatenate([B, C], -1), 2 * plan.states)
    BC = BC.reshape(plan.groups, -1, 2, plan.states, LANES)
    A, state = (pad_to(x, (batch, plan.channels, plan.states)) for x in (A, state))
    rates = to_lanes(jnp.repeat(A / LN2, plan.strands, axis=0))
    y, state = _scan_lanes(plan, (u, delta, rates, BC), state)
    return sequences_from_lanes(plan, y)[:, :length, :channels], state[:, :channels]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _scan_lanes(plan: Plan, inputs: Inputs, state: State) -> tuple[LaneTokens, State]:
    return forward(plan, inputs, state)[0]


_scan_lanes.defvjp(forward, backward)
