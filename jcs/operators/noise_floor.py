"""Noise, read from the floor at which a picture's falling spectrum levels off.

This serves patterns that span many pixels. There no reading predicts another, so cross-validation cannot see noise.
"""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float

Spectrum = Float[np.ndarray, "down across"]

# A part of a picture has a spectrum that falls with one of these powers of the frequency.
SLOPES = np.arange(0.5, 3.3, 0.25)
# Variances to try, of the noise and of the picture, relative to the mean square of the readings.
NOISES, CONTRASTS = np.append(0, np.geomspace(1e-6, 2, 48)), np.geomspace(1e-8, 1e3, 56)
# Less noise is preferred unless twice its log-likelihood is lower by this, as too much costs more than too little.
DOUBT = 4


def falling_spectra(height: int, width: int) -> list[Spectrum]:
    """The variance of each pair of cosines, for each slope. The mean's is as good as unknown."""
    frequency = 32 * np.hypot(np.arange(height)[:, None] / height, np.arange(width) / width)
    return [np.where(frequency > 0, (frequency + 32 / max(height, width)) ** -slope, 1e6) for slope in SLOPES]


def likeliest_noise(views: Iterable[tuple[Float[np.ndarray, "parts values"], Float[np.ndarray, " values"]]]) -> float:
    """The standard deviation. Each part of the picture takes the contrast and the slope that suit it.

    For each slope, `views` has uncorrelated values and the variances that a picture gives them, the mean's last.
    """
    squares, powers = zip(*((np.square(values[:, :-1], dtype=float), own[:-1]) for values, own in views), strict=True)
    if not squares[0].any():
        return 0.0
    unit = squares[0].mean()

    def deviance(noise: float) -> float:
        variances = [unit * (np.outer(CONTRASTS, own.clip(0) / own.mean() + 1e-9) + noise) for own in powers]
        by_part = [own @ (1 / v).T + np.log(v).sum(1) for own, v in zip(squares, variances, strict=True)]
        return float(np.hstack(by_part).min(1).sum())

    deviances = np.array([deviance(noise) for noise in NOISES])
    return float(np.sqrt(unit * NOISES[np.argmax(deviances < deviances.min() + DOUBT)]))
