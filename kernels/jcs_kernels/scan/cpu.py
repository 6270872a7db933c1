"""The CPU path: one sequence at a time, so that its state stays in cache, with channels on the vector lanes.

The forward pass keeps one state a chunk. The backward pass walks the chunks from last to first and
recomputes each one's states, so the (length, state, channels) tensor never exists.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jcs_kernels.scan import Coefficients, State, Tokens
from jcs_kernels.scan.chunks import join_chunks, split_chunks

CHUNK_STEPS = 32

Chunks = Float[Array, "chunks steps width"]
Lanes = Float[Array, "state channels"]


def scan(u: Tokens, delta: Tokens, A: State, B: Coefficients, C: Coefficients, state: State) -> tuple[Tokens, State]:
    chunked = (split_chunks(x.astype(A.dtype), CHUNK_STEPS).swapaxes(0, 1) for x in (u, delta, B, C))
    y, state = _scan_batch(A.mT, state.mT, *chunked)
    return join_chunks(y.swapaxes(0, 1), u.shape[1]), state.mT


@jax.custom_vjp
def _scan_batch(*arguments: Array) -> tuple[Array, Array]:
    return _scan_batch_forward(*arguments)[0]


def _scan_batch_forward(A: Array, state: Array, *sequences: Array) -> tuple[tuple[Array, Array], tuple]:
    y, final, starts = lax.map(lambda row: _forward(*row), (A, state, *sequences))
    return (y, final), (A, starts, *sequences)


def _scan_batch_backward(saved: tuple, cotangents: tuple[Array, Array]) -> tuple[Array, ...]:
    return lax.map(lambda row: _backward(*row), (*saved, *cotangents))


_scan_batch.defvjp(_scan_batch_forward, _scan_batch_backward)


def _forward(A: Lanes, state: Lanes, *sequences: Chunks) -> tuple[Chunks, Lanes, Array]:
    def step(h: Lanes, token: tuple[Array, ...]) -> tuple[Lanes, Array]:
        u, delta, B, C = token
        h = jnp.exp(delta * A) * h + delta * u * B[:, None]
        return h, _sum_states(h, C[:, None])

    def run_chunk(start: Lanes, chunk: tuple[Array, ...]) -> tuple[Lanes, tuple[Array, Lanes]]:
        end, y = lax.scan(step, start, chunk)
        return end, (y, start)

    final, outputs = lax.scan(run_chunk, state, sequences)
    y, starts = outputs
    return y, final, starts


def _backward(
    A: Lanes, starts: Array, u: Chunks, delta: Chunks, B: Chunks, C: Chunks, d_y: Chunks, d_final: Lanes
) -> tuple[Array, ...]:
    def replay(h: Lanes, token: tuple[Array, ...]) -> tuple[Lanes, Lanes]:
        decay, drive, B = token
        return decay * h + drive * B[:, None], decay * h

    def rewind(d_h: Lanes, token: tuple[Array, ...]) -> tuple[Lanes, Lanes]:
        decay, d_y, C = token
        d_h += d_y * C[:, None]
        return decay * d_h, d_h

    def run_chunk(carry: tuple[Lanes, Lanes], chunk: tuple[Array, ...]) -> tuple[tuple, tuple]:
        d_state, d_A = carry
        start, u, delta, B, C, d_y = chunk
        decay, drive = jnp.exp(delta[:, None] * A), delta * u
        _, decayed = lax.scan(replay, start, (decay, drive, B))
        d_state, d_h = lax.scan(rewind, d_state, (decay, d_y, C), reverse=True)
        d_exponent = d_h * decayed
        d_drive = _sum_states(d_h, B[..., None])
        d_delta = d_drive * u + _sum_states(d_exponent, A)
        d_B = jnp.einsum("tne,te->tn", d_h, drive)
        d_C = jnp.einsum("tne,te->tn", decayed, d_y) + B * (drive * d_y).sum(-1, keepdims=True)
        d_A += sum(d_exponent[t] * delta[t] for t in range(len(delta)))
        return (d_state, d_A), (d_drive * delta, d_delta, d_B, d_C)

    carry = (d_final, jnp.zeros_like(A))
    (d_state, d_A), d_sequences = lax.scan(run_chunk, carry, (starts, u, delta, B, C, d_y), reverse=True)
    return d_A, d_state, *d_sequences


def _sum_states(a: Array, b: Array) -> Array:
    """The sum of a * b over the state axis, written out: XLA fuses additions better than reductions."""
    return sum((a[..., n, :] * b[..., n, :] for n in range(1, a.shape[-2])), a[..., 0, :] * b[..., 0, :])
