"""Where a mask lies in a capture, found from the capture alone.

The disperser smears the scene along its axis, so the fine grain in that direction is the mask's: a sum of
its shifted copies, one a band. The right offset is the one whose copies explain the most of that grain.
"""

import dataclasses

import numpy as np
import scipy

from jcs.measurement import Measurement
from jcs.operators import CassiOperator

REACH = 8  # pixels searched each way
# How many times more than a typical offset the best must explain. A wrong mask reaches 3, a right one 100.
FOUND = 8


# A fit this strong also shows how sharp the mask is on the sensor.
CLEAR = 30
PROFILE_ROWS = np.arange(-4, 5)


@dataclasses.dataclass(frozen=True)
class Alignment:
    offset: tuple[int, int]  # how far down and right to move the mask
    fraction: tuple[float, float]  # and the part of a pixel beyond that, known only across the dispersion
    blur: float  # how much softer than the mask the capture is, as a Gaussian's deviation in pixels
    strength: float  # what the mask explains there, over what it does at a typical offset
    gain: float  # the share of that which it misses where it is now

    @property
    def found(self) -> bool:
        return self.strength > FOUND

    @property
    def misplaced(self) -> bool:
        """Whether the offset is clearly better than none. In a soft capture, neighbouring ones nearly tie."""
        return any(self.offset) and self.gain > 0.05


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
    self_matches = scipy.fft.irfft2(np.abs(spectrum) ** 2, size)

    taps = operator.taps
    shifts, moves = np.arange(taps.shape[1]), np.arange(-REACH, REACH + 1)
    lags = shifts[:, None] - shifts
    inverse = np.linalg.pinv(taps @ self_matches[0, lags] @ taps.T, 1e-5)
    by_band = matches[moves[:, None, None], moves[:, None] + shifts] @ taps.T
    explained = ((by_band @ inverse) * by_band).sum(-1) / max(float((grain**2).sum()), 1e-30)

    chance = float(np.median(explained)) + 1e-30
    # Among equally good offsets, as when the outer bands are dark, the smallest wins.
    best = (explained - 0.5 * chance * np.add.outer(abs(moves), abs(moves))).argmax()
    row, column = np.unravel_index(best, explained.shape)
    down, across, strength = int(moves[row]), int(moves[column]), float(explained[row, column]) / chance
    gain = 1 - float(explained[REACH, REACH]) / (strength * chance + 1e-30)

    # How the match falls off over the neighbouring rows, and how it would if the capture were as sharp as the mask.
    streak = by_band[row, column] @ inverse @ taps
    seen = matches[down + PROFILE_ROWS[:, None], across + shifts] @ streak
    sharp = np.array([streak @ self_matches[rows, lags] @ streak for rows in PROFILE_ROWS])
    fraction, blur = _fit_softness(seen, sharp) if strength > CLEAR else (0.0, 0.0)
    if operator.axis == 0:
        return Alignment((across, down), (0.0, fraction), blur, strength, gain)
    return Alignment((down, across), (fraction, 0.0), blur, strength, gain)


def _fit_softness(seen: np.ndarray, sharp: np.ndarray) -> tuple[float, float]:
    """The shift and the blur that turn one profile into the other, or none unless the difference is clear."""

    def misfit(shift: float, blur: float) -> float:
        model = scipy.ndimage.gaussian_filter(np.interp(PROFILE_ROWS - shift, PROFILE_ROWS, sharp), blur)
        return 1 - (model @ seen) ** 2 / (model @ model) / (seen @ seen)

    candidates = [(shift / 10, blur / 10) for shift in range(-5, 6) for blur in (0, *range(4, 16))]
    best = min(candidates, key=lambda candidate: misfit(*candidate))
    return best if misfit(0, 0) > 0.01 + 3 * misfit(*best) else (0.0, 0.0)


def _grain(image: np.ndarray) -> np.ndarray:
    """Detail a few pixels wide. Finer than that, a real lens passes little but noise."""
    return scipy.ndimage.gaussian_filter1d(image, 0.8) - scipy.ndimage.gaussian_filter1d(image, 2.0)
