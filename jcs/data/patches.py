"""Random training patches, with the two papers' augmentation."""

import math
from collections.abc import Callable

import numpy as np
import scipy.ndimage  # at once: SciPy can deadlock if two threads load its parts together
from PIL import Image

from jcs.config import Config
from jcs.data.signals import Signal, resampling_matrix

# The share of relit cubes whose light is a broad filter's. A model fits narrower ones to the capture.
FILTER_ODDS = 0.05


class Patches(Config, kind="patches"):
    """Every patch is flipped and turned at random. The other fields are the odds of each change."""

    size: int = 96
    row: int = 1
    """Join this many patches side by side. A CASSI capture needs long rows, and not many of them."""
    rotate: float = 0.0
    """Rotate by up to one radian."""
    zoom: float = 0.0
    """Enlarge each axis by up to 2."""
    shrink: float = 0.0
    """Halve the size, which packs in more detail."""
    mosaic: float = 0.0
    """Join quarters from four scenes."""
    relight: float = 0.0
    """Change the exposure; for cubes, also the light's spectrum and where spectral features lie."""
    posterise: float = 0.0
    """Reduce to two flat tones with sharp edges, like text and test charts."""
    flatten: float = 0.0
    """Keep only a gentle shading, like a wall's or a white card's."""
    spots: float = 0.0
    """Replace with a few bright spots on a dark ground, like stars or fluorescent beads."""

    def __post_init__(self) -> None:
        self.require_positive("size", "row")
        for field in ("rotate", "zoom", "shrink", "mosaic", "relight", "posterise", "flatten", "spots"):
            self.require(0 <= getattr(self, field) <= 1, field, "from 0 to 1")

    def draw(self, pick_scene: Callable[[], Signal], rng: np.random.Generator) -> Signal:
        squares = [self._draw_square(pick_scene, rng) for _ in range(self.row)]
        if self.row == 1:
            return squares[0]
        # Joins in fixed places teach a network to draw seams on its own grid.
        return np.roll(np.hstack(squares), rng.integers(self.size), 1)

    def _draw_square(self, pick_scene: Callable[[], Signal], rng: np.random.Generator) -> Signal:
        if rng.random() >= self.mosaic:
            return self._draw_one(pick_scene(), self.size, rng)
        half = -(-self.size // 2)
        rows = [np.hstack([self._draw_one(pick_scene(), half, rng) for _ in range(2)]) for _ in range(2)]
        return np.vstack(rows)[: self.size, : self.size]

    def _draw_one(self, scene: Signal, size: int, rng: np.random.Generator) -> Signal:
        rotate, zoom, shrink, relight, flip, turn, mirror, angle, *scales = rng.random(10).tolist()
        if rotate < self.rotate or zoom < self.zoom:
            scale_x, scale_y = (1 + scale * (zoom < self.zoom) for scale in scales)
            patch = _warp(scene, size, angle * (rotate < self.rotate), scale_x, scale_y, rng)
        elif shrink < self.shrink and min(scene.shape[:2]) >= 2 * size:
            large = _crop(scene, 2 * size, rng)
            patch = (large[::2, ::2] + large[::2, 1::2] + large[1::2, ::2] + large[1::2, 1::2]) / 4
        else:
            patch = _crop(scene, size, rng)
        patch = patch[:: -1 if flip < 0.5 else 1, :: -1 if mirror < 0.5 else 1]
        patch = patch.swapaxes(0, 1) if turn < 0.5 else patch
        if self.posterise and rng.random() < self.posterise:
            patch = _posterise(patch, rng)
        if self.flatten and rng.random() < self.flatten:
            patch = _flatten(patch, rng)
        if self.spots and rng.random() < self.spots:
            patch = _spots(patch, rng)
        return _relight(patch, rng) if relight < self.relight else patch


def _crop(scene: Signal, size: int, rng: np.random.Generator) -> Signal:
    top, left = (int(rng.random() * (max(0, length - size) + 1)) for length in scene.shape[:2])
    patch = scene[top : top + size, left : left + size]
    if patch.shape[:2] == (size, size):
        return patch
    missing = [size - length for length in patch.shape[:2]]
    return np.pad(patch, [(m // 2, m - m // 2) for m in missing] + [(0, 0)], "symmetric")


def _warp(scene: Signal, size: int, angle: float, scale_x: float, scale_y: float, rng: np.random.Generator) -> Signal:
    cos, sin = math.cos(angle), math.sin(angle)
    (a, b), (d, e) = (cos / scale_x, -sin / scale_y), (sin / scale_x, cos / scale_y)
    side = math.ceil(size * max(abs(a) + abs(b), abs(d) + abs(e))) + 2
    source = _crop(scene, side, rng)

    def warp_plane(plane: np.ndarray) -> np.ndarray:
        image = Image.fromarray(np.ascontiguousarray(plane))
        if not angle:  # several times faster than the general transform
            box = (0, 0, size / scale_x, size / scale_y)
            return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, box))
        centred = (a, b, (side - (a + b) * size) / 2, d, e, (side - (d + e) * size) / 2)
        return np.asarray(image.transform((size, size), Image.Transform.AFFINE, centred, Image.Resampling.BILINEAR))

    return np.stack([warp_plane(source[..., band]) for band in range(source.shape[2])], -1)


def _posterise(patch: Signal, rng: np.random.Generator) -> Signal:
    grey = patch.mean(-1, keepdims=True)
    smooth = scipy.ndimage.gaussian_filter(grey, (blur := rng.uniform(0.7, 2.5), blur, 0))
    shapes = smooth - scipy.ndimage.gaussian_filter(grey, (4 * blur, 4 * blur, 0))
    slope = np.abs(np.diff(shapes, axis=0)).mean() + 1e-6
    ink = np.clip(0.5 + (shapes - np.quantile(shapes, rng.uniform(0.5, 0.9))) / slope * rng.uniform(0.5, 4), 0, 1)
    spectra = patch[rng.integers(len(patch), size=2), rng.integers(len(patch), size=2)] + 1e-3
    tones = (
        spectra / spectra.max(-1, keepdims=True) * rng.permutation([rng.uniform(0, 0.3), rng.uniform(0.5, 1)])[:, None]
    )
    return (ink * tones[0] + (1 - ink) * tones[1]).astype(np.float32)


def _flatten(patch: Signal, rng: np.random.Generator) -> Signal:
    spectrum, place = patch.mean((0, 1)) + 1e-3, np.linspace(-1, 1, len(patch))
    down, across = (np.exp(np.polyval(0.15 * rng.random() * rng.standard_normal(3), place)) for _ in range(2))
    shaded = np.outer(down, across)[..., None] * spectrum
    return (rng.uniform(0.2, 0.9) * shaded / shaded.max()).astype(np.float32)


def _spots(patch: Signal, rng: np.random.Generator) -> Signal:
    points = np.zeros(patch.shape[:2])
    count = round(points.size * 10 ** rng.uniform(-3.3, -1.8)) + 1
    points.flat[rng.integers(points.size, size=count)] = rng.uniform(rng.random(), 1, count)
    if rng.random() < 0.3:
        points = scipy.ndimage.maximum_filter(points, rng.integers(2, 5))
    spots = scipy.ndimage.gaussian_filter(points, max(0, rng.uniform(-0.7, 2)))
    return (spots[..., None] / spots.max() + patch * max(0, rng.uniform(-0.3, 0.1))).astype(np.float32)


def _relight(patch: Signal, rng: np.random.Generator) -> Signal:
    bands = patch.shape[2]
    if bands > 1:
        position = np.linspace(0, 1, bands)
        waves = np.cos(np.pi * np.outer(np.arange(4), position))
        moved = position + 0.07 * rng.standard_normal(3) @ waves[:3]
        light = np.exp(0.2 * rng.standard_normal(3) @ waves[1:])
        if rng.random() < FILTER_ODDS:
            light = 2 * np.exp(-0.5 * ((position - rng.random()) / rng.uniform(0.12, 0.3)) ** 2)
        patch = patch @ np.float32(resampling_matrix(position, moved[:: rng.choice([1, 1, 1, -1])]) * light)
    return patch * np.float32(min(math.exp(rng.uniform(-0.7, 0.7)), 1 / max(patch.max(), 1e-6)))
