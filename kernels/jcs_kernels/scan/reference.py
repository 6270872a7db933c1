"""The recurrence as written, one token at a time: the oracle for the other back ends."""

import jax.numpy as jnp
from jax import Array, lax

from jcs_kernels.scan import Coefficients, State, Tokens


def scan(u: Tokens, delta: Tokens, A: State, B: Coefficients, C: Coefficients, state: State) -> tuple[Tokens, State]:
    def step(h: State, token: list[Array]) -> tuple[State, Array]:
        u_t, delta_t, B_t, C_t = token
        h = jnp.exp(delta_t[..., None] * A) * h + (delta_t * u_t)[..., None] * B_t[:, None]
        return h, (h * C_t[:, None]).sum(-1)

    state, y = lax.scan(step, state, [x.astype(A.dtype).swapaxes(0, 1) for x in (u, delta, B, C)])
    return y.swapaxes(0, 1), state
