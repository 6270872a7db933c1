"""CASSI's Gaussian data step: a prior over spectral components, and a preconditioner for it.

Averaged over random masks, A S Aᵀ is a convolution, so one Fourier filter on the sensor nearly inverts it.
With that preconditioner a few Krylov steps do what takes the diagonal step hundreds.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.instruments.cassi.filters import filtered, padded
from jcs.instruments.cassi.spectral_basis import Components, InBasis, Shots
from jcs.operators.base import einsum
from jcs.operators.gaussian import gaussian_step

Spectrum = Float[Array, "batch 1 rows frequencies"]


class Prior(NamedTuple):
    """Independent components, each with a spatial spectrum that is flat up to a cut-off and then falls."""

    peaks: Any  # (rank,)
    cutoffs: Any  # (rank,), in cycles per pixel
    noise: Any  # a variance, as a share of what the scene adds to the capture's; it may differ between pixels

    @classmethod
    def natural(cls, rank: int) -> "Prior":
        order = 1.0 + np.arange(rank)
        return cls(np.float32(order**-2.0), np.float32(0.04 * order**-0.2), np.float32(0.03))

    def spectrum(self, height: int, width: int) -> Float[Array, "rank rows frequencies"]:
        squared = jnp.fft.fftfreq(padded(height))[:, None] ** 2 + jnp.fft.rfftfreq(padded(width)) ** 2
        return self.peaks[:, None, None] / (1 + squared * jnp.sqrt(squared) / self.cutoffs[:, None, None] ** 3)


class MaskStatistics(NamedTuple):
    """All that the preconditioner needs of the masks and the disperser."""

    mean: Float[Array, "batch 1 1 1"]
    power: Float[Array, "batch 1 1 1"]
    pattern: Spectrum  # of the masks less their mean
    transfer: Float[Array, "batch rank 1 frequencies"]  # how much of each frequency survives the disperser

    @classmethod
    def of(cls, problem: InBasis) -> "MaskStatistics":
        masks, operator = problem.masks, problem.shots[0]
        mean, power = _overall_mean(masks), _overall_mean(masks**2)
        gains = masks.mean((1, 3, 4), keepdims=True) / (mean[..., None] + 1e-15)  # of each plane
        code = (masks - mean[..., None] * gains) / (_overall_mean(gains**2)[..., None] + 1e-15) ** 0.5
        by_band = np.fft.rfft(operator.taps, padded(operator.reading_shape[1]))
        spectra = problem.basis * gains[:, 0, None, :, 0, 0]
        transfer = sum(einsum("nkb,bf->nkf", spectra, np.float32(part)) ** 2 for part in (by_band.real, by_band.imag))
        return cls(mean, power, _pattern_spectrum(code, *operator.reading_shape), jnp.expand_dims(transfer, 2))


def posterior_mean(
    problem: InBasis,
    residual: Shots,
    prior: Prior,
    steps: int,
    uncertainty: Components | float = 1.0,
    statistics: MaskStatistics | None = None,
    left_out: Array | None = None,
) -> Components:
    """`uncertainty` scales the prior's standard deviation at each pixel."""
    height, width, _ = problem.shots[0].shape
    masks = statistics or MaskStatistics.of(problem)
    on_scene, on_sensor = prior.spectrum(height, width), prior.spectrum(*residual.shape[2:])
    power = on_sensor.mean((1, 2), keepdims=True)
    noise = prior.noise * masks.power * power.sum()
    mean_noise = noise.mean((1, 2, 3), keepdims=True)
    # The masks' mean passes the scene's own spectrum, to all shots alike. Their patterns scatter its power.
    shared = masks.mean**2 * (masks.transfer * on_sensor).sum(1, keepdims=True)
    own = masks.pattern * (masks.transfer * power).sum(1, keepdims=True) + mean_noise + 1e-15
    common = 1 / (own + len(problem.shots) * shared)
    # Noisier pixels count for less.
    weights = (1 + jnp.maximum((noise - mean_noise) * common.mean((2, 3), keepdims=True), -0.9)) ** -0.5

    def precondition(v: Shots) -> Shots:
        v *= weights
        if len(problem.shots) == 1:
            return weights * filtered(v, common)
        mean = v.mean(1, keepdims=True)
        return weights * (filtered(mean, common) + filtered(v - mean, 1 / own))

    return gaussian_step(
        problem,
        residual,
        noise if left_out is None else jnp.where(left_out, jnp.inf, noise),
        covariance=lambda z: uncertainty * filtered(uncertainty * z, on_scene),
        precondition=precondition,
        steps=steps,
    )


def _overall_mean(masks: Array) -> Float[Array, "batch 1 1 1"]:
    return masks.mean((1, 2, 3, 4))[:, None, None, None]


def _pattern_spectrum(pattern: Array, height: int, width: int) -> Spectrum:
    """From the correlation of near neighbours, as a real mask's openings span several pixels."""
    spectrum = variance = _overall_mean(pattern**2) + 1e-15
    for axis, frequencies in ((-2, np.fft.fftfreq(padded(height))[:, None]), (-1, np.fft.rfftfreq(padded(width)))):
        shape = jnp.ones(())
        for lag in (1, 2):
            covariance = _overall_mean(pattern * jnp.roll(pattern, lag, axis))
            shape += 2 * covariance / variance * np.cos(2 * np.pi * lag * frequencies)
        spectrum *= jnp.maximum(shape, 0.08)
    return spectrum
