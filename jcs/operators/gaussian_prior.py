"""The likeliest cube behind a CASSI capture under a Gaussian prior: S Aᵀ (A S Aᵀ + noise)⁻¹ y.

Averaged over random masks, A S Aᵀ is a convolution, so one Fourier filter on the sensor nearly inverts it.
With that preconditioner a few Krylov steps do what takes the diagonal step hundreds.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jcs.operators.base import Signals
from jcs.operators.spectral_basis import Components, InBasis, smooth_spectra

if TYPE_CHECKING:
    from jcs.operators.cassi import Captures, CassiOperator

Spectrum = Float[Array, "*batch rows frequencies"]


class Prior(NamedTuple):
    """Independent components, each with a spatial spectrum that is flat up to a cut-off and then falls."""

    peaks: Any  # (rank,)
    cutoffs: Any  # (rank,), in cycles a pixel
    noise: Any  # a variance, as a share of what the scene adds to the capture's

    @classmethod
    def natural(cls, rank: int) -> "Prior":
        order = 1.0 + np.arange(rank)
        return cls(np.float32(order**-2.0), np.float32(0.04 * order**-0.2), np.float32(0.03))

    def spectrum(self, height: int, width: int) -> Spectrum:
        squared = jnp.fft.fftfreq(padded(height))[:, None] ** 2 + jnp.fft.rfftfreq(padded(width)) ** 2
        return self.peaks[:, None, None] / (1 + squared * jnp.sqrt(squared) / self.cutoffs[:, None, None] ** 3)


def posterior_mean(
    problem: InBasis, y: "Captures", prior: Prior, steps: int, deviations: Components | float = 1.0
) -> Components:
    """`deviations` scales the prior at each pixel, to say where the scene is least certain.

    Pixels that are left out would defeat the preconditioner, so y must have its holes filled.
    """
    problem = InBasis(problem.operator.replace(valid=None), problem.basis)
    height, width, _ = problem.operator.shape
    spectrum = prior.spectrum(height, width)
    gram, noise = _expected_gram(problem, prior)

    def dot(a: "Captures", b: "Captures") -> Array:
        return (a * b).sum((1, 2), keepdims=True)

    def step(state: tuple, _: None) -> tuple[tuple, None]:
        """Conjugate residuals: unlike conjugate gradients, they never overshoot when stopped early."""
        z, whitened, direction, effect, progress = state
        change = deviations * filtered(deviations * problem.adjoint(whitened), spectrum)
        response = problem.forward(change) + noise * whitened
        following = dot(whitened, response) + 1e-15
        direction = change + (following / progress)[..., None] * direction
        effect = response + following / progress * effect
        whitened_effect = filtered(effect, 1 / gram)
        size = following / (dot(effect, whitened_effect) + 1e-15)
        return (z + size[..., None] * direction, whitened - size * whitened_effect, direction, effect, following), None

    z = jnp.zeros((len(y), len(problem.basis), height, width))
    whitened = filtered(y, 1 / gram)
    return jax.lax.scan(step, (z, whitened, z, jnp.zeros_like(y), jnp.ones((len(y), 1, 1))), length=steps)[0][0]


def smooth_estimate(operator: "CassiOperator", y: "Captures", steps: int = 30) -> Signals:
    """A quick linear reconstruction from a canonical capture."""
    problem = InBasis(operator, smooth_spectra(operator.shape[2], 6))
    return problem.cube(posterior_mean(problem, y, Prior.natural(len(problem.basis)), steps))


def dispersion(problem: InBasis) -> Float[Any, "*batch rank 1 frequencies"]:
    """How much of each frequency along the rows survives each component's streak."""
    operator = problem.operator
    by_band = np.fft.rfft(operator.taps, padded(operator.reading_shape[1]))
    return (abs(problem.basis * _band_gains(operator.mask)[..., None, :] @ by_band) ** 2).astype(np.float32)[
        ..., None, :
    ]


def padded(length: int) -> int:
    """A length whose Fourier transform is quick."""
    return -(-length // 32) * 32


def filtered(planes: Array, response: Array) -> Array:
    """Filter the last two axes, zero-padded. A response of one row filters along the rows alone."""
    height, width = planes.shape[-2:]
    size = (padded(width),) if response.shape[-2] == 1 else (padded(height), padded(width))
    axes = range(-len(size), 0)
    return jnp.fft.irfftn(jnp.fft.rfftn(planes, size, axes) * response, size, axes)[..., :height, :width]


def _expected_gram(problem: InBasis, prior: Prior) -> tuple[Spectrum, Array]:
    """The mask's mean passes the scene's own spectrum. Its pattern scatters the scene's power over its own."""
    mask = problem.operator.mask
    spectrum, streaks = prior.spectrum(*problem.operator.reading_shape), dispersion(problem)
    power = spectrum.mean((1, 2), keepdims=True)
    mean = mask.mean((-3, -2, -1))[..., None, None]
    gains = _band_gains(mask)[..., None, None]
    code = (mask - mean[..., None] * gains) / (gains**2).mean(-3, keepdims=True) ** 0.5
    pattern = _pattern_spectrum(code, *problem.operator.reading_shape)
    noise = prior.noise * (mask**2).mean((-3, -2, -1))[..., None, None] * power.sum()
    return mean**2 * (streaks * spectrum).sum(-3) + pattern * (streaks * power).sum(-3) + noise + 1e-15, noise


def _band_gains(mask: Array) -> Float[Any, "*batch bands"]:
    """How much light each plane of the mask passes, beside the others."""
    if mask.shape[-3] == 1:
        return np.ones(1, np.float32)
    means = mask.mean((-2, -1))
    return means / (means.mean(-1, keepdims=True) + 1e-15) + 1e-6


def _pattern_spectrum(pattern: Array, height: int, width: int) -> Spectrum:
    """From the correlation of near neighbours, as a real mask's openings span several pixels."""
    spectrum = variance = (pattern**2).mean((-3, -2, -1))[..., None, None] + 1e-15
    for axis, frequencies in ((-2, np.fft.fftfreq(padded(height))[:, None]), (-1, np.fft.rfftfreq(padded(width)))):
        shape = jnp.ones(())
        for lag in (1, 2):
            covariance = (pattern * jnp.roll(pattern, lag, axis)).mean((-3, -2, -1))[..., None, None]
            shape += 2 * covariance / variance * np.cos(2 * np.pi * lag * frequencies)
        spectrum *= jnp.maximum(shape, 0.08)
    return spectrum
