"""A second look at a cube that was built from smooth spectra, which lasers, filters and many lamps do not have."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jcs.operators import CassiOperator
from jcs.operators.mean_spectrum import fit_spectrum
from jcs.operators.spectral_basis import smooth_spectra

# The share of a scene's mean spectrum that smooth ones may miss. CAVE's daylit scenes reach 0.035.
ROUGHNESS = 0.04
# How many times its own error that share must be.
CERTAINTY = 4
# The brightness is averaged over these widths in turn: a cube made under the wrong light has the mask printed on it.
WINDOWS = (7, 3, 1)
# A second solve is kept if it explains the capture better than the first, or misses less than this share of it.
CLOSE = 0.02
# A light that changes by less than this share needs no further solve.
SETTLED = 0.01
# No band is taken to be darker than this share of the brightest.
DARKEST = 0.003
# A cube whose pixels differ by less than this share of its level may be a flat field.
EVEN = 0.02


def reconsider(
    x: np.ndarray, y: np.ndarray, operator: CassiOperator, rank: int, solve: Callable[[CassiOperator], np.ndarray]
) -> np.ndarray:
    """`x`, or a cube that explains `y` better: a flat field, or one solved again with the light's spectrum known."""

    def miss(cube: np.ndarray, norm: float = 2) -> float:
        return float(np.linalg.norm((operator.measure(cube) - operator.drop_invalid(y)).ravel(), norm))

    used = np.ones(x.shape[2])
    for window in WINDOWS:
        light = _rough_light(x, y, operator, rank, window)
        if light is None or np.linalg.norm(light - used) < SETTLED * np.linalg.norm(light):
            break
        relit = light * solve(operator.replace(mask=operator.mask * light[:, None, None]))
        if not miss(relit) < max(miss(x), CLOSE * np.linalg.norm(y)):
            break
        x, used = relit, light
    sample = x[::8, ::8]
    if sample.std((0, 1)).mean() < EVEN * sample.mean():
        flat = np.full_like(x, fit_spectrum(y, operator, np.ones(x.shape[:2], np.float32)).spectrum)
        if all(miss(flat, norm) < miss(x, norm) for norm in (2, np.inf)):  # the largest miss guards a lone speck
            return flat
    return x


def _rough_light(x: np.ndarray, y: np.ndarray, operator: CassiOperator, rank: int, window: int) -> np.ndarray | None:
    """The scene's mean spectrum, if what smooth ones miss of it is large, certain, and above the capture's noise."""
    bands = x.shape[2]
    brightness = np.pad(np.einsum("hwb->hw", x), window // 2, "symmetric")
    for axis in (0, 1):
        brightness = np.einsum("hwk->hw", sliding_window_view(brightness, window, axis)) / window
    spectrum, covariance, captures = fit_spectrum(y, operator, brightness)
    basis = smooth_spectra(bands, rank)
    outside = np.eye(bands) - basis.T @ basis
    rough = outside @ spectrum
    limit = max(ROUGHNESS**2 * spectrum @ spectrum, CERTAINTY**2 * np.trace(outside @ covariance))
    if rough @ rough <= limit or np.mean((rough @ captures) ** 2) <= operator.noise**2 or spectrum.max() <= 0:
        return None
    light = np.maximum(spectrum, DARKEST * spectrum.max())
    return np.array(light / light.mean(), np.float32)
