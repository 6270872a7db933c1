"""The spectrum that a whole scene shares, read from its CASSI capture.

Each band prints its own shifted copy of the mask on the sensor, so a fit of those copies gives one number a band,
however sharply the spectrum turns.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jcs.operators.cassi import CassiOperator

# Rows are measured apart, so the fit takes only as many as give about this many values.
MOST_VALUES = 2**20


class Fit(NamedTuple):
    spectrum: Float[np.ndarray, " bands"]
    covariance: Float[np.ndarray, "bands bands"]  # of its error
    captures: Float[np.ndarray, "bands pixels"]  # each band's alone, on the rows that were fitted


def band_captures(
    operator: CassiOperator, rows: np.ndarray, brightness: np.ndarray | float = 1.0
) -> Float[np.ndarray, "bands rows sensor_width"]:
    """What these rows of a canonical operator would read for each band alone."""
    _, width, bands = operator.shape
    coded = np.broadcast_to(np.asarray(operator.mask)[:, rows] * brightness, (bands, len(rows), width))
    captures, taps = np.zeros((bands, len(rows), width + operator.spread), np.float32), operator.taps
    for band, shift in np.argwhere(taps).tolist():
        captures[band, :, shift : shift + width] += float(taps[band, shift]) * coded[band]
    return captures


def fit_spectrum(y: np.ndarray, operator: CassiOperator, brightness: Float[np.ndarray, "height width"]) -> Fit:
    """The spectrum that best explains a capture when each pixel has it at its own brightness."""
    height, _, bands = operator.shape
    count = np.clip(MOST_VALUES // (bands * y.shape[1]), min(4, height), height)
    rows = np.linspace(0, height - 1, count).round().astype(int)
    captures = band_captures(operator, rows, brightness[rows]).reshape(bands, -1).astype(np.float64)
    # Only the fine grain is the mask's: the rest also tells where in the scene each colour lies.
    copies, grain = (values[..., 2:] - values[..., :-2] for values in (captures, y[rows].ravel()))
    # einsum avoids BLAS, whose threads go on spinning and would slow the next solve by a fifth.
    inverse = np.linalg.pinv(np.einsum("ap,bp->ab", copies, copies), 1e-9, hermitian=True)
    spectrum = inverse @ np.einsum("bp,p->b", copies, grain)
    return Fit(spectrum, np.mean((grain - np.einsum("b,bp->p", spectrum, copies)) ** 2) * inverse, captures)
