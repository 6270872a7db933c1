"""Where a mask lies in a capture, found from the capture alone.

The disperser smears the scene along its axis, so the fine grain in that direction is the mask's: a sum of
its shifted copies, one a band. The right offset is the one whose copies explain the most of that grain.
"""

import dataclasses

import numpy as np
import scipy

from jcs.measurement import Measurement
from jcs.operators import CassiOperator
from jcs.operators.spectral_basis import InBasis

REACH = 8  # pixels searched each way
# How many times more than a typical offset the best must explain. A wrong mask reaches 3, a right one 100.
FOUND = 8


@dataclasses.dataclass(frozen=True)
class Alignment:
    offset: tuple[int, int]  # how far down and right to move the mask
    fraction: tuple[float, float]  # and the part of a pixel beyond that, known only across the dispersion
    strength: float  # what it explains there, over what a typical offset does

    @property
    def found(self) -> bool:
        return self.strength > FOUND


def align(measurement: Measurement) -> Alignment:
    operator = measurement.operator
    assert isinstance(operator, CassiOperator)
    y, mask = operator.fill_holes(np.asarray(measurement.y)[None])[0], np.asarray(operator.mask).mean(0)
    y = y / (np.abs(y).max() or 1)
    if operator.axis == 0:
        y, mask = y.T, mask.T
    grain, code = _grain(y), _grain(mask)
    # Evened out, so that a few bright edges do not decide.
    power = scipy.ndimage.uniform_filter(grain**2, (5, 25))
    grain /= np.sqrt(np.maximum(power, 0) + 0.01 * power.mean() + 1e-30)

    size = [scipy.fft.next_fast_len(length + 2 * REACH + operator.spread, real=True) for length in y.shape]
    spectrum = scipy.fft.rfft2(code, size)
    matches = scipy.fft.irfft2(scipy.fft.rfft2(grain, size) * spectrum.conj(), size)
    self_matches = scipy.fft.irfft2(np.abs(spectrum) ** 2, size)[0]

    taps = InBasis(operator, np.eye(len(operator.offsets))).taps
    shifts, moves = np.arange(taps.shape[1]), np.arange(-REACH, REACH + 1)
    inverse = np.linalg.pinv(taps @ self_matches[shifts[:, None] - shifts] @ taps.T, 1e-5)
    by_band = matches[moves[:, None, None], moves[:, None] + shifts] @ taps.T
    explained = ((by_band @ inverse) * by_band).sum(-1) / max(float((grain**2).sum()), 1e-30)

    chance = float(np.median(explained)) + 1e-30
    # Among equally good offsets, as when the outer bands are dark, the smallest wins.
    best = (explained - 0.5 * chance * np.add.outer(abs(moves), abs(moves))).argmax()
    row, column = np.unravel_index(best, explained.shape)
    above, peak, below = np.sqrt(np.maximum(np.pad(explained[:, column], 1, "reflect")[row : row + 3], 0))
    fraction = float((below - above) / (2 * max(2 * peak - above - below, 1e-30)))  # a parabola's top
    fraction = round(float(np.clip(fraction, -0.5, 0.5)), 1) if abs(fraction) > 0.15 else 0.0
    down, across, strength = (int(moves[row]), int(moves[column]), float(explained[row, column]) / chance)
    if operator.axis == 0:
        return Alignment((across, down), (0.0, fraction), strength)
    return Alignment((down, across), (fraction, 0.0), strength)


def _grain(image: np.ndarray) -> np.ndarray:
    """Detail a few pixels wide. Finer than that, a real lens passes little but noise."""
    return scipy.ndimage.gaussian_filter1d(image, 0.8) - scipy.ndimage.gaussian_filter1d(image, 2.0)
