"""The spectrum of a scene's light, where smooth spectra cannot hold it: lasers, filters and many lamps.

Each band prints its own shifted copy of the mask on the sensor, so a fit of those copies gives one number per band,
however sharply the spectrum turns. Models multiply their smooth spectra by it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jcs.instruments.cassi.gaussian_prior import Prior, posterior_mean
from jcs.instruments.cassi.operator import Captures, CassiOperator
from jcs.instruments.cassi.spectral_basis import InBasis, smooth_spectra
from jcs.operators.base import einsum

Spectra = Float[Array, "batch bands"]

# The share of a mean spectrum that smooth ones may miss. Vivid daylit scenes reach 0.05; a narrow filter, 0.09.
ROUGHNESS = 0.06
# How many times its own error that share must be.
CERTAINTY = 4
# No band is taken to be darker than this share of the brightest.
DARKEST = 0.001
# Rows are measured apart, so the fit takes strips of them, with about this many values in all.
STRIP_ROWS, MOST_VALUES = 8, 2**20
# The brightness and the spectrum are fitted in turn, this often, with so many steps of the solver.
ROUNDS, STEPS = 8, 6


def illumination(y: Captures, operator: CassiOperator, rank: int) -> Spectra:
    """With mean 1. It is flat unless what `rank` smooth spectra miss is large, certain, and above the noise."""
    bands = operator.shape[2]
    if bands <= rank:
        return jnp.ones((len(y), bands))
    y, operator = jax.lax.stop_gradient(_strips(y, operator))
    noise, y = operator.mean_variance(y), operator.roughly_completed(y)

    def refine(state: tuple) -> tuple:
        done, light, is_rough = state
        problem = InBasis.of([operator], smooth_spectra(bands, rank) * light[:, None])
        z = posterior_mean(problem, y[:, None], Prior.natural(problem.rank), STEPS)
        brightness = einsum("nk,nkhw->nhw", problem.basis.sum(2), z)
        spectrum, still_rough = _fit_spectrum(y, operator, brightness, noise, rank)
        is_rough &= still_rough
        spectrum = jnp.maximum(spectrum, DARKEST * spectrum.max(1, keepdims=True))
        return done + 1, jnp.where(is_rough[:, None], spectrum / spectrum.mean(1, keepdims=True), 1), is_rough

    start = (0, jnp.ones((len(y), bands)), jnp.ones(len(y), bool))
    return jax.lax.while_loop(lambda state: (state[0] < ROUNDS) & state[2].any(), refine, start)[1]


def _strips(y: Captures, operator: CassiOperator) -> tuple[Captures, CassiOperator]:
    height, _, bands = operator.shape
    count = max(2, MOST_VALUES // (bands * y.shape[2] * STRIP_ROWS))
    if count * STRIP_ROWS >= height:
        return y, operator
    tops = (np.arange(count) + 0.5) * (height / count) - STRIP_ROWS / 2
    return operator.take_rows(y, (tops.astype(int)[:, None] + np.arange(STRIP_ROWS)).ravel())


def _fit_spectrum(
    y: Captures, operator: CassiOperator, brightness: Float[Array, "batch height width"], noise: Array, rank: int
) -> tuple[Spectra, Bool[Array, " batch"]]:
    """The spectrum that best explains y when each pixel has it at its own brightness, and whether it is rough."""
    bands = operator.shape[2]
    coded = jnp.moveaxis(operator.mask, -3, -1) * brightness[..., None]
    captures = operator.shift(jnp.broadcast_to(coded, (*brightness.shape, bands))).reshape(len(y), -1, bands)
    # Only the fine detail is the mask's: the rest also tells where in the scene each colour lies.
    copies, detail = (values[:, 2:] - values[:, :-2] for values in (captures, y.reshape(len(y), -1)))
    gram = einsum("npa,npb->nab", copies, copies)
    inverse = jnp.linalg.inv(gram + (1e-5 * gram.max((1, 2), keepdims=True) + 1e-30) * jnp.eye(bands))
    spectrum = einsum("nab,nb->na", inverse, einsum("npb,np->nb", copies, detail))
    misfit = ((detail - einsum("npb,nb->np", copies, spectrum)) ** 2).mean(1)

    basis = smooth_spectra(bands, rank)
    outside = np.eye(bands, dtype=np.float32) - basis.T @ basis
    rough = einsum("ab,nb->na", outside, spectrum)
    error = misfit * einsum("ab,nba->n", outside, inverse)
    is_large = (rough**2).sum(1) > jnp.maximum(ROUGHNESS**2 * (spectrum**2).sum(1), CERTAINTY**2 * error)
    is_visible = (einsum("npb,nb->np", captures, rough) ** 2).mean(1) > noise
    return spectrum, is_large & is_visible & (spectrum.max(1) > 0)
