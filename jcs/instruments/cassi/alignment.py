"""Where a mask lies in a capture, found from the capture alone.

The disperser smears the scene along its axis, so the fine detail in that direction is the mask's: a sum of
its shifted copies, one per band. The right offset is the one whose copies explain the most of that detail.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy

from jcs.instruments.cassi.operator import CassiOperator, band_taps

REACH = 8  # pixels searched each way
# How many times more than a typical offset the best must explain. A wrong mask reaches 3, a right one 100.
FOUND = 8
# A fit this strong also shows how sharp the mask is on the sensor.
CLEAR = 30
PROFILE_ROWS = np.arange(-4, 5)
# Another step replaces an assumed one if it explains this many times as much.
BETTER_STEP = 1.25
LARGEST_STEP = 8


@dataclasses.dataclass(frozen=True)
class Alignment:
    offset: tuple[int, ...]  # how far down and right to move the mask
    fraction: tuple[float, ...]  # and the part of a pixel beyond that, known only across the dispersion
    blur: float  # how much softer than the mask the capture is, as a Gaussian's standard deviation in pixels
    strength: float  # what the mask explains there, over what it does at a typical offset
    gain: float  # the share of that which it misses where it is now
    inverted: bool  # whether the capture is bright where the mask is dark
    spectrum: np.ndarray  # each band's share of the detail

    @property
    def found(self) -> bool:
        return self.strength > FOUND

    @property
    def misplaced(self) -> bool:
        """Whether the offset is clearly better than none. In a soft capture, neighbouring ones nearly tie."""
        return any(self.offset) and self.gain > 0.05


def align(y: np.ndarray, operator: CassiOperator) -> Alignment:
    matches, self_matches = _correlate(y, operator, _medium_detail)
    taps = operator.taps
    shifts, moves = np.arange(taps.shape[1]), np.arange(-REACH, REACH + 1)
    lags = shifts[:, None] - shifts
    inverse = np.linalg.pinv(taps @ self_matches[0, lags] @ taps.T, 1e-5)
    by_band = matches[moves[:, None, None], moves[:, None] + shifts] @ taps.T
    explained = ((by_band @ inverse) * by_band).sum(-1)

    chance = float(np.median(explained)) + 1e-30
    # Among equally good offsets, as when the outer bands are dark, the smallest wins.
    best = (explained - 0.5 * chance * np.add.outer(abs(moves), abs(moves))).argmax()
    row, column = np.unravel_index(best, explained.shape)
    down, across, strength = int(moves[row]), int(moves[column]), float(explained[row, column]) / chance
    gain = 1 - float(explained[REACH, REACH]) / (strength * chance + 1e-30)

    # How the match falls off over the neighbouring rows, and how it would if the capture were as sharp as the mask.
    spectrum = by_band[row, column] @ inverse
    line = spectrum @ taps
    seen = matches[down + PROFILE_ROWS[:, None], across + shifts] @ line
    sharp = np.array([line @ self_matches[rows, lags] @ line for rows in PROFILE_ROWS])
    fraction, blur = _fit_softness(seen, sharp) if strength > CLEAR else (0.0, 0.0)
    order = 1 if operator.axis == 1 else -1
    inverted = strength > FOUND and bool(spectrum.sum() < -0.5 * np.abs(spectrum).sum())
    return Alignment((down, across)[::order], (fraction, 0.0)[::order], blur, strength, gain, inverted, spectrum)


def better_step(y: np.ndarray, operator: CassiOperator) -> int | None:
    """A whole step that clearly explains the capture better than the operator's does, if there is one."""
    matches, self_matches = _correlate(y, operator, np.diff)
    shifts = np.arange(operator.spread + 1)
    gram = self_matches[0, shifts[:, None] - shifts]

    def explained(taps: np.ndarray) -> float:
        by_band = taps @ matches[0, shifts]
        chance = 3 * len(taps) / y.size  # what so many numbers could fit of any capture
        return float(by_band @ np.linalg.pinv(taps @ gram @ taps.T, 1e-5) @ by_band) - chance

    steps = (step for step in range(1, LARGEST_STEP + 1) if operator.spread % step == 0)
    scores = {step: explained(band_taps(shifts[::step].tolist())) for step in steps}
    if scores[1] < BETTER_STEP * max(explained(operator.taps), 0) + 0.02:
        return None
    return max(step for step, score in scores.items() if score > 0.9 * scores[1])


def _correlate(
    y: np.ndarray, operator: CassiOperator, detail_of: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The mask's detail with the capture's, which gets unit length, and with itself. Bands run along the rows."""
    if np.isinf(operator.variance).any():
        y = np.asarray(operator.roughly_completed(y[None]))[0]
    y, mask = y / (np.abs(y).max() or 1), np.asarray(operator.mask).mean(0)
    if operator.axis == 0:
        y, mask = y.T, mask.T
    detail = detail_of(y)
    # Evened out, so that a few bright edges do not decide.
    power = scipy.ndimage.uniform_filter(detail**2, (5, 25))
    detail /= np.sqrt(np.maximum(power, 0) + 0.01 * power.mean() + 1e-30)
    detail /= np.sqrt((detail**2).sum()) or 1

    size = [scipy.fft.next_fast_len(length + 2 * REACH + operator.spread, real=True) for length in y.shape]
    code = scipy.fft.rfft2(detail_of(mask), size)
    matches = scipy.fft.irfft2(scipy.fft.rfft2(detail, size) * code.conj(), size)
    return matches, scipy.fft.irfft2(np.abs(code) ** 2, size)


def _fit_softness(seen: np.ndarray, sharp: np.ndarray) -> tuple[float, float]:
    """The shift and the blur that turn one profile into the other, or none unless the difference is clear."""

    def misfit(shift: float, blur: float) -> float:
        model = scipy.ndimage.gaussian_filter(np.interp(PROFILE_ROWS - shift, PROFILE_ROWS, sharp), blur)
        return 1 - (model @ seen) ** 2 / (model @ model) / (seen @ seen)

    candidates = [(shift / 10, blur / 10) for shift in range(-5, 6) for blur in (0, *range(4, 16))]
    best = min(candidates, key=lambda candidate: misfit(*candidate))
    return best if misfit(0, 0) > 0.01 + 3 * misfit(*best) else (0.0, 0.0)


def _medium_detail(image: np.ndarray) -> np.ndarray:
    """Detail a few pixels wide. Finer than that, a real lens passes little but noise."""
    return scipy.ndimage.gaussian_filter1d(image, 0.8) - scipy.ndimage.gaussian_filter1d(image, 2.0)
