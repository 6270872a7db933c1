"""The CPU path: one sequence at a time, so that its state stays in cache, with channels on the vector lanes.

The forward pass keeps one state per chunk. The backward pass walks the chunks from last to first and
recomputes each one's states, so the (length, state, channels) tensor never exists.

The loops index whole arrays and update them in place. As inputs and outputs of nested `lax.scan`s, each sequence and
each chunk would be copied in, cleared and copied out.
"""

import functools
import operator
from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jcs_kernels.scan import Coefficients, State, Tokens
from jcs_kernels.scan.chunks import even_parts, pad_length

CHUNK_STEPS = 32

Chunks = Float[Array, "batch chunks steps width"]
Lanes = Float[Array, "state channels"]
Rows = Float[Array, "batch state channels"]
Starts = Float[Array, "batch chunks state channels"]


# Jitted, so that a network's scans of one shape are traced and differentiated once.
@jax.jit
def scan(u: Tokens, delta: Tokens, A: State, B: Coefficients, C: Coefficients, state: State) -> tuple[Tokens, State]:
    batch, length, channels = u.shape
    chunks, steps = even_parts(length, CHUNK_STEPS)
    chunked = (
        pad_length(x.astype(A.dtype), chunks * steps).reshape(batch, chunks, steps, -1) for x in (u, delta, B, C)
    )
    y, state = _scan_batch(A.mT, state.mT, *chunked)
    return y.reshape(batch, -1, channels)[:, :length], state.mT


@jax.custom_vjp
def _scan_batch(*arguments: Array) -> tuple[Chunks, Rows]:
    return _forward(*arguments)[0]


def _forward(
    A: Rows, state: Rows, u: Chunks, delta: Chunks, B: Chunks, C: Chunks
) -> tuple[tuple[Chunks, Rows], tuple[Array, ...]]:
    batch, chunks, steps, _ = u.shape

    def run_row(outputs: tuple[Chunks, Starts], inputs: tuple[Array, Lanes, Lanes]) -> tuple[tuple, Lanes]:
        row, rates, h = inputs

        def run_chunk(chunk: Array, carry: tuple[Lanes, Chunks, Starts]) -> tuple[Lanes, Chunks, Starts]:
            def step(t: Array, carry: tuple[Lanes, Chunks]) -> tuple[Lanes, Chunks]:
                h, y = carry
                u_t, delta_t, B_t, C_t = (_read(x, row, chunk, t) for x in (u, delta, B, C))
                h = jnp.exp(delta_t * rates) * h + delta_t * u_t * B_t[:, None]
                return h, _write(y, _sum_products(0, h, C_t[:, None]), row, chunk, t)

            h, y, starts = carry
            last, y = lax.fori_loop(0, steps, step, (h, y))
            return last, y, _write(starts, h, row, chunk)

        h, y, starts = lax.fori_loop(0, chunks, run_chunk, (h, *outputs))
        return (y, starts), h

    empty = jnp.zeros_like(u), jnp.zeros_like(A, shape=(batch, chunks, *A.shape[1:]))
    (y, starts), final = lax.scan(run_row, empty, (jnp.arange(batch), A, state))
    return (y, final), (A, starts, u, delta, B, C)


def _backward(saved: tuple[Array, ...], cotangents: tuple[Chunks, Rows]) -> tuple[Array, ...]:
    (A, starts, *sequences), (d_y, d_final) = saved, cotangents
    batch, chunks, steps, _ = d_y.shape

    def run_row(carry: tuple, inputs: tuple[Array, Lanes, Lanes]) -> tuple[tuple, tuple[Lanes, Lanes]]:
        row, rates, d_state = inputs

        def run_chunk(done: Array, carry: tuple) -> tuple:
            d_A, d_state, scratch, d_sequences = carry
            place = row, chunks - 1 - done
            chunk = (_read(x, *place) for x in (starts, *sequences, d_y))
            added, d_state, scratch, d_chunk = _chunk_gradients(rates, d_state, scratch, *chunk)
            d_sequences = [_write(whole, part, *place) for whole, part in zip(d_sequences, d_chunk, strict=True)]
            return d_A + added, d_state, scratch, d_sequences

        d_A, d_state, *rest = lax.fori_loop(0, chunks, run_chunk, (jnp.zeros_like(rates), d_state, *carry))
        return tuple(rest), (d_A, d_state)

    scratch = (jnp.zeros_like(A, shape=(steps, *A.shape[1:])),) * 2
    empty = scratch, [jnp.zeros_like(x) for x in sequences]
    (_, d_sequences), d_rows = lax.scan(run_row, empty, (jnp.arange(batch), A, d_final))
    return *d_rows, *d_sequences


_scan_batch.defvjp(_forward, _backward)


def _chunk_gradients(
    A: Lanes, d_end: Lanes, scratch: tuple[Array, Array], start: Lanes, *tokens: Float[Array, "steps width"]
) -> tuple[Lanes, Lanes, tuple[Array, Array], tuple[Array, ...]]:
    """The gradients of A and of the chunk's first state, the scratch arrays again, and those of u, Δ, B and C."""
    u, delta, B, C, d_y = tokens
    steps, decay, drive = len(u), jnp.exp(delta[:, None] * A), delta * u

    def replay(t: Array, carry: tuple[Lanes, Array]) -> tuple[Lanes, Array]:
        h, decayed = carry
        decayed = _write(decayed, _read(decay, t) * h, t)
        return _read(decayed, t) + _read(drive, t) * _read(B, t)[:, None], decayed

    def rewind(done: Array, carry: tuple[Lanes, Array]) -> tuple[Lanes, Array]:
        (d_state, d_h), t = carry, steps - 1 - done
        d_h = _write(d_h, d_state + _read(d_y, t) * _read(C, t)[:, None], t)
        return _read(decay, t) * _read(d_h, t), d_h

    _, decayed = lax.fori_loop(0, steps, replay, (start, scratch[0]))
    d_start, d_h = lax.fori_loop(0, steps, rewind, (d_end, scratch[1]))
    d_drive = _sum_products(1, d_h, B[..., None])
    d_delta = d_drive * u + _sum_products(1, d_h, decayed, A[None])
    d_B = jnp.einsum("tne,te->tn", d_h, drive)
    d_C = jnp.einsum("tne,te->tn", decayed, d_y) + B * (drive * d_y).sum(-1, keepdims=True)
    d_A = _sum_products(0, d_h, decayed, delta[:, None])
    return d_A, d_start, (decayed, d_h), (d_drive * delta, d_delta, d_B, d_C)


def _sum_products(axis: int, *factors: Array) -> Array:
    """The sum of the factors' product along an axis, written out: XLA fuses additions better than reductions."""

    def term(i: int) -> Array:
        return functools.reduce(operator.mul, (lax.index_in_dim(x, i, axis, keepdims=False) for x in factors))

    return functools.reduce(operator.add, map(term, range(factors[0].shape[axis])))


def _read(x: Array, *place: Array) -> Array:
    """x[place], without the checks for negative indices."""
    rest = x.shape[len(place) :]
    return lax.dynamic_slice(x, _corner(place, x), (1,) * len(place) + rest, allow_negative_indices=False).reshape(rest)


def _write(x: Array, value: Array, *place: Array) -> Array:
    value = lax.expand_dims(value, range(len(place)))
    return lax.dynamic_update_slice(x, value, _corner(place, x), allow_negative_indices=False)


def _corner(place: Iterable[Array], x: Array) -> list[Array]:
    return [jnp.int32(i) for i in (*place, *[0] * x.ndim)[: x.ndim]]
