"""How noisy a CASSI capture is, judged where the scene is so even that a few numbers explain the rest."""

import numpy as np
import scipy

from jcs.operators import CassiOperator
from jcs.operators.mean_spectrum import band_captures
from jcs.operators.spectral_basis import smooth_spectra

ROWS, COLUMNS = 2, 32  # of a patch
MOST_STRIPS = 64
# The share of the patches that is taken to hold nothing but noise.
QUIET = 0.05


def estimate_noise(capture: np.ndarray, operator: CassiOperator) -> float:
    """The deviation over the whole capture, for noise that grows with the light. Fine texture adds to it."""
    y, operator, _ = operator.canonical(capture[None])
    height, length = operator.reading_shape
    if height < ROWS or length < COLUMNS:
        return 0.0
    tops = np.linspace(0, height - ROWS, min(MOST_STRIPS, height // ROWS)).astype(int)
    rows = (tops[:, None] + np.arange(ROWS)).ravel()

    def patches(images: np.ndarray) -> np.ndarray:
        cut = images[..., : length // COLUMNS * COLUMNS].reshape(len(images), len(tops), ROWS, -1, COLUMNS)
        return cut.transpose(1, 3, 2, 4, 0).reshape(-1, ROWS * COLUMNS, len(images)).astype(np.float64)

    # A patch's model: a mixture of smooth spectra, with a brightness and a slope for each row.
    even = patches(np.tensordot(smooth_spectra(operator.shape[2], 6), band_captures(operator, rows), 1))
    values = patches(np.asarray(y)[:, rows])
    by_row, slope = np.eye(ROWS).repeat(COLUMNS, 0), np.tile(np.linspace(-1, 1, COLUMNS), ROWS)[:, None]
    white = even[..., :1] * by_row
    model = np.concatenate([white, white * slope, even[..., 1:], even[..., 1:3] * slope], -1)
    valid = np.ones_like(values) if operator.valid is None else patches(operator.valid[None, rows])
    model *= valid
    gram = model.mT @ model + 1e-9 * np.eye(model.shape[2])
    misfit = values - model @ np.linalg.solve(gram, model.mT @ values)

    light, freedom = values.mean((1, 2)), valid.sum((1, 2)) - model.shape[2]
    usable = (light > max(0.15 * light.mean(), 0)) & (freedom > COLUMNS)
    if not usable.any():
        return 0.0
    variances = (misfit**2).sum((1, 2))[usable] / scipy.special.chdtri(freedom[usable], 1 - QUIET)
    return float(np.sqrt(np.quantile(variances / light[usable], QUIET) * max(light.mean(), 0)))
