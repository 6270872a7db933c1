"""Checking a back end against the reference on the device at hand."""

import contextlib
import functools
import hashlib
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jcs_kernels.scan.api import selective_scan

TOLERANCE = 1e-3
# Large enough to be cut into several strands, chunks, segments and tiles, and with padding in each direction.
KERNEL_CHECK_SHAPE = (64, 331, 54, 16)

_verdicts: dict[tuple[str, str], bool] = {}


def example_inputs(shape: tuple[int, ...], seed: int = 0) -> tuple[np.ndarray, ...]:
    """u, delta, A, B, C and D for (batch, length, channels, state), on the scales of a fresh Mamba layer."""
    batch, length, channels, state = shape
    rng = np.random.default_rng(seed)
    u, B, C = (rng.standard_normal((batch, length, width), np.float32) for width in (channels, state, state))
    delta = np.exp(rng.uniform(np.log(1e-3), np.log(0.1), u.shape)).astype(np.float32)
    A = -np.tile(np.arange(1, state + 1, dtype=np.float32), (channels, 1))
    return u, delta, A, B, C, np.ones(channels, np.float32)


def scan_errors(implementation: str, inputs: tuple[ArrayLike, ...]) -> tuple[float, float]:
    """The relative L2 error of the output, and the largest one among the gradients."""

    @jax.jit(static_argnums=0)
    def run(name: str, *inputs: jax.Array) -> tuple[jax.Array, ...]:
        y, pull_back = jax.vjp(functools.partial(selective_scan, implementation=name), *inputs)
        return y, *pull_back(inputs[0])

    pairs = zip(run(implementation, *inputs), run("reference", *inputs), strict=True)
    errors = [np.linalg.norm(np.subtract(a, b, dtype=float)) / np.linalg.norm(np.asarray(b, float)) for a, b in pairs]
    return float(errors[0]), float(np.max(errors[1:]))


def kernel_is_right(device: Any) -> bool:
    """Whether the Pallas kernel matches the reference on this kind of device. Warns once if it does not."""
    key = device.device_kind, jax.__version__
    if key not in _verdicts:
        record = _record_of_pass(key)
        # The caller may be tracing. JAX keeps that state for each thread, so a new thread computes real numbers.
        with ThreadPoolExecutor(1) as thread:
            fault = None if record and record.exists() else thread.submit(_kernel_fault, device).result()
        _verdicts[key] = fault is None
        if fault:
            warnings.warn(
                f"the pallas scan {fault} on {key[0]} with JAX {key[1]}, so the associative scan runs instead: "
                "set JCS_SCAN=associative to skip this check",
                RuntimeWarning,
                stacklevel=2,
            )
        elif record:
            with contextlib.suppress(OSError):
                record.touch()
    return _verdicts[key]


def _kernel_fault(device: Any) -> str | None:
    try:
        with jax.default_device(device):
            values, gradients = scan_errors("pallas", example_inputs(KERNEL_CHECK_SHAPE))
    except Exception as error:  # tracing, Mosaic, ptxas and the driver each raise their own kinds
        return f"fails ({type(error).__name__}: {' '.join(str(error).split())[:200]})"
    if values < TOLERANCE and gradients < TOLERANCE:
        return None
    return f"is off the reference by {values:.1e} in values and {gradients:.1e} in gradients"


def _record_of_pass(key: tuple[str, str]) -> Path | None:
    """A file in JAX's compilation cache, if there is one, that spares later processes the check of this same code."""
    folder = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
    if not folder:
        return None
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("pallas/*.py"))]
    return Path(folder) / f"jcs-scan-passed-{hashlib.sha256(repr((key, sources)).encode()).hexdigest()[:16]}"
