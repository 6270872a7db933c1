"""`selective_scan`: argument checks, the choice of back end, and all that the back ends share."""

import contextlib
import functools
import importlib
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from jcs_kernels.scan.arguments import check_floating, check_shapes, spread, vary_like

IMPLEMENTATIONS = ("reference", "cpu", "associative", "pallas")

KERNEL_MODES = ("interpret", "lower")

# These are part of jit's cache key, so a function traced under one setting is traced again under another.
_default = jax.make_user_context("auto")
_kernel_mode = jax.make_user_context(None)


class ScanChoiceError(ValueError):
    """The back end that was asked for is unknown, or cannot run here. The message is one line."""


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
    precision = jnp.result_type(jnp.float32, u, delta, A, B, C)
    scan = _load_backend(choose_implementation(implementation, precision))

    state_shape = (*u.shape[:-2], *A.shape[-2:])
    rates = jnp.broadcast_to(A.astype(precision)[..., None, :, :], state_shape)
    state = jnp.zeros_like(rates) if initial_state is None else jnp.asarray(initial_state, precision)

    def ordered(x: Array) -> Array:
        return jnp.flip(x, -2) if reverse else x

    arguments = (ordered(u), ordered(delta), rates, ordered(B), ordered(C), state)
    y, state = scan(*(x.reshape(-1, *x.shape[-2:]) for x in vary_like(arguments, arguments)))
    y = ordered(y.reshape(u.shape))
    if D is not None:
        y += spread(jnp.asarray(D, precision)[..., None, None, :], u.shape) * u
    y = y.astype(u.dtype)
    return (y, state.reshape(state_shape)) if return_final_state else y


def choose_implementation(implementation: str = "auto", dtype: DTypeLike = jnp.float32) -> str:
    """The back end that `selective_scan` runs for this request and input type on the default device.

    "auto" means what `default_implementation` says, or else the environment variable JCS_SCAN, or else the fastest
    back end that works. Raises ScanChoiceError if a back end is named and cannot run.
    """
    _check_choice("implementation", implementation, ("auto", *IMPLEMENTATIONS))
    if implementation == "auto":
        implementation = _default.value
    if implementation == "auto":
        implementation = os.environ.get("JCS_SCAN") or "auto"
        _check_choice("JCS_SCAN", implementation, ("auto", *IMPLEMENTATIONS))
    device = _default_device()
    too_wide = jnp.dtype(dtype).itemsize > 4
    if implementation == "auto":
        if device.platform == "cpu":
            return "cpu"
        return "pallas" if _runs_kernel(device) and not too_wide and _kernel_is_right(device) else "associative"
    if implementation == "pallas" and too_wide:
        raise ScanChoiceError(f"the pallas scan computes in float32: use 'auto' for {jnp.dtype(dtype)}")
    if implementation == "pallas" and not (_kernel_mode.value or _runs_kernel(device)):
        raise ScanChoiceError(
            f"the pallas scan cannot run on {device.device_kind} with JAX {jax.__version__}: it needs an "
            "NVIDIA GPU of compute capability 9.0 or 10.0, or 8.0 to 8.9 from JAX 0.12. Use 'auto', "
            "or check the kernel without a GPU inside jcs_kernels.scan.api.kernel_mode('interpret')"
        )
    return implementation


@contextlib.contextmanager
def default_implementation(implementation: str) -> Iterator[None]:
    """Decide what "auto" means for code called inside the block, such as a whole model, jitted or not."""
    _check_choice("implementation", implementation, ("auto", *IMPLEMENTATIONS))
    with _default(implementation):
        yield


@contextlib.contextmanager
def kernel_mode(mode: str) -> Iterator[None]:
    """Allow implementation="pallas" without a GPU inside the block. What "auto" means does not change.

    "interpret" runs the kernels in JAX's interpreter, which is slow and cannot be differentiated under
    `jax.checkpoint`. "lower" traces the real kernels, to be lowered and not run:
    `jax.jit(f).trace(...).lower(lowering_platforms=("cuda",))`.
    """
    _check_choice("kernel mode", mode, KERNEL_MODES)
    with _kernel_mode(mode):
        yield


def _load_backend(name: str) -> Callable[..., tuple[Array, Array]]:
    # Imported on first use, because Pallas is slow to import and most machines never need it.
    scan = importlib.import_module(f"jcs_kernels.scan.{name}").scan
    return functools.partial(scan, interpret=_kernel_mode.value == "interpret") if name == "pallas" else scan


def _default_device() -> Any:
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return jax.local_devices(backend=chosen)[0] if chosen is None or isinstance(chosen, str) else chosen


def _runs_kernel(device: Any) -> bool:
    """Whether JAX supports Mosaic GPU here. Others, such as AMD's "gfx942", can abort the process."""
    capability = getattr(device, "compute_capability", None)
    if capability in ("8.0", "8.6", "8.7", "8.9"):
        return jax.__version_info__ >= (0, 12)
    return capability in ("9.0", "10.0")


def _kernel_is_right(device: Any) -> bool:
    # Imported here because the check itself calls `selective_scan`.
    return importlib.import_module("jcs_kernels.scan.check").kernel_is_right(device)


def _check_choice(what: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ScanChoiceError(f"unknown {what} {value!r}: use {', '.join(choices)}")


def _check_arguments(
    u: Array, delta: Array, A: Array, B: Array, C: Array, D: Array | None, state: Array | None
) -> None:
    if u.ndim < 3 or A.ndim < 2 or u.size == 0 or A.size == 0:
        raise ValueError(f"u must be (batch, length, channels) and A (channels, state), not {u.shape} and {A.shape}")
    check_floating("u", u)
    *directions, batch, length, channels = u.shape
    size = A.shape[-1]
    check_shapes(
        f"u of {u.shape}",
        directions,
        delta=(delta, (batch, length, channels)),
        A=(A, (channels, size)),
        B=(B, (batch, length, size)),
        C=(C, (batch, length, size)),
        D=(D, (channels,)),
        initial_state=(state, (batch, channels, size)),
    )
