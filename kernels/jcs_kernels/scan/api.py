"""`selective_scan`: argument checks, the choice of back end, and all that the back ends share."""

import contextlib
import contextvars
import importlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

IMPLEMENTATIONS = ("reference", "cpu", "associative", "pallas")

_default = contextvars.ContextVar("selective_scan_implementation", default="auto")


def selective_scan(
    u: Float[Array, "*directions batch length channels"],
    delta: Float[Array, "*directions batch length channels"],
    A: Float[Array, "*directions channels state"],
    B: Float[Array, "*directions batch length state"],
    C: Float[Array, "*directions batch length state"],
    D: Float[Array, "*directions channels"] | None = None,
    implementation: str = "auto",
    *,
    reverse: bool = False,
    initial_state: Float[Array, "*directions batch channels state"] | None = None,
    return_final_state: bool = False,
) -> Any:
    """Mamba's recurrence: h_t = exp(Δ_t A) h_{t-1} + Δ_t B_t u_t, and y_t = C_t · h_t + D u_t.

    Give every argument a leading `directions` axis to run several scans, each with its own weights, in one
    call. `reverse` runs from the last token to the first. The state is float32 (float64 for float64
    inputs) and y has the type of u. Returns y, or (y, final state) with `return_final_state`.

    >>> ones = jnp.ones((1, 3, 1))
    >>> selective_scan(ones, ones, jnp.zeros((1, 1)), ones, ones).ravel().tolist()
    [1.0, 2.0, 3.0]
    """
    u, delta, A, B, C = map(jnp.asarray, (u, delta, A, B, C))
    _check_arguments(u, delta, A, B, C, D, initial_state)
    backend = importlib.import_module(f"jcs_kernels.scan.{choose_implementation(implementation)}")

    precision = jnp.result_type(jnp.float32, u, delta, A, B, C)
    state_shape = (*u.shape[:-2], *A.shape[-2:])
    rates = jnp.broadcast_to(A.astype(precision)[..., None, :, :], state_shape)
    state = jnp.zeros_like(rates) if initial_state is None else jnp.asarray(initial_state, precision)

    def ordered(x: Array) -> Array:
        return jnp.flip(x, -2) if reverse else x

    arguments = (ordered(u), ordered(delta), rates, ordered(B), ordered(C), state)
    y, state = backend.scan(*(x.reshape(-1, *x.shape[-2:]) for x in arguments))
    y = ordered(y.reshape(u.shape))
    if D is not None:
        y += jnp.asarray(D, precision)[..., None, None, :] * u
    y = y.astype(u.dtype)
    return (y, state.reshape(state_shape)) if return_final_state else y


def choose_implementation(implementation: str = "auto") -> str:
    """The back end that `selective_scan` runs for this request on the default device."""
    if implementation == "auto":
        implementation = _default.get()
    if implementation == "auto":
        return "cpu" if jax.default_backend() == "cpu" else "associative"
    if implementation not in IMPLEMENTATIONS:
        raise ValueError(f"unknown implementation {implementation!r}: use auto, {', '.join(IMPLEMENTATIONS)}")
    return implementation


@contextlib.contextmanager
def default_implementation(implementation: str) -> Iterator[None]:
    """Decide what "auto" means for code traced inside the block, such as a whole model."""
    token = _default.set(implementation)
    try:
        yield
    finally:
        _default.reset(token)


def _check_arguments(
    u: Array, delta: Array, A: Array, B: Array, C: Array, D: Array | None, state: Array | None
) -> None:
    if u.ndim < 3 or A.ndim < 2 or u.size == 0 or A.size == 0:
        raise ValueError(
            f"u must be (batch, length, channels) and A (channels, state), not {u.shape} and {A.shape}"
        )
    if not jnp.issubdtype(u.dtype, jnp.floating):
        raise ValueError(f"u must be floating point, not {u.dtype}")
    *directions, batch, length, channels = u.shape
    size = A.shape[-1]
    for name, value, shape in (
        ("delta", delta, (batch, length, channels)),
        ("A", A, (channels, size)),
        ("B", B, (batch, length, size)),
        ("C", C, (batch, length, size)),
        ("D", D, (channels,)),
        ("initial_state", state, (batch, channels, size)),
    ):
        if value is not None and jnp.shape(value) != (*directions, *shape):
            raise ValueError(
                f"with u of {u.shape}, {name} must be {(*directions, *shape)}, not {jnp.shape(value)}"
            )
