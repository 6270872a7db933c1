"""How much error each block would be left with at each number of rows, forecast from its readings so far.

A small perceptron does it, fitted to ssmnet-fast's errors. Besides how large the last readings were, it sees whether
they come from an edge, which the network completes from few rows, or from texture, which it cannot.
"""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from jaxtyping import Float, Integer

from jcs.instruments.block.matrices import Matrix
from jcs.instruments.block.operator import linear_decoder
from jcs.layers.blocks import cosines

SIDE = 32
# The numbers of rows at which errors are forecast.
LEVELS = np.array([4, 12, 32, 72, 144, 280, 500, 760])
# A block's readings are summed between these shares of its rows.
SPANS = np.array([0, 0.12, 0.25, 0.4, 0.55, 0.7, 0.85, 1])
WEIGHTS_FILE = Path(__file__).parents[2] / "weights" / "adaptive-rows.safetensors"

GridReadings = Float[np.ndarray, "rows columns channels measurements"]
Counts = Integer[np.ndarray, "rows columns channels"]


def forecast(y: GridReadings, counts: Counts, matrix: Matrix) -> Float[np.ndarray, "rows columns channels levels"]:
    """The logarithm of the squared error per row not taken, on the scale where the largest reading is 1."""
    inputs, scale = features(y, counts, matrix)
    return scale + perceptron(_weights(), inputs)


def perceptron(weights: dict[str, Any], inputs: Any) -> Any:
    """For NumPy or JAX."""
    for layer in range(len(weights) // 2):
        inputs = (inputs * (inputs > 0) if layer else inputs) @ weights[f"{layer}.kernel"] + weights[f"{layer}.bias"]
    return inputs


def features(y: GridReadings, counts: Counts, matrix: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """What is known of each block whatever its contrast, and the logarithm of that contrast."""
    most, counts, (whiten, decoder) = counts.max(), counts[..., None], _decoder(matrix.tobytes())
    y, places = y[..., :most] / (np.abs(y).max() or 1), np.arange(most)
    # Each reading less what the earlier ones foretell of it, in units of its usual size. The mean is left out.
    news = _product(y, whiten[:most, :most].T) * ((places > 0) & (places < counts))
    totals = np.cumsum(news**2, -1, np.float64)

    def log_power(starts: Any, ends: Any) -> np.ndarray:
        first = (starts * (counts - 1)).astype(int)
        last = np.maximum((ends * (counts - 1)).astype(int), first + 1)
        sums = np.take_along_axis(totals, last, -1) - np.take_along_axis(totals, first, -1)
        return np.log(sums / (last - first) + 1e-10)

    scale = log_power(0.5, 1)
    picture, detail = (
        _product(part, decoder[:most]).reshape(*y.shape[:3], SIDE, SIDE) * np.exp(-scale[..., None] / 2, dtype="f")
        for part in (news, news * (places >= counts // 2))
    )
    slopes = [np.diff(picture, axis=axis) for axis in (-1, -2)]
    spectrum = cosines(SIDE) @ _product(detail, cosines(SIDE).T)
    own = [
        np.log(counts / 100),
        (log_power(SPANS[:-1], SPANS[1:]) - scale).clip(-5, 5),
        *(_sparsity(values) for values in (detail, spectrum, *slopes)),
        _coherence(slopes[0][..., 1:, :], slopes[1][..., 1:]),
    ]
    alike = _neighbours(np.concatenate([own[0], *own[2:]], -1)).mean(0)
    contrasts = np.sort((_neighbours(scale) - scale).clip(-5, 5), 0)[[0, 2, 5, 7], ..., 0]
    return np.concatenate([*own, alike, np.moveaxis(contrasts, 0, -1)], -1, dtype=np.float32), scale


def _sparsity(values: Float[np.ndarray, "*grid down across"]) -> Float[np.ndarray, "*grid 2"]:
    """How far the energy is gathered in a few places, by two ratios of moments."""
    values = np.abs(values).reshape(*values.shape[:-2], -1)
    squares = values**2
    first, second, fourth = values.mean(-1) + 1e-6, squares.mean(-1) + 1e-12, (squares**2).mean(-1) + 1e-24
    return np.log(np.stack([second / first**2, fourth / second**2], -1))


def _coherence(across: np.ndarray, down: np.ndarray) -> Float[np.ndarray, "*grid 2"]:
    """How far the slopes share one direction: over the whole block, and within squares of 8 pixels."""
    squares = (np.arange(SIDE - 1) // 8 == np.arange(SIDE // 8)[:, None]).astype(np.float32)
    tensor = np.stack(
        [squares @ _product(a * b, squares.T) for a, b in ((across, across), (down, down), (across, down))]
    )
    whole, local = (
        np.hypot(xx - yy, 2 * xy).sum((-1, -2)) / ((xx + yy).sum((-1, -2)) + 1e-12)
        for xx, yy, xy in (tensor.sum((-1, -2), keepdims=True), tensor)
    )
    return np.stack([whole, local], -1)


def _neighbours(values: Float[np.ndarray, "rows columns channels values"]) -> np.ndarray:
    """Those of the eight blocks around each, on a new first axis."""
    (rows, columns), padded = values.shape[:2], np.pad(values, ((1, 1), (1, 1), (0, 0), (0, 0)), "reflect")
    return np.stack([padded[i : i + rows, j : j + columns] for i, j in np.ndindex(3, 3) if (i, j) != (1, 1)])


def _product(values: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """As one large product, where `@` would take many small ones."""
    return np.tensordot(values, matrix, 1)


@functools.lru_cache(2)
def _decoder(matrix: bytes) -> tuple[np.ndarray, ...]:
    return tuple(map(np.asarray, linear_decoder(np.frombuffer(matrix, np.float32).reshape(-1, SIDE**2))))


@functools.cache
def _weights() -> dict[str, np.ndarray]:
    return safetensors.numpy.load_file(WEIGHTS_FILE)
