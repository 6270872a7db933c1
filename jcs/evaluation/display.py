"""One scene made ready to look at, with no ground truth: its scale, its colours and the points to plot."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jcs.errors import InputError
from jcs.evaluation.labels import band_names
from jcs.evaluation.preview import preview, spans_visible
from jcs.io.scene import Scene

Point = tuple[int, int]  # row and column, from 0

POINTS_CHOSEN = 4
# The percentage of values left off each end of the scale, so that a few hot pixels do not darken the rest.
OUTLIERS = 0.1


@dataclasses.dataclass(frozen=True)
class Display:
    values: Float[np.ndarray, "height width bands"]  # in the file's own units
    wavelengths: tuple[float, ...] | None
    points: list[Point]
    limits: tuple[float, float]  # of the scale that the bands share
    colour: np.ndarray | None  # 8-bit sRGB; None for a grey image
    caption: str  # what the colours are

    @classmethod
    def from_scene(cls, scene: Scene, points: Sequence[Point] = ()) -> "Display":
        """With no `points`, a few with distinct spectra are chosen."""
        values = np.atleast_3d(scene.values) * np.float32(scene.scale)
        height, width, bands = values.shape
        for row, column in points:
            if not (0 <= row < height and 0 <= column < width):
                raise InputError(
                    f"the point at row {row}, column {column} is outside the scene: "
                    f"give a row from 0 to {height - 1} and a column from 0 to {width - 1}"
                )
        limits = _limits(values)
        if bands == 1:
            return cls(values, scene.wavelengths, list(points), limits, None, "")
        white = scene.scale if scene.dtype == "uint8" else limits[1] if limits[1] > 0 else 1.0
        if scene.wavelengths is None and bands == 3:
            caption = "Colour" if white == scene.scale else f"Colour, stretched to white at {white:.4g}"
        else:
            caption = "Colour" if spans_visible(scene.wavelengths) else "False colour"
        colour = preview(values / white, scene.wavelengths)
        return cls(values, scene.wavelengths, list(points) or _distinct_points(values), limits, colour, caption)

    @property
    def is_rgb(self) -> bool:
        return self.wavelengths is None and self.values.shape[2] == 3

    @property
    def band_names(self) -> list[str]:
        return ["red", "green", "blue"] if self.is_rgb else band_names(self.values.shape[2], self.wavelengths)


def _limits(values: np.ndarray) -> tuple[float, float]:
    # Percentiles of about a million values are as good as those of them all.
    step = max(1, int((values.size / 2**20) ** 0.5))
    low, high = np.percentile(values[::step, ::step], (OUTLIERS, 100 - OUTLIERS)).tolist()
    if low == high:  # a few points of light in the dark
        low, high = float(values.min()), float(values.max())
    if low == high:
        return min(low, 0.0), max(high, 0.0) if high else 1.0
    return 0.0 if 0 < low < 0.1 * high else low, high


def _distinct_points(values: np.ndarray) -> list[Point]:
    """Among the lit and even parts of the scene: the brightest, then each time the least like those chosen."""
    height, width, _ = values.shape
    grid = (np.unique(np.linspace(0, length - 1, 44)[2:-2].round().astype(int)) for length in (height, width))
    rows, columns = (axis.ravel() for axis in np.meshgrid(*grid))
    around = [(0, 0), (-2, 0), (2, 0), (0, -2), (0, 2)]
    patches = np.array(
        [values[np.clip(rows + down, 0, height - 1), np.clip(columns + right, 0, width - 1)] for down, right in around],
        np.float64,
    )
    spectra = np.median(patches, 0)
    brightness = np.maximum(np.linalg.norm(spectra, axis=1), np.finfo(np.float32).tiny)
    roughness = np.linalg.norm(np.ptp(patches, axis=0), axis=1) / brightness
    lit = brightness >= 0.15 * np.percentile(brightness, 99)
    candidates = np.flatnonzero(lit & (roughness <= np.percentile(roughness[lit], 75)))

    # The square root lets a spectrum's shape count for more than its brightness.
    features = (spectra / np.sqrt(brightness[:, None]))[candidates]
    chosen = [int(brightness[candidates].argmax())]
    while len(chosen) < POINTS_CHOSEN:
        distance = np.linalg.norm(features[:, None] - features[chosen], axis=2).min(1)
        if not distance.any():
            break
        chosen.append(int(distance.argmax()))
    return [(int(rows[index]), int(columns[index])) for index in candidates[chosen]]
