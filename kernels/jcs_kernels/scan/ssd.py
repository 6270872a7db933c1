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
    steps: int  # of a chunk, unless the state is larger
    chunks: int  # the most in a span
    values: int  # the most in one of a span's arrays, unless a single chunk has more
    row_by_row: bool  # or all sequences at once


# A CPU wants a span to stay in its cache, and an accelerator wants few, large products.
CPU_SIZES = Sizes(16, 16, 2**16, row_by_row=True)
ACCELERATOR_SIZES = Sizes(64, 64, 2**23, row_by_row=False)
LONGEST_CHUNK = 64

HeadStates = Float[Array, "heads state width"]
RowStates = Float[Array, "rows heads state width"]

# An accelerator's default would round the operands, the state among them, to 8 or 11 bits.
_matmul = functools.partial(jnp.matmul, precision=lax.Precision.HIGHEST)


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
    weights = jnp.stack([A, jnp.zeros_like(A) if D is None else jnp.asarray(D)], -1, dtype=precision)
    weights = jnp.broadcast_to(weights[..., None, :, :], (*state_shape[:-2], 2)).reshape(-1, heads // groups, 2)
    rows = len(weights)

    def ordered(tokens: Array) -> Array:
        return jnp.flip(tokens, 1) if reverse else tokens

    def to_rows(tokens: Array) -> Float[Array, "rows length features"]:
        """One row for each group of each sequence."""
        by_group = tokens.reshape(rows // groups, length, groups, -1).swapaxes(1, 2)
        return ordered(by_group.reshape(rows, length, -1))

    sizes = CPU_SIZES if jax.default_backend() == "cpu" else ACCELERATOR_SIZES
    state = state.reshape(rows, -1, width, size).mT
    y, state = _ssd_rows(sizes, weights, state, *map(to_rows, (x, delta, B, C)))
    y = ordered(y).reshape(-1, groups, *y.shape[1:]).swapaxes(1, 2).reshape(x.shape)
    return (y, state.mT.reshape(state_shape)) if return_final_state else y


@functools.partial(jax.jit, static_argnums=0)
def _ssd_rows(
    sizes: Sizes, weights: Float[Array, "rows heads 2"], state: RowStates, *sequences: Array
) -> tuple[Float[Array, "rows length channels"], RowStates]:
    """`weights` holds A and D. The sequences are x, Δ, B and C."""
    rows, heads, size, width = state.shape
    length = sequences[0].shape[1]
    lanes = 1 if sizes.row_by_row else rows
    # With a chunk as long as the state, the states that pass between chunks are no larger than x.
    chunks, steps = even_parts(length, min(max(sizes.steps, size), LONGEST_CHUNK))
    chunk_values = lanes * heads * max(steps, size) * max(steps, width)
    spans, chunks = even_parts(chunks, max(1, min(sizes.chunks, sizes.values // chunk_values)))

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def run_span(carried: HeadStates, span: tuple[Array, ...]) -> tuple[HeadStates, tuple[Array, HeadStates]]:
        starts_row, initial, *rest = span
        end, y = _span(jnp.where(starts_row, initial, carried), *rest)
        return end, (y, end)

    # One loop runs over the spans of all of a lane's rows. Nested loops would copy each row in and out.
    def run_lane(initial: Array, *rest: Array) -> tuple[Array, Array]:
        starts_row = jnp.arange(len(initial)) % spans == 0
        return lax.scan(run_span, initial[0], (starts_row, initial, *rest))[1]

    by_span = [jnp.repeat(x, spans, 0) for x in (state, weights)]
    by_span += [pad_length(x, spans * chunks * steps).reshape(rows * spans, chunks, steps, -1) for x in sequences]
    by_span = vary_like(by_span, by_span)
    if lanes == 1:
        y, ends = run_lane(*by_span)
    else:
        y, ends = jax.vmap(run_lane)(*(x.reshape(lanes, spans, *x.shape[1:]) for x in by_span))
    return y.reshape(rows, -1, heads * width)[:, :length], ends.reshape(rows, spans, heads, size, width)[:, -1]


def _span(
    state: HeadStates, weights: Float[Array, "heads 2"], *tokens: Float[Array, "chunks steps features"]
) -> tuple[HeadStates, Float[Array, "chunks steps heads width"]]:
    """The state at the span's end, and y. In between, every array starts with (heads, chunks)."""
    x, delta, B, C = (values.astype(state.dtype) for values in tokens)
    x, delta = jnp.moveaxis(x.reshape(*delta.shape, -1), 2, 0), jnp.moveaxis(delta, 2, 0)
    heads, chunks, steps = delta.shape
    A, D = (spread(w[:, None, None], (heads, chunks, size)) for w, size in zip(weights.T, (steps, 1), strict=True))
    B, C = (spread(values[None], (heads, *values.shape)) for values in (B, C))

    def scaled(values: Float[Array, "heads chunks steps state"], factors: Float[Array, "heads chunks steps"]) -> Array:
        return values * spread(factors[..., None], values.shape)

    # Within a chunk. D joins the mask's diagonal, which saves a pass over x.
    log_decay, B = delta * A, scaled(B, delta)
    skip = _matmul(D, jnp.eye(steps, dtype=D.dtype).reshape(1, -1)).reshape(heads, chunks, steps, steps)
    y = _matmul(_decays(log_decay) * _matmul(C, B.mT) + skip, x)

    # Between chunks. The state that enters the span counts as what a chunk before the first has added.
    after = jnp.tri(steps, k=-1, dtype=log_decay.dtype)
    since_start, until_end = _matmul(log_decay, 1 - after), _matmul(log_decay, after)
    added = jnp.concatenate([state[:, None], _matmul(scaled(B, jnp.exp(until_end)).mT, x)], 1)
    passed_on = _decays(jnp.pad(since_start[..., -1], ((0, 0), (1, 0))))
    states = _matmul(passed_on, added.reshape(heads, chunks + 1, -1)).reshape(added.shape)
    y += _matmul(scaled(C, jnp.exp(since_start)), states[:, :-1])
    return states[:, -1], jnp.moveaxis(y, 0, 2).astype(tokens[0].dtype)


def _decays(log_decay: Float[Array, "*batch steps"]) -> Float[Array, "*batch steps steps"]:
    """At (t, s), how much of step s is left at step t: the product of the decays after s, up to t.

    Each exponent is summed on its own. As a difference of running sums, a small one would be lost after a large Δ.
    """
    steps = log_decay.shape[-1]
    up_to, after = (jnp.tri(steps, k=k, dtype=log_decay.dtype) for k in (0, -1))
    between = (after[:, None] * up_to.T[..., None]).reshape(steps, -1)
    return jnp.exp(_matmul(log_decay, between)).reshape(*log_decay.shape, steps) * up_to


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
