"""The data steps through which `ssmnet-any` reaches an operator, and what they tell it of that operator."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Complex, Float

from jcs.operators import Operator, gaussian_step, readings
from jcs.operators.base import einsum
from jcs.operators.readings import PerSignal, Readings, Signals, per_signal

Spectrum = Float[Any, "down across"]

# Rows that are not orthonormal get this many more iterations in each solve.
EXTRA_ITERATIONS = 8
# Zeros around a signal keep a filter from wrapping round it.
MARGIN = 24
# The operator is described by how much it tells of errors with these standard deviations, in these bands.
PROBE_SIZES = (1.0, 0.1, 0.015)
BAND_CENTRES = (0.08, 0.2, 0.4, 0.7, 1.1)


class DataStep:
    """The likeliest changes to a batch of signals, given their readings."""

    def __init__(self, y: Readings, operator: Operator):
        self.y, self.operator = operator.orthonormalised(y)
        self.variances = self.operator.variances(self.y)
        self.row_power = self.operator.row_power(self.y)
        self.whiten = self.operator.preconditioner(self.y)
        self.zeros = jnp.zeros((readings.batch_size(y), *operator.shape))

    def residual(self, x: Signals) -> Readings:
        return readings.subtract(self.y, self.operator.forward(x))

    def correlated(self, residual: Readings, size: Any, covariance: Callable, iterations: int) -> Signals:
        """For an error whose covariance is size² · covariance."""
        return gaussian_step(
            self.operator,
            residual,
            jax.tree.map(lambda variance: _divided(variance, size**2), self.variances),
            covariance=covariance,
            precondition=self._preconditioner(size),
            steps=iterations + EXTRA_ITERATIONS * (not self.operator.orthonormal),
        )

    def white(self, residual: Readings, size: float) -> Signals:
        """For an error of this standard deviation in each pixel alone."""
        if self.operator.orthonormal:  # then the preconditioner is exact
            return self.operator.adjoint(self._preconditioner(size)(residual))
        return self.correlated(residual, size, lambda x: x, EXTRA_ITERATIONS)

    def level(self) -> Signals:
        """The flat images that fit best. They are black if the operator is all but blind to them."""
        flat = self.operator.drop_left_out(self.operator.forward(self.zeros + 1))
        whiten = self._preconditioner(1.0)
        seen = readings.dot(flat, whiten(flat)) + 1e-6 * self.zeros[0].size
        return self.zeros + per_signal(readings.dot(self.y, whiten(flat)) / seen, self.zeros)

    def describe(self) -> tuple[Float[Array, "batch features"], PerSignal]:
        """The share of each band of frequencies that gets through, and the noise as the pixels see it."""
        probe = self.zeros + readings.signs(self.zeros)
        measured, waves = self.operator.forward(probe), _fourier(probe)
        centres = np.array(BAND_CENTRES, np.float32)[:, None, None]
        bands = jnp.exp(-4 * (_squared_frequencies(self.operator.shape) ** 0.5 / centres - 1) ** 2)

        def likeness(x: Signals) -> Float[Array, "batch bands"]:
            return einsum("bchw,khw->bk", (_fourier(x) * waves.conj()).real, bands)

        passed = jax.lax.map(lambda size: self.white(measured, size), jnp.array(PROBE_SIZES))
        shares = jnp.concatenate(jax.lax.map(likeness, passed) / (likeness(probe) + 1e-6), -1)
        # Noise of variance v lets 1 / (1 + v / size²) of a probe through.
        ratio = readings.dot(passed[0], probe) / jnp.maximum(readings.dot(passed[1], probe), 1e-20)
        return jax.lax.stop_gradient((jnp.clip(shares, 0, 1) ** 0.5, PROBE_SIZES[1] * jnp.maximum(ratio - 1, 0) ** 0.5))

    def _preconditioner(self, size: Any) -> Callable[[Readings], Readings]:
        def weight(leaf: Array, variance: Any) -> Array:
            return (1 + _divided(variance, size**2 * per_signal(self.row_power, leaf) + 1e-30)) ** -0.5

        weights = jax.lax.stop_gradient(jax.tree.map(weight, self.y, self.variances))
        return lambda v: readings.multiply(weights, self.whiten(readings.multiply(weights, v)))


def falling_spectrum(shape: tuple[int, ...], knee: Any, slope: Any) -> Spectrum:
    """Flat up to the frequency `knee`, then falling as frequency^-slope. Each pixel's variance is about 1."""
    spectrum = jnp.exp(-0.5 * slope * jnp.log(_squared_frequencies(shape) + knee**2))
    return spectrum / spectrum.mean()


def filtered(x: Signals, spectrum: Spectrum) -> Signals:
    planes = jnp.fft.irfft2(_fourier(x) * spectrum, _padded_size(x.shape[1:]))
    return jnp.moveaxis(planes[:, :, : x.shape[1], : x.shape[2]], 1, 3)


def _fourier(x: Signals) -> Complex[Array, "batch channels down across"]:
    return jnp.fft.rfft2(jnp.moveaxis(x, 3, 1), _padded_size(x.shape[1:]))


def _squared_frequencies(shape: tuple[int, ...]) -> Spectrum:
    """Along each side, they reach 1."""
    height, width = _padded_size(shape)
    down, across = (jnp.float32(2 * f) ** 2 for f in (np.fft.fftfreq(height), np.fft.rfftfreq(width)))
    return down[:, None] + across


def _padded_size(shape: tuple[int, ...]) -> tuple[int, int]:
    height, width = (scipy.fft.next_fast_len(length + MARGIN, real=True) for length in shape[:2])
    return height, width


def _divided(variance: Any, divisor: Any) -> Array:
    """With no infinity in the quotient, whose gradient would be NaN."""
    return jnp.where(jnp.isinf(variance), jnp.inf, jnp.where(jnp.isinf(variance), 0, variance) / divisor)
