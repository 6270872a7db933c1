"""`ssd_scan`: Mamba-2's scan, in which one decay for each head turns the recurrence into matrix products.

Within a *chunk* of tokens the scan is attention with a decaying causal mask. The chunks of a *span* pass their states
on through a second such mask. Spans run one after another and the gradient recomputes each, which bounds the memory.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jcs_kernels.scan.arguments import check_floating, check_shapes, spread, vary_like
from jcs_kernels.scan.chunks import even_parts, pad_length


class Sizes(NamedTuple):
    steps: int  # of a chunk
    chunks: int  # the most in a span
    values: int  # the most in one of a span's arrays, unless a single chunk has more
    row_by_row: bool  # or all sequences at once


# A CPU wants a span to stay in its cache, and an accelerator wants few, large products.
CPU_SIZES = Sizes(32, 32, 2**17, row_by_row=True)
ACCELERATOR_SIZES = Sizes(64, 256, 2**23, row_by_row=False)

HeadStates = Float[Array, "heads state width"]

# An accelerator's default would round the operands, the state among them, to 8 or 11 bits.
_product = functools.partial(jnp.einsum, precision=lax.Precision.HIGHEST)


def ssd_scan(
    x: Float[Array, "*directions batch length heads width"],
    delta: Float[Array, "*directions batch length heads"],
    A: Float[Array, "*directions heads"],
    B: Float[Array, "*directions batch length groups state"],
    C: Float[Array, "*directions batch length groups state"],
    D: Float[Array, "*directions heads"] | None = None,
    *,
    reverse: bool = False,
    initial_state: Float[Array, "*directions batch heads width state"] | None = None,
    return_final_state: bool = False,
) -> Any:
    """Mamba-2's recurrence, for each head: h_t = exp(Δ_t A) h_{t-1} + Δ_t x_t B_tᵀ, and y_t = h_t C_t + D x_t.

    Each run of heads / groups neighbouring heads shares one B and C. Directions, `reverse`, the types and the
    results are as in `selective_scan`.

    >>> ones = jnp.ones((1, 3, 1, 1))
    >>> ssd_scan(ones, ones[..., 0], jnp.zeros(1), ones, ones).ravel().tolist()
    [1.0, 2.0, 3.0]
    """
    x, delta, A, B, C = map(jnp.asarray, (x, delta, A, B, C))
    _check_arguments(x, delta, A, B, C, D, initial_state)
    precision = jnp.result_type(jnp.float32, x, delta, A, B, C)
    *_, length, heads, width = x.shape
    groups, size = B.shape[-2:]
    state_shape = (*x.shape[:-3], heads, width, size)
    state = jnp.zeros(state_shape, precision) if initial_state is None else jnp.asarray(initial_state, precision)
    rates = jnp.broadcast_to(A.astype(precision)[..., None, :], state_shape[:-2]).reshape(-1, heads // groups)

    def ordered(rows: Array) -> Array:
        return jnp.flip(rows, 1) if reverse else rows

    def to_rows(tokens: Array) -> Float[Array, "rows length features"]:
        """One row for each group of each sequence."""
        by_group = tokens.reshape(len(rates) // groups, length, groups, -1).swapaxes(1, 2)
        return ordered(by_group.reshape(len(rates), length, -1))

    sizes = CPU_SIZES if jax.default_backend() == "cpu" else ACCELERATOR_SIZES
    state = state.reshape(*rates.shape, width, size).mT
    y, state = _ssd_rows(sizes, rates, state, *map(to_rows, (x, delta, B, C)))
    y = ordered(y).reshape(-1, groups, *y.shape[1:]).swapaxes(1, 2).reshape(x.shape)
    if D is not None:
        y += spread(jnp.asarray(D, precision)[..., None, None, :, None], x.shape) * x
    y = y.astype(x.dtype)
    return (y, state.mT.reshape(state_shape)) if return_final_state else y


@functools.partial(jax.jit, static_argnums=0)
def _ssd_rows(
    sizes: Sizes, A: Float[Array, "rows heads"], state: Float[Array, "rows heads state width"], *sequences: Array
) -> tuple[Float[Array, "rows length channels"], Float[Array, "rows heads state width"]]:
    rows, heads, size, width = state.shape
    length = sequences[0].shape[1]
    together = 1 if sizes.row_by_row else rows
    chunk_values = together * heads * max(sizes.steps, size) * max(sizes.steps, width)
    chunks, steps = even_parts(length, sizes.steps)
    spans, chunks = even_parts(chunks, max(1, min(sizes.chunks, sizes.values // chunk_values)))

    def cut(tokens: Array) -> Float[Array, "rows spans chunks steps features"]:
        return pad_length(tokens, spans * chunks * steps).reshape(rows, spans, chunks, steps, -1)

    def scan_row(row: list[Array]) -> tuple[HeadStates, Array]:
        A, state, *by_span = row
        return lax.scan(jax.checkpoint(functools.partial(_span, A), prevent_cse=False), state, by_span)

    arguments = [A, state, *map(cut, sequences)]
    arguments = vary_like(arguments, arguments)
    state, y = lax.map(scan_row, arguments) if sizes.row_by_row else jax.vmap(scan_row)(arguments)
    return y.reshape(rows, -1, heads * width)[:, :length], state


def _span(
    A: Float[Array, " heads"], state: HeadStates, tokens: list[Array]
) -> tuple[HeadStates, Float[Array, "chunks steps heads width"]]:
    """The axes are h for heads, j and k for chunks, s and t for steps, n for the state and p for the width."""
    x, delta, B, C = (values.astype(A.dtype) for values in tokens)
    x, delta = jnp.moveaxis(x.reshape(*delta.shape, -1), 2, 0), jnp.moveaxis(delta, 2, 0)
    log_decay = delta * A[:, None, None]
    weights = _decays(log_decay) * delta[:, :, None]
    y = _product("hkts,hksp->hktp", weights * _product("ktn,ksn->kts", C, B), x)

    # The state that enters the span counts as what a chunk before the first has added.
    added = jnp.concatenate([state[:, None], _product("hksn,hksp->hknp", weights[:, :, -1, :, None] * B, x)], 1)
    since_start = _product("hks,ts->hkt", log_decay, jnp.tri(delta.shape[-1], dtype=A.dtype))
    states = _product("hjk,hknp->hjnp", _decays(jnp.pad(since_start[..., -1], ((0, 0), (1, 0)))), added)
    y += _product("hktn,hknp->hktp", jnp.exp(since_start)[..., None] * C, states[:, :-1])
    return states[:, -1], jnp.moveaxis(y, 0, 2)


def _decays(log_decay: Float[Array, "*batch steps"]) -> Float[Array, "*batch steps steps"]:
    """At (t, s), how much of step s is left at step t: the product of the decays after s, up to t.

    Each exponent is summed on its own. As a difference of running sums, a small one would be lost after a large Δ.
    """
    steps = log_decay.shape[-1]
    up_to, after = (jnp.tri(steps, k=k, dtype=log_decay.dtype) for k in (0, -1))
    return jnp.exp(_product("...tr,rs->...ts", log_decay[..., None, :] * up_to, after)) * up_to


def _check_arguments(
    x: Array, delta: Array, A: Array, B: Array, C: Array, D: Array | None, state: Array | None
) -> None:
    if x.ndim < 4 or B.ndim != x.ndim or x.size == 0 or B.size == 0:
        raise ValueError(
            f"x must be (batch, length, heads, width) and B (batch, length, groups, state), not {x.shape} and {B.shape}"
        )
    check_floating("x", x)
    *directions, batch, length, heads, width = x.shape
    groups, size = B.shape[-2:]
    if heads % groups:
        raise ValueError(f"B's {groups} groups must divide x's {heads} heads")
    check_shapes(
        f"x of {x.shape}",
        directions,
        delta=(delta, (batch, length, heads)),
        A=(A, (heads,)),
        B=(B, (batch, length, groups, size)),
        C=(C, (batch, length, groups, size)),
        D=(D, (heads,)),
        initial_state=(state, (batch, heads, width, size)),
    )
